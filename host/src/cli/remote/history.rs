//! `history` and `rollback`.

use anyhow::Result;
use reqwest::Method;

use super::StageTarget;
use crate::cli::local;
use crate::cli::terminal::{printable, table};
use crate::deploy::{DeploymentView, HistoryView, Rewind};
use crate::model::Timestamp;
use crate::server::StateRollback;

pub fn show(target: &StageTarget) -> Result<()> {
    let history: HistoryView = target.require()?.job().get("history", &())?;
    let running = history.deployments.last().map(|current| current.number);
    let row = |one: &DeploymentView| {
        let is_running = running == Some(one.number);
        let probation = one.probation_until.filter(|until| is_running && Timestamp::now() < *until);
        let notes = [
            is_running.then(|| "running".to_owned()),
            probation.map(|until| format!("on probation until {until}")),
            one.note.clone(),
        ];
        let changes = one.shape_changes.iter().cloned().chain(one.config_changes.iter().map(ToString::to_string));
        let notes = notes.into_iter().flatten().chain(changes).collect::<Vec<_>>().join("; ");
        [
            one.number.to_string(),
            one.version.clone(),
            one.state_version.to_string(),
            one.at.to_string(),
            one.by.clone(),
            notes,
        ]
    };
    let head = ["#", "VERSION", "STATE", "DEPLOYED", "BY", "NOTE"];
    target.server.print(&history, |history| table(head, history.deployments.iter().map(row)))
}

/// Return a running job to the version or the shape before.
#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    target: StageTarget,
    /// Also return to the state from before the last deploy. Outputs since then repeat.
    #[arg(long)]
    with_state: bool,
    /// Do not ask.
    #[arg(long, short)]
    yes: bool,
    /// Refuse unless this runs: a version, or a deployment's number in `mortise history`.
    #[arg(long, value_name = "VERSION")]
    expect: Option<String>,
}

impl Rollback {
    pub fn run(self) -> Result<()> {
        let (job, server, next) = (self.target.require()?.job(), &self.target.server, self.target.next("status"));
        if !self.with_state {
            let deployment: DeploymentView =
                job.send(job.request(Method::POST, "rollback").query(&[("expect", &self.expect)]))?;
            deployment.shape_changes.iter().for_each(|change| eprintln!("{}", printable(change)));
            let to = if deployment.version.is_empty() {
                String::new()
            } else {
                format!(" to version {}", deployment.version)
            };
            eprintln!("Rolled back{to}, with state kept. Next: {next}");
            return server.print(&deployment, |_| Vec::new());
        }
        let rewind = |dry_run, expect: Option<String>| {
            let request = job.request(Method::POST, "rollback-with-state").query(&[("expect", expect)]);
            job.send::<Rewind>(request.json(&StateRollback { dry_run }))
        };
        let Rewind { version, savepoint, repeats, undoes } = rewind(true, self.expect)?;
        eprintln!(
            "This returns to version {version} and its state of {}:\n  {}",
            savepoint.taken_at,
            repeats.join("\n  ")
        );
        local::confirm("Roll back?", self.yes)?;
        let done = rewind(false, undoes.map(|number| number.to_string()))?;
        eprintln!("Rolled back to version {} and its state. Next: {next}", done.version);
        server.print(&done, |_| Vec::new())
    }
}
