//! A row or an empty slot for each input.

use std::ops::{Deref, DerefMut};

use crate::join::layout::{Change, StoredRow};
use crate::model::Timestamp;
use crate::model::wire::Damaged;
use crate::shard::MatchRow;

/// A join of up to this many inputs needs no allocation for a combination. More slots would make every copy a call.
const FEW: usize = 2;

#[derive(Clone)]
pub enum Slots<T> {
    Few([Option<T>; FEW], usize),
    Many(Vec<Option<T>>),
}

impl<T: Copy> Slots<T> {
    #[inline]
    pub fn empty(inputs: usize) -> Self {
        if inputs <= FEW { Self::Few([None; FEW], inputs) } else { Self::Many(vec![None; inputs]) }
    }
}

impl<T> Deref for Slots<T> {
    type Target = [Option<T>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Few(slots, length) => &slots[..*length],
            Self::Many(slots) => slots,
        }
    }
}

impl<T> DerefMut for Slots<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Few(slots, length) => &mut slots[..*length],
            Self::Many(slots) => slots,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub id: &'a [u8],
    pub row: MatchRow<'a>,
    matches: u64,
    expires: Option<Timestamp>,
}

impl<'a> Part<'a> {
    #[inline]
    pub fn decode(id: &'a [u8], expires: Option<Timestamp>, stored: &'a [u8]) -> Result<Self, Damaged> {
        let StoredRow { at: Some(at), matches, lookups, value: Some(value), .. } = StoredRow::decode(stored)? else {
            return Err(Damaged);
        };
        Ok(Self { id, row: MatchRow { at, value, extras: lookups }, matches, expires })
    }

    /// The change's old or new row, if it has that.
    #[inline]
    pub fn changed(change: &'a Change, stored: &'a [u8]) -> Result<Option<Self>, Damaged> {
        (!stored.is_empty()).then(|| Self::decode(&change.id, change.expires, stored)).transpose()
    }
}

pub type Combination<'a> = Slots<Part<'a>>;

impl<'a> Combination<'a> {
    #[inline]
    pub fn with(&self, input: usize, part: Option<Part<'a>>) -> Self {
        let mut changed = self.clone();
        changed[input] = part;
        changed
    }

    /// The outer row of one of its parts.
    pub fn only(&self, input: usize) -> Self {
        Self::empty(self.len()).with(input, self[input])
    }

    pub fn is_match(&self) -> bool {
        self.iter().flatten().nth(1).is_some()
    }

    pub fn matches_of(&self, input: usize) -> u64 {
        self[input].map_or(0, |part| part.matches)
    }

    pub fn expires(&self) -> Option<Timestamp> {
        self.iter().flatten().filter_map(|part| part.expires).min()
    }

    #[inline]
    pub fn rows(&self) -> Slots<MatchRow<'a>> {
        let mut rows = Slots::empty(self.len());
        rows.iter_mut().zip(self.iter()).for_each(|(row, part)| *row = part.map(|part| part.row));
        rows
    }
}
