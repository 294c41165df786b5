//! How much one commit may hold, so that Kafka takes it well within a transaction's timeout, whatever its quotas.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// Under a third of the shortest default timeout.
const TARGET: Duration = Duration::from_secs(3);
const FIRST_COMMIT_BYTES: usize = 2 << 20;
const MIN_BYTES: usize = 4 << 10;
const UNLIMITED: usize = u32::MAX as usize;

/// A limit on each shard's part. It starts low, and doubles while commits are full and quick.
pub struct CommitSize(AtomicUsize);

impl CommitSize {
    pub fn unlimited() -> Self {
        Self(UNLIMITED.into())
    }

    pub(super) fn adaptive(shards: usize) -> Self {
        Self((FIRST_COMMIT_BYTES / shards).max(MIN_BYTES).into())
    }

    #[inline]
    pub(super) fn shard_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// `largest` is the size of the commit's largest part. One that failed `took` no known time.
    pub(super) fn note(&self, largest: usize, took: Option<Duration>, is_throttled: bool) {
        let limit = self.shard_bytes();
        // A small commit is slow for other reasons than its size, unless there is a quota.
        let is_large = largest > if is_throttled || took.is_none() { MIN_BYTES } else { FIRST_COMMIT_BYTES / 4 };
        let next = match took {
            _ if limit == UNLIMITED => return,
            None if is_large => limit.min(largest) / 4,
            Some(took) if is_large && took > TARGET => {
                (limit.min(largest) as f64 * TARGET.div_duration_f64(took)) as usize
            }
            Some(took) if took < TARGET / 2 && largest >= limit / 4 => 2 * limit,
            _ => limit,
        };
        self.0.store(next.clamp(MIN_BYTES, UNLIMITED - 1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_what_the_broker_takes_and_ignores_small_commits() {
        let size = CommitSize::adaptive(2);
        let commits = [(1024, Some(1)), (1, Some(1)), (100, Some(20)), (1, None), (2048, Some(12)), (4096, None)];
        let limits = commits.map(|(kibibytes, seconds)| {
            size.note(kibibytes << 10, seconds.map(Duration::from_secs), false);
            size.shard_bytes() >> 10
        });
        assert_eq!(limits, [2048, 2048, 2048, 2048, 512, 128]);
    }
}
