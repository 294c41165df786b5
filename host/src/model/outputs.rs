//! Rows on their way to a commit.

use super::wire::{self, Cursor, Damaged};
use super::{Header, Timestamp};

pub const MAIN: &str = "main";
pub const LATE: &str = "late";
pub const DEAD_LETTER: &str = "dead-letter";
/// Carries a row's event time, in milliseconds, to where it becomes the record's Kafka timestamp.
pub const EVENT_TIME_HEADER: &str = "mortise-event-time";

/// What [`EVENT_TIME_HEADER`] says. Kafka has no timestamps before 1970.
#[inline]
pub fn event_time(headers: &[Header]) -> Option<Timestamp> {
    let (_, millis) = headers.iter().find(|(name, _)| name == EVENT_TIME_HEADER)?;
    str::from_utf8(millis.as_deref()?).ok()?.parse().ok().filter(|millis| (1..i64::MAX).contains(millis)).map(Timestamp)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payload<'a> {
    Value(&'a [u8]),
    /// A tombstone on Kafka and a marked line in a file, which shows the withdrawn row if known.
    Retraction(Option<&'a [u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row<'a> {
    pub output: &'a str,
    pub key: Option<&'a [u8]>,
    pub payload: Payload<'a>,
    pub headers: &'a [Header],
}

impl<'a> Row<'a> {
    pub fn new(output: &'a str, key: &'a [u8], value: &'a [u8]) -> Self {
        Self { output, key: Some(key), payload: Payload::Value(value), headers: &[] }
    }

    /// The bytes that count against Kafka's limit for one record.
    pub fn size(&self) -> usize {
        const HEADER_FRAMING: usize = 10;
        let value = match self.payload {
            Payload::Value(value) => value.len(),
            Payload::Retraction(_) => 0,
        };
        let header = |(name, value): &Header| HEADER_FRAMING + name.len() + value.as_ref().map_or(0, Vec::len);
        self.key.map_or(0, <[u8]>::len) + value + self.headers.iter().map(header).sum::<usize>()
    }
}

/// Rows in the order of emission, packed so that a row costs no allocation.
#[derive(Clone, Debug, Default)]
pub struct Outputs {
    /// Of the rule that made the rows.
    pub version: String,
    names: Vec<String>,
    /// Each row's index in `names`, and the index in `headers` of those that have any.
    rows: Vec<Entry>,
    bytes: Vec<u8>,
    headers: Vec<Vec<Header>>,
    header_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
struct Entry {
    start: usize,
    headers_before: u32,
    name: u16,
    has_headers: bool,
    retraction: bool,
}

impl Outputs {
    /// Empty, with room for about as much as this has. A buffer that grows is copied, onto pages that must be cleared.
    pub fn successor(&self) -> Self {
        let room = |used: usize| used + used / 8;
        let (rows, bytes) = (Vec::with_capacity(room(self.rows.len())), Vec::with_capacity(room(self.bytes.len())));
        Self { rows, bytes, ..Self::default() }
    }

    pub fn push(&mut self, row: Row<'_>) {
        let name = self.names.iter().position(|name| name == row.output).unwrap_or_else(|| {
            self.names.push(row.output.to_owned());
            self.names.len() - 1
        });
        let (retraction, value) = match row.payload {
            Payload::Value(value) => (false, Some(value)),
            Payload::Retraction(withdrawn) => (true, withdrawn),
        };
        self.rows.push(Entry {
            start: self.bytes.len(),
            headers_before: self.headers.len() as u32,
            name: name as u16,
            has_headers: !row.headers.is_empty(),
            retraction,
        });
        wire::put_optional(&mut self.bytes, row.key);
        wire::put_optional(&mut self.bytes, value);
        if !row.headers.is_empty() {
            self.header_bytes += row.size();
            self.headers.push(row.headers.to_vec());
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Roughly the memory held.
    pub fn size(&self) -> usize {
        self.bytes.len() + self.header_bytes + self.rows.len() * size_of::<Entry>()
    }

    /// How many rows each output has.
    pub fn counts(&self) -> impl Iterator<Item = (&str, u64)> {
        let mut counts = vec![0; self.names.len()];
        self.rows.iter().for_each(|entry| counts[usize::from(entry.name)] += 1);
        self.names.iter().map(String::as_str).zip(counts)
    }

    /// Keeps the first `count` rows.
    pub fn truncate(&mut self, count: usize) {
        if let Some(first_dropped) = self.rows.get(count) {
            self.bytes.truncate(first_dropped.start);
            self.headers.truncate(first_dropped.headers_before as usize);
            self.rows.truncate(count);
        }
    }

    /// The rows from the `first` on.
    pub fn since(&self, first: usize) -> impl Iterator<Item = Row<'_>> {
        self.rows[first..].iter().map(|entry| self.row(entry).expect("written by `push`"))
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> {
        self.since(0)
    }

    fn row(&self, entry: &Entry) -> Result<Row<'_>, Damaged> {
        let mut cursor = Cursor(&self.bytes[entry.start..]);
        let key = cursor.optional()?;
        let payload = match cursor.optional()? {
            Some(value) if !entry.retraction => Payload::Value(value),
            withdrawn => Payload::Retraction(withdrawn),
        };
        let headers: &[Header] = if entry.has_headers { &self.headers[entry.headers_before as usize] } else { &[] };
        Ok(Row { output: &self.names[usize::from(entry.name)], key, payload, headers })
    }
}
