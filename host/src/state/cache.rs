//! The write-back cache of head rows: a slab, so that a row is looked up once and then known by its slot.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::{Changes, Epoch};

/// Seeded at random, so that no input can aim its keys at one bucket.
type Hasher = foldhash::fast::RandomState;

/// What the slab, the table and the allocator spend on a row besides its bytes.
const ROW_OVERHEAD: usize = 56;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct KeyHash(u32);

impl KeyHash {
    /// The table reads both ends of a 64-bit hash.
    fn wide(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct SlotId(u32);

#[derive(Default)]
struct Slot {
    /// The key, then the row. No row means that the key has no state.
    bytes: Vec<u8>,
    hash: KeyHash,
    key_length: u32,
    /// When the row last changed, or the last epoch written if it came from the store.
    epoch: Epoch,
    /// Whether the store has this key, or will once the epochs taken so far are written.
    is_stored: bool,
    is_used: bool,
    /// It is in [`Cache::changed`], perhaps for a key that has left it since.
    is_listed: bool,
}

impl Slot {
    fn key(&self) -> &[u8] {
        &self.bytes[..self.key_length as usize]
    }

    fn row(&self) -> &[u8] {
        &self.bytes[self.key_length as usize..]
    }
}

#[derive(Default)]
pub(super) struct Cache {
    slots: Vec<Slot>,
    free: Vec<SlotId>,
    table: HashTable<(KeyHash, SlotId)>,
    hasher: Hasher,
    /// Slots that hold a row.
    rows: u64,
    bytes: usize,
    changed: Vec<SlotId>,
    changed_bytes: usize,
    deletions: VecDeque<(Epoch, Vec<SlotId>)>,
}

/// Rows that equal the store's, for whoever runs the shard next from that same store.
pub struct CleanCache(pub(super) Cache);

impl Cache {
    /// Drops what has changed since `written`, and counts epochs from 0 again.
    pub fn into_clean(mut self, written: Epoch) -> CleanCache {
        for id in (0..self.slots.len() as u32).map(SlotId) {
            let slot = &mut self.slots[id.0 as usize];
            let is_dropped = slot.is_used && (slot.epoch > written || slot.row().is_empty());
            (slot.epoch, slot.is_listed) = (Epoch::default(), false);
            if is_dropped {
                self.empty(id);
                self.release(id);
            }
        }
        CleanCache(Self { changed: Vec::new(), changed_bytes: 0, deletions: VecDeque::new(), ..self })
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash(self.hasher.hash_one(key) as u32)
    }

    #[inline]
    fn slot(&self, id: SlotId) -> &Slot {
        &self.slots[id.0 as usize]
    }

    #[inline]
    pub fn find(&self, hash: KeyHash, key: &[u8]) -> Option<SlotId> {
        self.table.find(hash.wide(), |(own, id)| *own == hash && self.slot(*id).key() == key).map(|(_, id)| *id)
    }

    pub fn knows(&self, key: &[u8]) -> bool {
        self.find(self.hash(key), key).is_some()
    }

    #[inline]
    pub fn has_row(&self, id: SlotId) -> bool {
        !self.slot(id).row().is_empty()
    }

    /// Brings the keys' rows into the processor's cache, a level at a time so that the memory's delays overlap.
    #[inline]
    pub fn warm<'a>(&self, keys: impl Iterator<Item = &'a [u8]>) {
        let (mut found, mut count) = ([SlotId(0); 32], 0);
        for hash in keys.take(found.len()).map(|key| self.hash(key)) {
            if let Some((_, id)) = self.table.find(hash.wide(), |(own, _)| *own == hash) {
                (found[count], count) = (*id, count + 1);
            }
        }
        let slots = found[..count].iter().map(|id| self.slot(*id));
        std::hint::black_box(slots.clone().fold(0, |any, slot| any | slot.bytes.len() | slot.key_length as usize));
        std::hint::black_box(
            slots.fold(0, |any, slot| any | slot.bytes.first().unwrap_or(&0) | slot.bytes.last().unwrap_or(&0)),
        );
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.slots.iter().filter(|slot| !slot.row().is_empty()).map(Slot::key)
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn memory(&self) -> usize {
        self.bytes + self.table.len() * ROW_OVERHEAD
    }

    /// Roughly the size of the next commit.
    pub fn changed_bytes(&self) -> usize {
        self.changed_bytes + self.changed.len() * size_of::<SlotId>()
    }

    /// Keeps what the store has for a key that the cache lacks. An empty row says that it has nothing.
    pub fn load(&mut self, key: &[u8], row: &[u8], written: Epoch) {
        let id = self.add(self.hash(key), key.len(), written);
        self.slots[id.0 as usize].is_stored = !row.is_empty();
        self.fill(id, [key, row].concat());
    }

    /// Gives a key that the cache lacks a slot, as if it had been taken.
    #[inline]
    pub fn add(&mut self, hash: KeyHash, key_length: usize, epoch: Epoch) -> SlotId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Slot::default());
            SlotId(self.slots.len() as u32 - 1)
        });
        let slot = &mut self.slots[id.0 as usize];
        (slot.hash, slot.key_length, slot.epoch, slot.is_stored, slot.is_used) =
            (hash, key_length as u32, epoch, false, true);
        self.table.insert_unique(hash.wide(), (hash, id), |(hash, _)| hash.wide());
        id
    }

    /// Lends out the key and its row. Until [`Self::put_back`], no key may be looked up.
    #[inline]
    pub fn take(&mut self, id: SlotId, now: Epoch) -> Vec<u8> {
        if self.slot(id).epoch == now {
            self.changed_bytes -= self.slot(id).bytes.len();
        }
        self.empty(id)
    }

    #[inline]
    pub fn put_back(&mut self, id: SlotId, bytes: Vec<u8>, has_changed: bool, now: Epoch) {
        let slot = &mut self.slots[id.0 as usize];
        if bytes.len() == slot.key_length as usize && !slot.is_stored {
            return self.release(id);
        }
        if has_changed {
            slot.epoch = now;
            if !std::mem::replace(&mut slot.is_listed, true) {
                self.changed.push(id);
            }
        }
        if slot.epoch == now {
            self.changed_bytes += bytes.len();
        }
        self.fill(id, bytes);
    }

    #[inline]
    fn fill(&mut self, id: SlotId, bytes: Vec<u8>) {
        let slot = &mut self.slots[id.0 as usize];
        slot.bytes = bytes;
        self.rows += u64::from(!slot.row().is_empty());
        self.bytes += slot.bytes.capacity();
    }

    #[inline]
    fn empty(&mut self, id: SlotId) -> Vec<u8> {
        let slot = &mut self.slots[id.0 as usize];
        self.rows -= u64::from(!slot.row().is_empty());
        self.bytes -= slot.bytes.capacity();
        std::mem::take(&mut slot.bytes)
    }

    /// Frees a slot that has been emptied.
    fn release(&mut self, id: SlotId) {
        let slot = &mut self.slots[id.0 as usize];
        (slot.key_length, slot.is_used) = (0, false);
        self.table
            .find_entry(slot.hash.wide(), |(_, own)| *own == id)
            .ok()
            .expect("a used slot is in the table")
            .remove();
        self.free.push(id);
    }

    /// Adds the rows that changed in `epoch`, which ends here.
    pub fn collect(&mut self, epoch: Epoch, prefix: &[u8], changes: &mut Changes) {
        changes.reserve(self.changed.len(), self.changed_bytes + self.changed.len() * prefix.len());
        let mut deleted = Vec::new();
        for id in self.changed.drain(..) {
            let slot = &mut self.slots[id.0 as usize];
            slot.is_listed = false;
            if slot.is_used && slot.epoch == epoch {
                slot.is_stored = true;
                let row = Some(slot.row()).filter(|row| !row.is_empty());
                changes.set(&[prefix, slot.key()], row);
                deleted.extend(row.is_none().then_some(id));
            }
        }
        self.deletions.push_back((epoch, deleted));
        self.changed_bytes = 0;
    }

    /// Drops the deletions that the store now has.
    pub fn written(&mut self, written: Epoch) {
        while let Some((_, ids)) = self.deletions.pop_front_if(|(epoch, _)| *epoch <= written) {
            for id in ids {
                let slot = self.slot(id);
                if slot.is_used && slot.epoch <= written && slot.row().is_empty() {
                    self.empty(id);
                    self.release(id);
                }
            }
        }
    }

    /// Frees about `wanted` bytes, taking the rows that have gone unchanged for longest.
    pub fn evict(&mut self, wanted: usize, written: Epoch) {
        const SAMPLES: usize = 1024;
        let samples = self.slots.iter().step_by(self.table.len() / SAMPLES + 1).filter(|slot| slot.is_used);
        let mut ages: Vec<Epoch> = samples.map(|slot| slot.epoch).collect();
        ages.sort_unstable();
        let share = (ages.len() * wanted).div_ceil(self.memory().max(1));
        let newest = ages.get(share).map_or(written, |epoch| written.min(*epoch));
        let mut freed = 0;
        for id in (0..self.slots.len() as u32).map(SlotId) {
            let slot = self.slot(id);
            if slot.is_used && (slot.epoch < newest || slot.epoch == newest && freed < wanted) {
                freed += self.empty(id).capacity() + ROW_OVERHEAD;
                self.release(id);
            }
        }
    }
}
