//! The write-back cache of head rows.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::{Changes, Epoch};

/// Seeded at random, so that no input can aim its keys at one bucket. Eviction follows the table's
/// order, so tests fix the seed, and a simulation then replays exactly.
#[cfg(not(test))]
type Hasher = foldhash::fast::RandomState;
#[cfg(test)]
type Hasher = foldhash::fast::FixedState;

/// What the table and the allocator spend on a row besides its bytes.
const ROW_OVERHEAD: usize = 56;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KeyHash(u32);

impl KeyHash {
    /// The table reads both ends of a 64-bit hash.
    fn wide(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

struct Slot {
    /// The key, then the row. No row means a deletion that the store has yet to see.
    bytes: Box<[u8]>,
    hash: KeyHash,
    key_length: u32,
    /// When the row last changed, or the last epoch written if it came from the store.
    epoch: Epoch,
    /// Whether the store has this key, or will once the epochs taken so far are written.
    stored: bool,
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
    slots: HashTable<Slot>,
    hasher: Hasher,
    /// Slots that hold a row, as against a deletion.
    rows: u64,
    bytes: usize,
    changed: Vec<KeyHash>,
    changed_bytes: usize,
    deletions: VecDeque<(Epoch, Vec<KeyHash>)>,
}

impl Cache {
    #[inline]
    pub fn hash(&self, key: &[u8]) -> KeyHash {
        KeyHash(self.hasher.hash_one(key) as u32)
    }

    /// The key's row, which is empty if the key is known to be deleted.
    #[inline]
    pub fn get(&self, hash: KeyHash, key: &[u8]) -> Option<&[u8]> {
        self.slots.find(hash.wide(), |slot| slot.hash == hash && slot.key() == key).map(Slot::row)
    }

    /// Brings the key's row into the processor's cache. In a run of these, the memory's delays overlap.
    #[inline]
    pub fn warm(&self, key: &[u8]) {
        let hash = self.hash(key);
        if let Some(slot) = self.slots.find(hash.wide(), |slot| slot.hash == hash) {
            std::hint::black_box((slot.bytes.first().copied(), slot.bytes.last().copied()));
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.slots.iter().filter(|slot| !slot.row().is_empty()).map(Slot::key)
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn memory(&self) -> usize {
        self.bytes + self.slots.len() * ROW_OVERHEAD
    }

    /// Roughly the size of the next commit.
    pub fn changed_bytes(&self) -> usize {
        self.changed_bytes + self.changed.len() * size_of::<KeyHash>()
    }

    /// Keeps a row that was read from the store.
    pub fn load(&mut self, hash: KeyHash, key: &[u8], row: &[u8], written: Epoch) {
        self.insert(Slot {
            bytes: [key, row].concat().into(),
            hash,
            key_length: key.len() as u32,
            epoch: written,
            stored: true,
        });
    }

    fn insert(&mut self, slot: Slot) {
        self.rows += 1;
        self.bytes += slot.bytes.len();
        self.slots.insert_unique(slot.hash.wide(), slot, |slot| slot.hash.wide());
    }

    /// Changes a key that is in the cache or nowhere. An empty row deletes it.
    pub fn set(&mut self, hash: KeyHash, key: &[u8], row: &[u8], epoch: Epoch) {
        let size = key.len() + row.len();
        let found = self.slots.find_entry(hash.wide(), |slot| slot.hash == hash && slot.key() == key);
        let Ok(mut entry) = found else {
            if !row.is_empty() {
                let bytes = [key, row].concat().into();
                self.insert(Slot { bytes, hash, key_length: key.len() as u32, epoch, stored: false });
                self.changed.push(hash);
                self.changed_bytes += size;
            }
            return;
        };
        let slot = entry.get_mut();
        if slot.epoch == epoch {
            self.changed_bytes -= slot.bytes.len();
        } else {
            self.changed.push(hash);
        }
        self.rows = self.rows + u64::from(!row.is_empty()) - u64::from(!slot.row().is_empty());
        self.bytes -= slot.bytes.len();
        if row.is_empty() && !slot.stored {
            entry.remove();
            return;
        }
        if slot.bytes.len() == size {
            slot.bytes[key.len()..].copy_from_slice(row);
        } else {
            slot.bytes = [key, row].concat().into();
        }
        slot.epoch = epoch;
        self.bytes += size;
        self.changed_bytes += size;
    }

    /// Adds the rows that changed in `epoch`, which ends here.
    pub fn collect(&mut self, epoch: Epoch, prefix: &[u8], changes: &mut Changes) {
        let mut changed = std::mem::take(&mut self.changed);
        changed.sort_unstable();
        changed.dedup();
        let mut deleted = Vec::new();
        for hash in changed {
            let slots = self.slots.iter_hash_mut(hash.wide());
            for slot in slots.filter(|slot| slot.hash == hash && slot.epoch == epoch) {
                slot.stored = true;
                let row = Some(slot.row()).filter(|row| !row.is_empty());
                changes.set(&[prefix, slot.key()], row);
                deleted.extend(row.is_none().then_some(hash));
            }
        }
        self.deletions.push_back((epoch, deleted));
        self.changed_bytes = 0;
    }

    /// Drops the deletions that the store now has.
    pub fn written(&mut self, written: Epoch) {
        while let Some((_, hashes)) = self.deletions.pop_front_if(|(epoch, _)| *epoch <= written) {
            for hash in hashes {
                let done = |slot: &Slot| slot.hash == hash && slot.epoch <= written && slot.row().is_empty();
                if let Ok(entry) = self.slots.find_entry(hash.wide(), done) {
                    self.bytes -= entry.remove().0.bytes.len();
                }
            }
        }
    }

    /// Frees about `wanted` bytes, taking the rows that have gone unchanged for longest.
    pub fn evict(&mut self, wanted: usize, written: Epoch) {
        const SAMPLES: usize = 1024;
        let mut ages: Vec<Epoch> = self.slots.iter().take(SAMPLES).map(|slot| slot.epoch).collect();
        ages.sort_unstable();
        let share = (ages.len() * wanted).div_ceil(self.memory().max(1));
        let newest = ages.get(share).map_or(written, |epoch| written.min(*epoch));
        let mut freed = 0;
        self.slots.retain(|slot| {
            let goes = slot.epoch < newest || slot.epoch == newest && freed < wanted;
            if goes {
                freed += slot.bytes.len() + ROW_OVERHEAD;
                self.bytes -= slot.bytes.len();
                self.rows -= u64::from(!slot.row().is_empty());
            }
            !goes
        });
    }
}
