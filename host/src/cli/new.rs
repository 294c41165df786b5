use std::path::PathBuf;

use anyhow::Result;

use crate::toolchain::{self, Language};

/// Start a plugin project, with a working rule, sample input and tests.
#[derive(clap::Args)]
pub struct New {
    /// The folder to create.
    name: PathBuf,
    /// The language to write the rule in.
    #[arg(long, ignore_case = true)]
    lang: Language,
    /// The shipped rule to start from.
    #[arg(long, value_name = "RULE", default_value = "order-timeout")]
    template: String,
}

impl New {
    pub fn run(self) -> Result<()> {
        toolchain::new_project(&self.name, self.lang, &self.template)?;
        eprintln!("Created {0}. Next: mortise run {0}", self.name.display());
        Ok(())
    }
}
