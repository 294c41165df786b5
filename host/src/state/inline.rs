//! A small key's entries, edited in the very bytes in which they are stored.

use std::cmp::Ordering;
use std::ops::Range;

use super::{Direction, Visit};
use crate::model::wire::{self, Cursor, Damaged};

/// Past either size a key spills, which bounds the cost of the linear searches here.
const MAX_BYTES: usize = 4096;
const MAX_ENTRIES: usize = 48;

#[derive(Default)]
pub(super) struct Inline {
    bytes: Vec<u8>,
}

/// The entries of an encoded row that has passed [`check`].
pub(super) fn entries(bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut from = Cursor(bytes);
    std::iter::from_fn(move || Some((from.bytes().ok()?, from.bytes().ok()?)))
}

pub(super) fn check(bytes: &[u8]) -> Result<(), Damaged> {
    let mut from = Cursor(bytes);
    while !from.is_empty() {
        from.bytes()?;
        from.bytes()?;
    }
    Ok(())
}

impl Inline {
    pub fn load(&mut self, bytes: &[u8]) {
        self.bytes.clear();
        self.bytes.extend_from_slice(bytes);
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_too_large(&self) -> bool {
        const MIN_ENTRY: usize = 4;
        self.bytes.len() > MAX_BYTES
            || self.bytes.len() > MAX_ENTRIES * MIN_ENTRY && entries(&self.bytes).nth(MAX_ENTRIES).is_some()
    }

    /// Where the entry lies or would be inserted, and its value if it exists.
    #[inline]
    pub fn find(&self, key: &[u8]) -> (Range<usize>, Option<&[u8]>) {
        let mut from = Cursor(&self.bytes);
        loop {
            let start = self.bytes.len() - from.0.len();
            let (Ok(found), Ok(value)) = (from.bytes(), from.bytes()) else {
                return (start..start, None);
            };
            // The tag alone settles most comparisons, and spares a call to `memcmp`.
            match found.first().cmp(&key.first()).then_with(|| found.cmp(key)) {
                Ordering::Less => {}
                Ordering::Equal => return (start..self.bytes.len() - from.0.len(), Some(value)),
                Ordering::Greater => return (start..start, None),
            }
        }
    }

    /// Replaces what [`Self::find`] found.
    pub fn replace(&mut self, place: Range<usize>, key: &[u8], value: Option<&[u8]>) {
        // An entry that keeps its length is overwritten where it lies.
        let mut old = Cursor(&self.bytes[place.clone()]);
        if let (Some(value), Ok(_), Ok(old)) = (value, old.bytes(), old.bytes())
            && old.len() == value.len()
        {
            return self.bytes[place.end - value.len()..place.end].copy_from_slice(value);
        }
        let end = self.bytes.len();
        // The tail is parked behind the new entry, and then both slide into place.
        if let Some(value) = value {
            wire::put_bytes(&mut self.bytes, key);
            wire::put_bytes(&mut self.bytes, value);
        }
        if place.start < end {
            self.bytes.extend_from_within(place.end..end);
            self.bytes.drain(place.start..end);
        }
    }

    pub fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) {
        let first = self.find(lower).0.start;
        let mut within = entries(&self.bytes[first..]).take_while(|(key, _)| *key < upper);
        match direction {
            Direction::Ascending => within.all(|(key, value)| visit(key, value)),
            Direction::Descending => within.collect::<Vec<_>>().into_iter().rev().all(|(key, value)| visit(key, value)),
        };
    }
}
