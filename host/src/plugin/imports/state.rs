//! `state` and `timers`.

use wasmtime::component::{ComponentType, Linker, Lower, WasmStr};

use super::{Domain, GuestBytes, text};
use crate::model::Timestamp;
use crate::plugin::declarations::{Kind, State};
use crate::plugin::effect::{Effect, map_key};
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
        Effect::Put(id, value.as_le_slice(view)).apply(view.data(), scope)
    })?;
    state.define("clear", |view, scope, (id,)| Effect::Clear(id).apply(view.data(), scope))?;
    state.define_reader("map-get", |view, scope, (id, key): (u32, GuestBytes)| {
        let call = scope.state()?;
        Ok(call.map_get(&declared(view, id, Kind::Map)?.name, map_key(view.data(), key.as_le_slice(view))?)?)
    })?;
    state.define("map-put", |view, scope, (id, key, value): (u32, GuestBytes, GuestBytes)| {
        Effect::MapPut(id, key.as_le_slice(view), value.as_le_slice(view)).apply(view.data(), scope)
    })?;
    state.define("map-remove", |view, scope, (id, key): (u32, GuestBytes)| {
        Effect::MapRemove(id, key.as_le_slice(view)).apply(view.data(), scope)
    })?;
    state.define("map-append", |view, scope, (id, value): (u32, GuestBytes)| {
        Effect::MapAppend(id, value.as_le_slice(view)).apply(view.data(), scope)
    })?;
    state.define("map-scan", map_scan)
}

fn link_timers(timers: &mut Imports<'_>) -> wasmtime::Result<()> {
    timers.define("set-at", |view, scope, (domain, at): (Domain, i64)| {
        Effect::SetAt(domain.into(), Timestamp(at)).apply(view.data(), scope)
    })?;
    timers.define("cancel-at", |view, scope, (domain, at): (Domain, i64)| {
        Effect::CancelAt(domain.into(), Timestamp(at)).apply(view.data(), scope)
    })?;
    timers.define("set-named", |view, scope, (name, domain, at): (WasmStr, Domain, i64)| {
        Effect::SetNamed(&text(view, &name)?, domain.into(), Timestamp(at)).apply(view.data(), scope)
    })?;
    timers.define("cancel-named", |view, scope, (name,): (WasmStr,)| {
        Effect::CancelNamed(&text(view, &name)?).apply(view.data(), scope)
    })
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
    let bound = |bound: GuestBytes| &bound.as_le_slice(view)[..bound.len().min(view.data().setup.limits.key_bytes + 1)];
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
fn declared<'a>(view: &View<'a>, id: u32, kind: Kind) -> CallResult<&'a State> {
    view.data().handles.state_of_kind(id, kind)
}
