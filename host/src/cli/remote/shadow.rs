//! `shadow`, `promote` and `discard`.

use anyhow::Result;
use reqwest::Method;

use super::{StageTarget, deploy};
use crate::deploy::{Comparison, Deployed};
use crate::server::Checked;

pub fn show(target: &StageTarget) -> Result<()> {
    print(target, &target.require()?.job().get("shadow", &())?)?;
    eprintln!("Next: {}, or {}", target.next("promote"), target.next("discard"));
    Ok(())
}

/// Deploy the version that runs as a job's shadow.
#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    target: StageTarget,
    /// Then walk the keys that wait, as `deploy --revisit` does.
    #[arg(long)]
    revisit: bool,
}

impl Promote {
    pub fn run(self) -> Result<()> {
        let found = self.target.require()?;
        let request = found.job().request(Method::POST, "shadow/promote").query(&[("revisit", self.revisit)]);
        let done: Deployed = found.api.send(request)?;
        let Deployed { warnings, config_changes, shape, .. } = done.clone();
        deploy::report(&Checked { version: done.deployment.version.clone(), warnings, config_changes, shape });
        deploy::conclude(&self.target, &found.name, &done, self.revisit)
    }
}

pub fn discard(target: &StageTarget) -> Result<()> {
    let report: Comparison = target.require()?.job().delete("shadow", &())?;
    print(target, &report)?;
    eprintln!("Discarded the shadow of version {}.", report.new.version);
    Ok(())
}

fn print(target: &StageTarget, report: &Comparison) -> Result<()> {
    target.server.print(report, |report| report.to_string().lines().map(str::to_owned).collect())
}
