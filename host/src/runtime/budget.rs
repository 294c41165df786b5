//! How a job's `memory` is divided.

use crate::job::Plan;

const MIN_PENDING_BYTES: usize = 256 * 1024;
/// A transaction must stay well within its timeout, however much memory there is.
const MAX_PENDING_BYTES: usize = 128 * 1024 * 1024;

const REVISITS_PER_MILLISECOND: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// A shard's cached state.
    pub cache_bytes: usize,
    /// What a shard or the reader may hold for the next commit. At half of it, the commit comes early.
    pub pending_bytes: usize,
    /// RocksDB's cache and write buffers, where the job has the process to itself.
    pub store_bytes: usize,
    /// How many keys a shard may revisit for one commit, so that live rows do not wait for a much larger one.
    pub revisited_keys: usize,
}

impl Budget {
    pub fn of(plan: &Plan) -> Self {
        Self::among(plan, 1)
    }

    /// What a cache that has outgrown its share is cut down to.
    pub fn settled_cache_bytes(&self) -> usize {
        self.cache_bytes - self.cache_bytes / 8
    }

    /// Every shard of every stage gets the same.
    pub fn among(plan: &Plan, stages: usize) -> Self {
        let (all, shards) = (plan.memory_bytes, usize::from(plan.shards) * stages);
        Self {
            cache_bytes: all / 2 / shards,
            pending_bytes: ((all / 8).min(MAX_PENDING_BYTES) / shards).max(MIN_PENDING_BYTES),
            store_bytes: all / 4,
            revisited_keys: (REVISITS_PER_MILLISECOND * plan.commit_interval.0 as usize).div_ceil(plan.shards.into()),
        }
    }
}
