//! How much to read at a time, and how long to wait when there is nothing.

use std::time::Duration;

use super::reader::Supply;

const SMALLEST_ROUND: usize = 32;
const FIRST_ROUND: usize = 1024;
const LARGEST_ROUND: usize = 16 * 1024;
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
pub const LONGEST_WAIT: Duration = Duration::from_millis(25);

pub(super) struct Pace {
    pub round: usize,
    wait: Duration,
}

impl Default for Pace {
    fn default() -> Self {
        Self { round: FIRST_ROUND, wait: SHORTEST_WAIT }
    }
}

impl Pace {
    /// Large rounds are cheaper, but what a slow rule leaves queued at a barrier has to be stored.
    pub fn barrier_passed(&mut self, overdue: bool) {
        self.round = (if overdue { self.round / 2 } else { self.round * 2 }).clamp(SMALLEST_ROUND, LARGEST_ROUND);
    }

    /// The wait after a round. It grows while inputs are quiet, so that an idle job costs little.
    pub fn wait_after(&mut self, supply: Supply, read_any: bool) -> Duration {
        self.wait = if read_any { SHORTEST_WAIT } else { (self.wait * 5 / 4).min(LONGEST_WAIT) };
        match supply {
            Supply::Plenty => Duration::ZERO,
            Supply::Awaited => self.wait / 2,
            Supply::Exhausted => self.wait * 2,
            Supply::Ended => self.wait,
        }
    }
}
