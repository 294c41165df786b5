//! The latest dead letters, kept with the state so that they can be listed and tried again.

use std::collections::VecDeque;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::wire::{Cursor, Damaged};
use crate::model::{DeadLetter, ShardId, Timestamp};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store};

const MAX_LETTERS: usize = 10_000;
const MAX_BYTES: usize = 64 * 1024 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredDeadLetter {
    pub number: u64,
    pub failed_at: Timestamp,
    pub version: String,
    pub letter: DeadLetter,
}

/// The row under the bare prefix holds the next number, so that none is used twice.
fn counter_key() -> [u8; 3] {
    layout::table_prefix(ShardId::CONTROL, Table::DeadLetter)
}

impl StoredDeadLetter {
    pub fn key(number: u64) -> Vec<u8> {
        layout::row_key(ShardId::CONTROL, Table::DeadLetter, &number.to_be_bytes())
    }

    /// Visits the letters from the oldest or the newest, for as long as `visit` says to go on.
    pub fn scan(store: &dyn Store, direction: Direction, mut visit: impl FnMut(Self) -> bool) -> Result<()> {
        let mut outcome = Ok(true);
        store.scan(&Self::key(0), &Self::key(u64::MAX), direction, &mut |_, row| {
            outcome = postcard::from_bytes(row).map(&mut visit).map_err(|_| Damaged);
            outcome == Ok(true)
        })?;
        Ok(outcome.map(drop)?)
    }
}

/// Adds letters and drops the oldest.
pub(super) struct DeadLetterStore {
    next: u64,
    /// How far apart its numbers are.
    stride: u64,
    /// Numbers and sizes. A letter that was tried again stays here after its row has gone.
    kept: VecDeque<(u64, usize)>,
    bytes: usize,
}

impl DeadLetterStore {
    /// Uses only the numbers that leave `remainder` when divided by `stride`.
    pub fn load(store: &dyn Store, remainder: u64, stride: u64) -> Result<Self> {
        let next = store.get(&counter_key())?.map(|row| Cursor(&row).array()).transpose()?;
        let mut kept = VecDeque::new();
        StoredDeadLetter::scan(store, Direction::Ascending, |found| {
            kept.push_back((found.number, found.letter.size()));
            true
        })?;
        // Of several processes, the last to write the counter need not be the furthest.
        let next = next.map_or(1, u64::from_be_bytes).max(kept.back().map_or(1, |(number, _)| number + 1));
        let next = next.next_multiple_of(stride) + remainder;
        Ok(Self { next, stride, bytes: kept.iter().map(|(_, size)| size).sum(), kept })
    }

    pub fn keep(&mut self, letters: Vec<DeadLetter>, version: &str, now: Timestamp, changes: &mut Changes) {
        if letters.is_empty() {
            return;
        }
        let surplus = letters.len().saturating_sub(MAX_LETTERS);
        for letter in letters.into_iter().skip(surplus) {
            self.bytes += letter.size();
            self.kept.push_back((self.next, letter.size()));
            let kept = StoredDeadLetter { number: self.next, failed_at: now, version: version.to_owned(), letter };
            changes.put(
                &StoredDeadLetter::key(self.next),
                &postcard::to_stdvec(&kept).expect("plain data always serialises"),
            );
            self.next += self.stride;
        }
        while (self.kept.len() > MAX_LETTERS || self.bytes > MAX_BYTES)
            && let Some((number, size)) = self.kept.pop_front()
        {
            self.bytes -= size;
            changes.delete(&StoredDeadLetter::key(number));
        }
        changes.put(&counter_key(), &self.next.to_be_bytes());
    }
}
