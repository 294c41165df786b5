//! What a test can read back. A name that the rule did not declare panics, so that a mistyped one
//! cannot pass for an empty result.

use super::store::Entries;
use super::{Harness, Json};
use crate::state::MapKey;
use crate::{Level, Message, Timer, Timestamp};

#[track_caller]
pub(super) fn as_json(bytes: &[u8]) -> Json {
    match serde_json::from_slice(bytes) {
        Ok(json) => json,
        Err(cause) => panic!("{:?} is not JSON: {cause}", String::from_utf8_lossy(bytes)),
    }
}

impl Harness {
    /// Removes and returns an output's rows. A tombstone reads as null.
    #[track_caller]
    pub fn take(&mut self, output: &str) -> Vec<Json> {
        self.take_timed(output).into_iter().map(|(_, row)| row).collect()
    }

    /// The same, each with the event time that a later stage would see.
    #[track_caller]
    pub fn take_timed(&mut self, output: &str) -> Vec<(i64, Json)> {
        let rows = self.take_emitted(output).into_iter();
        rows.map(|(at, row)| (at.0, row.value.as_deref().map_or(Json::Null, as_json))).collect()
    }

    /// Removes and returns an output's rows as bytes, with their keys and headers.
    #[track_caller]
    pub fn take_messages(&mut self, output: &str) -> Vec<Message> {
        self.take_emitted(output).into_iter().map(|(_, message)| message).collect()
    }

    #[track_caller]
    fn take_emitted(&mut self, output: &str) -> Vec<(Timestamp, Message)> {
        let outputs = self.opened.instance.host.outputs.borrow();
        let is_known = output == "late" || outputs.iter().any(|name| name == output);
        assert!(is_known, "the rule has no output `{output}`, only {outputs:?}");
        self.emitted.remove(output).unwrap_or_default()
    }

    /// Removes and returns the lines logged so far, those of failed calls included.
    pub fn take_log(&mut self) -> Vec<(Level, String)> {
        self.opened.instance.host.logged.take()
    }

    /// Removes and returns the values given to a counter, gauge or histogram by calls that succeeded.
    /// A [`swap`](Self::swap) drops them.
    #[track_caller]
    pub fn take_observed(&mut self, metric: &str) -> Vec<f64> {
        self.opened.instance.host.metrics.borrow_mut().take(metric)
    }

    /// A key's value, reducing or aggregating state.
    #[track_caller]
    pub fn value(&self, key: &str, name: &str) -> Option<Json> {
        self.value_bytes(key, name).map(as_json)
    }

    /// The same, exactly as it is stored.
    #[track_caller]
    pub fn value_bytes(&self, key: &str, name: &str) -> Option<&[u8]> {
        Some(&self.entries(key, name)?.get(&Vec::new())?.bytes)
    }

    /// A key's list.
    #[track_caller]
    pub fn list(&self, key: &str, name: &str) -> Vec<Json> {
        self.map::<u64>(key, name).into_iter().map(|(_, item)| item).collect()
    }

    /// A key's map, in order.
    #[track_caller]
    pub fn map<K: MapKey>(&self, key: &str, name: &str) -> Vec<(K, Json)> {
        let entries = self.entries(key, name).into_iter().flatten();
        let decode = |key| K::decode(key).expect("the map has another key type");
        entries.map(|(key, stored)| (decode(key), as_json(&stored.bytes))).collect()
    }

    /// A key's timers: those of event time first, each clock's in firing order.
    pub fn timers(&self, key: &str) -> Vec<Timer> {
        self.keys.get(key).into_iter().flat_map(|store| store.timers.clone()).collect()
    }

    /// The keys that have any state or timer. After [`finish`](Self::finish), each is a leak.
    pub fn live_keys(&self) -> Vec<&str> {
        self.keys.keys().map(String::as_str).collect()
    }

    #[track_caller]
    fn entries(&self, key: &str, name: &str) -> Option<&Entries> {
        let states = self.opened.instance.host.states.borrow();
        assert!(states.iter().any(|state| state.name == name), "the rule has no state `{name}`");
        self.keys.get(key)?.state.get(name)
    }
}
