//! Wake-ups in memory, earliest first. Only those of the nearest seconds are in order, so the heap stays
//! small enough for the processor's cache.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BinaryHeap};

use crate::model::Timestamp;

const SHORT_KEY: usize = 22;
/// A page spans about eight seconds.
const PAGE_BITS: u32 = 13;

/// A key that needs no allocation if it is short, as most are.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum SmallKey {
    Short(u8, [u8; SHORT_KEY]),
    Long(Box<[u8]>),
}

impl SmallKey {
    pub fn new(key: &[u8]) -> Self {
        let mut short = [0; SHORT_KEY];
        match short.get_mut(..key.len()) {
            Some(start) => start.copy_from_slice(key),
            None => return Self::Long(key.into()),
        }
        Self::Short(key.len() as u8, short)
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Short(length, bytes) => &bytes[..usize::from(*length)],
            Self::Long(bytes) => bytes,
        }
    }
}

#[derive(PartialEq, Eq)]
pub(super) struct IndexEntry(pub Timestamp, pub SmallKey);

impl Ord for IndexEntry {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0, &self.1).cmp(&(other.0, &other.1))
    }
}

impl PartialOrd for IndexEntry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    /// A heap asks this at every level. Written so, it has no branch that is hard to predict.
    #[inline]
    fn le(&self, other: &Self) -> bool {
        if self.0 == other.0 { self.1 <= other.1 } else { self.0.0 < other.0.0 }
    }
}

#[derive(Default)]
pub(super) struct Calendar {
    /// All up to `horizon`. It is empty only if `later` is.
    near: BinaryHeap<Reverse<IndexEntry>>,
    horizon: i64,
    later: BTreeMap<i64, Vec<Reverse<IndexEntry>>>,
    length: usize,
}

impl Calendar {
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline]
    pub fn first(&self) -> Option<Timestamp> {
        self.near.peek().map(|Reverse(IndexEntry(at, _))| *at)
    }

    /// The entries, roughly in order.
    pub fn upcoming(&self) -> impl Iterator<Item = &IndexEntry> {
        self.near.as_slice().iter().map(|entry| &entry.0)
    }

    #[inline]
    pub fn push(&mut self, entry: IndexEntry) {
        let page = entry.0.0 >> PAGE_BITS;
        self.length += 1;
        if self.near.is_empty() {
            self.horizon = page;
        }
        if page <= self.horizon {
            self.near.push(Reverse(entry));
        } else {
            self.later.entry(page).or_default().push(Reverse(entry));
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<IndexEntry> {
        let Reverse(first) = self.near.pop()?;
        self.length -= 1;
        if self.near.is_empty()
            && let Some((page, entries)) = self.later.pop_first()
        {
            (self.horizon, self.near) = (page, entries.into());
        }
        Some(first)
    }

    /// The entries by time.
    pub fn into_sorted(self) -> impl Iterator<Item = IndexEntry> {
        [self.near.into_vec()].into_iter().chain(self.later.into_values()).flat_map(|mut page| {
            page.sort_unstable_by_key(|Reverse(IndexEntry(at, _))| *at);
            page.into_iter().map(|entry| entry.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_leave_by_time_and_then_by_key_whenever_they_came() {
        let (mut random, mut calendar, mut model) =
            (fastrand::Rng::with_seed(1), Calendar::default(), BinaryHeap::new());
        for _ in 0..20_000 {
            if random.u8(..5) < 3 {
                let (at, key) = (Timestamp(random.i64(-50..50) * 1000), [random.u8(..3)]);
                calendar.push(IndexEntry(at, SmallKey::new(&key)));
                model.push(Reverse((at, key[0])));
            } else {
                assert_eq!(calendar.pop().map(|IndexEntry(at, key)| Reverse((at, key.bytes()[0]))), model.pop());
            }
        }
        assert_eq!(calendar.len(), model.len());
        let times = model.into_sorted_vec().into_iter().rev().map(|Reverse((at, _))| at);
        assert!(calendar.into_sorted().map(|entry| entry.0).eq(times));
    }
}
