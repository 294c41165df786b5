//! The host's functions in the SDK's types. The harness has a `Host` with the same methods.

use std::cell::Cell;
use std::ops::Range;

use super::bindings::mortise::plugin::types::TimeDomain;
use super::bindings::mortise::plugin::{context, element, join, logging, metrics, output, setup, state};
use super::effects::Argument::{Number, String as Bytes};
use super::effects::{Argument, Effect, Effects};
use super::request::Facts;
use crate::state::{Page, Scan};
use crate::{Clock, Header, Level, Message, Operation, Timestamp};

/// Answers from the call's request where it can, and keeps the call's effects until it ends.
#[derive(Default)]
pub(crate) struct Host {
    /// Set only within [`Self::knowing`].
    facts: Cell<Option<Facts<'static>>>,
    /// A bit for each state that the call has changed, by its handle modulo 64.
    changed: Cell<u64>,
    pub(super) effects: Effects,
}

/// Defines methods that only call the import of the same name.
macro_rules! imports {
    ($($interface:ident::$name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        pub fn $name(&self, $($arg: $type),*) $(-> $result)? {
            $interface::$name($($arg.into()),*)
        }
    )*};
}

impl Host {
    imports! {
        setup::join_kind() -> Option<String>;
        setup::declare_value(name: &str) -> u32;
        setup::declare_map(name: &str) -> u32;
        setup::declare_ttl(id: u32, clock: Clock, millis: u64);
        setup::declare_state_version(current: u32, oldest: u32);
        setup::declare_revisit();
        setup::declare_output(name: &str) -> u32;
        setup::find_lookup(name: &str) -> Option<u32>;
        context::lookup(id: u32) -> Result<Option<Vec<u8>>, String>;
        element::headers() -> Vec<Header>;
        element::message_key() -> Option<Vec<u8>>;
        element::partition() -> u32;
        element::offset() -> u64;
        element::before() -> Option<Vec<u8>>;
        element::row_id() -> Option<Vec<u8>>;
        join::is_correction() -> bool;
        join::row_version() -> Option<u64>;
        logging::log(level: Level, message: &str);
        metrics::declare_counter(name: &str) -> u32;
        metrics::declare_gauge(name: &str) -> u32;
        metrics::declare_histogram(name: &str, bounds: &[f64]) -> u32;
    }

    /// Runs a call whose request gave these facts.
    #[inline]
    pub(super) fn knowing<R>(&self, facts: Facts<'_>, call: impl FnOnce() -> R) -> R {
        // SAFETY: the facts are dropped below, no method lends them out, and a panic ends the instance.
        self.facts.set(Some(unsafe { std::mem::transmute::<Facts<'_>, Facts<'static>>(facts) }));
        self.changed.set(0);
        let outcome = call();
        self.facts.set(None);
        outcome
    }

    /// What the request tells of a state that the call has not changed, or else what the host says now.
    #[inline]
    fn read<R>(&self, id: u32, told: impl FnOnce(Facts<'_>) -> Option<R>, ask: impl FnOnce() -> R) -> R {
        let facts = self.facts.get().filter(|_| self.changed.get() >> (id % 64) & 1 == 0);
        facts.and_then(told).unwrap_or_else(|| {
            self.effects.apply();
            ask()
        })
    }

    #[inline]
    fn changing(&self, id: u32) -> Argument<'static> {
        self.changed.set(self.changed.get() | 1 << (id % 64));
        Number(id.into())
    }

    pub fn key(&self) -> Vec<u8> {
        self.facts.get().map_or_else(context::key, |facts| facts.key.to_vec())
    }

    pub fn watermark(&self) -> Timestamp {
        self.facts.get().map_or_else(|| Timestamp(context::watermark()), |facts| facts.watermark)
    }

    pub fn processing_time(&self) -> Timestamp {
        Timestamp(context::processing_time())
    }

    pub fn change_operation(&self) -> Option<Operation> {
        if self.facts.get().is_some_and(|facts| facts.is_plain_record) {
            return None;
        }
        element::change_operation().map(|operation| match operation {
            element::Operation::Insert => Operation::Insert,
            element::Operation::Update => Operation::Update,
            element::Operation::Delete => Operation::Delete,
            element::Operation::Snapshot => Operation::Snapshot,
        })
    }

    pub fn window_bounds(&self) -> Option<Range<Timestamp>> {
        let ask = || join::window_bounds().map(|(start, end)| Timestamp(start)..Timestamp(end));
        self.facts.get().and_then(|facts| facts.window()).unwrap_or_else(ask)
    }

    pub fn get(&self, id: u32) -> Option<Vec<u8>> {
        self.read(id, |facts| Some(facts.value(id)?.map(Vec::from)), || state::get(id))
    }

    pub fn map_get(&self, id: u32, key: &[u8]) -> Option<Vec<u8>> {
        let told =
            |facts: Facts<'_>| Some(facts.entries(id)?.find(|(own, _)| *own == key).map(|(_, value)| value.to_vec()));
        self.read(id, told, || state::map_get(id, key))
    }

    pub fn map_scan(&self, id: u32, scan: &Scan) -> Page {
        let ask = || {
            let page = state::map_scan(id, scan.lower.as_deref(), scan.upper.as_deref(), scan.descending, scan.limit);
            (page.entries, page.more)
        };
        self.read(id, |facts| facts.scan(id, scan), ask)
    }

    pub fn put(&self, id: u32, value: &[u8]) {
        self.effects.push(Effect::Put, [self.changing(id), Bytes(value)]);
    }

    pub fn clear(&self, id: u32) {
        self.effects.push(Effect::Clear, [self.changing(id)]);
    }

    pub fn map_put(&self, id: u32, key: &[u8], value: &[u8]) {
        self.effects.push(Effect::MapPut, [self.changing(id), Bytes(key), Bytes(value)]);
    }

    pub fn map_remove(&self, id: u32, key: &[u8]) {
        self.effects.push(Effect::MapRemove, [self.changing(id), Bytes(key)]);
    }

    pub fn map_append(&self, id: u32, value: &[u8]) {
        self.effects.push(Effect::MapAppend, [self.changing(id), Bytes(value)]);
    }

    pub fn set_at(&self, clock: Clock, at: Timestamp) {
        self.effects.push(Effect::SetAt, [domain(clock), Number(at.0)]);
    }

    pub fn cancel_at(&self, clock: Clock, at: Timestamp) {
        self.effects.push(Effect::CancelAt, [domain(clock), Number(at.0)]);
    }

    pub fn set_named(&self, name: &str, clock: Clock, at: Timestamp) {
        self.effects.push(Effect::SetNamed, [Bytes(name.as_bytes()), domain(clock), Number(at.0)]);
    }

    pub fn cancel_named(&self, name: &str) {
        self.effects.push(Effect::CancelNamed, [Bytes(name.as_bytes())]);
    }

    pub fn emit(&self, id: u32, value: &[u8]) {
        self.effects.push(Effect::Emit, [Number(id.into()), Bytes(value)]);
    }

    pub fn observe(&self, id: u32, value: f64) {
        self.effects.push(Effect::Observe, [Number(id.into()), Number(value.to_bits().cast_signed())]);
    }

    pub fn emit_message(&self, id: u32, message: &Message) {
        self.effects.apply();
        output::emit_message(id, message.key.as_deref(), message.value.as_deref(), &message.headers);
    }

    pub fn forward(&self, id: u32) {
        self.effects.apply();
        output::forward(id);
    }

    pub fn set_row_time(&self, at: Timestamp) {
        self.effects.apply();
        output::set_row_time(at.0);
    }
}

fn domain(clock: Clock) -> Argument<'static> {
    Number(TimeDomain::from(clock) as i64)
}

impl From<Clock> for TimeDomain {
    fn from(clock: Clock) -> Self {
        match clock {
            Clock::Event => Self::EventTime,
            Clock::Processing => Self::ProcessingTime,
        }
    }
}

impl From<Level> for logging::Level {
    fn from(level: Level) -> Self {
        match level {
            Level::Trace => Self::Trace,
            Level::Debug => Self::Debug,
            Level::Info => Self::Info,
            Level::Warn => Self::Warn,
            Level::Error => Self::Error,
        }
    }
}
