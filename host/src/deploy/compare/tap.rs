//! A shadow's end in a live shard. It copies what a sample of the keys get, and never waits.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use crossbeam_channel::Sender;
use foldhash::quality::FixedState;
use hashbrown::HashSet;
use parking_lot::Mutex;

use crate::model::{Item, ShardId, Timestamp};
use crate::shard::Observer;
use crate::state::{KeyExport, KeyedState};

/// A key is copied on the live worker's time, so larger ones are left out.
pub(super) const MAX_KEY_BYTES: usize = 256 * 1024;
/// Of one shard's lists of keys.
const MAX_LISTED_BYTES: usize = 128 * 1024;
const OVERHEAD_BYTES: usize = 64;
const MAX_LEVEL: u32 = 30;

pub(super) fn is_sampled(key: &[u8], level: u32) -> bool {
    FixedState::default().hash_one(key).leading_zeros() >= level.min(MAX_LEVEL)
}

/// Which keys are compared, and how much of their work waits.
pub(super) struct Sample {
    /// One key in 2 to this power. When it rises, every key starts again from a copy.
    level: AtomicU32,
    queued_bytes: AtomicUsize,
    max_queued_bytes: usize,
    /// Those that run in this process.
    pub shards: Mutex<BTreeSet<ShardId>>,
}

impl Sample {
    pub fn new(max_queued_bytes: usize) -> Self {
        Self { level: AtomicU32::new(0), queued_bytes: AtomicUsize::new(0), max_queued_bytes, shards: Mutex::default() }
    }

    pub fn level(&self) -> u32 {
        self.level.load(Relaxed)
    }

    pub fn one_in(&self) -> u32 {
        1 << self.level().min(MAX_LEVEL)
    }

    /// Halves a sample that has proved too large, unless that has been done already.
    pub fn thin(&self, level: u32) {
        self.level.fetch_max(level + 1, Relaxed);
    }
}

/// What sampled keys got between two moments at which their shard had nothing left to do.
pub(super) struct SampledBatch {
    pub shard: ShardId,
    pub level: u32,
    /// It does not follow on from the shard's last batch.
    pub is_first: bool,
    /// Keys as they stood at the first of those moments.
    pub copies: Vec<(Vec<u8>, KeyExport)>,
    /// Encoded items, by the time on the live shard's clock.
    pub items: Vec<(Timestamp, Vec<u8>)>,
    pub steps: Arc<[Timestamp]>,
    pub now: Timestamp,
    bytes: usize,
    sample: Arc<Sample>,
}

impl SampledBatch {
    fn empty(shard: ShardId, level: u32, is_first: bool, sample: Arc<Sample>) -> Self {
        let (copies, items, steps) = Default::default();
        Self { shard, level, is_first, copies, items, steps, now: Timestamp::MIN, bytes: 0, sample }
    }

    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.sample.queued_bytes.fetch_add(bytes, Relaxed) > self.sample.max_queued_bytes {
            self.sample.thin(self.level);
        }
    }

    pub fn is_stale(&self) -> bool {
        self.level != self.sample.level()
    }
}

impl Drop for SampledBatch {
    fn drop(&mut self) {
        self.sample.queued_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

#[derive(Default)]
struct KeyList {
    keys: HashSet<Box<[u8]>>,
    bytes: usize,
}

impl KeyList {
    fn add(&mut self, key: &[u8]) {
        self.bytes += key.len() + OVERHEAD_BYTES;
        self.keys.insert(key.into());
    }
}

pub(super) struct Tap {
    sampled: SampledBatch,
    batches: Sender<SampledBatch>,
    /// All shards share a round's steps, and so their cost.
    shards: usize,
    /// Only saves work, as the shadow ignores a copy of a key that it knows. So it can be forgotten
    /// between batches.
    copied: KeyList,
    too_large: KeyList,
}

impl Tap {
    pub fn new(shard: ShardId, shards: u16, sample: Arc<Sample>, batches: Sender<SampledBatch>) -> Self {
        sample.shards.lock().insert(shard);
        let sampled = SampledBatch::empty(shard, sample.level(), true, sample);
        Self { sampled, batches, shards: shards.into(), copied: KeyList::default(), too_large: KeyList::default() }
    }
}

impl Observer for Tap {
    fn wants(&self, key: &[u8]) -> bool {
        !self.sampled.is_stale() && is_sampled(key, self.sampled.level) && !self.too_large.keys.contains(key)
    }

    fn wants_calls(&self, _key: &[u8]) -> bool {
        false
    }

    fn before_touch(&mut self, state: &mut KeyedState, _watermark: Timestamp) -> Result<()> {
        if self.copied.keys.contains(state.key()) {
            return Ok(());
        }
        self.copied.add(state.key());
        self.sampled.grow(state.key().len() + OVERHEAD_BYTES);
        if !state.existed() {
            return Ok(());
        }
        match state.export(MAX_KEY_BYTES)? {
            Some(copy) => {
                self.sampled.grow(2 * copy.size());
                self.sampled.copies.push((state.key().to_vec(), copy));
            }
            None if self.too_large.bytes > MAX_LISTED_BYTES => self.sampled.sample.thin(self.sampled.level),
            None => self.too_large.add(state.key()),
        }
        Ok(())
    }

    fn item(&mut self, item: &Item<'_>, watermark: Timestamp, now: Timestamp) {
        let items = &mut self.sampled.items;
        let (_, mut encoded) = items.pop_if(|(then, _)| *then == now).unwrap_or((now, Vec::new()));
        let before = encoded.len();
        item.encode(watermark, &mut encoded);
        let added = encoded.len() - before;
        items.push((now, encoded));
        self.sampled.grow(added);
    }

    fn caught_up(&mut self, steps: &Arc<[Timestamp]>, watermark: Timestamp, now: Timestamp) {
        let (shard, sample) = (self.sampled.shard, self.sampled.sample.clone());
        let level = sample.level();
        if level != self.sampled.level {
            (self.copied, self.too_large) = Default::default();
            self.sampled = SampledBatch::empty(shard, level, true, sample);
        } else if self.sampled.bytes > 0 || !steps.is_empty() {
            let mut sampled = std::mem::replace(&mut self.sampled, SampledBatch::empty(shard, level, false, sample));
            (sampled.steps, sampled.now) = (if steps.is_empty() { [watermark].into() } else { steps.clone() }, now);
            sampled.grow(size_of::<SampledBatch>() + size_of_val(&**steps) / self.shards);
            self.batches.send(sampled).ok();
            if self.copied.bytes > MAX_LISTED_BYTES {
                self.copied = KeyList::default();
            }
        }
    }
}
