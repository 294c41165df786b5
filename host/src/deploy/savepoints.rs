//! A live job's savepoints: those taken by hand, and the one that each deploy takes.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};

use super::{History, LiveJob};
use crate::job::Plan;
use crate::model::Log;
use crate::runtime::{Command, Snapshot};
use crate::savepoint::{PendingSavepoint, Reason, SavepointInfo, SavepointStore};
use crate::state::{StageRows, Store};

/// A deploy takes no savepoint while this many are still being written.
const MAX_SAVEPOINTS_AT_ONCE: usize = 3;
const MAX_EXPORTED_BYTES: u64 = 256 << 20;

/// Begins a deploy's savepoint. Those that some stage's history needs to get past a migration stay.
pub(super) fn take_for_deploy(
    savepoints: &SavepointStore,
    snapshot: Snapshot,
    (plan, store): (&Plan, &Arc<dyn Store>),
    log: Log,
) -> Result<PendingSavepoint> {
    let mut spared = Vec::new();
    for stage in (0..plan.stage_names().len()).map(|position| plan.stored_name(position)) {
        spared.extend(History::load(&*StageRows(stage).within(store, plan.shards))?.ways_back());
    }
    savepoints.take_sparing(snapshot, Reason::Deploy, spared, log)
}

impl LiveJob {
    /// Takes a savepoint of all that the job has done so far.
    pub fn savepoint(&self, savepoint_store: SavepointStore) -> Result<SavepointInfo> {
        savepoint_store.take(self.job.export()?, Reason::Manual)?.finish()
    }

    /// The savepoint of a deploy, which waits for it if that `is_the_way_back`.
    pub(super) fn save_for_deploy(&self, is_the_way_back: bool) -> Result<Option<String>> {
        if is_the_way_back { self.save_way_back().map(Some) } else { self.begin_deploy_savepoint() }
    }

    /// Saves the state before a migration, and gives the savepoint's name once it is written.
    fn save_way_back(&self) -> Result<String> {
        self.finish_savepoints();
        let job = (&**self.plan(), &self.job.store);
        let save = |snapshot| take_for_deploy(&self.savepoint_store, snapshot, job, Log::default())?.finish();
        let saved = self.job.export().and_then(save).context(
            "this version migrates or deletes state, and there would be no way back, so the old one runs on; repair the place of \
             the savepoints, or deploy with --force",
        )?;
        self.job.spec.log.info(format!("the state before this change is in {}", saved.location));
        Ok(saved.name)
    }

    /// Saves the last commit in the background. Gives the savepoint's name.
    fn begin_deploy_savepoint(&self) -> Result<Option<String>> {
        let (mut all, log) = (self.savepoints.lock(), &self.job.spec.log);
        all.retain(|pending| !pending.is_finished());
        if all.len() >= MAX_SAVEPOINTS_AT_ONCE {
            log.warn("this deploy takes no savepoint, since those of earlier ones are still being written");
            return Ok(None);
        }
        let Some(snapshot) = self.job.ask(Command::Snapshot)?.or_else(|| self.small_export()) else { return Ok(None) };
        all.push(take_for_deploy(&self.savepoint_store, snapshot, (self.plan(), &self.job.store), log.clone())?);
        Ok(all.last().map(|pending| pending.name.clone()))
    }

    /// A cluster's state is read from its changelog while the deploy waits, so that is done only if it is quick.
    fn small_export(&self) -> Option<Snapshot> {
        let exported = match self.job.status().state_bytes {
            ..=MAX_EXPORTED_BYTES => self.job.export(),
            _ => Err(anyhow!("a cluster's state of this size takes long to read; take one with `mortise savepoint`")),
        };
        exported.inspect_err(|error| self.job.spec.log.warn(format!("this deploy takes no savepoint: {error:#}"))).ok()
    }

    /// Waits for the savepoints that deploys have begun. Each has logged its own failure.
    pub(super) fn finish_savepoints(&self) {
        let all = std::mem::take(&mut *self.savepoints.lock());
        all.into_iter().for_each(|pending| drop(pending.finish()));
    }
}
