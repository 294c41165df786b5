//! How much to read at a time, and how long to wait when there is nothing.

use std::time::Duration;

use super::exchange::ReadStatus;

const MIN_ROUND: usize = 32;
const FIRST_ROUND: usize = 1024;
const MAX_ROUND: usize = 16 * 1024;
const MIN_WAIT: Duration = Duration::from_millis(2);
pub const MAX_WAIT: Duration = Duration::from_millis(25);

pub(super) struct Pacing {
    pub round: usize,
    wait: Duration,
}

impl Default for Pacing {
    fn default() -> Self {
        Self { round: FIRST_ROUND, wait: MIN_WAIT }
    }
}

impl Pacing {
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
