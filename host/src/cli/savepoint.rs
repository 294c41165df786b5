use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use super::local::StateFolder;
use super::remote::Target;
use crate::savepoint::{Reason, SavepointInfo};
use crate::server::Saving;
use crate::{cluster, progress, sql};

/// Save a job's whole state to a folder or S3, or list its savepoints.
#[derive(clap::Args)]
pub struct Savepoint {
    #[command(flatten)]
    target: Target,
    /// A stopped job's state folder. Without it, state is read from the job's changelog.
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// A folder or an s3:// URL [default: `savepoints.location`, or else within the state folder].
    #[arg(long, value_name = "LOCATION")]
    to: Option<String>,
    /// Delete all but the last N that were taken by hand.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    keep: Option<u16>,
    /// List the savepoints instead of taking one.
    #[arg(long, conflicts_with = "keep")]
    list: bool,
}

impl Savepoint {
    pub fn run(self) -> Result<()> {
        let Some(found) = self.target.find(self.state.as_deref())? else { return self.run_offline() };
        let to = self.to.clone().map(|to| match std::path::absolute(&to) {
            Ok(folder) if !to.contains("://") => folder.display().to_string(),
            _ => to,
        });
        let saving = Saving { to, keep: self.keep };
        if self.list {
            return self.print_list(found.job().get("savepoints", &saving)?);
        }
        self.print_taken(&found.job().post("savepoints", &saving)?)
    }

    fn run_offline(&self) -> Result<()> {
        let mut plan = sql::load_job(&self.target.job)?;
        plan.savepoints.location = self.to.clone().or(plan.savepoints.location);
        plan.savepoints.keep = self.keep.map(usize::from).or(plan.savepoints.keep);
        ensure!(
            plan.savepoints.location.is_some() || self.state.is_some(),
            "say where savepoints are kept: with --to, or with `savepoints.location` in the job file"
        );
        let folder = StateFolder::at(self.state.as_deref())?;
        let savepoint_store = folder.savepoint_store(&plan);
        if self.list {
            return self.print_list(savepoint_store.list()?);
        }
        let snapshot = cluster::snapshot(&plan, folder.last_commit(&plan)?.0)?;
        let take = || savepoint_store.take(snapshot, Reason::Manual)?.finish();
        self.print_taken(&progress::during("Writing the savepoint", take)?)
    }

    fn print_taken(&self, taken: &SavepointInfo) -> Result<()> {
        self.target.server.print(taken, |taken| vec![taken.location.clone()])?;
        eprintln!(
            "Saved {}. To start a job from it: mortise run JOB --from-savepoint LOCATION",
            HumanBytes(taken.bytes)
        );
        Ok(())
    }

    fn print_list(&self, listed: Vec<SavepointInfo>) -> Result<()> {
        let line = |one: &SavepointInfo| {
            format!("{}  {:>11}  {}", one.taken_at, HumanBytes(one.bytes).to_string(), one.location)
        };
        self.target.server.print(&listed, |listed| listed.iter().map(line).collect())
    }
}
