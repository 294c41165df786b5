//! Going back to the version before, with today's state or with the state that it left.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::live::Switch;
use super::{Deployment, History, LiveJob, probation};
use crate::model::Timestamp;
use crate::runtime::{Manifest, Reading};
use crate::savepoint::{Listed, Savepoint};
use crate::state::Changes;

/// What a rollback with state does.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Rewind {
    pub version: String,
    pub savepoint: Listed,
    /// Says which records are read again, and so which outputs repeat.
    pub repeats: Vec<String>,
}

fn previous(history: &History) -> Result<&Deployment> {
    history.previous().context("there is no earlier version to roll back to")
}

impl LiveJob {
    /// Switches back to the version that the running one replaced. State stays as it is.
    pub fn roll_back(&self, by: &str) -> Result<Deployment> {
        let _turn = self.changing.lock();
        let (history, current) = self.settled_history()?;
        let deployment = previous(&history)?.repeated(by, format!("rolled back from {}", current.version));
        let program =
            probation::program(self.plan(), &self.versions.of(&deployment, self.store())?, None, self.workers)?;
        self.switch(Switch { base: current.id, deployment, candidate: None, program, from_job_file: false })
    }

    /// Also returns to the savepoint that the running version's deploy took. With `dry_run` it only
    /// says what that would do.
    pub fn roll_back_with_state(&self, by: &str, dry_run: bool) -> Result<Rewind> {
        anyhow::ensure!(
            !self.plan().cluster,
            "`--with-state` is not possible with `cluster = true`, where a deploy takes no savepoint; use a plain \
             rollback, or reset the job and start it from a savepoint"
        );
        let _turn = self.changing.lock();
        let (mut history, current) = self.settled_history()?;
        let note = format!("rolled back from {}, with state", current.version);
        let deployment = previous(&history)?.repeated(by, note);
        self.finish_savepoints();
        let listed = self.shelf.list()?.into_iter().find(|listed| Some(&listed.name) == current.savepoint.as_ref());
        let listed = listed.with_context(|| {
            format!("{} has no savepoint from the deploy of version {}", self.shelf.location, current.version)
        })?;
        let savepoint = Savepoint::open(&listed.location)?;
        let repeats = self.repeats(&savepoint.reading, listed.taken_at)?;
        let rewind = Rewind { version: deployment.version.clone(), savepoint: listed, repeats };
        if !dry_run {
            let mut overrides = Changes::default();
            history.push(deployment);
            history.save(&mut overrides);
            let started_from = Manifest::load(self.store())?.and_then(|manifest| manifest.started_from);
            self.job.replace_state(savepoint.replacement(self.plan(), started_from, overrides)?)?;
            self.settled_history()?;
            self.versions.log.warn(format!(
                "returned to version {} and its state: {}",
                rewind.version,
                rewind.repeats.join("; ")
            ));
        }
        Ok(rewind)
    }

    fn repeats(&self, then: &Reading, taken_at: Timestamp) -> Result<Vec<String>> {
        let mut repeats = vec![format!(
            "every row committed to any output since {taken_at} will be emitted again, as the earlier version makes it"
        )];
        for (id, now) in Reading::load(self.store())?.positions() {
            let from = then.positions().find(|(known, _)| *known == id).map_or(0, |(_, position)| position.offset);
            let input = &self.plan().inputs[id.input.index()];
            anyhow::ensure!(
                input.origin != crate::job::Origin::Stdin || from == now.offset,
                "input `{}` is standard input, which cannot be read again; use a plain rollback",
                input.name
            );
            if from < now.offset {
                let (name, partition, to) = (&input.name, id.number, now.offset);
                repeats.push(format!("input `{name}`, partition {partition}: offsets {from} to {to} are read again"));
            }
        }
        Ok(repeats)
    }
}
