//! How a job's `memory` is divided.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::job::Plan;

const MIN_PENDING_BYTES: usize = 256 * 1024;
/// A transaction must stay well within its timeout, however much memory there is.
const MAX_PENDING_BYTES: usize = 128 * 1024 * 1024;

const REVISITS_PER_MILLISECOND: usize = 20;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// Of all stages together.
    pub shards: usize,
    /// The cached state that a shard is sure of.
    pub cache_bytes: usize,
    /// What the reader may hold for the next commit, and a shard is sure of.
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

    /// Every shard of every stage gets the same.
    pub fn among(plan: &Plan, stages: usize) -> Self {
        let (all, shards) = (plan.memory_bytes, usize::from(plan.shards) * stages);
        Self {
            shards,
            cache_bytes: all / 2 / shards,
            pending_bytes: ((all / 8).min(MAX_PENDING_BYTES) / shards).max(MIN_PENDING_BYTES),
            store_bytes: all / 4,
            revisited_keys: (REVISITS_PER_MILLISECOND * plan.commit_interval.0 as usize).div_ceil(plan.shards.into()),
        }
    }
}

/// What a cache that has outgrown `limit` is cut down to.
pub fn settled(limit: usize) -> usize {
    limit - limit / 8
}

/// Bytes that all shards draw on. Each is sure of an equal part, and may borrow what the others leave, since keys and
/// stages are seldom equally busy.
pub struct Allowance {
    each: usize,
    /// A shard may borrow while all together hold less than this.
    all: usize,
    held: AtomicUsize,
    /// What shards have given to the commit in flight. A barrier reaches one stage after another, and each would
    /// otherwise borrow the same room.
    in_flight: AtomicUsize,
}

impl Allowance {
    /// Full caches stay between their settled size and their limit, and so lend each other nothing.
    pub fn for_caches(budget: &Budget) -> Arc<Self> {
        Self::new(budget.cache_bytes, settled(budget.cache_bytes).saturating_mul(budget.shards))
    }

    pub fn for_pending(budget: &Budget) -> Arc<Self> {
        Self::new(budget.pending_bytes, budget.pending_bytes.saturating_mul(budget.shards))
    }

    fn new(each: usize, all: usize) -> Arc<Self> {
        Arc::new(Self { each, all, held: AtomicUsize::new(0), in_flight: AtomicUsize::new(0) })
    }

    pub fn add_in_flight(&self, bytes: usize) {
        self.in_flight.fetch_add(bytes, Relaxed);
    }

    pub fn committed(&self) {
        self.in_flight.store(0, Relaxed);
    }

    /// Whether a shard that holds `own` has used half of all that it can get.
    pub fn is_half_used(&self, own: usize) -> bool {
        own > self.each / 2 && self.held.load(Relaxed) > self.all / 2
    }
}

/// One shard's part of an [`Allowance`].
pub struct Share {
    of: Arc<Allowance>,
    held: usize,
}

impl Share {
    pub fn of(allowance: &Arc<Allowance>) -> Self {
        Self { of: allowance.clone(), held: 0 }
    }

    pub fn hold(&mut self, bytes: usize) {
        self.of.held.fetch_add(bytes.wrapping_sub(std::mem::replace(&mut self.held, bytes)), Relaxed);
    }

    pub fn limit(&self) -> usize {
        let by_others = self.of.held.load(Relaxed) - self.held + self.of.in_flight.load(Relaxed);
        self.of.each.max(self.of.all.saturating_sub(by_others))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shard_borrows_what_the_others_leave_and_keeps_its_own_part() {
        let allowance = Allowance::new(10, 30);
        let mut shares = [(); 3].map(|()| Share::of(&allowance));
        let mut hold = |held: [usize; 3]| {
            shares.iter_mut().zip(held).for_each(|(share, bytes)| share.hold(bytes));
            (shares.each_ref().map(Share::limit), held.map(|bytes| allowance.is_half_used(bytes)))
        };
        assert_eq!(hold([14, 1, 0]), ([29, 16, 15], [false; 3]));
        assert_eq!(hold([29, 6, 5]), ([19, 10, 10], [true, true, false]));
        assert_eq!(hold([10, 10, 10]), ([10; 3], [true; 3]));
        allowance.add_in_flight(12);
        assert_eq!(hold([0; 3]).0, [18; 3]);
        allowance.committed();
        assert_eq!(hold([0; 3]), ([30; 3], [false; 3]));
    }
}
