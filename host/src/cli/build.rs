use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::toolchain;

/// Compile a plugin project into a component.
#[derive(clap::Args)]
pub struct Build {
    /// The project's folder.
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Also write the component here.
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Build {
    pub fn run(self) -> Result<()> {
        let mut component = toolchain::build(&self.folder)?;
        if let Some(output) = self.output {
            fs::write(&output, fs::read(&component)?).with_context(|| format!("cannot write {}", output.display()))?;
            component = output;
        }
        eprintln!("Built {}. Next: mortise test {}", component.display(), self.folder.display());
        Ok(())
    }
}
