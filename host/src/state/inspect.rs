//! Reading committed state without running a rule.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::layout::{self, Header, RowKey, TIMER_HEAD, Table, due, entry};
use super::legend::Legend;
use super::values::unwrap_value;
use super::{Direction, KeyExport, Store, Totals, inline, key_timers};
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Record, ShardId, TimeDomain, Timer, Timestamp};

/// One key's state and timers.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct KeyView {
    pub state_version: u32,
    pub values: BTreeMap<String, ValueView>,
    pub maps: BTreeMap<String, Vec<MapEntryView>>,
    pub timers: Vec<TimerView>,
    /// Records that wait for the watermark.
    pub held: Vec<HeldView>,
    /// The key has more entries than are shown.
    pub truncated: bool,
}

/// One of a key's timers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(as = Timer)]
pub struct TimerView {
    pub domain: TimeDomain,
    pub at: Timestamp,
    pub name: Option<String>,
}

impl From<Timer> for TimerView {
    fn from(Timer { domain, at, name }: Timer) -> Self {
        Self { domain, at, name }
    }
}

impl From<TimerView> for Timer {
    fn from(TimerView { domain, at, name }: TimerView) -> Self {
        Self { domain, at, name }
    }
}

/// How much state there is.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Totals)]
pub struct TotalsView {
    pub keys: u64,
    pub timers: u64,
    /// Of keys and entries, before compression.
    pub bytes: u64,
    pub keys_by_state_version: BTreeMap<u32, u64>,
}

impl From<Totals> for TotalsView {
    fn from(Totals { keys, timers, bytes, keys_by_state_version }: Totals) -> Self {
        Self { keys, timers, bytes, keys_by_state_version }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ValueView {
    #[schema(value_type = Value)]
    pub value: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MapEntryView {
    #[schema(value_type = Value)]
    pub key: Box<RawValue>,
    #[schema(value_type = Value)]
    pub value: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HeldView {
    pub input: u16,
    pub at: Timestamp,
    #[schema(value_type = Value)]
    pub value: Option<Box<RawValue>>,
}

/// Shows bytes as the JSON that they are, or else as text, or else as `{"base64": ...}`.
pub fn readable(bytes: &[u8]) -> Box<RawValue> {
    serde_json::from_slice(bytes).unwrap_or_else(|_| {
        let shown = match std::str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => json!(text),
            _ => json!({ "base64": BASE64_STANDARD.encode(bytes) }),
        };
        to_raw_value(&shown).expect("a JSON value always serialises")
    })
}

/// [`readable`] as one short text, for a person to look at.
pub fn excerpt(bytes: &[u8]) -> String {
    shortened(&readable(bytes), bytes.len())
}

/// `shown` stands for so many `bytes`.
pub fn shortened(shown: &RawValue, bytes: usize) -> String {
    const MAX_LENGTH: usize = 2000;
    match shown.get() {
        text if text.len() <= MAX_LENGTH => text.to_owned(),
        text => format!("{}… ({bytes} bytes)", &text[..text.floor_char_boundary(MAX_LENGTH)]),
    }
}

enum Named<'a> {
    Value(&'a str),
    Map { name: &'a str, generation: u64, key: &'a [u8] },
    Held,
    Internal,
}

fn classify(key: &[u8]) -> Result<Named<'_>, Damaged> {
    let mut from = Cursor(key);
    Ok(match from.byte()? {
        entry::VALUE => Named::Value(layout::text(from.0)?),
        entry::MAP => Named::Map { name: layout::text(from.bytes()?)?, generation: from.number()?, key: from.0 },
        entry::EVENT_TIMERS if key.get(TIMER_HEAD - 1) == Some(&due::HELD_RECORD) => Named::Held,
        _ => Named::Internal,
    })
}

impl KeyExport {
    pub fn is_whole(&self) -> bool {
        self.header.spilled.as_ref().is_none_or(|all| all.entries <= self.entries.len() as u64)
    }

    pub fn view(&self, legend: &dyn Legend) -> Result<KeyView, Damaged> {
        let mut view = KeyView { state_version: self.header.state_version, ..KeyView::default() };
        view.truncated = !self.is_whole();
        for (key, stored) in &self.entries {
            let shown = |name| {
                unwrap_value(stored).map(|(expiry, value)| (legend.value(name, value), expiry.map(|expiry| expiry.at)))
            };
            match classify(key)? {
                Named::Value(name) => {
                    let (value, expires) = shown(name)?;
                    view.values.insert(legend.name(name), ValueView { value, expires });
                }
                Named::Map { name, generation, key } if generation == self.header.generation(name) => {
                    let (value, expires) = shown(name)?;
                    let entry = MapEntryView { key: legend.key(name, key), value, expires };
                    view.maps.entry(legend.name(name)).or_default().push(entry);
                }
                Named::Held => {
                    let record = Record::decode(&mut Cursor(stored))?;
                    view.held.push(HeldView {
                        input: record.input.0,
                        at: record.at,
                        value: record.value.map(readable),
                    });
                }
                Named::Map { .. } | Named::Internal => {
                    view.timers.extend(key_timers::parse_timer(key)?.map(TimerView::from))
                }
            }
        }
        Ok(view)
    }
}

/// A key's committed state, with up to `max` entries of each kind.
pub fn key(store: &dyn Store, shards: u16, key: &[u8], max: usize) -> Result<Option<KeyExport>> {
    let shard = ShardId::of(key, shards);
    let Some(row) = store.get(&layout::row_key(shard, Table::Head, key))? else { return Ok(None) };
    let (header, body) = Header::decode(&row)?;
    let mut entries: Vec<_> = inline::entries(body).map(|(key, value)| (key.to_vec(), value.to_vec())).collect();
    let prefix = layout::spilled_prefix(shard, key);
    for tag in (entry::VALUE..=entry::PROCESSING_TIMERS).filter(|_| header.spilled.is_some()) {
        let (lower, full) = ([&prefix[..], &[tag]].concat(), entries.len().saturating_add(max));
        store.scan(&lower, &layout::past_prefix(&lower), Direction::Ascending, &mut |key, value| {
            entries.push((key[prefix.len()..].to_vec(), value.to_vec()));
            entries.len() < full
        })?;
    }
    Ok(Some(KeyExport { header, entries }))
}

/// The first of these spellings that has any state, with up to `max` each of its values, timers and held records, and
/// of each map's entries. So many of one kind hide none of another.
pub fn find(store: &dyn Store, shards: u16, spellings: &[Vec<u8>], max: usize) -> Result<Option<KeyExport>> {
    for spelling in spellings {
        let Some(mut found) = key(store, shards, spelling, max)? else { continue };
        if !found.is_whole() {
            found.entries =
                sample_spilled(store, &layout::spilled_prefix(ShardId::of(spelling, shards), spelling), max)?;
        }
        return Ok(Some(found));
    }
    Ok(None)
}

fn sample_spilled(store: &dyn Store, prefix: &[u8], max: usize) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let (mut entries, mut counts) = (Vec::new(), BTreeMap::<Vec<u8>, usize>::new());
    let (mut next, end) = (Some(prefix.to_vec()), layout::past_prefix(prefix));
    while let Some(lower) = next.take() {
        store.scan(&lower, &end, Direction::Ascending, &mut |row_key, value| {
            let key = &row_key[prefix.len()..];
            // A clock's timers lie among its held records, so those cannot be skipped as a full map can.
            let (kind, is_range) = match classify(key) {
                Ok(Named::Map { key: within, .. }) => (key[..key.len() - within.len()].to_vec(), true),
                _ if layout::timer_domain(key).is_some() => {
                    (key.iter().step_by(TIMER_HEAD - 1).take(2).copied().collect(), false)
                }
                _ => (key.iter().take(1).copied().collect(), true),
            };
            let count = counts.entry(kind.clone()).or_default();
            if *count < max {
                *count += 1;
                entries.push((key.to_vec(), value.to_vec()));
            } else if is_range {
                next = Some(layout::past_prefix(&[prefix, &kind].concat()));
            }
            next.is_none()
        })?;
    }
    Ok(entries)
}

/// What a whole job holds.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    pub totals: TotalsView,
    pub states: BTreeMap<String, StateSize>,
    pub held_records: u64,
    pub largest_keys: Vec<KeySize>,
    pub next_timers: Vec<KeyTimer>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StateSize {
    pub entries: u64,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct KeySize {
    pub key: String,
    pub bytes: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyTimer {
    pub key: String,
    #[serde(flatten)]
    pub timer: TimerView,
}

/// Reads every row, and lists the `max` largest keys and earliest timers of each clock.
pub fn overview(store: &dyn Store, max: usize) -> Result<Overview> {
    let (mut overview, mut totals, mut outcome) = (Overview::default(), Totals::default(), Ok(()));
    let keyed_end = layout::table_prefix(ShardId::CONTROL, Table::Progress);
    store.scan(&[], &keyed_end, Direction::Ascending, &mut |key, row| {
        outcome = overview.add_row(key, row, &mut totals);
        if overview.largest_keys.len() + overview.next_timers.len() > 4096 + 4 * max {
            overview.keep_first(max);
        }
        outcome.is_ok()
    })?;
    overview.keep_first(max);
    Ok(outcome.map(|()| Overview { totals: totals.into(), ..overview })?)
}

impl Overview {
    pub fn named_by(self, legend: &dyn Legend) -> Self {
        Self { states: self.states.into_iter().map(|(name, size)| (legend.name(&name), size)).collect(), ..self }
    }

    fn add_row(&mut self, key: &[u8], row: &[u8], totals: &mut Totals) -> Result<(), Damaged> {
        let key = RowKey::parse(key)?;
        let Some(owner) = key.owner()? else { return Ok(()) };
        totals.count_row(&key, row)?;
        if key.is_in(Table::Spilled) {
            return self.add_entry(owner, spilled_entry_key(&key)?, row);
        }
        let (header, body) = Header::decode(row)?;
        let bytes = header.spilled.map_or(body.len() as u64, |spilled| spilled.bytes);
        self.largest_keys.push(KeySize { key: String::from_utf8_lossy(owner).into(), bytes });
        inline::entries(body).try_for_each(|(key, value)| self.add_entry(owner, key, value))
    }

    fn add_entry(&mut self, owner: &[u8], key: &[u8], value: &[u8]) -> Result<(), Damaged> {
        match classify(key)? {
            Named::Value(name) | Named::Map { name, .. } => {
                let size = self.states.entry(name.to_owned()).or_default();
                size.entries += 1;
                size.bytes += (key.len() + value.len()) as u64;
            }
            Named::Held => self.held_records += 1,
            Named::Internal => {
                let timer = key_timers::parse_timer(key)?.map(TimerView::from);
                self.next_timers
                    .extend(timer.map(|timer| KeyTimer { key: String::from_utf8_lossy(owner).into(), timer }));
            }
        }
        Ok(())
    }

    fn keep_first(&mut self, max: usize) {
        self.largest_keys.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.key.cmp(&b.key)));
        self.largest_keys.truncate(max);
        self.next_timers.sort_by(|a, b| (&a.timer, &a.key).cmp(&(&b.timer, &b.key)));
        let mut seen = [0; 2];
        self.next_timers.retain(|next| {
            seen[next.timer.domain as usize] += 1;
            seen[next.timer.domain as usize] <= max
        });
    }
}

fn spilled_entry_key<'a>(key: &RowKey<'a>) -> Result<&'a [u8], Damaged> {
    let mut rest = Cursor(key.rest);
    rest.bytes()?;
    Ok(rest.0)
}

impl Totals {
    /// Adds a stored row that belongs to a key.
    pub fn count_row(&mut self, key: &RowKey<'_>, row: &[u8]) -> Result<(), Damaged> {
        let mut count_entry = |key: &[u8], value: &[u8]| {
            self.bytes += (key.len() + value.len()) as u64;
            self.timers += u64::from(layout::is_timer(key));
        };
        if key.is_in(Table::Spilled) {
            count_entry(spilled_entry_key(key)?, row);
        } else {
            let (header, body) = Header::decode(row)?;
            inline::entries(body).for_each(|(key, value)| count_entry(key, value));
            self.count_key(key.rest, header.state_version, 1);
        }
        Ok(())
    }
}

pub struct Outdated {
    pub keys: Vec<Vec<u8>>,
    /// The key to go on from, if any are left.
    pub next: Option<Vec<u8>>,
}

/// Among the `max` committed keys from `first` on, those whose state is older than `version`.
pub fn outdated_keys(store: &dyn Store, shard: ShardId, first: &[u8], version: u32, max: usize) -> Result<Outdated> {
    let (prefix, end) = layout::table_range(shard, Table::Head);
    let (mut outdated, mut next, mut seen) = (Vec::new(), None, 0);
    store.scan(&[&prefix, first].concat(), &end, Direction::Ascending, &mut |key, row| {
        let key = &key[prefix.len()..];
        seen += 1;
        if seen > max {
            next = Some(key.to_vec());
        } else if !Header::decode(row).is_ok_and(|(header, _)| header.state_version >= version) {
            outdated.push(key.to_vec());
        }
        next.is_none()
    })?;
    Ok(Outdated { keys: outdated, next })
}
