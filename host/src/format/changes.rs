//! Change streams: each change becomes a row, a delete, or a delete of where the row was and then the row.

use super::envelope::{Canal, Change, Debezium};
use super::layout::{Identity, Layout, NO_WHOLE_ROW, Time};
use super::scan::{Found, Scanner};
use super::warnings::{Kind, Warnings};
use super::{Decoded, Emit, Unpacked, key};
use crate::job::{Format, Input};
use crate::model::{Extras, InputId, Limits, Record, Timestamp};

enum Envelope {
    Bare,
    Debezium(Debezium),
    Canal(Canal),
}

pub struct ChangeDecoder {
    envelope: Envelope,
    rows: Rows,
}

impl ChangeDecoder {
    pub fn new(id: InputId, input: &Input, limits: &Limits) -> Self {
        let envelope = match input.format {
            Format::Debezium => Envelope::Debezium(Debezium::new(input, limits)),
            Format::Canal => Envelope::Canal(Canal::new(input, limits)),
            _ => Envelope::Bare,
        };
        let mut scanner = Scanner::new(limits.json_depth);
        let layout = Layout::new(id, input, limits, &mut scanner);
        Self { envelope, rows: Rows { scanner, layout, deletes_by_tombstone: input.format == Format::Upsert } }
    }

    pub fn decode(&mut self, from: &Unpacked<'_>, warnings: &mut Warnings, emit: Emit<'_>) -> Result<(), String> {
        let payload = from.payload.map(key::without_schema).filter(|json| json.trim_ascii() != b"null");
        let changes = match (&mut self.envelope, payload) {
            (Envelope::Bare, _) if payload.or(from.key).is_some() => {
                vec![Change { after: payload, ..Change::default() }]
            }
            (Envelope::Debezium(debezium), Some(json)) => debezium.change(json)?.into_iter().collect(),
            (Envelope::Canal(canal), Some(json)) => canal.changes(json)?,
            // After an envelope's delete, a tombstone only serves compaction.
            _ => return Ok(()),
        };
        let mut steps = Vec::new();
        for change in &changes {
            // A copy of a many-row message with each of its rows would grow as the square of its size.
            let original =
                from.original.or(from.payload).filter(|all| changes.len() == 1 && Some(*all) != change.after);
            self.rows.plan(change, from, original, warnings, &mut steps)?;
        }
        let records = steps.iter().map(|step| step.decoded(&self.rows.layout, from));
        records.collect::<Result<Vec<_>, _>>()?.into_iter().for_each(emit);
        Ok(())
    }
}

/// Which row an image is, as far as it tells.
#[derive(Clone, PartialEq)]
struct RowLocation {
    key: Result<Vec<u8>, String>,
    id: Result<Vec<u8>, String>,
}

/// A record that waits until all of its message has proved readable.
struct Step<'a> {
    key: Option<Vec<u8>>,
    id: Vec<u8>,
    at: Timestamp,
    value: Option<&'a [u8]>,
    snapshot: bool,
    extras: Vec<u8>,
}

impl Step<'_> {
    fn decoded<'a>(&'a self, layout: &Layout, from: &Unpacked<'a>) -> Result<Decoded<'a>, String> {
        let record =
            layout.record(from.message, from.now, self.at, self.key.as_deref().unwrap_or_default(), &self.id)?;
        let record = Record { value: self.value, snapshot: self.snapshot, extras: &self.extras, ..record };
        Ok(Decoded { record, keyed: self.key.is_some() })
    }
}

struct Rows {
    scanner: Scanner,
    layout: Layout,
    deletes_by_tombstone: bool,
}

impl Rows {
    fn plan<'a>(
        &mut self,
        change: &Change<'a>,
        from: &Unpacked<'_>,
        original: Option<&[u8]>,
        warnings: &mut Warnings,
        steps: &mut Vec<Step<'a>>,
    ) -> Result<(), String> {
        let needs_image = change.is_update || change.after.is_none();
        if needs_image && change.before.is_none() && matches!(self.layout.id, Some(Identity::WholeRow)) {
            return Err(NO_WHOLE_ROW.into());
        }
        let message_key = from.key.map(key::without_schema);
        let encoded_key = message_key.map(key::of_message_key);
        let row = self.scanner.scan(change.after.or(change.before.as_deref()).unwrap_or(b"{}"))?;
        let mut place = place_of(&self.layout, row, encoded_key.as_deref());
        let at = time_of(&self.layout, row, change, from, warnings)?;
        let version = version_of(&self.layout, row, change)?;
        let (headers, original) = (from.message.headers.to_vec(), original.map(<[u8]>::to_vec));
        let before = change.before.as_deref().map(<[u8]>::to_vec);
        let mut extras = Extras { headers, original, before, version, ..Extras::default() };

        if change.after.is_none() {
            self.complete(&mut place, message_key, encoded_key.as_deref());
        }
        // With an id, an image of the past need not tell the key, so one that lacks it says nothing.
        let past_is_whole = matches!(self.layout.id, None | Some(Identity::WholeRow));
        let keyless = |is_past: bool| self.layout.keyless.clone().filter(|_| !is_past || past_is_whole);
        place.key = place.key.or_else(|cause| keyless(change.after.is_none()).ok_or(cause));
        if let (Some(before), Some(_)) = (&change.before, change.after) {
            let mut old = place_of(&self.layout, self.scanner.scan(before)?, encoded_key.as_deref());
            old.key = old.key.or_else(|cause| keyless(true).ok_or(cause));
            if let (Ok(key), Ok(id)) = (old.key, old.id.or_else(|_| place.id.clone()))
                && (place.key.as_ref() != Ok(&key) || place.id.as_ref() != Ok(&id))
            {
                steps.push(Step { key: Some(key), id, at, value: None, snapshot: false, extras: extras.encode() });
                // Under its new key the row replaces nothing.
                extras.before = None;
                if place.key.is_err() && self.layout.id.is_none() {
                    return Ok(());
                }
            }
        } else if change.after.is_some()
            && self.deletes_by_tombstone
            && self.layout.id.is_none()
            && warnings.is_open(Kind::TombstoneKey)
        {
            self.check_tombstone_key(&place, message_key, encoded_key.as_deref(), warnings);
        }

        let key = match place.key {
            Err(cause) if self.layout.id.is_none() && change.after.is_none() => {
                return Err(format!("{cause}; set `id` to the table's primary key, so that a delete can find its row"));
            }
            Err(cause) if self.layout.id.is_none() => return Err(cause),
            Err(cause) if change.after.is_some() => {
                warnings.give(Kind::KeylessRow, format_args!("a row is in no result, as it has {cause}"));
                None
            }
            key => key.ok(),
        };
        let (value, snapshot) = (change.after, change.snapshot);
        steps.push(Step { key, id: place.id?, at, value, snapshot, extras: extras.encode() });
        Ok(())
    }

    /// Takes from the Kafka key what a delete's row does not tell.
    fn complete(&mut self, place: &mut RowLocation, message_key: Option<&[u8]>, encoded: Option<&[u8]>) {
        if let Some(row) = message_key.filter(|key| key.starts_with(b"{")).and_then(|key| self.scanner.scan(key).ok()) {
            let named = place_of(&self.layout, row, encoded);
            place.key = place.key.clone().or(named.key);
            place.id = place.id.clone().or(named.id);
        }
        if let Some(encoded) = encoded {
            match self.layout.id {
                Some(_) if place.id.is_err() => place.id = Ok(encoded.to_vec()),
                None if place.key.is_err() && self.deletes_by_tombstone => place.key = Ok(encoded.to_vec()),
                _ => {}
            }
        }
        if same_fields(&self.layout.key, self.layout.id.as_ref()) {
            place.key = place.id.clone();
        }
    }

    /// Warns if this row's tombstone would delete under another key than the row's.
    fn check_tombstone_key(
        &mut self,
        row: &RowLocation,
        key: Option<&[u8]>,
        encoded: Option<&[u8]>,
        to: &mut Warnings,
    ) {
        let mut tombstone = RowLocation { key: Err(String::new()), id: Ok(Vec::new()) };
        self.complete(&mut tombstone, key, encoded);
        if matches!((&row.key, &tombstone.key), (Ok(row), Ok(tombstone)) if row != tombstone) {
            let advice =
                "`key` is not the Kafka key, so tombstones will miss their rows; set `id` to the field that is";
            to.give(Kind::TombstoneKey, format_args!("{advice}"));
        }
    }
}

fn same_fields(key: &Identity, id: Option<&Identity>) -> bool {
    let (Identity::Fields(key), Some(Identity::Fields(id))) = (key, id) else { return false };
    key.iter().map(|field| &field.name).eq(id.iter().map(|field| &field.name))
}

fn place_of(layout: &Layout, row: Found<'_>, message_key: Option<&[u8]>) -> RowLocation {
    let read = |identity: &Identity, role| {
        let mut text = Vec::new();
        identity.read(role, Some(row), message_key, &mut text).map(|()| text)
    };
    let key = read(&layout.key, "key");
    let id = match &layout.id {
        None => Ok(Vec::new()),
        // A table without a primary key has no Kafka key either.
        Some(Identity::MessageKey) if message_key.is_none() => key.clone(),
        Some(id) => read(id, "id"),
    };
    RowLocation { key, id }
}

fn time_of(
    layout: &Layout,
    row: Found<'_>,
    change: &Change<'_>,
    from: &Unpacked<'_>,
    warnings: &mut Warnings,
) -> Result<Timestamp, String> {
    let changed = change.at.or(from.message.timestamp);
    let at = match &layout.time {
        Time::Reading => Some(from.now),
        Time::Message => changed,
        Time::Field(field) => {
            let json = row.get(field).or(change.outer_time);
            if change.after.is_some() {
                return layout.timestamp(field, json, (!change.snapshot).then_some(warnings));
            }
            // A deleted row's field says when it was last written, or is a placeholder: by that it would be late.
            layout.timestamp(field, json, None).ok().max(changed)
        }
    };
    at.ok_or_else(|| "no timestamp: neither the change nor its Kafka record has one".into())
}

/// A delete need not have one, and PostgreSQL's connector gives a zero for a column that it does not know.
fn version_of(layout: &Layout, row: Found<'_>, change: &Change<'_>) -> Result<Option<Vec<u8>>, String> {
    let Some(field) = &layout.version else { return Ok(None) };
    match row.get(field).or(change.outer_version) {
        None | Some(b"0" | br#""""# | br#""1970-01-01T00:00:00Z""# | br#""1970-01-01T00:00:00.000000Z""#)
            if change.after.is_none() =>
        {
            Ok(None)
        }
        json => layout.version(field, json).map(Some),
    }
}
