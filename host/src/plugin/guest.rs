//! One opened instance of a component, and the calls into it.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use wasmtime::Store;
use wasmtime::component::{ComponentExportIndex, ComponentNamedList, ComponentType, Instance, Lift, Lower, TypedFunc};

use super::declarations::Handles;
use super::engine::TICK;
use super::guest_log::{PluginLog, shorten};
use super::host::Host;
use super::imports::Domain;
use super::packed::{Binary, BinaryReader, Text, TextReader, apply_effects, write_request};
use super::scope::Scope;
use super::scope_ref::ScopeRef;
use super::stop::Stop;
use super::wasi::MAX_RESOURCES;
use super::{Component, Setup};
use crate::model::{Limits, Millis, Timer};
use crate::shard::CallResult;

/// An interpreter has to start within `open`, so it gets this long even if calls get less.
const MIN_OPEN_TIME: Duration = Duration::from_secs(10);
/// Bounds what a guest can make the host allocate for the arguments of one import.
const MAX_ARGUMENT_BYTES: usize = 8 * Limits::MAX_BYTES;

/// What a guest returns: success, or its reason for rejecting the call.
pub(super) type Verdict<T = ()> = Result<T, String>;
pub(super) type Export<P, T = ()> = TypedFunc<P, (Verdict<T>,)>;

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(record)]
pub(super) struct MergeRow<'a> {
    pub at: i64,
    pub value: &'a [u8],
}

/// A record's input, timestamp and value.
type Element<'a> = (u32, i64, Option<&'a [u8]>);

/// The lifetimes shrink to those of each call's arguments.
pub(super) struct Exports<'a> {
    pub process_element: Option<Export<Element<'a>>>,
    pub on_timer: Option<Export<(Domain, i64, Option<&'a str>)>>,
    pub merge: Option<Export<(&'a [Option<MergeRow<'a>>],)>>,
    pub migrate: Option<Export<(u32,)>>,
    pub revisit: Option<Export<()>>,
    packed: Option<Export<(&'a [u8],), Vec<u8>>>,
    packed_text: Option<Export<(&'a str,), String>>,
}

pub(super) struct Guest {
    store: Store<Host>,
    pub exports: Exports<'static>,
    call_ticks: u64,
    /// Room for a packed request.
    request: Vec<u8>,
}

impl Guest {
    pub fn start(component: &Component, setup: &Arc<Setup>, log: &Arc<PluginLog>) -> Result<Self> {
        let host = Host::new(setup.clone(), log.clone(), component.1.clone());
        let mut store = Store::new(component.code().engine(), host);
        store.limiter(|host| &mut host.memory);
        store.set_hostcall_fuel(MAX_ARGUMENT_BYTES);
        store.set_max_component_handles(MAX_RESOURCES);
        let open_time = setup.limits.call_time.max(MIN_OPEN_TIME);
        store.set_epoch_deadline(ticks(open_time));
        let opened = open(&mut store, component, setup);
        let last_words = store.data_mut().end_call(None);
        match opened.map_err(|error| Stop::of(error, last_words, &setup.limits)) {
            Ok((exports, Ok(()))) => {
                Ok(Self { store, exports, call_ticks: ticks(setup.limits.call_time), request: Vec::new() })
            }
            Ok((_, Err(reason))) => bail!("the plugin refused to open: {}", shorten(&reason)),
            Err(Stop::OutOfTime(_)) => {
                bail!("the plugin did not open within {} (`limits.call-time`)", Millis(open_time.as_millis() as i64))
            }
            Err(Stop::Host(error)) => Err(error),
            Err(stop) => Err(anyhow!(stop).context("the plugin could not be opened")),
        }
    }

    pub fn handles(&self) -> &Handles {
        &self.store.data().handles
    }

    /// After a [`Stop`] the guest must be dropped.
    #[inline]
    pub fn call<P, T>(
        &mut self,
        export: Export<P, T>,
        params: P,
        scope: &RefCell<Scope<'_, '_>>,
    ) -> Result<Verdict<T>, Stop>
    where
        P: ComponentNamedList + Lower,
        T: Lift + 'static,
    {
        self.store.set_epoch_deadline(self.call_ticks);
        let outcome = ScopeRef::during(&mut self.store, scope, |store| export.call(store, params));
        let host = self.store.data_mut();
        let last_words = host.end_call(Some(scope.borrow().call().key()));
        match outcome {
            Ok((verdict,)) => Ok(verdict.map_err(|reason| shorten(&reason))),
            Err(error) => Err(Stop::of(error, last_words, &host.setup.limits)),
        }
    }

    /// Makes the call in one crossing. Gives none if the guest has no export that can take it.
    #[inline]
    pub fn call_packed(
        &mut self,
        scope: &RefCell<Scope<'_, '_>>,
        timer: Option<&Timer>,
    ) -> Option<Result<Verdict, Stop>> {
        let mut request = std::mem::take(&mut self.request);
        request.clear();
        let outcome = if let Some(export) = self.exports.packed {
            write_request(&mut Binary(&mut request), self.store.data(), &scope.borrow(), timer)?;
            let reply = self.call(export, (&request[..],), scope);
            settle(reply, |effects| apply_effects(BinaryReader(effects), self.store.data(), &mut scope.borrow_mut()))
        } else {
            let export = self.exports.packed_text?;
            write_request(&mut Text(&mut request), self.store.data(), &scope.borrow(), timer)?;
            let reply = self.call(export, (str::from_utf8(&request).ok()?,), scope);
            settle(reply, |effects| apply_effects(TextReader(effects), self.store.data(), &mut scope.borrow_mut()))
        };
        self.request = request;
        Some(outcome)
    }
}

/// Applies the effects of a call that has succeeded so far.
#[inline]
fn settle<T>(reply: Result<Verdict<T>, Stop>, apply: impl FnOnce(&T) -> CallResult) -> Result<Verdict, Stop> {
    match reply? {
        Ok(effects) => Ok(Ok(apply(&effects)?)),
        Err(reason) => Ok(Err(reason)),
    }
}

/// One more than fit, since the first tick may come at once.
fn ticks(time: Duration) -> u64 {
    u64::from(u32::try_from(time.as_nanos().div_ceil(TICK.as_nanos())).unwrap_or(u32::MAX)) + 1
}

fn open(
    store: &mut Store<Host>,
    component: &Component,
    setup: &Setup,
) -> wasmtime::Result<(Exports<'static>, Verdict)> {
    let (instance, found) = (component.code().instantiate(&mut *store)?, component.exports());
    let exports = Exports {
        process_element: found.process_element.map(|at| typed(store, instance, at, "process-element")).transpose()?,
        on_timer: found.on_timer.map(|at| typed(store, instance, at, "on-timer")).transpose()?,
        merge: found.merge.map(|at| typed(store, instance, at, "merge")).transpose()?,
        migrate: found.migrate.map(|at| typed(store, instance, at, "migrate")).transpose()?,
        revisit: found.revisit.map(|at| typed(store, instance, at, "revisit")).transpose()?,
        packed: found.packed.map(|at| typed(store, instance, at, "handle")).transpose()?,
        packed_text: found.packed_text.map(|at| typed(store, instance, at, "handle")).transpose()?,
    };
    let open = typed(store, instance, found.open, "open")?;
    let (verdict,) = open.call(store, (setup.config.as_str(), setup.inputs.as_slice()))?;
    Ok((exports, verdict))
}

fn typed<P, T: Lift>(
    store: &mut Store<Host>,
    instance: Instance,
    at: ComponentExportIndex,
    name: &str,
) -> Result<Export<P, T>, Stop>
where
    P: ComponentNamedList + Lower,
{
    instance.get_typed_func(store, at).map_err(|error| {
        Stop::Refused(format!(
            "its `{name}` differs from the contract's ({error:#}); build it again with `mortise build`"
        ))
    })
}
