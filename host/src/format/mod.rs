//! Turns an input's messages into keyed, timed records.

mod additions;
mod changes;
mod envelope;
mod keep;
mod key;
pub mod large_columns;
mod layout;
mod logical;
mod plain;
pub mod registered;
mod row_changes;
pub mod scan;
mod tables;
#[cfg(test)]
mod tests;
mod times;
pub mod typed;
mod values;
mod warnings;
mod wrapper;

use std::sync::Arc;

use anyhow::Result;

use self::additions::{Additions, Metadata};
use self::changes::ChangeDecoder;
pub use self::keep::Keeper;
pub use self::key::{ColumnKey, KeyReader, Members, spellings};
use self::logical::Shape;
use self::plain::Plain;
use self::registered::{KEY_HEADER, Registered, VALUE_HEADER};
use self::scan::Field;
use self::warnings::{Kind, Warnings};
use self::wrapper::Wrappers;
use crate::job::{Format, Input, KeyFormat, MetadataField, Schemas, Selector, TimeSource};
use crate::model::{InputId, Limits, Message, Record, Timestamp};

#[derive(Clone, Copy, Debug)]
pub struct Decoded<'a> {
    pub record: Record<'a>,
    /// False for a change to a row with an `id` whose key is null or not told. The record's key is then empty.
    pub keyed: bool,
    /// The row with its logical types decoded, where the record's value is not.
    pub plain: Option<&'a [u8]>,
}

/// Nothing of the message was emitted.
#[derive(Debug)]
pub enum DecodeError {
    /// The message is a dead letter, with this cause.
    Unreadable(String),
    /// Something that decoding needs is away. The message must be read again.
    Unavailable(anyhow::Error),
}

impl From<String> for DecodeError {
    fn from(cause: String) -> Self {
        Self::Unreadable(cause)
    }
}

type Emit<'e> = &'e mut dyn FnMut(Decoded<'_>);

/// A message with its parts as JSON, if they came in another form.
struct Unpacked<'a> {
    message: &'a Message<'a>,
    payload: Option<&'a [u8]>,
    original: Option<&'a [u8]>,
    /// The payload's logical types, if it has a schema.
    shape: Option<Arc<Shape>>,
    key: Option<&'a [u8]>,
    now: Timestamp,
}

enum Reader {
    Plain(Box<Plain>),
    Changes(Box<ChangeDecoder>),
}

/// Decodes one partition.
pub struct Decoder {
    reader: Reader,
    registered: Option<Registered>,
    /// For rows that come without an envelope.
    metadata: Option<Metadata>,
    additions: Option<Additions>,
    /// Of the values, unless the job reads the wrapper itself, and of the keys.
    wrappers: (Option<Wrappers>, Wrappers),
    key_format: Option<KeyFormat>,
    decodes_keys: bool,
    reads_message_key: bool,
    warnings: Warnings,
    skips_blanks: bool,
    record_bytes: usize,
}

impl Decoder {
    pub fn new(id: InputId, input: &Input, limits: &Limits) -> Result<Self> {
        let reader = if input.format.is_change_stream() {
            Reader::Changes(ChangeDecoder::new(id, input, limits).into())
        } else {
            Reader::Plain(Plain::new(id, input, limits).into())
        };
        Ok(Self {
            reader,
            metadata: Metadata::of(input, limits).filter(|_| !input.format.has_envelope()),
            additions: Additions::of(input, limits),
            registered: input.schemas.as_ref().map(|schemas| Registered::new(schemas, limits)).transpose()?,
            wrappers: (opens_wrapper(input).then(Wrappers::default), Wrappers::default()),
            key_format: input.decoding.key_format,
            decodes_keys: !input.decoding.raw_keys,
            reads_message_key: input.format.is_change_stream()
                || input.metadata.iter().any(|(_, field)| matches!(field, MetadataField::Key(_)))
                || [Some(&input.key), input.id.as_ref()].contains(&Some(&Selector::MessageKey)),
            warnings: Warnings::new(&input.name),
            skips_blanks: input.format != Format::Raw
                && !matches!(input.schemas, Some(Schemas::Proto { .. } | Schemas::Registry { .. })),
            record_bytes: limits.record_bytes,
        })
    }

    /// Emits the message's records: usually one, none for a blank line or a heartbeat, and perhaps
    /// several for a change.
    pub fn decode(&mut self, message: &Message<'_>, now: Timestamp, emit: Emit<'_>) -> Result<(), DecodeError> {
        let outcome = self.read(message, now, emit);
        match &outcome {
            Ok(()) => self.warnings.settle(Kind::FirstRecord),
            Err(DecodeError::Unreadable(cause)) => {
                self.warnings.give(Kind::FirstRecord, format_args!("the first record is a dead letter: {cause}"));
            }
            Err(DecodeError::Unavailable(_)) => {}
        }
        outcome
    }

    /// The time of a message that was for another table, which shows how far the partition has come.
    #[inline]
    pub fn take_skipped_time(&mut self) -> Option<Timestamp> {
        if let Reader::Changes(changes) = &mut self.reader { changes.skipped_at.take() } else { None }
    }

    /// Advice for the job's log.
    pub fn take_warning(&mut self) -> Option<String> {
        self.warnings.take()
    }

    #[inline]
    fn read(&mut self, message: &Message<'_>, now: Timestamp, emit: Emit<'_>) -> Result<(), DecodeError> {
        if let Some((cause, _)) = message.fault {
            return Err(cause.to_owned().into());
        }
        if let Some(payload) = message.payload {
            if payload.len() > self.record_bytes {
                return Err(too_large(self.record_bytes).into());
            }
            if self.skips_blanks && payload.trim_ascii_start().is_empty() {
                return Ok(());
            }
        }
        // Where only keys have a schema, values are JSON.
        let is_json = |payload: &[u8]| self.key_format == Some(KeyFormat::WithSchema) && payload.starts_with(b"{");
        let transcoded = match (message.payload.filter(|payload| !is_json(payload)), &mut self.registered) {
            (Some([]), Some(_)) if !message.headers.iter().any(|(name, _)| name == VALUE_HEADER) => return Ok(()),
            (Some(payload), Some(registered)) => Some(registered.json_of(payload, message.headers, VALUE_HEADER)?),
            _ => None,
        };
        let (payload, shape) = match (&transcoded, message.payload, &mut self.wrappers.0) {
            (Some((json, shape)), ..) => (Some(&json[..]), shape.clone()),
            (None, Some(payload), Some(wrappers)) => {
                let (json, shape) = wrappers.open(payload);
                (Some(json), shape)
            }
            (None, payload, _) => (payload, None),
        };
        let key =
            message.key.filter(|_| self.reads_message_key).map_or(Ok(None), |key| self.key_as_json(key, message))?;
        let extended = self.metadata.as_mut().zip(payload).and_then(|(metadata, row)| {
            let members = metadata.members(message, key.as_deref().or(message.key));
            metadata.added_to(row, &members)
        });
        let is_as_read = payload.map(<[u8]>::len) == message.payload.map(<[u8]>::len) && transcoded.is_none();
        let original = message.original.or(message.payload.filter(|_| !is_as_read || extended.is_some()));
        let key = if matches!(self.reader, Reader::Plain(_)) { key.as_deref().map(key::of_message_key) } else { key };
        let (payload, key) = (extended.as_deref().or(payload), key.as_deref().or(message.key));
        let from = Unpacked { message, payload, original, shape, key, now };
        let (warnings, additions) = (&mut self.warnings, self.additions.as_mut());
        Ok(match &mut self.reader {
            Reader::Plain(plain) => plain.decode(&from, warnings, additions, emit),
            Reader::Changes(changes) => changes.decode(&from, warnings, additions, emit),
        }?)
    }

    /// Nothing for a key that is read as its bytes.
    fn key_as_json(&mut self, key: &[u8], message: &Message<'_>) -> Result<Option<Vec<u8>>, DecodeError> {
        let (json, shape) = match (self.key_format, &mut self.registered) {
            (Some(KeyFormat::Integer), _) => return Ok(Some(key::of_integer(key)?)),
            (Some(KeyFormat::Text), _) => {
                return Ok(str::from_utf8(key).ok().and_then(|text| serde_json::to_vec(text).ok()));
            }
            (Some(KeyFormat::WithSchema), Some(registered)) => registered.json_of(key, message.headers, KEY_HEADER)?,
            // Many keys beside Avro values are not Avro.
            (None, Some(registered))
                if key.first() == Some(&0) || message.headers.iter().any(|(name, _)| name == KEY_HEADER) =>
            {
                match registered.json_of(key, message.headers, KEY_HEADER) {
                    Err(DecodeError::Unreadable(_)) => return Ok(None),
                    json => json?,
                }
            }
            (None, _) if matches!(self.reader, Reader::Plain(_)) => return Ok(None),
            _ => {
                let (json, shape) = self.wrappers.1.open(key);
                (json.to_vec(), shape)
            }
        };
        let shape = shape.filter(|shape| self.decodes_keys && !shape.is_plain());
        Ok(Some(shape.and_then(|shape| shape.decode(&json).ok()).unwrap_or(json)))
    }
}

/// A job that names `payload.id`, or no field at all, has always been given the wrapper.
fn opens_wrapper(input: &Input) -> bool {
    let selected = [Some(&input.key), input.id.as_ref()].into_iter().flatten();
    let paths = selected.flat_map(|selector| if let Selector::Fields(paths) = selector { &paths[..] } else { &[] });
    let time = if let TimeSource::Field(path) = &input.time { Some(path) } else { None };
    let columns = input.decoding.selected.iter().flatten().chain(input.computed_from());
    let named = Vec::from_iter(paths.chain(time).map(|path| &path[0]).chain(columns.map(|(name, _)| name)));
    let reads_wrapper = named.iter().any(|name| ["payload", "schema"].contains(&name.as_str()));
    input.format.is_change_stream()
        || input.format == Format::Json && !reads_wrapper && (!named.is_empty() || input.decoding.decode == Some(true))
}

/// Each row of a message repeats its key, its headers and parts of its envelope, so its size alone bounds nothing.
fn check_total(bytes: usize) -> Result<(), String> {
    const MAX_BYTES: usize = 8 * Limits::MAX_BYTES;
    if bytes > MAX_BYTES {
        return Err(format!(
            "the message's rows come to more than {MAX_BYTES} bytes; have its source send fewer at once"
        ));
    }
    Ok(())
}

/// The cause for a record past the size limit.
pub fn too_large(record_bytes: usize) -> String {
    format!("the record is larger than {record_bytes} bytes (`limits.record-size`)")
}
