//! Everything that one key has stored.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Clock, Timer, Timestamp};

/// What both clocks read.
#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub event: Timestamp,
    pub processing: Timestamp,
}

impl Default for Now {
    fn default() -> Self {
        Self { event: Timestamp::MIN, processing: Timestamp(0) }
    }
}

impl Now {
    pub fn on(self, clock: Clock) -> Timestamp {
        match clock {
            Clock::Event => self.event,
            Clock::Processing => self.processing,
        }
    }

    pub fn is_due(self, timer: &Timer) -> bool {
        timer.at <= self.on(timer.clock)
    }
}

#[derive(Clone)]
pub(crate) struct Stored {
    pub bytes: Vec<u8>,
    pub expiry: Option<(Clock, Timestamp)>,
}

impl Stored {
    pub fn is_live(&self, now: Now) -> bool {
        self.expiry.is_none_or(|(clock, at)| now.on(clock) < at)
    }
}

/// A value is kept as a map's entry with an empty key.
pub(crate) type Entries = BTreeMap<Vec<u8>, Stored>;

#[derive(Clone, Default)]
pub(crate) struct KeyStore {
    pub version: u32,
    pub state: BTreeMap<String, Entries>,
    pub timers: BTreeSet<Timer>,
}

impl KeyStore {
    /// Drops what has expired, and says whether anything is left.
    pub fn sweep(&mut self, now: Now) -> bool {
        self.state.retain(|_, entries| {
            entries.retain(|_, stored| stored.is_live(now));
            !entries.is_empty()
        });
        !(self.state.is_empty() && self.timers.is_empty())
    }
}
