//! A large key's entries: a row each in the store, and in memory the parts in use.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};

use anyhow::Result;
use hashbrown::HashMap;

use super::layout::entry;
use super::ranges::Ranges;
use super::{Changes, Direction, Epoch, Store, Visit};

const PAGE_ENTRIES: usize = 64;
const PAGE_BYTES: usize = 256 * 1024;

pub(super) struct Spill {
    /// The start of the key of each of this key's rows.
    prefix: Vec<u8>,
    entries: BTreeMap<Box<[u8]>, Box<[u8]>>,
    /// Where `entries` is complete. A queue's deleted head is thus skipped once, not on every scan.
    known: Ranges,
    /// Changes that the store does not have yet. One that is not in `entries` is a deletion.
    unwritten: HashMap<Box<[u8]>, Unwritten>,
    entry_bytes: usize,
}

struct Unwritten {
    epoch: Epoch,
    /// Whether earlier epochs leave a row in the store.
    stored: bool,
}

impl Spill {
    /// What a tree or table spends on an entry besides its bytes.
    pub const ENTRY_OVERHEAD: usize = 80;

    pub fn new(prefix: Vec<u8>) -> Self {
        let (entries, known, unwritten) = Default::default();
        Self { prefix, entries, known, unwritten, entry_bytes: 0 }
    }

    /// Declares that the store has nothing that memory lacks.
    pub fn know_all(&mut self) {
        self.known.insert(&[], entry::END);
    }

    pub fn memory(&self) -> usize {
        let entries = self.entries.len() + self.unwritten.len() + self.known.len() + 4;
        self.entry_bytes + entries * Self::ENTRY_OVERHEAD
    }

    pub fn get(&mut self, store: &dyn Store, key: &[u8]) -> Result<Option<&[u8]>> {
        let in_memory =
            self.known.end_from(key).is_some() || self.entries.contains_key(key) || self.unwritten.contains_key(key);
        if !in_memory && let Some(value) = store.get(&self.row_key(key))? {
            self.hold(key, Some(&value));
        }
        Ok(self.entries.get(key).map(|value| &**value))
    }

    /// Changes an entry whose present value [`Self::get`] has brought into memory.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>, epoch: Epoch) {
        let stored = self.hold(key, value);
        match self.unwritten.get_mut(key) {
            Some(earlier) if earlier.epoch == epoch => {}
            Some(earlier) => *earlier = Unwritten { epoch, stored },
            None => drop(self.unwritten.insert(key.into(), Unwritten { epoch, stored })),
        }
    }

    /// Says whether the entry existed.
    fn hold(&mut self, key: &[u8], value: Option<&[u8]>) -> bool {
        let old = match value {
            Some(value) => self.entries.insert(key.into(), value.into()),
            None => self.entries.remove(key),
        };
        self.entry_bytes += value.map_or(0, |value| key.len() + value.len());
        self.entry_bytes -= old.as_ref().map_or(0, |old| key.len() + old.len());
        old.is_some()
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
                self.load_page(store, &lower, &upper, direction)?;
                continue;
            };
            let mut entries = self.entries.range::<[u8], _>((Included(start), Excluded(end)));
            match direction {
                Direction::Ascending if entries.all(|(key, value)| visit(key, value)) && end < &*upper => {
                    lower = end.to_vec().into()
                }
                Direction::Descending if entries.rev().all(|(key, value)| visit(key, value)) && start > &*lower => {
                    upper = start.to_vec().into();
                }
                _ => break,
            }
        }
        Ok(())
    }

    /// Makes the first entries in `direction` known.
    fn load_page(&mut self, store: &dyn Store, lower: &[u8], upper: &[u8], direction: Direction) -> Result<()> {
        let (mut count, mut bytes, mut stopped_at) = (0, 0, None);
        store.scan(&self.row_key(lower), &self.row_key(upper), direction, &mut |row_key, value| {
            let key = &row_key[self.prefix.len()..];
            if !self.unwritten.contains_key(key) {
                self.hold(key, Some(value));
            }
            (count, bytes) = (count + 1, bytes + value.len());
            stopped_at = (count >= PAGE_ENTRIES || bytes >= PAGE_BYTES).then(|| key.to_vec());
            stopped_at.is_none()
        })?;
        match (stopped_at, direction) {
            (None, _) => self.known.insert(lower, upper),
            (Some(last), Direction::Ascending) => self.known.insert(lower, &[&last[..], &[0]].concat()),
            (Some(last), Direction::Descending) => self.known.insert(&last, upper),
        }
        Ok(())
    }

    pub fn collect(&self, epoch: Epoch, changes: &mut Changes) {
        for (key, change) in self.unwritten.iter().filter(|(_, change)| change.epoch == epoch) {
            let value = self.entries.get(key).map(|value| &**value);
            if value.is_some() || change.stored {
                changes.set(&[&self.prefix, key], value);
            }
        }
    }

    /// Notes that the store has every epoch up to `written`.
    pub fn written(&mut self, written: Epoch) {
        self.unwritten.retain(|_, change| change.epoch > written);
        self.unwritten.shrink_to(self.unwritten.len() * 2);
    }

    /// Forgets what the store can give back.
    pub fn evict(&mut self) {
        self.entries.retain(|key, _| self.unwritten.contains_key(key));
        self.entry_bytes = self.entries.iter().map(|(key, value)| key.len() + value.len()).sum();
        self.known = Ranges::default();
    }

    pub fn holds_nothing(&self) -> bool {
        self.entries.is_empty() && self.unwritten.is_empty()
    }
}
