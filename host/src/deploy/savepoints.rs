//! A live job's savepoints: those taken by hand, and the one that each deploy takes.

use anyhow::Result;

use super::LiveJob;
use crate::runtime::Command;
use crate::savepoint::{PendingSavepoint, Reason, SavepointInfo, SavepointStore};

/// A deploy takes no savepoint while this many are still being written.
const MAX_SAVEPOINTS_AT_ONCE: usize = 3;

impl LiveJob {
    /// Takes a savepoint of all that the job has done so far.
    pub fn savepoint(&self, savepoint_store: SavepointStore) -> Result<SavepointInfo> {
        savepoint_store.take(self.job.export()?, Reason::Manual)?.finish()
    }

    /// Saves the last commit in the background, if this process has all of it. Gives the savepoint's name.
    pub(super) fn begin_deploy_savepoint(&self) -> Result<Option<String>> {
        let mut all = self.savepoints.lock();
        all.extract_if(.., |pending| pending.is_finished()).for_each(|pending| self.report(pending));
        if all.len() >= MAX_SAVEPOINTS_AT_ONCE {
            self.job
                .spec
                .log
                .warn("this deploy takes no savepoint, since those of earlier ones are still being written");
            return Ok(None);
        }
        let Some(snapshot) = self.job.ask(Command::Snapshot)? else { return Ok(None) };
        all.push(self.savepoint_store.take(snapshot, Reason::Deploy)?);
        Ok(all.last().map(|pending| pending.name.clone()))
    }

    /// Waits for the savepoints that deploys have begun.
    pub(super) fn finish_savepoints(&self) {
        let all = std::mem::take(&mut *self.savepoints.lock());
        all.into_iter().for_each(|pending| self.report(pending));
    }

    fn report(&self, pending: PendingSavepoint) {
        if let Err(error) = pending.finish() {
            self.job.spec.log.warn(format!("{error:#}"));
        }
    }
}
