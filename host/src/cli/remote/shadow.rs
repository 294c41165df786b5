//! `shadow`, `promote` and `discard`.

use std::io::{IsTerminal, stdin};

use anyhow::Result;
use reqwest::Method;

use super::{StageTarget, deploy};
use crate::cli::local;
use crate::deploy::{Comparison, Deployed, ShadowView};
use crate::server::Checked;

pub fn show(target: &StageTarget) -> Result<()> {
    let shadow: ShadowView = target.require()?.job().get("shadow", &())?;
    target.server.print(&shadow, |shadow| lines(&shadow.report))?;
    report_plan(&shadow);
    let pinned = if shadow.id.is_empty() { String::new() } else { format!(" --expect {}", shadow.id) };
    eprintln!("Next: {}{pinned}, or {}{pinned}", target.next("promote"), target.next("discard"));
    Ok(())
}

fn report_plan(ShadowView { report, warnings, config_changes, shape, .. }: &ShadowView) {
    let (warnings, config_changes, shape) = (warnings.clone(), config_changes.clone(), shape.clone());
    deploy::report(&Checked { version: report.new.version.clone(), warnings, config_changes, shape });
}

/// Deploy the version that runs as a job's shadow.
#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    shadow: OfShadow,
    /// Then walk the keys that wait, as `deploy --revisit` does.
    #[arg(long)]
    revisit: bool,
    /// On a terminal, do not ask before migrating or deleting state.
    #[arg(long, short)]
    yes: bool,
}

#[derive(clap::Args)]
pub struct OfShadow {
    #[command(flatten)]
    target: StageTarget,
    /// Refuse unless the shadow has this version, or this id from `mortise shadow`.
    #[arg(long, value_name = "VERSION")]
    expect: Option<String>,
}

impl Promote {
    pub fn run(self) -> Result<()> {
        let OfShadow { target, expect } = self.shadow;
        let found = target.require()?;
        let shadow: ShadowView = found.job().get("shadow", &())?;
        let is_meant = expect.as_ref().is_none_or(|own| [&shadow.id, &shadow.report.new.version].contains(&own));
        if is_meant {
            report_plan(&shadow);
            if shadow.migrates || shadow.shape.as_ref().is_some_and(|shape| shape.discards_state) {
                local::confirm("Promote it?", self.yes || !stdin().is_terminal())?;
            }
        }
        // What goes live is the shadow whose plan was shown.
        let expect = if is_meant { Some(shadow.id) } else { expect };
        let request = found.job().request(Method::POST, "shadow/promote");
        let done: Deployed =
            found.api.send(request.query(&[("revisit", self.revisit)]).query(&[("expect", expect)]))?;
        let warnings = Vec::from_iter(done.warnings.iter().filter(|new| !shadow.warnings.contains(new)).cloned());
        deploy::report(&Checked { version: String::new(), warnings, config_changes: Vec::new(), shape: None });
        deploy::conclude(&target, &found.name, &done, self.revisit)
    }
}

pub fn discard(OfShadow { target, expect }: &OfShadow) -> Result<()> {
    let report: Comparison = target.require()?.job().delete("shadow", &[("expect", expect)])?;
    target.server.print(&report, lines)?;
    eprintln!("Discarded the shadow of version {}.", report.new.version);
    Ok(())
}

fn lines(report: &Comparison) -> Vec<String> {
    report.to_string().lines().map(str::to_owned).collect()
}
