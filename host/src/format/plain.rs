//! Inputs in which each message is one record.

use super::additions::{self, Additions};
use super::layout::{Layout, Time};
use super::scan::Scanner;
use super::values::Values;
use super::warnings::Warnings;
use super::{Decoded, Emit, Unpacked};
use crate::job::{Format, Input};
use crate::model::{Extras, InputId, Limits, Record, Timestamp};

pub struct Plain {
    scanner: Scanner,
    layout: Layout,
    values: Values,
    is_json: bool,
    key: Vec<u8>,
    id: Vec<u8>,
}

impl Plain {
    pub fn new(id: InputId, input: &Input, limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        let layout = Layout::new(id, input, limits, &mut scanner);
        let is_json = input.format != Format::Raw;
        Self { scanner, layout, values: Values::new(input), is_json, key: Vec::new(), id: Vec::new() }
    }

    #[inline]
    pub fn decode(
        &mut self,
        from: &Unpacked<'_>,
        warnings: &mut Warnings,
        additions: Option<&mut Additions>,
        emit: Emit<'_>,
    ) -> Result<(), String> {
        let (layout, message) = (&self.layout, from.message);
        self.values.expect(from.shape.as_ref(), warnings);
        let json = from.payload.filter(|_| self.is_json);
        let plain = json.map_or(Ok(None), |json| self.values.decode(json))?;
        let keyed_by = if layout.raw_keys { json } else { plain.as_deref().or(json) };
        let row = keyed_by.map(|json| self.scanner.scan(json)).transpose()?;
        if let Err(cause) = layout.key.read("key", row, from.key, &mut self.key) {
            self.key.clone_from(layout.keyless.as_ref().filter(|_| row.is_some()).ok_or(cause)?);
        }
        if let Some(id) = &layout.id {
            id.read("id", row, from.key, &mut self.id)?;
        }
        let row = match plain.as_deref().filter(|_| layout.raw_keys) {
            Some(plain) => Some(self.scanner.scan(plain)?),
            None => row,
        };
        let at = match (&layout.time, row) {
            (Time::Field(field), Some(row)) => layout.timestamp(field, row.get(field), Some(warnings))?,
            (Time::Reading, _) => from.now,
            (Time::Computed, _) => message.timestamp.unwrap_or(Timestamp::MIN),
            _ => message.timestamp.ok_or("no timestamp: the record has no Kafka timestamp; set `timestamp`")?,
        };
        let record = layout.record(message, from.now, at, &self.key, &self.id)?;
        let (value, plain) = match plain.as_deref() {
            Some(plain) if self.values.passes_decoded => (Some(plain), None),
            plain => (from.payload, plain),
        };
        let original =
            from.original.or(from.payload.filter(|_| value.map(<[u8]>::as_ptr) != from.payload.map(<[u8]>::as_ptr)));
        let extras = if original.is_none() && message.headers.is_empty() {
            Vec::new()
        } else {
            let (headers, original) = (message.headers.to_vec(), original.map(<[u8]>::to_vec));
            Extras { headers, original, ..Extras::default() }.encode()
        };
        let decoded = Decoded { record: Record { value, extras: &extras, ..record }, keyed: true, plain };
        additions::emit(additions, &[decoded], from, emit)
    }
}
