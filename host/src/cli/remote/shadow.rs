//! `shadow`, `promote` and `discard`.

use anyhow::Result;

use super::{StageTarget, deploy};
use crate::deploy::{Comparison, Deployed};
use crate::server::Checked;

pub fn show(target: &StageTarget) -> Result<()> {
    print(target, &target.require()?.job().get("shadow", &())?)?;
    eprintln!("Next: {}, or {}", target.next("promote"), target.next("discard"));
    Ok(())
}

pub fn promote(target: &StageTarget) -> Result<()> {
    let found = target.require()?;
    let done: Deployed = found.job().post("shadow/promote", &())?;
    let (warnings, config_changes) = (done.warnings.clone(), done.config_changes.clone());
    deploy::report(&Checked { version: done.deployment.version.clone(), warnings, config_changes });
    deploy::conclude(target, &found.name, &done)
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
