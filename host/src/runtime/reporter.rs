//! Keeps a running job's status up to date, and logs what its owner should know.

use super::advice::{self, StuckTime};
use super::checkpoint::CommitResult;
use super::exchange::ShardInput;
use super::handle::{JobSpec, JobStatus};
use crate::model::{Millis, Timestamp};
use crate::shard::Counters;

const REFRESH: Millis = Millis(250);
const DEAD_LETTER_REMINDER: Millis = Millis(60_000);

pub(super) struct Reporter<'a> {
    spec: &'a JobSpec,
    job_status: &'a JobStatus,
    started: Timestamp,
    refreshed: Timestamp,
    dead_letter_mentioned: Timestamp,
    stuck_time: StuckTime,
    done: Counters,
}

impl<'a> Reporter<'a> {
    pub fn new(spec: &'a JobSpec, job_status: &'a JobStatus, now: Timestamp) -> Self {
        Self {
            spec,
            job_status,
            started: now,
            refreshed: Timestamp::MIN,
            dead_letter_mentioned: Timestamp::MIN,
            stuck_time: StuckTime::new(now),
            done: Counters::default(),
        }
    }

    pub fn committed(&mut self, result: &CommitResult, now: Timestamp) {
        self.done.add(&result.counters);
        self.job_status.status.lock().add(result, now);
        if let Some(failure) = &result.first_failure
            && now.since(self.dead_letter_mentioned) > DEAD_LETTER_REMINDER
        {
            self.spec.log.warn(format!("sent to dead-letter: {failure}"));
            self.dead_letter_mentioned = now;
        }
    }

    pub fn tick(&mut self, reader: &dyn ShardInput, now: Timestamp) {
        if now.since(self.refreshed).0.abs() >= REFRESH.0 || self.refreshed == Timestamp::MIN {
            self.refresh(reader, Some(now.since(self.started)));
            self.stuck_time.check(&self.job_status.status.lock(), now, &self.spec.log);
            self.refreshed = now;
        }
    }

    /// `lasted` is absent once every input has ended.
    pub fn refresh(&self, reader: &dyn ShardInput, lasted: Option<Millis>) {
        let (time, hot_keys) = (reader.time_status(), reader.hot_keys());
        let warning = advice::nothing_matches(&self.spec.plan, reader.samples(), &self.done, lasted);
        let mut status = self.job_status.status.lock();
        if let (None, Some(warning)) = (&status.warning, &warning) {
            self.spec.log.warn(warning);
        }
        (status.time, status.hot_keys, status.warning) = (time, hot_keys, warning);
    }
}
