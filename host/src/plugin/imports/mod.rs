//! The interfaces that a plugin imports. They are bound by hand, since generated bindings would
//! copy every argument, and these functions run several times for each record.

mod context;
mod effects;
mod metrics;
mod output;
mod setup;
mod state;

use std::borrow::Cow;

use wasmtime::component::{ComponentType, Lift, Linker, Lower, WasmList, WasmStr};

use super::host::Host;
use super::scope_ref::View;
use super::stop::refuse;
use crate::model::TimeDomain;
use crate::shard::CallResult;

/// A `list<u8>`, still in the guest's memory.
type GuestBytes = WasmList<u8>;

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(enum)]
#[repr(u8)]
pub(super) enum Domain {
    #[component(name = "event-time")]
    EventTime,
    #[component(name = "processing-time")]
    ProcessingTime,
}

impl From<Domain> for TimeDomain {
    fn from(domain: Domain) -> Self {
        match domain {
            Domain::EventTime => Self::EventTime,
            Domain::ProcessingTime => Self::ProcessingTime,
        }
    }
}

impl From<TimeDomain> for Domain {
    fn from(domain: TimeDomain) -> Self {
        match domain {
            TimeDomain::EventTime => Self::EventTime,
            TimeDomain::ProcessingTime => Self::ProcessingTime,
        }
    }
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    setup::link(linker)?;
    context::link(linker)?;
    state::link(linker)?;
    effects::link(linker)?;
    metrics::link(linker)?;
    output::link(linker)
}

#[inline]
fn text<'a>(view: &'a View<'_>, text: &WasmStr) -> CallResult<Cow<'a, str>> {
    text.to_str(view).or_else(|_| refuse!("the plugin passed a string that is not valid Unicode"))
}
