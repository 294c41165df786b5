use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::terminal::Terminal;
use super::{expose, foreground, local};
use crate::job::{parse_duration, parse_size};
use crate::model::Millis;
use crate::server::Listener;
use crate::server::manager::{self, CompileLimits, JobManager, Options};

/// Host many tenants' jobs, with an API and a console.
#[derive(clap::Args)]
pub struct Serve {
    /// Where tenants, tokens, jobs and their state are kept.
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7460")]
    listen: String,
    #[command(flatten)]
    tls: expose::Tls,
    /// The connections that tenants can be granted [default: DIR/connections.toml].
    #[arg(long, value_name = "FILE")]
    connections: Option<PathBuf>,
    /// How many threads run the rules of all jobs [default: one per core].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// RocksDB's cache and write buffers, for all jobs together.
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_size)]
    store_memory: usize,
    /// The largest component that may be uploaded.
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
    upload_limit: usize,
    /// How long an upload may take to compile.
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = parse_duration)]
    compile_time: Millis,
    /// How much memory an upload may take to compile.
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = parse_size)]
    compile_memory: usize,
    /// Write a new token to DIR/admin-token, and revoke the one before.
    #[arg(long)]
    new_admin_token: bool,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let (log, stop, tls) = (Terminal::new(false).log(), foreground::stop_signal()?, self.tls.load()?);
        let (data, socket) = (std::path::absolute(&self.data)?, Listener::bind(&self.listen)?);
        if let Some(file) = &self.connections {
            ensure!(file.exists(), "{} does not exist; correct --connections", file.display());
        }
        // Each job has files and sockets of its own, and the usual soft limit is enough for only a few.
        let most_files = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files }).ok();
        use_small_pages();
        let manager = Arc::new(JobManager::open(Options {
            connections: self.connections.unwrap_or_else(|| data.join("connections.toml")),
            workers: self.workers.map_or_else(local::cores, usize::from),
            store_bytes: self.store_memory,
            max_component_bytes: self.upload_limit,
            compile: CompileLimits { time: self.compile_time, memory_bytes: self.compile_memory },
            new_admin_token: self.new_admin_token,
            log: log.clone(),
            data,
        })?);
        let url = expose::announce(socket.local_addr()?, tls.is_some(), &log);
        let _listener = Listener::serve(vec![(socket, tls)], manager.clone())?;
        manager.start_jobs(&stop);
        let token_file = self.data.join("admin-token");
        log.info(format!("listening on {url}"));
        eprintln!("Next: mortise deploy JOB --server {url} --token-file {}", token_file.display());
        while !stop.load(Relaxed) {
            std::thread::sleep(Duration::from_millis(100));
        }
        log.info("stopping: every job commits first");
        manager.stop_jobs();
        Ok(())
    }
}

/// What a server runs in a child process for each upload.
#[derive(clap::Args)]
pub struct CompileUpload {
    cache: PathBuf,
    millis: i64,
    memory_bytes: usize,
}

impl CompileUpload {
    pub fn run(self) -> Result<()> {
        manager::compile_confined(
            self.cache,
            CompileLimits { time: Millis(self.millis), memory_bytes: self.memory_bytes },
        )
    }
}

/// Many threads that each touch a little memory would leave huge pages half empty.
fn use_small_pages() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes only numbers. If it fails, the server just uses more memory.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64);
    }
}
