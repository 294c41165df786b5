//! `shadow`, `promote` and `discard`.

use anyhow::Result;

use super::{Target, deploy};
use crate::deploy::Comparison;

pub fn show(target: &Target) -> Result<()> {
    print(target, &target.require()?.job().get("shadow", &())?)?;
    eprintln!("Next: {}, or {}", target.next("promote"), target.next("discard"));
    Ok(())
}

pub fn promote(target: &Target) -> Result<()> {
    let found = target.require()?;
    deploy::conclude(target, &found.name, &found.job().post("shadow/promote", &())?)
}

pub fn discard(target: &Target) -> Result<()> {
    let report: Comparison = target.require()?.job().delete("shadow", &())?;
    print(target, &report)?;
    eprintln!("Discarded the shadow of version {}.", report.new.version);
    Ok(())
}

fn print(target: &Target, report: &Comparison) -> Result<()> {
    target.server.print(report, |report| report.to_string().lines().map(str::to_owned).collect())
}
