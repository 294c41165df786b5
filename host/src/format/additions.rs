//! What an input adds to its records: metadata as fields of the row, and a computed time.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use serde_json::value::RawValue;

use super::key::Members;
use super::layout::check_future;
use super::scan::{Field, Scanner};
use super::typed::RowEvaluator;
use super::{Decoded, Emit, Unpacked, check_total};
use crate::job::{Input, MetadataField, Origin, TimeSource};
use crate::model::{Extras, Limits, Message, Millis, PartitionId, Record, Timestamp, compact_json};

pub struct Metadata {
    /// Each with its place in the key or the envelope, if it has one.
    fields: Vec<(String, MetadataField, Option<Field>)>,
    scanner: Scanner,
    only_topic: Option<String>,
}

impl Metadata {
    pub fn of(input: &Input, limits: &Limits) -> Option<Self> {
        let mut scanner = Scanner::new(limits.json_depth);
        let field = |(name, field): &(String, MetadataField)| {
            let path =
                if let MetadataField::Key(path) | MetadataField::Envelope(path) = field { &path[..] } else { &[] };
            (name.clone(), field.clone(), (!path.is_empty()).then(|| scanner.want(path)))
        };
        let fields = Vec::from_iter(input.metadata.iter().map(field));
        let only_topic =
            if let Origin::Topic(topic) = input.origin.source() { topic.topics.named().first().cloned() } else { None };
        (!fields.is_empty()).then_some(Self { fields, scanner, only_topic })
    }

    /// The row with these of [`Self::members`], which take the place of any of their names.
    pub fn added_to(&self, row: &[u8], members: &[u8]) -> Option<Vec<u8>> {
        let (Members(own), mut out) = (serde_json::from_slice(row).ok()?, vec![b'{']);
        for (name, value) in own.iter().filter(|(name, _)| self.fields.iter().all(|(added, ..)| added != name)) {
            push_member(name, value.get().as_bytes(), &mut out);
        }
        out.extend_from_slice(members);
        out.pop();
        out.push(b'}');
        Some(out)
    }

    /// The fields as JSON, each followed by a comma. `outer` is the key or the envelope, as JSON.
    pub fn members(&mut self, message: &Message<'_>, outer: Option<&[u8]>) -> Vec<u8> {
        let (found, mut out) = (outer.and_then(|outer| self.scanner.scan(outer).ok()), Vec::new());
        let mut add = |name: &str, value: &[u8]| push_member(name, value, &mut out);
        for (name, field, place) in &self.fields {
            let value = match (field, place) {
                (_, Some(place)) => {
                    add(name, found.and_then(|found| found.get(place)).unwrap_or(b"null"));
                    continue;
                }
                (MetadataField::Topic, _) => json!(message.topic.or(self.only_topic.as_deref())),
                (MetadataField::Partition, _) => json!(PartitionId::within_topic(message.partition)),
                (MetadataField::Offset, _) => json!(message.offset),
                (MetadataField::Timestamp, _) => json!(message.timestamp.map(|at| at.0)),
                (MetadataField::Headers, _) => message
                    .headers
                    .iter()
                    .map(|(name, value)| {
                        (name.clone(), json!(value.as_ref().map(|value| BASE64_STANDARD.encode(value))))
                    })
                    .collect(),
                _ => match outer.and_then(|key| serde_json::from_slice::<&RawValue>(key).ok()) {
                    // Parsing would round a long number.
                    Some(key) => {
                        add(name, compact_json(key.get()).as_bytes());
                        continue;
                    }
                    None => json!(outer.map(String::from_utf8_lossy)),
                },
            };
            add(name, value.to_string().as_bytes());
        }
        out
    }
}

fn push_member(name: &str, value: &[u8], out: &mut Vec<u8>) {
    write!(out, "{}:", json!(name)).expect("a vector takes any write");
    out.extend_from_slice(value);
    out.push(b',');
}

/// Stands between a reader and what it emits to.
pub struct Additions {
    /// Only that of an envelope, whose rows are not known before it is opened.
    metadata: Option<Metadata>,
    time: Option<RowEvaluator>,
    max_future: Option<Millis>,
}

impl Additions {
    pub fn of(input: &Input, limits: &Limits) -> Option<Self> {
        let metadata = Metadata::of(input, limits).filter(|_| input.format.has_envelope());
        let time =
            if let TimeSource::Computed(time) = &input.time { Some(RowEvaluator::new(time, limits)) } else { None };
        let max_future = matches!(input.origin.source(), Origin::Topic(_)).then_some(input.max_future);
        (metadata.is_some() || time.is_some()).then_some(Self { metadata, time, max_future })
    }

    fn emit(&mut self, records: &[Decoded<'_>], from: &Unpacked<'_>, emit: Emit<'_>) -> Result<(), String> {
        let members = self.metadata.as_mut().map(|own| own.members(from.message, from.payload)).unwrap_or_default();
        check_total(members.len() * records.len())?;
        let mut added = Vec::with_capacity(records.len());
        for Decoded { record, plain, .. } in records {
            let [value, extended] = [record.value, *plain].map(|row| self.metadata.as_ref()?.added_to(row?, &members));
            let row = extended.as_deref().or(*plain).or(value.as_deref()).or(record.value);
            added.push((self.time_of(record, row, from)?, value, extended));
        }
        for (Decoded { record, keyed, plain }, (at, value, extended)) in records.iter().copied().zip(&added) {
            let record = Record { at: *at, value: value.as_deref().or(record.value), ..record };
            emit(Decoded { record, keyed, plain: extended.as_deref().or(plain) });
        }
        Ok(())
    }

    fn time_of(&mut self, record: &Record<'_>, row: Option<&[u8]>, from: &Unpacked<'_>) -> Result<Timestamp, String> {
        Ok(match (&mut self.time, row) {
            (None, _) => record.at,
            (Some(time), Some(row)) => {
                time.time(row).and_then(|at| check_future(at, self.max_future, from.message, from.now).map(|()| at))?
            }
            // A deleted row says when it was last written, and by that it would be late.
            (Some(time), None) => {
                let before = Extras::decode(record.extras).ok().and_then(|extras| time.time(&extras.before?).ok());
                before.max(Some(record.at).filter(|at| *at != Timestamp::MIN)).unwrap_or(from.now)
            }
        })
    }
}

/// Emits all the records of a message, or none.
#[inline]
pub fn emit(
    additions: Option<&mut Additions>,
    records: &[Decoded<'_>],
    from: &Unpacked<'_>,
    emit: Emit<'_>,
) -> Result<(), String> {
    let Some(additions) = additions else {
        records.iter().copied().for_each(emit);
        return Ok(());
    };
    additions.emit(records, from, emit)
}
