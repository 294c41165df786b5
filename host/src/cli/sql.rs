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
        self.options.run(compiled.plan()?, &self.file, None, None)
    }
}
