//! A shadow's end in a live shard. It copies what a sample of the keys get, and never waits.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use crossbeam_channel::Sender;
use foldhash::quality::FixedState;
use hashbrown::HashSet;

use crate::model::{Item, ShardId, Timestamp};
use crate::shard::Observer;
use crate::state::{KeyExport, KeyedState};

/// A key is copied on the live worker's time, so larger ones are left out.
const LARGEST_KEY_BYTES: usize = 256 * 1024;
/// Of one shard's lists of keys.
const MOST_LISTED_BYTES: usize = 128 * 1024;
const OVERHEAD_BYTES: usize = 64;
const THINNEST: u32 = 30;

/// Which keys are compared, and how much of their work waits.
pub(super) struct Sample {
    /// One key in 2 to this power. When it rises, every key starts again from a copy.
    level: AtomicU32,
    queued_bytes: AtomicUsize,
    most_queued_bytes: usize,
}

impl Sample {
    pub fn new(most_queued_bytes: usize) -> Self {
        Self { level: AtomicU32::new(0), queued_bytes: AtomicUsize::new(0), most_queued_bytes }
    }

    pub fn level(&self) -> u32 {
        self.level.load(Relaxed)
    }

    pub fn one_in(&self) -> u32 {
        1 << self.level().min(THINNEST)
    }

    /// Halves a sample that has proved too large, unless that has been done already.
    pub fn thin(&self, level: u32) {
        self.level.fetch_max(level + 1, Relaxed);
    }
}

/// What sampled keys got between two moments at which their shard had nothing left to do.
pub(super) struct Parcel {
    pub shard: ShardId,
    pub level: u32,
    /// It does not follow on from the shard's last parcel.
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

impl Parcel {
    fn empty(shard: ShardId, level: u32, is_first: bool, sample: Arc<Sample>) -> Self {
        let (copies, items, steps) = Default::default();
        Self { shard, level, is_first, copies, items, steps, now: Timestamp::MIN, bytes: 0, sample }
    }

    fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
        if self.sample.queued_bytes.fetch_add(bytes, Relaxed) > self.sample.most_queued_bytes {
            self.sample.thin(self.level);
        }
    }

    pub fn is_stale(&self) -> bool {
        self.level != self.sample.level()
    }
}

impl Drop for Parcel {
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
    parcel: Parcel,
    parcels: Sender<Parcel>,
    /// All shards share a round's steps, and so their cost.
    shards: usize,
    /// Only saves work, as the shadow ignores a copy of a key that it knows. So it can be forgotten
    /// between parcels.
    copied: KeyList,
    too_large: KeyList,
}

impl Tap {
    pub fn new(shard: ShardId, shards: u16, sample: Arc<Sample>, parcels: Sender<Parcel>) -> Self {
        let parcel = Parcel::empty(shard, sample.level(), true, sample);
        Self { parcel, parcels, shards: shards.into(), copied: KeyList::default(), too_large: KeyList::default() }
    }
}

impl Observer for Tap {
    fn wants(&self, key: &[u8]) -> bool {
        !self.parcel.is_stale()
            && FixedState::default().hash_one(key).leading_zeros() >= self.parcel.level.min(THINNEST)
            && !self.too_large.keys.contains(key)
    }

    fn wants_calls(&self, _key: &[u8]) -> bool {
        false
    }

    fn before_touch(&mut self, state: &mut KeyedState, _watermark: Timestamp) -> Result<()> {
        if self.copied.keys.contains(state.key()) {
            return Ok(());
        }
        self.copied.add(state.key());
        self.parcel.grow(state.key().len() + OVERHEAD_BYTES);
        if !state.existed() {
            return Ok(());
        }
        match state.export(LARGEST_KEY_BYTES)? {
            Some(copy) => {
                self.parcel.grow(2 * copy.size());
                self.parcel.copies.push((state.key().to_vec(), copy));
            }
            None if self.too_large.bytes > MOST_LISTED_BYTES => self.parcel.sample.thin(self.parcel.level),
            None => self.too_large.add(state.key()),
        }
        Ok(())
    }

    fn item(&mut self, item: &Item<'_>, watermark: Timestamp, now: Timestamp) {
        let items = &mut self.parcel.items;
        let (_, mut encoded) = items.pop_if(|(then, _)| *then == now).unwrap_or((now, Vec::new()));
        let before = encoded.len();
        item.encode(watermark, &mut encoded);
        let added = encoded.len() - before;
        items.push((now, encoded));
        self.parcel.grow(added);
    }

    fn caught_up(&mut self, steps: &Arc<[Timestamp]>, watermark: Timestamp, now: Timestamp) {
        let (shard, sample) = (self.parcel.shard, self.parcel.sample.clone());
        let level = sample.level();
        if level != self.parcel.level {
            (self.copied, self.too_large) = Default::default();
            self.parcel = Parcel::empty(shard, level, true, sample);
        } else if self.parcel.bytes > 0 || !steps.is_empty() {
            let mut parcel = std::mem::replace(&mut self.parcel, Parcel::empty(shard, level, false, sample));
            (parcel.steps, parcel.now) = (if steps.is_empty() { [watermark].into() } else { steps.clone() }, now);
            parcel.grow(size_of::<Parcel>() + size_of_val(&**steps) / self.shards);
            self.parcels.send(parcel).ok();
            if self.copied.bytes > MOST_LISTED_BYTES {
                self.copied = KeyList::default();
            }
        }
    }
}
