//! The input is a Kafka record's value, perhaps after a line with its key. Inputs of every JSON format decode it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::value::RawValue;

use super::{first_line, is_json, plan};
use crate::format::{DecodeError, Decoded, Decoder};
use crate::job::{Format, Plan};
use crate::model::{Extras, InputId, Message, Timestamp, same_content};

const NOW: Timestamp = Timestamp(1_714_564_800_000);
const ENCODINGS: &str = "encodings = { d = 'decimal(2)', e = 'decimal(-2)', x = 'decimal', f = 'boolean', day = 'date', \
                         t = 'time-us', at = 'timestamp-us' }";
const COMPUTED_TIME: &str = "types.ts = 'BIGINT'; timestamp-expression = 'TO_TIMESTAMP_LTZ(ts, 3)'";
/// So many of the inputs, from the first, pass rows on as they came.
const UNCHANGING: usize = 3;

static PLANS: LazyLock<Vec<Plan>> = LazyLock::new(|| {
    let inputs = [
        "format = 'debezium'; key = 'k'; id = 'id'",
        "format = 'canal'; key = 'k'; id = 'id'",
        "format = 'maxwell'; key = 'id'",
        "format = 'debezium'; key = 'id'; decode = true; timestamp = 'ts'; timezone = 'America/New_York'; version = 'v'",
        "format = 'debezium'; key = '_id'; version = ['source.file', 'source.pos', 'source.sequence']",
        &format!("format = 'debezium'; key = 'k'; id = '@row'; {ENCODINGS}; metadata.from = 'envelope.source'"),
        &format!("format = 'canal'; key = 'k'; id = ['table', 'id']; table = 'orders.*'; {COMPUTED_TIME}"),
        "format = 'upsert'; key = '@key'; decode = true; metadata = { whole = 'key', part = 'key.id' }",
        &format!("format = 'upsert'; key = ['k', 'id']; timestamp = 'ts'; timestamp-unit = 's'; {ENCODINGS}"),
        "key = 'id'; decode = true; timestamp = 'ts'; timestamp-format = '%Y/%m/%d %H:%M:%S'",
    ];
    inputs
        .map(|own| plan(&format!("name = 'j'\n[[input]]\nname = 'a'\ntopic = 'a'\n{}", own.replace("; ", "\n"))))
        .into()
});

#[derive(Debug, PartialEq)]
struct Seen {
    key: Vec<u8>,
    id: Vec<u8>,
    at: Timestamp,
    value: Option<String>,
}

pub fn run(input: &[u8]) {
    let (key, payload) = first_line(input);
    let payload = Some(payload).filter(|payload| !payload.is_empty());
    let message = Message { key, payload, timestamp: Some(NOW), ..Message::default() };
    for (position, plan) in PLANS.iter().enumerate() {
        let mut decoder = Decoder::new(InputId(0), &plan.inputs[0], &plan.limits).unwrap();
        let Some(seen) = decode(&mut decoder, &message) else { continue };
        assert_eq!(decode(&mut decoder, &message).as_ref(), Some(&seen), "a message is read otherwise the second time");
        let rows = Vec::from_iter(seen.iter().filter_map(|seen| seen.value.as_deref()));
        let expected = payload.filter(|_| position < UNCHANGING).and_then(|json| new_rows(json, plan.inputs[0].format));
        if let Some(expected) = expected {
            let is_same =
                |(row, expected): (&&str, &&RawValue)| same_content(row.as_bytes(), expected.get().as_bytes());
            // A row that loses its key, and has no id, is only deleted.
            let is_whole = rows.len() == expected.len() || plan.inputs[0].id.is_none() && seen.len() == 1;
            assert!(is_whole && rows.iter().zip(&expected).all(is_same), "other rows than the envelope's: {rows:?}");
        }
    }
}

/// None for a dead letter.
fn decode(decoder: &mut Decoder, message: &Message<'_>) -> Option<Vec<Seen>> {
    let mut seen = Vec::new();
    let outcome = decoder.decode(message, NOW, &mut |Decoded { record, plain, .. }| {
        let before = Extras::decode(record.extras).unwrap().before;
        for row in [record.value, plain, before.as_deref()].into_iter().flatten() {
            assert!(is_json(row), "a row is not JSON: {}", row.escape_ascii());
        }
        let value = record.value.map(|row| String::from_utf8_lossy(row).into_owned());
        seen.push(Seen { key: record.key.to_vec(), id: record.id.to_vec(), at: record.at, value });
    });
    match outcome {
        Ok(()) => Some(seen),
        Err(DecodeError::Unreadable(_)) if seen.is_empty() => None,
        Err(error) => panic!("a refused message has records: {error:?}"),
    }
}

/// The rows that a plain envelope inserts or updates, as serde_json finds them.
fn new_rows(json: &[u8], format: Format) -> Option<Vec<&RawValue>> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
    let member = |name: &str| members.get(name).copied();
    let rows = match (format, member(if format == Format::Debezium { "op" } else { "type" })?.get().trim_matches('"')) {
        (Format::Debezium, "c" | "u" | "r") => vec![member("after")?],
        (Format::Canal, "INSERT" | "UPDATE") => serde_json::from_str(member("data")?.get()).ok()?,
        (Format::Maxwell, "insert" | "update") => vec![member("data")?],
        (Format::Debezium, "d") | (Format::Canal, "DELETE") | (Format::Maxwell, "delete") => Vec::new(),
        _ => return None,
    };
    let is_plain = |row: &&RawValue| {
        row.get().starts_with('{')
            && serde_json::from_str::<BTreeMap<String, &RawValue>>(row.get()).is_ok_and(|columns| {
                !columns.values().any(|value| crate::format::large_columns::is_placeholder(value.get().as_bytes()))
            })
    };
    rows.iter().all(is_plain).then_some(rows)
}
