//! `state` and `timers`.

use wasmtime::component::{ComponentType, Linker, Lower, WasmStr};

use super::{Domain, GuestBytes, text};
use crate::model::{Limits, Timestamp};
use crate::plugin::declarations::{Kind, State};
use crate::plugin::host::Host;
use crate::plugin::scope::Scope;
use crate::plugin::scope_ref::{Imports, View};
use crate::plugin::stop::refuse;
use crate::shard::CallResult;
use crate::state::Direction;

/// A page ends once it has reached either.
const PAGE_BYTES: usize = 256 * 1024;
const PAGE_ENTRIES: usize = 4096;

#[derive(Default, ComponentType, Lower)]
#[component(record)]
struct Page {
    entries: Vec<(Vec<u8>, Vec<u8>)>,
    more: bool,
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    link_state(&mut Imports::of(linker, "state")?)?;
    link_timers(&mut Imports::of(linker, "timers")?)
}

fn link_state(state: &mut Imports<'_>) -> wasmtime::Result<()> {
    state
        .define_reader("get", |view, scope, (id,)| Ok(scope.state()?.get(&declared(view, id, Kind::Value)?.name)?))?;
    state.define("put", |view, scope, (id, value): (u32, GuestBytes)| {
        let (state, value) = (declared(view, id, Kind::Value)?, value.as_le_slice(view));
        check_value(view, state, value)?;
        Ok(scope.change(value.len(), limits(view))?.put(&state.name, value, state.ttl)?)
    })?;
    state.define("clear", |view, scope, (id,)| {
        let (state, call) = (view.data().handles.state(id)?, scope.change(0, limits(view))?);
        Ok(match state.kind {
            Kind::Value => call.remove(&state.name),
            Kind::Map => call.map_clear(&state.name),
        }?)
    })?;
    state.define_reader("map-get", |view, scope, (id, key): (u32, GuestBytes)| {
        Ok(scope.state()?.map_get(&declared(view, id, Kind::Map)?.name, map_key(view, &key)?)?)
    })?;
    state.define("map-put", |view, scope, (id, key, value): (u32, GuestBytes, GuestBytes)| {
        map_put(view, scope, declared(view, id, Kind::Map)?, map_key(view, &key)?, value.as_le_slice(view))
    })?;
    state.define("map-remove", |view, scope, (id, key): (u32, GuestBytes)| {
        let (map, key) = (declared(view, id, Kind::Map)?, map_key(view, &key)?);
        Ok(scope.change(key.len(), limits(view))?.map_remove(&map.name, key)?)
    })?;
    state.define("map-append", |view, scope, (id, value): (u32, GuestBytes)| {
        let map = declared(view, id, Kind::Map)?;
        let index = next_index(scope, map)?;
        map_put(view, scope, map, &index.to_be_bytes(), value.as_le_slice(view))
    })?;
    state.define("map-scan", map_scan)
}

fn link_timers(timers: &mut Imports<'_>) -> wasmtime::Result<()> {
    timers.define("set-at", |view, scope, (domain, at): (Domain, i64)| {
        Ok(scope.change(0, limits(view))?.set_timer(domain.into(), Timestamp(at))?)
    })?;
    timers.define("cancel-at", |view, scope, (domain, at): (Domain, i64)| {
        Ok(scope.change(0, limits(view))?.cancel_timer(domain.into(), Timestamp(at))?)
    })?;
    timers.define("set-named", |view, scope, (name, domain, at): (WasmStr, Domain, i64)| {
        let name = text(view, &name)?;
        check_key(view, "timer's name", name.len())?;
        Ok(scope.change(name.len(), limits(view))?.set_named_timer(&name, domain.into(), Timestamp(at))?)
    })?;
    timers.define("cancel-named", |view, scope, (name,): (WasmStr,)| {
        let name = text(view, &name)?;
        check_key(view, "timer's name", name.len())?;
        Ok(scope.change(name.len(), limits(view))?.cancel_named_timer(&name)?)
    })
}

#[inline]
fn map_put(view: &View<'_>, scope: &mut Scope<'_, '_>, map: &State, key: &[u8], value: &[u8]) -> CallResult {
    check_value(view, map, value)?;
    Ok(scope.change(key.len() + value.len(), limits(view))?.map_put(&map.name, key, value, map.ttl)?)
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

fn map_scan(
    view: &View<'_>,
    scope: &mut Scope<'_, '_>,
    (id, lower, upper, descending, limit): (u32, Option<GuestBytes>, Option<GuestBytes>, bool, u32),
) -> CallResult<(Page,)> {
    let (map, call) = (declared(view, id, Kind::Map)?, scope.state()?);
    if limit == 0 {
        refuse!("a scan of `{}` needs a limit of at least 1", map.name);
    }
    // No key is longer than the limit, so one byte more decides every comparison.
    let bound = |bound: GuestBytes| &bound.as_le_slice(view)[..bound.len().min(limits(view).key_bytes + 1)];
    let (lower, upper) = (lower.map_or(&[][..], bound), upper.map(bound));
    let (mut page, mut bytes) = (Page::default(), 0);
    if upper.is_none_or(|upper| lower < upper) {
        let direction = if descending { Direction::Descending } else { Direction::Ascending };
        call.map_scan(&map.name, (lower, upper), direction, &mut |key, value| {
            page.more = page.entries.len() == PAGE_ENTRIES.min(limit as usize) || bytes >= PAGE_BYTES;
            if !page.more {
                bytes += key.len() + value.len();
                page.entries.push((key.to_vec(), value.to_vec()));
            }
            !page.more
        })?;
    }
    Ok((page,))
}

#[inline]
fn limits<'a>(view: &View<'a>) -> &'a Limits {
    &view.data().setup.limits
}

#[inline]
fn declared<'a>(view: &View<'a>, id: u32, kind: Kind) -> CallResult<&'a State> {
    view.data().handles.state_of_kind(id, kind)
}

#[inline]
fn map_key<'a>(view: &'a View<'_>, key: &GuestBytes) -> CallResult<&'a [u8]> {
    check_key(view, "map's key", key.len())?;
    Ok(key.as_le_slice(view))
}

#[inline]
fn check_key(view: &View<'_>, what: &str, bytes: usize) -> CallResult {
    let max = limits(view).key_bytes;
    if bytes > max {
        refuse!("a {what} of {bytes} bytes is over the limit of {max} (`limits.key-size`)");
    }
    Ok(())
}

#[inline]
fn check_value(view: &View<'_>, state: &State, value: &[u8]) -> CallResult {
    let (bytes, max) = (value.len(), limits(view).value_bytes);
    if bytes > max {
        refuse!("a value of {bytes} bytes for `{}` is over the limit of {max} (`limits.value-size`)", state.name);
    }
    Ok(())
}
