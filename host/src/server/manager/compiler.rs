//! Compiles uploads in a child process, so that one made to choke the compiler takes only that down.

use std::fmt::Display;
use std::io::{self, Read, Seek, Write, stdin};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use indicatif::HumanBytes;
use parking_lot::{Condvar, Mutex};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::model::Millis;
use crate::plugin::{Component, Engine};

/// The hidden command of the child, which calls [`compile_confined`].
pub const COMPILE_COMMAND: &str = "compile-upload";
const MAX_AT_ONCE: usize = 2;
const THREADS: u64 = 2;
const POLL: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct CompileLimits {
    pub time: Millis,
    pub memory_bytes: usize,
}

pub(super) struct Compiler {
    engine: Engine,
    cache: PathBuf,
    limits: CompileLimits,
    /// The tenants whose uploads are being compiled. None has more than one.
    busy: Mutex<Vec<Option<String>>>,
    freed: Condvar,
}

impl Compiler {
    pub fn new(cache: PathBuf, limits: CompileLimits) -> Result<Self> {
        Ok(Self { engine: Engine::new(cache.clone())?, cache, limits, busy: Mutex::default(), freed: Condvar::new() })
    }

    pub fn compile(&self, bytes: &[u8], tenant: &Option<String>) -> Result<Component> {
        self.engine.compile_elsewhere(bytes, || {
            let mut busy = self.busy.lock();
            self.freed.wait_while(&mut busy, |busy| busy.len() >= MAX_AT_ONCE || busy.contains(tenant));
            busy.push(tenant.clone());
            drop(busy);
            let outcome = self.run_child(bytes);
            self.busy.lock().retain(|other| other != tenant);
            self.freed.notify_all();
            outcome
        })
    }

    fn run_child(&self, bytes: &[u8]) -> Result<()> {
        // Files, unlike pipes, cannot make either process wait for the other.
        let (mut upload, mut complaint) = (tempfile::tempfile_in(&self.cache)?, tempfile::tempfile_in(&self.cache)?);
        upload.write_all(bytes)?;
        upload.rewind()?;
        let CompileLimits { time, memory_bytes } = self.limits;
        // The link still leads to this very program after an upgrade has replaced its file.
        let rule = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(rule);
        command.arg(COMPILE_COMMAND).arg(&self.cache).args([time.0.to_string(), memory_bytes.to_string()]);
        // What the allocator merely reserves counts against the limit too.
        command.env_clear().env("MIMALLOC_ARENA_RESERVE", "32MiB").env("RAYON_NUM_THREADS", THREADS.to_string());
        command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
        command.stdin(upload).stdout(Stdio::null()).stderr(complaint.try_clone()?);
        let Some(status) = run_for(&mut command, time).context("cannot run the compiler")? else {
            bail!("the plugin took longer than this server's limit of {time} to compile; make it smaller");
        };
        let mut said = Vec::new();
        complaint.rewind()?;
        complaint.take(4096).read_to_end(&mut said)?;
        match (status.code(), String::from_utf8_lossy(&said).trim().strip_prefix("error: ")) {
            (Some(0), _) => Ok(()),
            (Some(1), Some(cause)) => bail!("{cause}"),
            _ => Err(starved(status, self.limits)),
        }
    }
}

fn starved(how: impl Display, limits: CompileLimits) -> Error {
    let max = HumanBytes(limits.memory_bytes as u64);
    anyhow!("the compiler died ({how}), most likely at this server's limit of {max} of memory; make the plugin smaller")
}

/// Gives no status if the time ran out.
fn run_for(command: &mut Command, time: Millis) -> Result<Option<ExitStatus>> {
    let (mut child, started) = (command.spawn()?, Instant::now());
    while started.elapsed() < time.to_duration() {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(POLL);
    }
    child.kill()?;
    child.wait()?;
    Ok(None)
}

/// The child's side: limits this process, and compiles standard input into the cache.
pub fn compile_confined(cache: PathBuf, limits: CompileLimits) -> Result<()> {
    // The limit on CPU time ends a child whose server was killed.
    let seconds = (limits.time.to_duration().as_secs() + 1) * THREADS;
    for (resource, max) in [(Resource::Data, limits.memory_bytes as u64), (Resource::Cpu, seconds), (Resource::Core, 0)]
    {
        setrlimit(resource, Rlimit { current: Some(max), maximum: Some(max) }).context("cannot limit the compiler")?;
    }
    let mut bytes = Vec::new();
    let compiled =
        stdin().read_to_end(&mut bytes).map_err(Error::from).and_then(|_| Engine::new(cache)?.compile(&bytes));
    // That is how a thread or a buffer fails that finds no room.
    compiled.map(drop).map_err(|error| if error.is::<io::Error>() { starved(error, limits) } else { error })
}
