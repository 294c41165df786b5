//! Going back to the version before, with today's state or with the state that it left.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::switch::Prepared;
use super::{Deployment, Expected, History, LastingJob, LiveStage};
use crate::model::Timestamp;
use crate::runtime::{Command, Manifest, SourceProgress, StoredShape};
use crate::savepoint::{Savepoint, SavepointInfo};
use crate::state::{Changes, StageRows};

/// What a rollback with state does.
#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Rewind {
    pub version: String,
    pub savepoint: SavepointInfo,
    /// Says which records are read again, and so which outputs repeat.
    pub repeats: Vec<String>,
    /// The number of the deployment that it undoes, to pass as `expect` after a dry run.
    #[serde(default)]
    pub undoes: Option<u32>,
}

fn previous(history: &History) -> Result<&Deployment> {
    history.previous().context("there is no earlier version to roll back to")
}

fn rolled_back_from(current: &Deployment) -> String {
    if current.version.is_empty() { "rolled back".into() } else { format!("rolled back from {}", current.version) }
}

impl LastingJob {
    /// Returns to the version or the shape before, and to the state from before it was replaced.
    pub fn roll_back_with_state(&self, expected: Expected<'_>, by: &str, dry_run: bool) -> Result<Rewind> {
        let (live, stage) = (self.current(), expected.stage);
        // Every stage that was kept has the change in its history.
        let is_kept = |at: &usize| live.stage(*at).history().is_ok_and(|history| history.previous_shape().is_some());
        let kept = self.earlier_shape(&live, stage)?.and_then(|_| (0..live.plan().stage_names().len()).find(is_kept));
        kept.map_or_else(|| live.plugin_stage(stage), |at| Ok(live.stage(at)))?
            .roll_back_with_state(expected, by, dry_run)
    }
}

impl LiveStage<'_> {
    /// Switches back to the version that the running one replaced. State stays as it is.
    pub(super) fn roll_back(&self, expected: Expected<'_>, by: &str) -> Result<Deployment> {
        let _turn = self.live.changing.lock();
        let (history, current) = self.settled_history()?;
        self.live.check_expected(expected)?;
        let deployment = previous(&history)?.repeated(by, rolled_back_from(&current));
        // The refusal of the switch would recommend a savepoint, so that must exist. A cluster's is on one node.
        if deployment.state_version < current.state_version && !self.live.plan().cluster {
            self.savepoint_before(&current).context("the running version has migrated the state")?;
        }
        let rule = self.versions.rule_of(&deployment, None, &*self.store, self.live.workers)?;
        let prepared = Prepared { stage: self.position(), base: current.id, deployment, candidate: None, rule };
        Ok(self.live.switch(vec![prepared], false)?.remove(0))
    }

    /// Also returns to the savepoint that the running version's deploy took. With `dry_run` it only
    /// says what that would do.
    fn roll_back_with_state(&self, expected: Expected<'_>, by: &str, dry_run: bool) -> Result<Rewind> {
        let _turn = self.live.changing.lock();
        let (mut history, current) = self.settled_history()?;
        let stage = Some(self.name()).filter(|name| !name.is_empty());
        self.live.check_expected(Expected { stage, ..expected })?;
        let note = format!("{}, with state", rolled_back_from(&current));
        let deployment = previous(&history)?.repeated(by, note);
        let listed = self.savepoint_before(&current)?;
        let savepoint = Savepoint::open(&listed.location)?;
        let repeats = self.repeats(&savepoint.reading, listed.taken_at)?;
        let rewind =
            Rewind { version: deployment.version.clone(), savepoint: listed, repeats, undoes: Some(current.number) };
        if !dry_run {
            let (mut own, shards, shape) =
                (Changes::default(), self.plan().shards, StoredShape::load(self.live.store())?);
            history.push(deployment);
            history.save(&mut own);
            let (mut overrides, earlier) = (StageRows(&self.versions.stored_as).wrap(own), savepoint.shape(shards)?);
            let reshapes = earlier.digest().filter(|digest| Some(*digest) != shape.digest());
            reshapes.inspect(|digest| shape.return_to(digest, &mut overrides));
            let started_from = Manifest::load(self.live.store())?.and_then(|manifest| manifest.started_from);
            let state = savepoint.replacement(shards, started_from, overrides, Timestamp::now());
            self.live.job.ask(|reply| Command::ReplaceState(state, reply))?;
            // In another shape the job ends here, and its successor goes on.
            if reshapes.is_none() {
                self.settled_history()?;
            }
            self.versions.log.warn(format!(
                "returned to version {} and its state: {}",
                rewind.version,
                rewind.repeats.join("; ")
            ));
        }
        Ok(rewind)
    }

    fn savepoint_before(&self, deployment: &Deployment) -> Result<SavepointInfo> {
        self.live.finish_savepoints();
        let (savepoints, version) = (&self.live.savepoint_store, &deployment.version);
        let listed = savepoints.list()?.into_iter().find(|listed| Some(&listed.name) == deployment.savepoint.as_ref());
        let elsewhere = if self.live.plan().cluster { "ask the node that took that deploy, " } else { "" };
        listed.with_context(|| {
            format!(
                "{} has no savepoint from the deploy of version {version}; {elsewhere}deploy a repaired version, or start the \
                 job from one that `mortise savepoint --list` shows",
                savepoints.location
            )
        })
    }

    fn repeats(&self, then: &SourceProgress, taken_at: Timestamp) -> Result<Vec<String>> {
        let mut repeats = vec![format!(
            "every row committed to any output since {taken_at} will be emitted again, as the earlier version makes it"
        )];
        if self.live.plan().stages.len() > 1 {
            repeats.push("every other stage returns to the state and the version that it had then".to_owned());
        }
        for (id, now) in SourceProgress::load(self.live.store())?.positions() {
            let from = then.positions().find(|(known, _)| *known == id).map_or(0, |(_, position)| position.offset);
            let input = &self.live.plan().inputs[id.input.index()];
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
