//! What a call may change, whether it asks through an import or returns a packed list.

use super::declarations::{Kind, State};
use super::host::Host;
use super::scope::{Scope, Task};
use super::stop::refuse;
use crate::model::{MetricKind, Payload, Row, TimeDomain, Timestamp};
use crate::shard::{CallResult, Match, Merged};
use crate::state::Direction;

/// Each is the import of its name, with a handle first where it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect<'a> {
    Put(u32, &'a [u8]),
    Clear(u32),
    SetAt(TimeDomain, Timestamp),
    CancelAt(TimeDomain, Timestamp),
    SetNamed(&'a str, TimeDomain, Timestamp),
    CancelNamed(&'a str),
    Emit(u32, &'a [u8]),
    Observe(u32, f64),
    MapPut(u32, &'a [u8], &'a [u8]),
    MapRemove(u32, &'a [u8]),
    MapAppend(u32, &'a [u8]),
}

impl Effect<'_> {
    pub fn apply(self, host: &Host, scope: &mut Scope<'_, '_>) -> CallResult {
        let (handles, limits) = (&host.handles, &host.setup.limits);
        match self {
            Self::Put(id, value) => {
                let state = handles.state_of_kind(id, Kind::Value)?;
                check_value(host, state, value)?;
                scope.change(value.len(), limits)?.put(&state.name, value, state.ttl)?;
            }
            Self::Clear(id) => {
                let (state, call) = (handles.state(id)?, scope.change(0, limits)?);
                match state.kind {
                    Kind::Value => call.remove(&state.name)?,
                    Kind::Map => call.map_clear(&state.name)?,
                }
            }
            Self::SetAt(domain, at) => scope.change(0, limits)?.set_timer(domain, at)?,
            Self::CancelAt(domain, at) => scope.change(0, limits)?.cancel_timer(domain, at)?,
            Self::SetNamed(name, domain, at) => {
                check_key(host, "timer's name", name.len())?;
                scope.change(name.len(), limits)?.set_named_timer(name, domain, at)?;
            }
            Self::CancelNamed(name) => {
                check_key(host, "timer's name", name.len())?;
                scope.change(name.len(), limits)?.cancel_named_timer(name)?;
            }
            Self::Emit(id, value) => {
                let (output, payload) = (handles.output(id)?, Payload::Value(value));
                emit(host, scope, Row { output, key: None, payload, headers: &[] })?;
            }
            Self::Observe(id, value) => observe(host, scope, id, value)?,
            Self::MapPut(id, key, value) => {
                map_put(host, scope, handles.state_of_kind(id, Kind::Map)?, map_key(host, key)?, value)?;
            }
            Self::MapRemove(id, key) => {
                let (map, key) = (handles.state_of_kind(id, Kind::Map)?, map_key(host, key)?);
                scope.change(key.len(), limits)?.map_remove(&map.name, key)?;
            }
            Self::MapAppend(id, value) => {
                let map = handles.state_of_kind(id, Kind::Map)?;
                let index = next_index(scope, map)?;
                map_put(host, scope, map, &index.to_be_bytes(), value)?;
            }
        }
        Ok(())
    }
}

#[inline]
pub(super) fn emit(host: &Host, scope: &mut Scope<'_, '_>, row: Row<'_>) -> CallResult {
    let (keyed, is_second) = (Row { key: row.key.or(Some(scope.call().key())), ..row }, scope.has_emitted());
    scope.call().check_row(&keyed)?;
    scope.count_row(keyed.size(), &host.setup.limits)?;
    match &mut scope.task {
        Task::Element(call, _) | Task::Unprompted(call) => call.emit(row),
        Task::Migration(_) => refuse!("`migrate` cannot emit; set a timer that does"),
        Task::Merge(..) if is_second => refuse!("`merge` may emit only one row for a match"),
        Task::Merge(_, matched, merged) => accept(matched, row, merged),
    }
}

#[inline]
fn accept(matched: &Match<'_>, row: Row<'_>, merged: &mut Merged) -> CallResult {
    let Payload::Value(value) = row.payload else {
        refuse!("`merge` cannot emit a tombstone; emit nothing to reject the match");
    };
    if matched.retractable && row.key.is_some() {
        refuse!("`merge` cannot give a row its own key in this join, which retracts rows by theirs");
    }
    row.output.clone_into(&mut merged.output);
    value.clone_into(&mut merged.value);
    row.headers.clone_into(&mut merged.headers);
    merged.key = row.key.map(Vec::from);
    Ok(())
}

fn observe(host: &Host, scope: &Scope<'_, '_>, id: u32, value: f64) -> CallResult {
    let metric = host.handles.metric(id)?;
    if !value.is_finite() || metric.kind == MetricKind::Counter && value < 0.0 {
        refuse!("the metric `{}` cannot take {value}; a value is finite, and a counter's not negative", metric.name);
    }
    scope.observe((metric.clone(), value))
}

#[inline]
fn map_put(host: &Host, scope: &mut Scope<'_, '_>, map: &State, key: &[u8], value: &[u8]) -> CallResult {
    check_value(host, map, value)?;
    Ok(scope.change(key.len() + value.len(), &host.setup.limits)?.map_put(&map.name, key, value, map.ttl)?)
}

fn next_index(scope: &mut Scope<'_, '_>, map: &State) -> CallResult<u64> {
    let mut next = Some(0);
    scope.state()?.map_scan(&map.name, (&[], None), Direction::Descending, &mut |last, _| {
        next = last.try_into().ok().and_then(|last| u64::from_be_bytes(last).checked_add(1));
        false
    })?;
    let Some(next) = next else {
        refuse!("cannot append to `{}`: its last key is not an 8-byte number with another above it", map.name);
    };
    Ok(next)
}

#[inline]
pub(super) fn map_key<'a>(host: &Host, key: &'a [u8]) -> CallResult<&'a [u8]> {
    check_key(host, "map's key", key.len()).map(|()| key)
}

#[inline]
fn check_key(host: &Host, what: &str, bytes: usize) -> CallResult {
    let max = host.setup.limits.key_bytes;
    if bytes > max {
        refuse!("a {what} of {bytes} bytes is over the limit of {max} (`limits.key-size`)");
    }
    Ok(())
}

#[inline]
fn check_value(host: &Host, state: &State, value: &[u8]) -> CallResult {
    let (bytes, max) = (value.len(), host.setup.limits.value_bytes);
    if bytes > max {
        refuse!("a value of {bytes} bytes for `{}` is over the limit of {max} (`limits.value-size`)", state.name);
    }
    Ok(())
}
