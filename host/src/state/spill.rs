//! A large key's entries: a row each in the store, and in memory the parts in use.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};

use anyhow::Result;

use super::entry_key::EntryKey;
use super::layout::{self, entry, just_above};
use super::ranges::Ranges;
use super::{Changes, Direction, Epoch, Store, Visit};

const PAGE_ENTRIES: usize = 64;
const PAGE_BYTES: usize = 256 * 1024;
/// Learning where the next entry is costs several look-ups, and spares a run of appends all of theirs.
const MISSES_PER_PROBE: u32 = 8;
const LARGE_KEY_ENTRIES: usize = if cfg!(test) { 50 } else { 1024 };

pub(super) struct Spill {
    /// The start of the key of each of this key's rows.
    prefix: Vec<u8>,
    entries: BTreeMap<EntryKey, Entry>,
    /// Where `entries` is complete. A queue's deleted head is thus skipped once, not on every scan.
    known: Ranges,
    /// Deletions that the store does not have yet.
    deleted: BTreeMap<EntryKey, Epoch>,
    /// The entries written in this epoch. Some may be gone again, or listed twice.
    changed: Vec<EntryKey>,
    entry_bytes: usize,
    misses: u32,
    is_large: bool,
    /// `known` is worth keeping even without entries, until the next change or eviction.
    knows_bounds: bool,
}

struct Entry {
    value: Box<[u8]>,
    /// When it last changed.
    epoch: Epoch,
    /// Whether the epochs before that leave a row in the store.
    was_stored: bool,
}

impl Spill {
    /// What a tree spends on an entry besides its bytes.
    pub const ENTRY_OVERHEAD: usize = 96;

    pub fn new(prefix: Vec<u8>) -> Self {
        let (entries, known, deleted, changed) = Default::default();
        Self {
            prefix,
            entries,
            known,
            deleted,
            changed,
            entry_bytes: 0,
            misses: 0,
            is_large: false,
            knows_bounds: false,
        }
    }

    /// Says how many entries the key has, in memory or not.
    pub fn note_size(&mut self, entries: u64) {
        self.is_large = entries >= LARGE_KEY_ENTRIES as u64;
    }

    /// Declares that the store has nothing that memory lacks.
    pub fn know_all(&mut self) {
        self.known.insert(&[], entry::END);
    }

    pub fn memory(&self) -> usize {
        let entries = self.entries.len() + self.deleted.len() + self.known.len() + 4;
        self.entry_bytes + entries * Self::ENTRY_OVERHEAD + self.changed.len() * size_of::<EntryKey>()
    }

    pub fn get(&mut self, store: &dyn Store, key: &[u8]) -> Result<Option<&[u8]>> {
        let wanted = EntryKey::new(key);
        if self.known.end_from(key).is_none()
            && !self.entries.contains_key(&wanted)
            && !self.deleted.contains_key(&wanted)
        {
            match store.get(&self.row_key(key))? {
                Some(value) => self.hold_stored(key, &value),
                None if !self.is_large => {}
                None if self.misses < MISSES_PER_PROBE => self.misses += 1,
                None => {
                    self.misses = 0;
                    self.load_upwards(store, key, entry::END)?;
                }
            }
        }
        Ok(self.entries.get(&wanted).map(|entry| &*entry.value))
    }

    /// Changes an entry whose present value [`Self::get`] has brought into memory.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>, epoch: Epoch) {
        self.knows_bounds = false;
        self.entry_bytes += value.map_or(0, |value| key.len() + value.len());
        match (self.entries.entry(EntryKey::new(key)), value) {
            (Vacant(_), None) => {}
            (Vacant(place), Some(value)) => {
                // An earlier epoch's deletion stays, to hide the store's row if this one goes too.
                let was_stored = self.deleted.get(place.key()) == Some(&epoch);
                if was_stored {
                    self.deleted.remove(place.key());
                }
                self.changed.push(place.key().clone());
                place.insert(Entry { value: value.into(), epoch, was_stored });
            }
            (Occupied(mut old), Some(value)) => {
                self.entry_bytes -= key.len() + old.get().value.len();
                if old.get().epoch != epoch {
                    self.changed.push(old.key().clone());
                }
                let was_stored = old.get().is_stored_before(epoch);
                old.insert(Entry { value: value.into(), epoch, was_stored });
            }
            (Occupied(old), None) => {
                let (own_key, old) = old.remove_entry();
                self.entry_bytes -= key.len() + old.value.len();
                if old.is_stored_before(epoch) {
                    self.deleted.insert(own_key, epoch);
                }
            }
        }
    }

    /// Keeps a row of the store, unless memory knows better.
    fn hold_stored(&mut self, key: &[u8], value: &[u8]) {
        if let Vacant(place) = self.entries.entry(EntryKey::new(key))
            && !self.deleted.contains_key(place.key())
        {
            self.entry_bytes += key.len() + value.len();
            place.insert(Entry { value: value.into(), epoch: Epoch::default(), was_stored: true });
        }
    }

    fn row_key(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }

    pub fn scan(
        &mut self,
        store: &dyn Store,
        lower: &[u8],
        upper: &[u8],
        direction: Direction,
        visit: Visit<'_>,
    ) -> Result<()> {
        let (mut lower, mut upper) = (Cow::from(lower), Cow::from(upper));
        while lower < upper {
            let part = match direction {
                Direction::Ascending => self.known.end_from(&lower).map(|end| (&*lower, end.min(&upper))),
                Direction::Descending => self.known.start_below(&upper).map(|start| (start.max(&lower), &*upper)),
            };
            let Some((start, end)) = part else {
                match direction {
                    Direction::Ascending => self.load_upwards(store, &lower, &upper)?,
                    Direction::Descending => self.load_downwards(store, &lower, &upper)?,
                }
                continue;
            };
            let mut entries = self.entries.range(EntryKey::new(start)..EntryKey::new(end));
            let mut visit = |(key, entry): (&EntryKey, &Entry)| visit(key.bytes(), &entry.value);
            match direction {
                Direction::Ascending if entries.all(&mut visit) && end < &*upper => lower = end.to_vec().into(),
                Direction::Descending if entries.rev().all(&mut visit) && start > &*lower => {
                    upper = start.to_vec().into()
                }
                _ => break,
            }
        }
        Ok(())
    }

    /// Makes a page of entries known from `lower` on. A large key reads past `upper`, since a join's next scan reaches
    /// a little further than its last. Small keys are too many to keep more than was asked for.
    fn load_upwards(&mut self, store: &dyn Store, lower: &[u8], upper: &[u8]) -> Result<()> {
        let upper = if self.is_large { entry::END } else { upper };
        let last = self.load_page(store, (lower, upper), Direction::Ascending)?;
        self.known.insert(lower, &last.map_or(upper.to_vec(), |last| just_above(&last)));
        Ok(())
    }

    fn load_downwards(&mut self, store: &dyn Store, lower: &[u8], upper: &[u8]) -> Result<()> {
        if self.is_large && upper < entry::END && self.known.end_from(upper).is_none() {
            self.load_upwards(store, upper, entry::END)?;
        }
        let last = self.load_page(store, (lower, upper), Direction::Descending)?;
        self.known.insert(last.as_deref().unwrap_or(lower), upper);
        Ok(())
    }

    /// Gives the key at which it stopped, unless the range ended.
    fn load_page(
        &mut self,
        store: &dyn Store,
        (lower, upper): (&[u8], &[u8]),
        direction: Direction,
    ) -> Result<Option<Vec<u8>>> {
        let (mut count, mut bytes, mut stopped_at) = (0, 0, None);
        store.scan(&self.row_key(lower), &self.row_key(upper), direction, &mut |row_key, value| {
            let key = &row_key[self.prefix.len()..];
            self.hold_stored(key, value);
            (count, bytes) = (count + 1, bytes + value.len());
            stopped_at = (count >= PAGE_ENTRIES || bytes >= PAGE_BYTES).then(|| key.to_vec());
            stopped_at.is_none()
        })?;
        Ok(stopped_at)
    }

    /// Adds the changes of `epoch`, which ends here.
    pub fn collect(&mut self, epoch: Epoch, changes: &mut Changes) {
        let mut changed = std::mem::take(&mut self.changed);
        changed.sort();
        changed.dedup();
        for (key, entry) in changed.iter().filter_map(|key| self.entries.get_key_value(key)) {
            changes.set(&[&self.prefix, key.bytes()], Some(&entry.value));
        }
        for (key, _) in self.deleted.iter().filter(|(_, deleted_in)| **deleted_in == epoch) {
            changes.set(&[&self.prefix, key.bytes()], None);
        }
    }

    /// Notes that the store has every epoch up to `written`.
    pub fn written(&mut self, written: Epoch) {
        self.deleted.retain(|_, epoch| *epoch > written);
    }

    /// Forgets what the store can give back. A large key still knows where each of its maps and queues begins and ends,
    /// since the store would find that only by skipping all that was deleted there.
    pub fn evict(&mut self, written: Epoch) {
        let (mut spans, mut count) = (Vec::<[EntryKey; 2]>::new(), 0);
        for (key, entry) in self.entries.extract_if(.., |_, entry| entry.epoch <= written) {
            (self.entry_bytes, count) = (self.entry_bytes - key.bytes().len() - entry.value.len(), count + 1);
            match spans.last_mut() {
                Some([_, last]) if layout::collection(last.bytes()) == layout::collection(key.bytes()) => *last = key,
                _ => spans.push([key.clone(), key]),
            }
        }
        self.knows_bounds = self.entries.len() + count >= LARGE_KEY_ENTRIES;
        if self.knows_bounds {
            spans.iter().for_each(|[first, last]| self.known.remove(first.bytes(), &just_above(last.bytes())));
        } else {
            self.known = Ranges::default();
        }
    }

    pub fn holds_nothing(&self) -> bool {
        self.entries.is_empty() && self.deleted.is_empty() && !self.knows_bounds
    }
}

impl Entry {
    fn is_stored_before(&self, epoch: Epoch) -> bool {
        self.epoch != epoch || self.was_stored
    }
}
