//! `setup`, which only `open` may use.

use wasmtime::component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower};

use super::Domain;
use crate::model::Millis;
use crate::plugin::component::interface;
use crate::plugin::declarations::Kind;
use crate::plugin::host::Host;
use crate::plugin::stop::{Stop, trap};
use crate::shard::{CallResult, Ttl};

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let setup = &mut linker.instance(&interface("setup"))?;
    define(setup, "join-kind", |host, (): ()| Ok((host.setup.join_kind,)))?;
    define(setup, "declare-value", |host, (name,)| Ok((host.handles.declare_state(name, Kind::Value)?,)))?;
    define(setup, "declare-map", |host, (name,)| Ok((host.handles.declare_state(name, Kind::Map)?,)))?;
    define(setup, "declare-ttl", |host, (id, domain, millis): (u32, Domain, u64)| {
        host.handles.declare_ttl(id, Ttl { domain: domain.into(), span: Millis(millis.try_into().unwrap_or(i64::MAX)) })
    })?;
    define(setup, "declare-state-version", |host, (current, oldest)| {
        host.handles.declare_state_version(current, oldest)
    })?;
    define(setup, "declare-revisit", |host, (): ()| {
        host.handles.revisits = true;
        Ok(())
    })?;
    define(setup, "declare-output", |host, (name,)| Ok((host.handles.declare_output(name)?,)))?;
    define(setup, "find-lookup", |host, (name,): (String,)| {
        Ok((host.setup.lookups.iter().position(|(lookup, ..)| *lookup == name).map(|id| id as u32),))
    })
}

pub(super) fn define<P, R>(
    setup: &mut LinkerInstance<'_, Host>,
    name: &'static str,
    import: fn(&mut Host, P) -> CallResult<R>,
) -> wasmtime::Result<()>
where
    P: ComponentNamedList + Lift + 'static,
    R: ComponentNamedList + Lower + 'static,
{
    setup.func_wrap(name, move |mut store, params| {
        if store.data().scope_ref.is_active() {
            return Err(Stop::Refused(format!("`{name}` can be used only in `open`")).into());
        }
        import(store.data_mut(), params).map_err(trap)
    })
}
