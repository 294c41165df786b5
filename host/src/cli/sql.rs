use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::run::RunOptions;
use super::terminal::printable;
use crate::job::{self, Context, Trust};
use crate::sql;

/// Run a script written in Flink SQL.
#[derive(clap::Args)]
pub struct Sql {
    /// The script: CREATE statements, then one SELECT, INSERT INTO or statement set.
    file: PathBuf,
    /// Print the job file that the script compiles to, instead of running it.
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    options: RunOptions,
}

impl Sql {
    pub fn run(self) -> Result<()> {
        let compiled =
            sql::compile(&job::read_text(&self.file)?, &Context { file: self.file.clone(), trust: Trust::Operator })?;
        if self.explain {
            compiled.warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
            return Ok(std::io::stdout().write_all(compiled.job_file.as_bytes())?);
        }
        ensure!(
            !self.options.watch || sql::is_script(&self.file),
            "--watch knows a script by its name; end that in .sql"
        );
        let watch = self.options.watch(&self.file, None);
        self.options.run(self.options.plan_of(&compiled)?, &self.file, None, watch)
    }
}
