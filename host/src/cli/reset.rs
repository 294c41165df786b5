use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::local;
use super::remote::Server;
use super::terminal::printable;
use crate::rocks::{self, Rocks};
use crate::server::{JobFile, Resetting};
use crate::{job, kafka, sql};

/// Delete a job's state, so that it starts afresh. Inputs and outputs stay, as do savepoints outside a server.
#[derive(clap::Args)]
pub struct Reset {
    /// The job file, or a folder with a job.toml.
    job: PathBuf,
    /// The job's state folder.
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    server: Server,
}

impl Reset {
    pub fn run(self) -> Result<()> {
        let path = job::locate(&self.job)?;
        let Some(api) = self.server.hosting(&path)?.filter(|_| self.state.is_none()) else { return self.run_here() };
        let job_file = JobFile { text: job::read_text(&path)?, path: std::path::absolute(path)? };
        let reset = |dry_run| api.post::<Vec<String>>("reset", &Resetting { job_file: job_file.clone(), dry_run });
        let doomed = reset(true)?;
        if doomed.is_empty() {
            eprintln!("The job has nothing to delete.");
            return Ok(());
        }
        eprintln!(
            "{}",
            printable(&format!("This deletes the job's state, timers and input positions:\n{}", doomed.join("\n")))
        );
        local::confirm("Delete them?", self.yes)?;
        let deleted = reset(false)?;
        eprintln!("Deleted. Next: mortise deploy {}", self.job.display());
        self.server.print(&deleted, |_| Vec::new())
    }

    fn run_here(self) -> Result<()> {
        let plan = sql::load_job(&self.job)?;
        let folder = self.state.filter(|folder| rocks::database_folder(folder).is_dir());
        // Held until the end, since a job that is running on it must not lose it.
        let lock = folder.as_deref().map(Rocks::lock).transpose()?;
        let database = folder.as_deref().map(rocks::database_folder);
        let in_kafka = if plan.kafka.is_some() { kafka::owned_by(&plan)? } else { Vec::new() };
        let doomed: Vec<_> =
            database.iter().map(|path| format!("the folder {}", path.display())).chain(in_kafka.clone()).collect();
        if doomed.is_empty() {
            eprintln!("Job `{}` has nothing to delete. If it ran with --state, pass that folder.", plan.name);
            return Ok(());
        }
        eprintln!(
            "This deletes the state, timers and input positions of job `{}`:\n  {}",
            plan.name,
            doomed.join("\n  ")
        );
        local::confirm("Delete them?", self.yes)?;
        if !in_kafka.is_empty() {
            kafka::reset(&plan)?;
        }
        if let Some(path) = database {
            fs::remove_dir_all(&path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        drop(lock);
        eprintln!("Deleted. Next: mortise run {}", self.job.display());
        Ok(())
    }
}
