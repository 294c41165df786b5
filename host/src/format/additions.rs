//! What an input adds to its records: metadata as fields of the row, and a computed time.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::key::Members;
use super::layout::check_future;
use super::scan::{Field, Scanner};
use super::typed::RowEvaluator;
use super::{Decoded, Emit, Unpacked};
use crate::job::{Input, MetadataField, Origin, TimeSource};
use crate::model::{Extras, Limits, Message, Millis, PartitionId, Record, Timestamp};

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

    /// The row with the fields, which take the place of any of their names. `outer` is the key or the envelope, as JSON.
    pub fn added_to(&mut self, row: &[u8], message: &Message<'_>, outer: Option<&[u8]>) -> Option<Vec<u8>> {
        let Members(members) = serde_json::from_slice(row).ok()?;
        let (found, mut out) = (outer.and_then(|outer| self.scanner.scan(outer).ok()), Vec::new());
        let mut add = |name: &str, value: &[u8]| {
            write!(out, "{}{}:", if out.is_empty() { '{' } else { ',' }, json!(name))
                .expect("a vector takes any write");
            out.extend_from_slice(value);
        };
        for (name, value) in members.iter().filter(|(name, _)| self.fields.iter().all(|(own, ..)| own != name)) {
            add(name, value.get().as_bytes());
        }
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
                _ => outer
                    .and_then(|key| serde_json::from_slice(key).ok())
                    .unwrap_or_else(|| json!(outer.map(String::from_utf8_lossy))),
            };
            add(name, value.to_string().as_bytes());
        }
        out.push(b'}');
        Some(out)
    }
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

    pub fn emit(
        &mut self,
        Decoded { record, keyed, plain }: Decoded<'_>,
        from: &Unpacked<'_>,
        emit: Emit<'_>,
    ) -> Result<(), String> {
        let mut extended = |row: Option<&[u8]>| self.metadata.as_mut()?.added_to(row?, from.message, from.payload);
        let (value, plain_value) = (extended(record.value), extended(plain));
        let (value, plain) = (value.as_deref().or(record.value), plain_value.as_deref().or(plain));
        let at = match (&mut self.time, plain.or(value)) {
            (None, _) => record.at,
            (Some(time), Some(row)) => {
                time.time(row).and_then(|at| check_future(at, self.max_future, from.message, from.now).map(|()| at))?
            }
            // A deleted row says when it was last written, and by that it would be late.
            (Some(time), None) => {
                let before = Extras::decode(record.extras).ok().and_then(|extras| time.time(&extras.before?).ok());
                before.max(Some(record.at).filter(|at| *at != Timestamp::MIN)).unwrap_or(from.now)
            }
        };
        emit(Decoded { record: Record { at, value, ..record }, keyed, plain });
        Ok(())
    }
}
