//! Each change becomes a row, a delete, or a delete of where the row was and then the row.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::envelope::{Change, Source, mongo_key_row};
use super::layout::{Identity, Layout, NO_WHOLE_ROW, Time};
use super::logical::Shape;
use super::scan::{Found, Scanner};
use super::times::whole_number;
use super::values::Values;
use super::warnings::{Kind, Warnings};
use super::{Decoded, Unpacked, key, large_columns};
use crate::job::{Format, Input};
use crate::model::{ChangeFacts, Extras, InputId, Limits, Marks, Record, ShardId, Timestamp, Truncation};

const SEVERAL_TABLES: &str = "a table was truncated, and the input may hold several, so the job keeps its rows; to tell \
                              them apart, add the table's name to `id`, as in id = [\"source.table\", \"id\"]";

/// The message that a change came in.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub from: &'a Unpacked<'a>,
    pub source: &'a Source<'a>,
    pub original: Option<&'a [u8]>,
}

/// Which row an image is, as far as it tells.
#[derive(Clone, PartialEq)]
struct RowLocation {
    key: Result<Vec<u8>, String>,
    id: Result<Vec<u8>, String>,
}

/// A record that waits until all of its message has proved readable.
pub struct Step<'a> {
    key: Option<Vec<u8>>,
    id: Vec<u8>,
    at: Timestamp,
    value: Option<Cow<'a, [u8]>>,
    plain: Option<Vec<u8>>,
    snapshot: bool,
    extras: Vec<u8>,
}

impl Default for Step<'_> {
    fn default() -> Self {
        Self {
            key: None,
            id: Vec::new(),
            at: Timestamp::MIN,
            value: None,
            plain: None,
            snapshot: false,
            extras: Vec::new(),
        }
    }
}

impl Step<'_> {
    pub fn size(&self) -> usize {
        let rows = [self.key.as_deref(), self.value.as_deref(), self.plain.as_deref()];
        rows.into_iter().flatten().map(<[u8]>::len).sum::<usize>() + self.id.len() + self.extras.len()
    }

    pub fn decoded<'a>(&'a self, layout: &Layout, from: &Unpacked<'a>) -> Result<Decoded<'a>, String> {
        let record =
            layout.record(from.message, from.now, self.at, self.key.as_deref().unwrap_or_default(), &self.id)?;
        let record = Record { value: self.value.as_deref(), snapshot: self.snapshot, extras: &self.extras, ..record };
        Ok(Decoded { record, keyed: self.key.is_some(), plain: self.plain.as_deref() })
    }
}

/// A change's new row, and what is still missing from it.
type Completed<'a> = (Option<Cow<'a, [u8]>>, ChangeFacts);

pub struct RowChanges {
    scanner: Scanner,
    pub layout: Layout,
    values: Values,
    /// For rows whose message has a schema, and no logical type in it.
    plain_shape: Arc<Shape>,
    deletes_by_tombstone: bool,
    is_debezium: bool,
    for_rule: bool,
    /// The columns that `[select]` reads, and those that are read before the exchange.
    selected: Option<Vec<String>>,
    filtered: Vec<String>,
}

impl RowChanges {
    pub fn new(id: InputId, input: &Input, limits: &Limits) -> Self {
        let mut scanner = Scanner::new(limits.json_depth);
        Self {
            layout: Layout::new(id, input, limits, &mut scanner),
            scanner,
            values: Values::new(input),
            plain_shape: Arc::default(),
            deletes_by_tombstone: input.format == Format::Upsert,
            is_debezium: input.format == Format::Debezium,
            for_rule: input.decoding.for_rule,
            selected: input
                .decoding
                .selected
                .as_ref()
                .map(|columns| columns.iter().map(|(name, _)| name.clone()).collect()),
            filtered: input.computed_from().map(|(name, _)| name.clone()).collect(),
        }
    }

    /// Makes ready for the rows of a message of this shape.
    pub fn expect(&mut self, message: Option<&Arc<Shape>>, has_envelope: bool, warnings: &mut Warnings) {
        let of_rows =
            message.map(|shape| if has_envelope { shape.member("after").unwrap_or(&self.plain_shape) } else { shape });
        self.values.expect(of_rows, warnings);
    }

    pub fn truncation(
        &self,
        Context { from, source, original }: Context<'_>,
        may_be_several: bool,
    ) -> Result<Step<'static>, String> {
        let part = |json: &Option<&[u8]>| Some(String::from_utf8_lossy(&key::text((*json)?)?).into_owned());
        let id_parts = Vec::from_iter(source.id.iter().map(part));
        if may_be_several && id_parts.iter().all(Option::is_none) {
            return Err(SEVERAL_TABLES.into());
        }
        let truncation = Some(Truncation { shard: ShardId(0), shards: 1, id_parts });
        let facts = ChangeFacts { marks: Marks::TRUNCATION, truncation, ..ChangeFacts::default() };
        let extras = Extras { original: original.map(Vec::from), facts, ..Extras::default() }.encode();
        let at = source.at.or(from.message.timestamp).filter(|_| !matches!(self.layout.time, Time::Reading));
        Ok(Step { at: at.unwrap_or(from.now), extras, ..Step::default() })
    }

    pub fn plan<'a>(
        &mut self,
        change: &'a Change<'a>,
        context: Context<'_>,
        warnings: &mut Warnings,
        steps: &mut Vec<Step<'a>>,
    ) -> Result<(), String> {
        let (Context { from, source, original }, is_delete) = (context, change.after.is_none());
        if (change.is_update || is_delete)
            && change.before.is_none()
            && matches!(self.layout.id, Some(Identity::WholeRow))
        {
            return Err(NO_WHOLE_ROW.into());
        }
        let (after, mut facts) = self.with_large_columns(change)?;
        after.as_ref().inspect(|row| self.values.doubt(row, warnings));
        // What an old row cannot say is of no consequence.
        let plain_before = change.before.as_ref().and_then(|row| self.values.decode(row).ok().flatten());
        let plain_after = after.as_ref().map_or(Ok(None), |row| self.values.decode(row))?;
        let raw = [after.as_deref(), change.before.as_deref()];
        let plain = [plain_after.as_deref().or(raw[0]), plain_before.as_deref().or(raw[1])];
        let [keyed_after, keyed_before] = if self.layout.raw_keys { raw } else { plain };

        let document_key = from.key.filter(|_| change.is_document).and_then(mongo_key_row);
        let (message_key, encoded_key) = (document_key.as_deref().or(from.key), from.key.map(key::of_message_key));
        let image = |[after, before]: [Option<&'_ [u8]>; 2]| after.or(before).unwrap_or(b"{}").to_owned();
        let mut row = self.scanner.scan(keyed_after.or(keyed_before).unwrap_or(b"{}"))?;
        let mut place = place_of(&self.layout, row, encoded_key.as_deref(), &source.id);
        facts.id_image = (self.for_rule && change.is_update && change.before.is_none())
            .then(|| id_image(&self.layout, row))
            .flatten();
        let is_decoded = plain_after.is_some() || plain_before.is_some();
        let plain_image = (is_decoded && self.layout.raw_keys).then(|| image(plain));
        let raw_image = (is_decoded && !self.layout.version.is_empty()).then(|| image(raw));
        if let Some(plain) = &plain_image {
            row = self.scanner.scan(plain)?;
        }
        let counts_local_time = self.is_debezium && !self.values.has_schema();
        let at = time_of(&self.layout, row, change, context, counts_local_time, warnings)?;
        let mut version = version_of(&self.layout, row, change, source)?;
        // A time's count sorts as its text does, and is what earlier releases have stored.
        if let Some(raw) = raw_image {
            let row = self.scanner.scan(&raw)?;
            if self.layout.version.iter().all(|field| row.get(field).is_none_or(|json| whole_number(json).is_some())) {
                version = version_of(&self.layout, row, change, source)?;
            }
        }
        let before = if self.values.passes_decoded { plain[1] } else { raw[1] }.map(Vec::from);
        let passed = if self.values.passes_decoded { plain[0] } else { raw[0] };
        let (headers, original) =
            (from.message.headers.to_vec(), original.filter(|all| Some(*all) != passed).map(Vec::from));
        facts.marks.set(Marks::UPDATE, change.is_update);
        facts.marks.set(Marks::TOMBSTONE, from.payload.is_none());
        let mut extras = Extras { headers, original, before, version, facts, ..Extras::default() };

        if is_delete {
            self.complete(&mut place, message_key, encoded_key.as_deref(), &source.id);
        }
        // With an id, an image of the past need not tell the key, so one that lacks it says nothing.
        let past_is_whole = matches!(self.layout.id, None | Some(Identity::WholeRow));
        let keyless = |is_past: bool| self.layout.keyless.clone().filter(|_| !is_past || past_is_whole);
        place.key = place.key.or_else(|cause| keyless(is_delete).ok_or(cause));
        if let Some(before) = keyed_before.filter(|_| !is_delete) {
            let mut old = place_of(&self.layout, self.scanner.scan(before)?, encoded_key.as_deref(), &source.id);
            old.key = old.key.or_else(|cause| keyless(true).ok_or(cause));
            if let (Ok(key), Ok(id)) = (old.key, old.id.or_else(|_| place.id.clone()))
                && (place.key.as_ref() != Ok(&key) || place.id.as_ref() != Ok(&id))
            {
                steps.push(Step { key: Some(key), id, at, extras: extras.encode(), ..Step::default() });
                // Under its new key the row replaces nothing.
                extras.before = None;
                if place.key.is_err() && self.layout.id.is_none() {
                    return Ok(());
                }
            }
        } else if !is_delete
            && self.deletes_by_tombstone
            && self.layout.id.is_none()
            && warnings.is_open(Kind::TombstoneKey)
        {
            self.check_tombstone_key(&place, message_key, encoded_key.as_deref(), warnings);
        }
        if self.deletes_by_tombstone
            && matches!(&self.layout.id, Some(Identity::Fields(_)))
            && from.key.is_some_and(|key| key.first() == Some(&0))
        {
            let advice = "its Kafka keys are binary, so tombstones will miss their rows; set `key-format`, such as to \"integer\"";
            warnings.give(Kind::BinaryKey, format_args!("{advice}"));
        }

        let key = match place.key {
            Err(cause) if self.layout.id.is_none() && is_delete => {
                return Err(format!("{cause}; set `id` to the table's primary key, so that a delete can find its row"));
            }
            Err(cause) if self.layout.id.is_none() => return Err(cause),
            Err(cause) if !is_delete => {
                let fix = if self.for_rule { "" } else { "; `keep-keyless = true` lets it be an outer row" };
                warnings.give(Kind::KeylessRow, format_args!("a row is in no result, as it has {cause}{fix}"));
                None
            }
            key => key.ok(),
        };
        let (value, plain) = match plain_after {
            Some(plain) if self.values.passes_decoded => (Some(plain.into()), None),
            plain => (after, plain),
        };
        steps.push(Step { key, id: place.id?, at, value, plain, snapshot: change.snapshot, extras: extras.encode() });
        Ok(())
    }

    /// The new row, with what it leaves out taken from the old one if that is whole. The rest is left to whoever
    /// has the row's earlier values.
    fn with_large_columns<'a>(&self, change: &'a Change<'a>) -> Result<Completed<'a>, String> {
        let (mut after, mut facts) = (change.after.as_deref().map(Cow::from), ChangeFacts::default());
        if !self.is_debezium || change.is_document {
            return Ok((after, facts));
        }
        let mut found = after.as_deref().map(large_columns::find).unwrap_or_default();
        if let Some((row, before)) =
            after.as_mut().zip(change.before.as_deref()).filter(|_| found.iter().any(|(_, left_out)| *left_out))
        {
            let filled = large_columns::fill(row, &Vec::from_iter(found.iter().map(|(name, _)| name.clone())), before);
            let missing = BTreeSet::from_iter(filled.missing);
            found.iter_mut().for_each(|(name, left_out)| *left_out = missing.contains(name));
            *row = filled.row.into();
        }
        if let Some((name, _)) = found.iter().find(|(name, left_out)| *left_out && self.filtered.contains(name)) {
            return Err(format!(
                "`where` or `key-expression` needs the large column `{name}`, which the change leaves out; set REPLICA IDENTITY FULL on the table"
            ));
        }
        facts.columns = found
            .into_iter()
            .map(|(name, _)| name)
            .filter(|name| self.selected.as_ref().is_none_or(|read| read.contains(name)))
            .collect();
        facts.marks.set(Marks::LARGE, after.is_none() || !facts.columns.is_empty());
        Ok((after, facts))
    }

    /// Takes from the Kafka key what a delete's row does not tell.
    fn complete(
        &mut self,
        place: &mut RowLocation,
        message_key: Option<&[u8]>,
        encoded: Option<&[u8]>,
        outer_id: &[Option<&[u8]>],
    ) {
        if let Some(row) = message_key.filter(|key| key.starts_with(b"{")).and_then(|key| self.scanner.scan(key).ok()) {
            let named = place_of(&self.layout, row, encoded, outer_id);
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
        self.complete(&mut tombstone, key, encoded, &[]);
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

fn place_of(layout: &Layout, row: Found<'_>, message_key: Option<&[u8]>, outer_id: &[Option<&[u8]>]) -> RowLocation {
    let read = |identity: &Identity, role| {
        let mut text = Vec::new();
        identity.read(role, Some(row), message_key, &mut text).map(|()| text)
    };
    let key = read(&layout.key, "key");
    let id = match &layout.id {
        None => Ok(Vec::new()),
        // A table without a primary key has no Kafka key either.
        Some(Identity::MessageKey) if message_key.is_none() => match layout.key {
            Identity::Computed => read(&Identity::WholeRow, "id"),
            _ => key.clone(),
        },
        Some(Identity::Fields(fields)) if !outer_id.is_empty() => {
            let (parts, mut text) =
                (fields.iter().zip(outer_id).map(|(field, outer)| row.get(field).or(*outer)), Vec::new());
            key::encode(parts, &mut text).map(|()| text).map_err(|index| key::lacking("id", &fields[index], row))
        }
        Some(id) => read(id, "id"),
    };
    RowLocation { key, id }
}

/// The id's own fields of the row, as an object.
fn id_image(layout: &Layout, row: Found<'_>) -> Option<Vec<u8>> {
    let Some(Identity::Fields(fields)) = &layout.id else { return None };
    let member = |field: &super::Field| {
        Some(format!("{}:{}", serde_json::json!(field.name), str::from_utf8(row.get(field)?).ok()?))
    };
    Some(format!("{{{}}}", Vec::from_iter(fields.iter().filter_map(member)).join(",")).into_bytes())
}

/// Debezium `counts_local_time` as if it were UTC. Where it has a zone, it writes text.
fn time_of(
    layout: &Layout,
    row: Found<'_>,
    change: &Change<'_>,
    context: Context<'_>,
    counts_local_time: bool,
    warnings: &mut Warnings,
) -> Result<Timestamp, String> {
    let changed = context.source.at.or(context.from.message.timestamp);
    let at = match &layout.time {
        Time::Reading => Some(context.from.now),
        Time::Message => changed,
        Time::Computed => changed.or(Some(Timestamp::MIN)),
        Time::Field(field) => {
            let is_local = counts_local_time && row.get(field).and_then(whole_number).is_some();
            let read = |warnings| {
                layout
                    .timestamp(field, row.get(field).or(context.source.time), warnings)
                    .map(|at| if is_local { layout.times.as_local(at) } else { at })
            };
            if change.after.is_some() {
                return read((!change.snapshot).then_some(warnings));
            }
            // A deleted row's field says when it was last written, or is a placeholder: by that it would be late.
            read(None).ok().max(changed)
        }
    };
    at.ok_or_else(|| "no timestamp: neither the change nor its Kafka record has one".into())
}

/// A delete need not have one, and PostgreSQL's connector gives a zero for a column that it does not know.
/// A snapshot row has no place in the log, so it counts as just after the last change before it.
fn version_of(
    layout: &Layout,
    row: Found<'_>,
    change: &Change<'_>,
    source: &Source<'_>,
) -> Result<Option<Vec<u8>>, String> {
    let in_row = Vec::from_iter(layout.version.iter().map(|field| row.get(field)));
    let is_of_log = |(own, field): (&Option<_>, &super::Field)| {
        own.is_none() && (field.name.starts_with("source.") || source.version.iter().any(Option::is_some))
    };
    if layout.version.is_empty() || change.snapshot && in_row.iter().zip(&layout.version).any(is_of_log) {
        return Ok(None);
    }
    let values = Vec::from_iter(
        in_row.iter().enumerate().map(|(index, own)| own.or(source.version.get(index).copied().flatten())),
    );
    let is_unknown = |json: &Option<&[u8]>| {
        matches!(
            json,
            None | Some(
                b"0" | br#""""#
                    | br#""1970-01-01T00:00:00Z""#
                    | br#""1970-01-01T00:00:00.000000Z""#
                    | br#""1970-01-01 00:00:00""#
            )
        )
    };
    if change.after.is_none() && values.iter().all(is_unknown) { Ok(None) } else { layout.version(&values).map(Some) }
}
