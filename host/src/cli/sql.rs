use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::run::RunOptions;
use super::terminal::printable;
use crate::{job, sql};

/// Run a join written in Flink SQL.
#[derive(clap::Args)]
pub struct Sql {
    /// The script: CREATE TABLE statements, then one SELECT or INSERT INTO.
    file: PathBuf,
    /// Print the job file that the script compiles to, instead of running it.
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    options: RunOptions,
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let compiled = sql::compile(&job::read_text(&self.file)?, &self.file)?;
        for warning in &compiled.warnings {
            eprintln!("warning: {}", printable(warning));
        }
        if self.explain {
            return Ok(std::io::stdout().write_all(compiled.job_file.as_bytes())?);
        }
        let mut plan = compiled.plan()?;
        // A broker that is away is the run's to report, and to wait for.
        if compiled.may_have_one_shard
            && let Ok(Some(stored)) = self.options.stored_manifest(&plan)
        {
            plan.shards = stored.shards;
        }
        self.options.run(plan, &self.file, None, None)
    }
}
