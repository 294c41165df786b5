//! How much to read at a time, and how long to wait when there is nothing.

use std::time::Duration;

use super::exchange::ReadStatus;

const MIN_ROUND: usize = 32;
const FIRST_ROUND: usize = 1024;
const MAX_ROUND: usize = 16 * 1024;
const ROUNDS_PER_COMMIT: usize = 8;
const LARGE_RECORD_BYTES: usize = 16 * 1024;
const MIN_WAIT: Duration = Duration::from_millis(2);
pub const MAX_WAIT: Duration = Duration::from_millis(25);

pub(super) struct Pacing {
    round: usize,
    /// As many records as a commit has room for, by the size of those so far.
    fitting: usize,
    wait: Duration,
}

impl Pacing {
    pub fn new(commit_bytes: usize) -> Self {
        Self { round: FIRST_ROUND, fitting: (commit_bytes / LARGE_RECORD_BYTES).clamp(1, MAX_ROUND), wait: MIN_WAIT }
    }

    pub fn round(&self) -> usize {
        self.round.min(self.fitting)
    }

    /// The rounds that are queued at a barrier go into its commit, so each may only be a small part of one.
    pub fn round_read(&mut self, status: ReadStatus, bytes: usize, commit_bytes: usize) {
        let room = commit_bytes / ROUNDS_PER_COMMIT;
        if bytes > room {
            self.fitting = (self.round() * room / bytes).max(1);
        } else if status == ReadStatus::MoreAvailable && bytes < room / 2 {
            self.fitting = (2 * self.fitting).min(MAX_ROUND);
        }
    }

    /// Large rounds are cheaper, but what a slow rule leaves queued at a barrier has to be stored.
    pub fn barrier_passed(&mut self, overdue: bool) {
        self.round = (if overdue { self.round / 2 } else { self.round * 2 }).clamp(MIN_ROUND, MAX_ROUND);
    }

    /// The wait after a round. It grows while inputs are quiet, so that an idle job costs little.
    pub fn wait_after(&mut self, status: ReadStatus, read_any: bool) -> Duration {
        self.wait = if read_any { MIN_WAIT } else { (self.wait * 5 / 4).min(MAX_WAIT) };
        match status {
            ReadStatus::MoreAvailable => Duration::ZERO,
            ReadStatus::Awaited => self.wait / 2,
            ReadStatus::NothingAvailable => self.wait * 2,
            ReadStatus::EndOfInput => self.wait,
        }
    }
}
