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
    pub buffer: Vec<u8>,
    /// Where the entries begin. Before them a cached row has its key and header.
    pub start: usize,
}

/// As `cmp`, without the call to `memcmp` that costs more than comparing a short key.
#[inline(always)]
pub(super) fn compare(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while let (Some((first, rest_of_a)), Some((second, rest_of_b))) = (a.split_first_chunk(), b.split_first_chunk()) {
        if first != second {
            return u64::from_be_bytes(*first).cmp(&u64::from_be_bytes(*second));
        }
        (a, b) = (rest_of_a, rest_of_b);
    }
    a.iter().cmp(b)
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
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn clear(&mut self) {
        self.buffer.truncate(self.start);
    }

    pub fn is_too_large(&self) -> bool {
        const MIN_ENTRY: usize = 4;
        let bytes = self.bytes();
        bytes.len() > MAX_BYTES || bytes.len() > MAX_ENTRIES * MIN_ENTRY && entries(bytes).nth(MAX_ENTRIES).is_some()
    }

    /// Where in the buffer the entry lies or would be inserted, and its value if it exists.
    #[inline]
    pub fn find(&self, key: &[u8]) -> (Range<usize>, Option<&[u8]>) {
        let mut from = Cursor(self.bytes());
        loop {
            let start = self.buffer.len() - from.0.len();
            let (Ok(found), Ok(value)) = (from.bytes(), from.bytes()) else {
                return (start..start, None);
            };
            match compare(found, key) {
                Ordering::Less => {}
                Ordering::Equal => return (start..self.buffer.len() - from.0.len(), Some(value)),
                Ordering::Greater => return (start..start, None),
            }
        }
    }

    /// Replaces what [`Self::find`] found.
    #[inline]
    pub fn replace(&mut self, place: Range<usize>, key: &[u8], value: Option<&[u8]>) {
        let Some(value) = value else { return drop(self.buffer.drain(place)) };
        let mut room = self.resize(place, wire::bytes_size(key) + wire::bytes_size(value));
        wire::fill_bytes(&mut room, key);
        wire::fill_bytes(&mut room, value);
    }

    /// Moves what follows `place`, and gives the room of `size` bytes that this leaves.
    #[inline]
    pub fn resize(&mut self, place: Range<usize>, size: usize) -> &mut [u8] {
        let (old_end, new_end) = (self.buffer.len(), self.buffer.len() - place.len() + size);
        if new_end > self.buffer.capacity() {
            // The cache keeps this buffer, so doubling it would waste too much.
            self.buffer.reserve_exact(new_end - old_end + new_end / 4);
        }
        if new_end != old_end {
            self.buffer.resize(new_end.max(old_end), 0);
            self.buffer.copy_within(place.end..old_end, place.start + size);
            self.buffer.truncate(new_end);
        }
        &mut self.buffer[place.start..][..size]
    }

    #[inline]
    pub fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) {
        let first = self.find(lower).0.start;
        let mut within = entries(&self.buffer[first..]).take_while(|(key, _)| compare(key, upper).is_lt());
        match direction {
            Direction::Ascending => within.all(|(key, value)| visit(key, value)),
            Direction::Descending => within.collect::<Vec<_>>().into_iter().rev().all(|(key, value)| visit(key, value)),
        };
    }
}
