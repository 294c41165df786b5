use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use super::local::StateFolder;
use crate::job;
use crate::savepoint::{Listed, Reason};

/// Save a job's whole state to a folder or S3, or list its savepoints.
#[derive(clap::Args)]
pub struct Savepoint {
    /// The job file, or a folder with a job.toml.
    job: PathBuf,
    /// The job's state folder. Without it, state is read from the job's changelog.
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
    #[arg(long)]
    json: bool,
}

impl Savepoint {
    pub fn run(self) -> Result<()> {
        let mut plan = job::load(&self.job)?;
        plan.savepoints.location = self.to.or(plan.savepoints.location);
        plan.savepoints.keep = self.keep.map(usize::from).or(plan.savepoints.keep);
        ensure!(
            plan.savepoints.location.is_some() || self.state.is_some(),
            "say where savepoints are kept: with --to, or with `savepoints.location` in the job file"
        );
        let folder = StateFolder::at(self.state.as_deref())?;
        let shelf = folder.shelf(&plan);
        if self.list {
            return print_list(&shelf.list()?, self.json);
        }
        print_taken(&shelf.take(folder.last_commit(&plan)?.0, Reason::Manual)?.finish()?, self.json)
    }
}

pub(super) fn print_taken(taken: &Listed, json: bool) -> Result<()> {
    println!("{}", if json { serde_json::to_string_pretty(taken)? } else { taken.location.clone() });
    eprintln!("Saved {}. To start a job from it: mortise run JOB --from-savepoint LOCATION", HumanBytes(taken.bytes));
    Ok(())
}

pub(super) fn print_list(listed: &[Listed], json: bool) -> Result<()> {
    if json {
        println!("{}", serde_json::to_string_pretty(listed)?);
    } else {
        listed
            .iter()
            .for_each(|one| println!("{}  {:>11}  {}", one.taken_at, HumanBytes(one.bytes).to_string(), one.location));
    }
    Ok(())
}
