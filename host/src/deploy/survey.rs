//! The parts of a job's status that come from its store and its inputs, and not from its running.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::versions::HOST;
use super::{History, LiveJob};
use crate::runtime::{Phase, Status, StoredDeadLetter};

/// Counting reads every letter, so it is not done for every request.
const COUNT_LASTS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct LetterCount {
    at: Instant,
    dead_lettered: u64,
    waiting: u64,
}

impl LiveJob {
    /// Leaves out what cannot be read, since a status must be there when a job is in trouble.
    pub fn survey(&self, status: &mut Status) {
        self.unread.correct(&self.job.spec, status).ok();
        if status.phase != Phase::Starting && status.restored.is_none() && self.job.has_recovered() {
            status.dead_letters_waiting = self.count_dead_letters(status.dead_lettered).ok();
            status.automatic_rollbacks = self.automatic_rollbacks();
        }
    }

    fn count_dead_letters(&self, dead_lettered: u64) -> Result<u64> {
        let mut last = self.letter_count.lock();
        if let Some(last) = last.filter(|last| last.dead_lettered == dead_lettered && last.at.elapsed() < COUNT_LASTS) {
            return Ok(last.waiting);
        }
        let waiting = StoredDeadLetter::count(&*self.job.spec.store)?;
        Ok(last.insert(LetterCount { at: Instant::now(), dead_lettered, waiting }).waiting)
    }

    fn automatic_rollbacks(&self) -> Vec<String> {
        let notes = self.versions.stages.iter().filter_map(|stage| {
            let current = History::load(&*stage.store(&self.job.spec.store)).ok()?.deployments.pop()?;
            let note = current.note.filter(|note| current.by == HOST && note.contains(", because "))?;
            let place = if stage.name.is_empty() { String::new() } else { format!("'s stage `{}`", stage.name) };
            Some(format!("at {}, the job{place} {note}", current.at))
        });
        notes.collect()
    }
}
