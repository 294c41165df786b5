//! Every byte that a join stores. [`crate::state::layout::FORMAT_VERSION`] covers them all.
//!
//! Rows and entries are written for most records, so they are packed by hand. The rest is postcard,
//! where the order of fields and variants is the layout.

use std::collections::VecDeque;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{InputId, MAIN, Millis, Timestamp};

/// The names of a key's values and maps. They are short because every entry repeats one.
pub mod name {
    /// A value: the [`super::Work`] or [`super::Change`] that a continuation takes up.
    pub const TASK: &str = "t";
    /// A value: the [`super::NextRow`] of a revisit, which goes on once the task is done.
    pub const REVISIT: &str = "v";
    /// A value: when the whole key expires.
    pub const EXPIRY: &str = "x";
    /// A value of the row directory: a [`super::DirectoryEntry`].
    pub const DIRECTORY_ENTRY: &str = "y";
    /// A map from a session's last timestamp to the [`super::Session`].
    pub const SESSIONS: &str = "s";
    /// A map from the ids of a combination to its [`super::EmittedRow`].
    pub const EMITTED: &str = "n";
    /// A map from a `[select]` key to the key of the entry whose row stands under it.
    pub const OWNERS: &str = "o";

    /// A map from an id to its [`super::StoredRow`]. If rows expire singly, their expiry precedes the id.
    pub fn rows(input: usize) -> String {
        input.to_string()
    }

    /// A map from an id to its row's expiry.
    pub fn expiries(input: usize) -> String {
        format!("e{input}")
    }

    /// A map from a deleted row's id to the rank of its deletion.
    pub fn deleted(input: usize) -> String {
        format!("d{input}")
    }
}

pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    out.clear();
    *out = postcard::to_extend(value, std::mem::take(out)).expect("plain data always serialises");
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Damaged> {
    postcard::from_bytes(bytes).map_err(|_| Damaged)
}

/// What a continuation needs in order to go on.
pub trait Task: Serialize + DeserializeOwned {}

impl Task for Work {}
impl Task for Change {}

/// One input's row: a byte that says which parts follow, those parts, and the value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoredRow<'a> {
    /// Absent where the row's key holds it.
    pub at: Option<Timestamp>,
    /// How many matches keep the row from its outer row. Counted on outer sides only.
    pub matches: u64,
    pub rank: &'a [u8],
    /// Encoded extras, with the lookups alone.
    pub lookups: &'a [u8],
    /// Absent for the version that deletes a temporal table's row.
    pub value: Option<&'a [u8]>,
}

const AT: u8 = 1;
const MATCHES: u8 = 2;
const RANK: u8 = 4;
const LOOKUPS: u8 = 8;
const DELETED: u8 = 16;

fn flag(set: bool, bit: u8) -> u8 {
    if set { bit } else { 0 }
}

impl<'a> StoredRow<'a> {
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        out.push(
            flag(self.at.is_some(), AT)
                | flag(self.matches > 0, MATCHES)
                | flag(!self.rank.is_empty(), RANK)
                | flag(!self.lookups.is_empty(), LOOKUPS)
                | flag(self.value.is_none(), DELETED),
        );
        self.at.inspect(|at| wire::put_time(out, *at));
        if self.matches > 0 {
            wire::put_number(out, self.matches);
        }
        for part in [self.rank, self.lookups].into_iter().filter(|part| !part.is_empty()) {
            wire::put_bytes(out, part);
        }
        out.extend_from_slice(self.value.unwrap_or_default());
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let mut from = Cursor(bytes);
        let flags = from.byte()?;
        let has = |bit: u8| flags & bit != 0;
        Ok(Self {
            at: has(AT).then(|| from.time()).transpose()?,
            matches: if has(MATCHES) { from.number()? } else { 0 },
            rank: if has(RANK) { from.bytes()? } else { &[] },
            lookups: if has(LOOKUPS) { from.bytes()? } else { &[] },
            value: (!has(DELETED)).then_some(from.0),
        })
    }
}

/// A number's length, then its big-endian bytes, so that byte order is numeric order.
#[inline]
pub fn put_serial(out: &mut Vec<u8>, number: u64) {
    let digits = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
    out.push(digits.len() as u8);
    out.extend_from_slice(digits);
}

#[inline]
pub fn serial(bytes: &[u8]) -> u64 {
    bytes.iter().skip(1).fold(0, |number, digit| number << 8 | u64::from(*digit))
}

/// A map of a timed join, from a [`RowPosition`] to its [`StoredRow`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BufferKind {
    Left,
    Right,
    /// Rows of sessions that have fired, and wait for late records.
    FiredLeft,
    FiredRight,
}

impl BufferKind {
    pub const FRESH: [Self; 2] = [Self::Left, Self::Right];
    pub const FIRED: [Self; 2] = [Self::FiredLeft, Self::FiredRight];

    pub fn name(self) -> &'static str {
        ["l", "r", "L", "R"][self as usize]
    }

    /// The index of the input whose rows these are.
    pub fn side(self) -> usize {
        self as usize % 2
    }
}

/// A buffered row's timestamp, and a number that keeps equal ones in order of arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowPosition {
    pub at: Timestamp,
    pub number: u64,
}

impl RowPosition {
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        out.clear();
        wire::put_time(out, self.at);
        put_serial(out, self.number);
    }

    #[inline]
    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        let mut from = Cursor(bytes);
        Ok(Self { at: from.time()?, number: serial(from.0) })
    }
}

/// The rows of a buffer from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub kind: BufferKind,
    pub first: RowPosition,
    pub last: RowPosition,
}

/// What a record or a timer gives a timed join to do.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    pub passes: VecDeque<Pass>,
    pub window: Option<(Timestamp, Timestamp)>,
    pub correction: bool,
    /// What comes after the passes.
    pub slides: Option<Slides>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pass {
    Pair(Pairing),
    Release(Release),
}

/// Offers each row of `left` with each of `right`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pairing {
    pub left: Span,
    pub right: Span,
    /// Where the first row of `left` has got to.
    pub next_right: RowPosition,
    /// For each side, whether its matched rows are marked as such.
    pub marks: [bool; 2],
}

/// Offers each unmarked row as an outer row if `outer` is set, then gives each row its disposition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub rows: Span,
    pub outer: bool,
    pub disposition: Disposition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Disposition {
    Drop,
    /// It stays for its next window, unmarked.
    Keep,
    /// It moves to its side's buffer of fired rows.
    Retire,
}

/// Sliding windows, by number, that have yet to be joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slides {
    pub next: i128,
    pub last: i128,
    /// The row that corrects them, if they have fired before.
    pub late: Option<Span>,
    /// Rows before this time are dropped afterwards.
    pub kept_from: i128,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub start: Timestamp,
    /// It has fired, and has not grown since.
    pub fired: bool,
    /// The first and last timestamp of each fired session that it has taken in.
    pub parts: Vec<(Timestamp, Timestamp)>,
}

/// A change to one row of a table join, and how far its combinations have been gone through.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub input: usize,
    pub id: Vec<u8>,
    /// Each a [`StoredRow`], or empty for no row.
    pub old: Vec<u8>,
    pub new: Vec<u8>,
    pub expires: Option<Timestamp>,
    /// The input has no other row under this key.
    pub alone: bool,
    /// The matches so far of the changed row, and of its partner in the first other input.
    pub matches: u64,
    pub partner_matches: Option<u64>,
    /// For each input, the map key of its row in the next combination.
    pub positions: Vec<Vec<u8>>,
}

/// The input and the place in its map at which a revisit goes on.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextRow {
    pub input: usize,
    pub position: Vec<u8>,
}

/// What became of a combination: a byte of flags, then the output's name unless that is `main`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EmittedRow<'a> {
    /// It is a match that was not rejected, as against an outer row.
    pub is_match: bool,
    /// Where its row stands. A match whose merge failed may have none.
    pub output: Option<&'a str>,
    pub mark: Option<RowIdentity<'a>>,
}

/// What a row of a `[select]` is known by downstream, and so must be retracted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowIdentity<'a> {
    Key(&'a [u8]),
    Value(&'a [u8]),
}

const IS_MATCH: u8 = 1;
const STANDS: u8 = 2;
const BY_KEY: u8 = 4;
const BY_VALUE: u8 = 8;

impl<'a> EmittedRow<'a> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.clear();
        out.push(flag(self.is_match, IS_MATCH) | flag(self.output.is_some(), STANDS));
        if let Some(mark @ (RowIdentity::Key(bytes) | RowIdentity::Value(bytes))) = self.mark {
            out[0] |= if matches!(mark, RowIdentity::Key(_)) { BY_KEY } else { BY_VALUE };
            wire::put_bytes(out, bytes);
        }
        out.extend_from_slice(self.output.filter(|output| *output != MAIN).unwrap_or_default().as_bytes());
    }

    pub fn decode(bytes: &'a [u8]) -> Result<Self, Damaged> {
        let mut cursor = Cursor(bytes);
        let flags = cursor.byte()?;
        let mark = match flags & (BY_KEY | BY_VALUE) {
            0 => None,
            BY_KEY => Some(RowIdentity::Key(cursor.bytes()?)),
            _ => Some(RowIdentity::Value(cursor.bytes()?)),
        };
        let output = cursor.0;
        let output = if output.is_empty() { MAIN } else { std::str::from_utf8(output).map_err(|_| Damaged)? };
        Ok(Self { is_match: flags & IS_MATCH != 0, output: (flags & STANDS != 0).then_some(output), mark })
    }
}

/// The key of a combination's entry: each of its ids that the output key has too.
pub fn emitted_key<'a>(ids: impl Iterator<Item = Option<&'a [u8]>>, out: &mut Vec<u8>) {
    out.clear();
    ids.for_each(|id| wire::put_optional(out, id));
}

/// The row directory's key for a row of an input or, with no input, for a join key.
pub fn directory_key(input: Option<InputId>, name: &[u8]) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len() + 1);
    wire::put_number(&mut key, input.map_or(0, |input| u64::from(input.0) + 1));
    key.extend_from_slice(name);
    key
}

/// What the row directory knows of a row. A join key's entry is only its retention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectoryEntry<'a> {
    /// The join key that the row is under; none once it is deleted.
    pub key: Option<&'a [u8]>,
    pub rank: &'a [u8],
    pub retention: Option<Retention>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retention {
    pub ttl: Millis,
    /// The latest timestamp since its timer was set, if a record has come.
    pub renewed: Option<Timestamp>,
    /// One of those records was a snapshot row.
    pub snapshot: bool,
}

#[cfg(test)]
mod tests;
