//! The host's functions in the SDK's types. The harness has a `Host` with the same methods.

use std::ops::Range;

use super::bindings::mortise::plugin::types::TimeDomain;
use super::bindings::mortise::plugin::{context, element, join, logging, metrics, output, setup, state, timers};
use crate::state::{Page, Scan};
use crate::{Clock, Header, Level, Message, Operation, Timestamp};

pub(crate) struct Host;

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
        context::key() -> Vec<u8>;
        context::lookup(id: u32) -> Result<Option<Vec<u8>>, String>;
        element::headers() -> Vec<Header>;
        element::message_key() -> Option<Vec<u8>>;
        element::partition() -> u32;
        element::offset() -> u64;
        element::before() -> Option<Vec<u8>>;
        element::row_id() -> Option<Vec<u8>>;
        state::get(id: u32) -> Option<Vec<u8>>;
        state::put(id: u32, value: &[u8]);
        state::clear(id: u32);
        state::map_get(id: u32, key: &[u8]) -> Option<Vec<u8>>;
        state::map_put(id: u32, key: &[u8], value: &[u8]);
        state::map_remove(id: u32, key: &[u8]);
        state::map_append(id: u32, value: &[u8]);
        timers::cancel_named(name: &str);
        output::emit(id: u32, value: &[u8]);
        output::forward(id: u32);
        join::is_correction() -> bool;
        join::row_version() -> Option<u64>;
        logging::log(level: Level, message: &str);
        metrics::declare_counter(name: &str) -> u32;
        metrics::declare_gauge(name: &str) -> u32;
        metrics::declare_histogram(name: &str, bounds: &[f64]) -> u32;
        metrics::observe(id: u32, value: f64);
    }

    pub fn watermark(&self) -> Timestamp {
        Timestamp(context::watermark())
    }

    pub fn processing_time(&self) -> Timestamp {
        Timestamp(context::processing_time())
    }

    pub fn change_operation(&self) -> Option<Operation> {
        element::change_operation().map(|operation| match operation {
            element::Operation::Insert => Operation::Insert,
            element::Operation::Update => Operation::Update,
            element::Operation::Delete => Operation::Delete,
            element::Operation::Snapshot => Operation::Snapshot,
        })
    }

    pub fn map_scan(&self, id: u32, scan: &Scan) -> Page {
        let (lower, upper) = (scan.lower.as_deref(), scan.upper.as_deref());
        let page = state::map_scan(id, lower, upper, scan.descending, scan.limit);
        (page.entries, page.more)
    }

    pub fn set_at(&self, clock: Clock, at: Timestamp) {
        timers::set_at(clock.into(), at.0);
    }

    pub fn cancel_at(&self, clock: Clock, at: Timestamp) {
        timers::cancel_at(clock.into(), at.0);
    }

    pub fn set_named(&self, name: &str, clock: Clock, at: Timestamp) {
        timers::set_named(name, clock.into(), at.0);
    }

    pub fn emit_message(&self, id: u32, message: &Message) {
        output::emit_message(id, message.key.as_deref(), message.value.as_deref(), &message.headers);
    }

    pub fn set_row_time(&self, at: Timestamp) {
        output::set_row_time(at.0);
    }

    pub fn window_bounds(&self) -> Option<Range<Timestamp>> {
        join::window_bounds().map(|(start, end)| Timestamp(start)..Timestamp(end))
    }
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
