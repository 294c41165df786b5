//! A record for a test to send.

use std::collections::BTreeMap;

use super::Json;
use crate::{Message, Operation, Timestamp};

/// What each lookup gave, by name.
pub(crate) type Fetched = BTreeMap<String, Result<Vec<u8>, String>>;

/// A record with more to it than a key, a time and a value.
#[derive(Clone)]
pub struct Element {
    pub(crate) key: String,
    pub(crate) at: Timestamp,
    pub(crate) input: Option<String>,
    pub(crate) message: Message,
    pub(crate) position: (u32, u64),
    pub(crate) before: Option<Vec<u8>>,
    pub(crate) operation: Option<Operation>,
    pub(crate) row_id: Option<Vec<u8>>,
    pub(crate) fetched: Fetched,
}

impl Element {
    /// A JSON record of the job's first input.
    pub fn new(key: &str, at: i64, value: Json) -> Self {
        Self::raw(key, at, value.to_string())
    }

    /// A record of exactly these bytes.
    pub fn raw(key: &str, at: i64, value: impl Into<Vec<u8>>) -> Self {
        let mut element = Self::tombstone(key, at);
        element.message.value = Some(value.into());
        element
    }

    /// A record with no value.
    pub fn tombstone(key: &str, at: i64) -> Self {
        Self {
            key: key.to_owned(),
            at: Timestamp(at),
            input: None,
            message: Message::default(),
            position: (0, 0),
            before: None,
            operation: None,
            row_id: None,
            fetched: Fetched::new(),
        }
    }

    /// Makes it come from this input.
    pub fn input(mut self, name: &str) -> Self {
        self.input = Some(name.to_owned());
        self
    }

    /// Gives it a Kafka key.
    pub fn message_key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.message.key = Some(key.into());
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.message.headers.push((name.to_owned(), Some(value.into())));
        self
    }

    /// Gives it a partition and an offset, which are otherwise 0.
    pub fn position(mut self, partition: u32, offset: u64) -> Self {
        self.position = (partition, offset);
        self
    }

    /// Gives it the row that it updates or deletes.
    pub fn before(mut self, row: Json) -> Self {
        self.before = Some(row.to_string().into());
        self
    }

    /// Makes it a change of this kind. For a delete, start from [`tombstone`](Self::tombstone).
    pub fn operation(mut self, operation: Operation) -> Self {
        self.operation = Some(operation);
        self
    }

    /// Gives it the row id that an input's `id` would.
    pub fn row_id(mut self, id: impl Into<Vec<u8>>) -> Self {
        self.row_id = Some(id.into());
        self
    }

    /// Makes a lookup find `row` for it. By default a lookup finds nothing.
    pub fn found(mut self, lookup: &str, row: Json) -> Self {
        self.fetched.insert(lookup.to_owned(), Ok(row.to_string().into()));
        self
    }

    /// Makes a lookup fail for it.
    pub fn lookup_failed(mut self, lookup: &str, cause: &str) -> Self {
        self.fetched.insert(lookup.to_owned(), Err(cause.to_owned()));
        self
    }
}
