//! The record being processed.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::call::Instance;
use crate::error::parse;
use crate::{Field, Header, Input, Output, Result, Timestamp, fail};

/// What a change did to its row. A row that moves to another key is a `Delete` under the old key,
/// and an `Update` under the new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The row is new.
    Insert,
    /// The row changed. An `upsert` input reports its inserts as updates too.
    Update,
    /// The row is gone, so the record has no value.
    Delete,
    /// The row was read from the table, and not from its log.
    Snapshot,
}

/// One input record. Nothing is parsed or fetched until it is asked for.
pub struct Record<'a> {
    pub(crate) instance: &'a Instance,
    pub(crate) input: Input,
    pub(crate) at: Timestamp,
    pub(crate) value: Option<&'a [u8]>,
}

impl<'a> Record<'a> {
    /// Its event time.
    pub fn at(&self) -> Timestamp {
        self.at
    }

    /// The input that it came from.
    pub fn input(&self) -> Input {
        self.input
    }

    /// That input's name.
    pub fn input_name(&self) -> &'a str {
        &self.instance.inputs[self.input.0]
    }

    /// Its content, or none for a tombstone or a deleted row.
    pub fn bytes(&self) -> Option<&'a [u8]> {
        self.value
    }

    /// Its content as a `T`, which may borrow from it. An error for a tombstone.
    #[track_caller]
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T> {
        match self.value {
            Some(json) => parse(json, "the record"),
            None => fail!("the record is a tombstone, and this rule needs a value"),
        }
    }

    /// The field of this name or dotted path, unless it is absent or null.
    #[track_caller]
    pub fn field(&self, path: &str) -> Result<Option<Field<'a>>> {
        match self.value {
            Some(json) => Field::find(json, path),
            None => Ok(None),
        }
    }

    /// The field of this name or dotted path as a `T`. An error if it is absent or null.
    ///
    /// For a field or two this is faster than [`parse`](Self::parse), as it skips the other members.
    #[track_caller]
    pub fn get<T: Deserialize<'a>>(&self, path: &str) -> Result<T> {
        Field::required(self.field(path)?, path)
    }

    /// Emits it unchanged, with its Kafka key and headers.
    pub fn forward(&self, output: Output) {
        self.instance.host.forward(output.0);
    }

    /// Its headers, in order. A file's records have none.
    pub fn headers(&self) -> Vec<Header> {
        self.instance.host.headers()
    }

    /// Its Kafka key, which need not be the current key.
    pub fn message_key(&self) -> Option<Vec<u8>> {
        self.instance.host.message_key()
    }

    /// The partition that it was first read from; 0 for a file.
    pub fn partition(&self) -> u32 {
        self.instance.host.partition()
    }

    /// Its offset in that partition; for a file, its line number.
    pub fn offset(&self) -> u64 {
        self.instance.host.offset()
    }

    /// The row that it updates or deletes, if its change stream says.
    #[track_caller]
    pub fn before<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        match self.instance.host.before() {
            Some(json) => parse(&json, "the row before the change"),
            None => Ok(None),
        }
    }

    /// What it did to its row, or none if its input is not a change stream.
    pub fn operation(&self) -> Option<Operation> {
        self.instance.host.change_operation()
    }

    /// Which row of its table it is, written like a key, or none if its input has no `id`.
    /// A delete has it too.
    pub fn row_id(&self) -> Option<Vec<u8>> {
        self.instance.host.row_id()
    }
}
