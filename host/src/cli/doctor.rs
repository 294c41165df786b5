use std::io::Write;

use anyhow::Result;

use crate::toolchain;

/// Check the tools that each plugin language needs, and say how to install those that are missing.
#[derive(clap::Args)]
pub struct Doctor {}

impl Doctor {
    /// A missing tool is no failure, since nobody needs every language.
    pub fn run(self) -> Result<()> {
        let reports = toolchain::doctor();
        let mut out = std::io::stdout().lock();
        reports.iter().try_for_each(|report| writeln!(out, "{report}"))?;
        let languages = reports.chunk_by(|one, next| one.language == next.language);
        let ready: Vec<_> =
            languages.filter(|tools| tools.iter().all(|tool| tool.ready)).map(|tools| tools[0].language).collect();
        match ready.is_empty() {
            true => eprintln!("No language is ready. Plain joins and compiled plugins need none."),
            false => eprintln!("Ready for {}. Next: mortise new NAME --lang LANG", ready.join(", ")),
        }
        Ok(())
    }
}
