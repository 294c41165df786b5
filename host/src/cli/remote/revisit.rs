use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::HumanCount;
use reqwest::Method;

use super::StageTarget;
use super::status::phase;
use crate::cli::terminal::Terminal;
use crate::deploy::{DeploymentView, HistoryView};
use crate::runtime::{Phase, RevisitStatus, Status};
use crate::server::{JobView, Revisiting};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Walk the keys that wait: call the rule's `revisit` for each, or merge a table join's matches again.
#[derive(clap::Args)]
pub struct Revisit {
    #[command(flatten)]
    target: StageTarget,
    /// Only the keys that start with this text.
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
    /// Show its progress, and return when it has finished.
    #[arg(long)]
    wait: bool,
    /// End the revisit that is under way.
    #[arg(long, conflicts_with_all = ["prefix", "wait"])]
    cancel: bool,
    /// Refuse unless this runs: a version, or a deployment's number in `mortise history`.
    #[arg(long, value_name = "VERSION", conflicts_with = "cancel")]
    expect: Option<String>,
}

impl Revisit {
    pub fn run(self) -> Result<()> {
        let job = self.target.require()?.job();
        if self.cancel {
            let done: DeploymentView = job.delete("revisit", &())?;
            eprintln!("Cancelled. The keys that it had reached stay as it left them.");
            return self.target.server.print(&done, |_| Vec::new());
        }
        let request = job.request(Method::POST, "revisit").query(&[("expect", &self.expect)]);
        let begun: DeploymentView = job.send(request.json(&Revisiting { prefix: self.prefix }))?;
        let terminal = Terminal::new(false);
        if !self.wait {
            eprintln!("The keys are being revisited. To see how far that has come: {}", self.target.next("status"));
            return self.target.server.print(&begun, |_| Vec::new());
        }
        loop {
            let status = job.get::<JobView>("", &())?.status;
            let is_own = |own: &&RevisitStatus| {
                own.id == begun.number && self.target.stage.as_ref().is_none_or(|stage| *stage == own.stage)
            };
            match status.revisits.iter().find(is_own) {
                Some(own) if own.shards_done >= status.shards.len() => {
                    terminal.end_progress();
                    eprintln!("Revisited {} keys.", HumanCount(own.keys));
                    return self.target.server.print(own, |_| Vec::new());
                }
                _ if !matches!(status.phase, Phase::Starting | Phase::Running | Phase::Waiting) => {
                    bail!("the revisit goes on when the job does, which is {}", phase(&status))
                }
                Some(own) => terminal.show_progress(&describe(own, &status)),
                None => {
                    let last = job.get::<HistoryView>("history", &())?.deployments.pop();
                    ensure!(
                        last.is_none_or(|last| last.revisit == Some(begun.number)),
                        "the revisit was cancelled or replaced"
                    );
                }
            }
            thread::sleep(LOOK_EVERY);
        }
    }
}

pub(super) fn describe(RevisitStatus { stage, keys, shards_done, .. }: &RevisitStatus, status: &Status) -> String {
    let place = if stage.is_empty() { String::new() } else { format!("stage `{stage}`: ") };
    let all = status.stages.iter().find(|own| own.name == *stage).map_or(status.keys, |own| own.keys);
    match status.shards.len() {
        shards if *shards_done >= shards => format!("{place}finished after {} keys", HumanCount(*keys)),
        shards => format!(
            "{place}{} keys so far, of {} in all; {shards_done} of {shards} shards done",
            HumanCount(*keys),
            HumanCount(all)
        ),
    }
}
