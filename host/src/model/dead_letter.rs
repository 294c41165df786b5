//! What could not be read or handled, and why.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{Cursor, Damaged};
use super::{Extras, InputId, Item, Message, Record, Timer};

/// Escaping can make text six times as long, and the row must still fit one Kafka record.
const SHOWN_BYTES: usize = 128 * 1024;
const SHOWN_CAUSE_CHARS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetter {
    pub cause: String,
    pub subject: Subject,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    /// Bytes that never became a record. `size` exceeds their length if only the start was kept.
    Unreadable {
        input: InputId,
        partition: u32,
        offset: u64,
        original: Vec<u8>,
        size: u64,
    },
    /// An encoded [`Record`] whose call failed.
    Record(Vec<u8>),
    Timer {
        key: Vec<u8>,
        timer: Timer,
    },
    /// A join's match whose `merge` failed, with a slot per input.
    Match {
        key: Vec<u8>,
        rows: Vec<Option<Vec<u8>>>,
    },
    /// A stage's row that a later stage, or its output's `key`, could not read. Since format 2.
    Row {
        output: String,
        key: Vec<u8>,
        value: Vec<u8>,
    },
    /// A key that could not be revisited or repaired. Since format 3.
    Key(Vec<u8>),
}

impl Subject {
    pub fn unreadable(input: InputId, message: &Message<'_>) -> Self {
        let bytes = message.original.or(message.payload).unwrap_or_default();
        let size = message.fault.map_or(bytes.len() as u64, |(_, size)| size);
        // A few bytes more than are shown, so that text is not cut within a character.
        let kept = (SHOWN_BYTES..bytes.len().min(SHOWN_BYTES + 4)).find(|end| bytes[*end] & 0xc0 != 0x80);
        let original = bytes[..kept.unwrap_or(bytes.len().min(SHOWN_BYTES + 4))].to_vec();
        Self::Unreadable { input, partition: message.partition, offset: message.offset, original, size }
    }

    pub fn record(record: &Record<'_>) -> Self {
        let mut encoded = Vec::new();
        record.encode(&mut encoded);
        Self::Record(encoded)
    }
}

impl DeadLetter {
    pub fn new(cause: &str, subject: Subject) -> Self {
        Self { cause: cause.chars().take(SHOWN_CAUSE_CHARS).collect(), subject }
    }

    /// Roughly the memory held.
    pub fn size(&self) -> usize {
        let subject = match &self.subject {
            Subject::Unreadable { original: bytes, .. } | Subject::Record(bytes) => bytes.len(),
            Subject::Timer { key, .. } | Subject::Key(key) => key.len(),
            Subject::Row { value, .. } => value.len(),
            Subject::Match { rows, .. } => rows.iter().flatten().map(Vec::len).sum(),
        };
        size_of::<Self>() + self.cause.len() + subject
    }

    /// The work that gives the rule another try, if the rule was what failed.
    pub fn retry(&self) -> Result<Option<Item<'_>>, Damaged> {
        Ok(match &self.subject {
            Subject::Record(bytes) => Some(Item::RetriedRecord(Record::decode(&mut Cursor(bytes))?)),
            Subject::Timer { key, timer } => Some(Item::RetriedTimer { key, timer: timer.clone() }),
            Subject::Unreadable { .. } | Subject::Match { .. } | Subject::Row { .. } | Subject::Key(_) => None,
        })
    }

    /// A message that could not be read has none.
    pub fn key(&self) -> Option<&[u8]> {
        match &self.subject {
            Subject::Unreadable { .. } => None,
            Subject::Record(bytes) => Record::decode(&mut Cursor(bytes)).ok().map(|record| record.key),
            Subject::Timer { key, .. } | Subject::Match { key, .. } | Subject::Row { key, .. } | Subject::Key(key) => {
                Some(key)
            }
        }
    }

    /// One line for a log: what failed, and why.
    pub fn describe(&self, inputs: &[String]) -> Result<String, Damaged> {
        let place = |input: InputId, partition, offset| {
            let partition = super::PartitionId::within_topic(partition);
            let name = inputs.get(input.index()).ok_or(Damaged)?;
            Ok(format!("the record at {partition}:{offset} of input `{name}`"))
        };
        let subject = match &self.subject {
            Subject::Unreadable { input, partition, offset, .. } => place(*input, *partition, *offset)?,
            Subject::Record(encoded) => {
                let record = Record::decode(&mut Cursor(encoded))?;
                place(record.input, record.partition, record.offset)?
            }
            Subject::Timer { key, .. } => format!("a timer of key {:?}", String::from_utf8_lossy(key)),
            Subject::Row { output, key, .. } => {
                format!("a row of `{output}` with key {:?}", String::from_utf8_lossy(key))
            }
            Subject::Key(key) => format!("key {:?}", String::from_utf8_lossy(key)),
            Subject::Match { key, .. } => format!("a match of key {:?}", String::from_utf8_lossy(key)),
        };
        Ok(format!("{subject}: {}", self.cause))
    }

    /// The row of the `dead-letter` output. `inputs` are the job's input names.
    pub fn to_json(&self, inputs: &[String]) -> Result<Value, Damaged> {
        let mut row = json!({ "cause": self.cause });
        let mut place = |input: InputId, partition: u32, offset: u64| {
            row["input"] = json!(inputs.get(input.index()));
            row["partition"] = super::PartitionId::within_topic(partition).into();
            row["offset"] = offset.into();
        };
        match &self.subject {
            Subject::Unreadable { input, partition, offset, original, size } => {
                place(*input, *partition, *offset);
                show(&mut row, "original", original, SHOWN_BYTES);
                if *size > original.len() as u64 {
                    row["truncated"] = true.into();
                }
            }
            Subject::Record(encoded) => {
                let record = Record::decode(&mut Cursor(encoded))?;
                place(record.input, record.partition, record.offset);
                row["at"] = record.at.0.into();
                show(&mut row, "key", record.key, SHOWN_BYTES / 8);
                let extras = Extras::decode(record.extras)?;
                if let Some(original) = extras.original.as_deref().or(record.value) {
                    show(&mut row, "original", original, SHOWN_BYTES);
                }
            }
            Subject::Timer { key, timer } => {
                show(&mut row, "key", key, SHOWN_BYTES / 8);
                row["timer"] = json!(timer);
            }
            Subject::Row { output, key, value } => {
                row["output"] = json!(output);
                show(&mut row, "key", key, SHOWN_BYTES / 8);
                show(&mut row, "original", value, SHOWN_BYTES);
            }
            Subject::Key(key) => show(&mut row, "key", key, SHOWN_BYTES / 8),
            Subject::Match { key, rows } => {
                show(&mut row, "key", key, SHOWN_BYTES / 8);
                for (input, value) in inputs.iter().zip(rows) {
                    let part = &mut row["match"][input];
                    if let Some(value) = value {
                        show(part, "original", value, SHOWN_BYTES / rows.len());
                    }
                }
            }
        }
        Ok(row)
    }
}

/// Sets `name` to the bytes as text or, if they are not UTF-8, `name_base64`.
fn show(row: &mut Value, name: &str, bytes: &[u8], max: usize) {
    match std::str::from_utf8(bytes) {
        Ok(text) => row[name] = text[..text.floor_char_boundary(max)].into(),
        Err(_) => {
            let shown = &bytes[..bytes.len().min(max)];
            row[format!("{name}_base64")] = BASE64_STANDARD.encode(shown).into();
        }
    }
    if bytes.len() > max {
        row["truncated"] = true.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unreadable(original: Vec<u8>) -> Value {
        let size = original.len() as u64;
        let subject = Subject::Unreadable { input: InputId(0), partition: 2, offset: 9, original, size };
        DeadLetter::new("not JSON", subject).to_json(&["orders".into()]).unwrap()
    }

    #[test]
    fn bytes_that_are_not_text_survive() {
        let expected = json!({
            "cause": "not JSON", "input": "orders", "partition": 2, "offset": 9, "original_base64": "/wA=",
        });
        assert_eq!(unreadable(vec![0xff, 0]), expected);
    }

    #[test]
    fn the_worst_case_of_escaping_fits_a_kafka_record() {
        let row = unreadable(vec![1; 5_000_000]);
        assert_eq!(row["truncated"], true);
        assert!(row.to_string().len() < 900_000);
    }
}
