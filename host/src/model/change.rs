//! What a change stream says of a record, beyond its row. It is stored after the record's other extras.

use serde::{Deserialize, Serialize};

use super::ShardId;
use super::wire::{Cursor, Damaged};

/// Ends extras that have facts. Those without end in a zero or in UTF-8, which has no such byte.
const END: u8 = 0xff;

/// Flags that can be read without decoding anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks(u8);

impl Marks {
    /// The change updates its row. So does the delete under the old key of a row that moves.
    pub const UPDATE: Self = Self(1);
    pub const TOMBSTONE: Self = Self(2);
    /// [`ChangeFacts::columns`] are large. They must be kept, or be filled in from those that were.
    pub const LARGE: Self = Self(4);
    /// [`ChangeFacts::columns`] were left out as unchanged, and their earlier values are not known.
    pub const INCOMPLETE: Self = Self(8);
    pub const TRUNCATION: Self = Self(16);

    #[inline]
    pub fn of(extras: &[u8]) -> Self {
        if let [.., marks, END] = extras { Self(*marks) } else { Self(0) }
    }

    #[inline]
    pub fn has(self, mark: Self) -> bool {
        self.0 & mark.0 != 0
    }

    pub fn set(&mut self, mark: Self, on: bool) {
        self.0 = if on { self.0 | mark.0 } else { self.0 & !mark.0 };
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeFacts {
    #[serde(skip)]
    pub marks: Marks,
    pub columns: Vec<String>,
    /// The fields of the row's id as an object, for a rule to see what a move deletes.
    pub id_image: Option<Vec<u8>>,
    pub truncation: Option<Truncation>,
}

/// Which rows of an input go.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Truncation {
    /// Each shard gets a copy, for the keys that were its own when there were this many shards.
    pub shard: ShardId,
    pub shards: u16,
    /// For an id of several parts, those that name the table. Empty if every row goes.
    pub id_parts: Vec<Option<String>>,
}

impl Truncation {
    pub fn covers_key(&self, key: &[u8]) -> bool {
        ShardId::of(key, self.shards) == self.shard
    }

    pub fn covers_row(&self, id: &[u8]) -> bool {
        let fits = |parts: Vec<String>| {
            self.id_parts.iter().zip(parts).all(|(wanted, part)| wanted.as_ref().is_none_or(|wanted| *wanted == part))
        };
        self.id_parts.is_empty() || serde_json::from_slice(id).is_ok_and(fits)
    }
}

impl ChangeFacts {
    pub(super) fn append_to(&self, extras: Vec<u8>) -> Vec<u8> {
        if *self == Self::default() {
            return extras;
        }
        let mut extras = postcard::to_extend(self, extras).expect("plain data always serialises");
        extras.extend([self.marks.0, END]);
        extras
    }

    pub(super) fn decode(rest: &[u8]) -> Result<Self, Damaged> {
        if rest.is_empty() {
            return Ok(Self::default());
        }
        let (facts, end) = postcard::take_from_bytes(rest).map_err(|_| Damaged)?;
        Ok(Self { marks: Marks(Cursor(end).byte()?), ..facts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Extras;
    use crate::model::wire::unhex;

    #[test]
    fn format_2_is_pinned() {
        let truncation = Some(Truncation { shard: ShardId(2), shards: 3, id_parts: vec![Some("t".into()), None] });
        let facts =
            ChangeFacts { marks: Marks::LARGE, columns: vec!["c".into()], id_image: Some(b"i".into()), truncation };
        let (extras, bytes) =
            (Extras { facts, ..Extras::default() }, unhex("0000000000  010163 010169 01 02 03 02 010174 00  04 ff"));
        assert_eq!((extras.encode(), Extras::decode(&bytes), Marks::of(&bytes)), (bytes, Ok(extras), Marks(4)));
        let all = [Marks::UPDATE, Marks::TOMBSTONE, Marks::LARGE, Marks::INCOMPLETE, Marks::TRUNCATION];
        assert_eq!(all.map(|mark| mark.0), [1, 2, 4, 8, 16]);
    }
}
