//! A decoded record, and the bytes in which it crosses threads and waits in state.

use serde::{Deserialize, Serialize};

use super::wire::{self, Cursor, Damaged};
use super::{ChangeFacts, Timestamp};

/// An input's index in the job file that first had it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InputId(pub u16);

impl InputId {
    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// A Kafka header: a name, which may repeat, and a value, which may be null.
pub type Header = (String, Option<Vec<u8>>);

/// What a lookup found as JSON, or why it could not be fetched.
pub type LookupResult = Result<Option<Vec<u8>>, String>;

/// One keyed, timed row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub input: InputId,
    pub partition: u32,
    /// The Kafka offset, or a file's line number from 1.
    pub offset: u64,
    pub at: Timestamp,
    pub key: &'a [u8],
    /// The row's identity within its input, written like a key; empty if the input has no `id`.
    pub id: &'a [u8],
    /// JSON, unless the input is raw. Absent for a tombstone or a deleted row.
    pub value: Option<&'a [u8]>,
    pub message_key: Option<&'a [u8]>,
    /// The row comes from a change stream's snapshot.
    pub snapshot: bool,
    /// Encoded [`Extras`]; empty for most records, which so pay nothing for them.
    pub extras: &'a [u8],
}

/// The parts of a record that most records lack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extras {
    pub headers: Vec<Header>,
    /// The bytes as read, where the value is not those bytes (CSV, Avro, a change envelope).
    pub original: Option<Vec<u8>>,
    /// The row that this one updates or deletes.
    pub before: Option<Vec<u8>>,
    /// The input's `version` field, written so that byte order is version order.
    pub version: Option<Vec<u8>>,
    /// Results by the lookup's id.
    pub lookups: Vec<(u16, LookupResult)>,
    #[serde(skip)]
    pub facts: ChangeFacts,
}

impl Extras {
    pub fn encode(&self) -> Vec<u8> {
        if *self == Self::default() {
            return Vec::new();
        }
        self.facts.append_to(postcard::to_stdvec(self).expect("plain data always serialises"))
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        let (extras, rest) = postcard::take_from_bytes(bytes).map_err(|_| Damaged)?;
        Ok(Self { facts: ChangeFacts::decode(rest)?, ..extras })
    }
}

impl<'a> Record<'a> {
    /// A record with only the parts that every record has.
    pub fn new(input: InputId, at: Timestamp, key: &'a [u8], value: Option<&'a [u8]>) -> Self {
        Self {
            input,
            partition: 0,
            offset: 0,
            at,
            key,
            id: &[],
            value,
            message_key: None,
            snapshot: false,
            extras: &[],
        }
    }

    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        wire::put_number(out, self.input.0.into());
        wire::put_number(out, self.partition.into());
        wire::put_number(out, self.offset);
        wire::put_time(out, self.at);
        wire::put_bytes(out, self.key);
        wire::put_bytes(out, self.id);
        wire::put_optional(out, self.value);
        wire::put_optional(out, self.message_key);
        out.push(self.snapshot.into());
        wire::put_bytes(out, self.extras);
    }

    #[inline]
    pub fn decode(from: &mut Cursor<'a>) -> Result<Self, Damaged> {
        Ok(Self {
            input: InputId(from.small()?),
            partition: from.small()?,
            offset: from.number()?,
            at: from.time()?,
            key: from.bytes()?,
            id: from.bytes()?,
            value: from.optional()?,
            message_key: from.optional()?,
            snapshot: from.byte()? != 0,
            extras: from.bytes()?,
        })
    }
}
