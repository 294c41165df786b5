//! A rule that uses every kind of state and timer. It runs both on a shard and on the model.

use super::scenario::Event;
use crate::model::{MAIN, Millis, Record, Row, TimeDomain, Timer, Timestamp};
use crate::shard::{Call, CallError, CallResult, Rule, Ttl};
use crate::state::Direction;

pub const ACTIONS: u8 = 11;

/// One key's state, timers and output.
pub trait Key {
    fn count(&mut self) -> Option<u8>;
    fn set_count(&mut self, count: u8, ttl: i64);
    /// Sets or removes an entry of the map.
    fn set_entry(&mut self, key: u16, value: Option<u8>);
    /// The first `max` entries from `lower` upwards, or downwards to it.
    fn entries(&mut self, lower: u16, direction: Direction, max: usize) -> Vec<(u16, u8)>;
    fn clear_entries(&mut self);
    fn set_timer(&mut self, name: Option<&str>, at: i64);
    fn cancel_timer(&mut self, name: Option<&str>, at: i64);
    /// Emits the text together with the watermark.
    fn say(&mut self, text: String);
}

/// Says whether the call succeeded.
pub fn on_event(key: &mut impl Key, &Event { at, action, amount, .. }: &Event) -> bool {
    let (size, name) = (amount.unsigned_abs() as u16, ["a", "b"][usize::from(amount % 2 == 0)]);
    // Rounded, so that timers coincide and a cancellation finds one.
    let due = (at + amount) / 8 * 8;
    let fill = |key: &mut dyn Key| (0..size * 4).for_each(|number| key.set_entry(size + number * 2, Some(at as u8)));
    match action {
        0 | 1 => {
            let count = key.count().unwrap_or(0) + 1;
            key.set_count(count, size.into());
            key.say(format!("count {count} at {at}"));
        }
        2 => key.set_timer(None, due),
        3 => key.set_timer(Some(name), due),
        4 => key.cancel_timer((amount > 30).then_some(name), due),
        5 => fill(key),
        6 | 7 => {
            let direction = if action == 6 { Direction::Ascending } else { Direction::Descending };
            let entries = key.entries(size * 3, direction, usize::from(size) * 2 + 1);
            entries.iter().step_by(2).for_each(|(number, _)| key.set_entry(*number, None));
            key.say(format!("entries {entries:?}"));
        }
        8 => key.clear_entries(),
        _ => {
            key.clear_entries();
            fill(key);
            key.set_count(99, 1000);
            key.set_timer(Some(name), due);
            key.say("undone unless the action is 10".to_owned());
        }
    }
    action != 9
}

pub fn on_timer(key: &mut impl Key, name: Option<&str>, at: i64) -> bool {
    let entries = key.entries(0, Direction::Ascending, usize::MAX).len();
    key.say(format!("timer {name:?} at {at} with {entries} entries"));
    if name == Some("a") {
        key.set_timer(None, at + 8);
    }
    at % 56 != 0
}

pub struct OnShard;

fn outcome(succeeded: bool) -> CallResult {
    if succeeded { Ok(()) } else { Err(CallError::Failed("as asked".to_owned())) }
}

impl Rule for OnShard {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        outcome(on_event(call, &serde_json::from_slice(record.value.unwrap())?))
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        outcome(on_timer(call, timer.name.as_deref(), timer.at.0))
    }
}

impl Key for Call<'_> {
    fn count(&mut self) -> Option<u8> {
        self.get("count").unwrap().map(|value| value[0])
    }

    fn set_count(&mut self, count: u8, ttl: i64) {
        self.put("count", &[count], Some(Ttl { domain: TimeDomain::EventTime, span: Millis(ttl) })).unwrap();
    }

    fn set_entry(&mut self, key: u16, value: Option<u8>) {
        match value {
            Some(value) => self.map_put("map", &key.to_be_bytes(), &[value], None).unwrap(),
            None => self.map_remove("map", &key.to_be_bytes()).unwrap(),
        }
    }

    fn entries(&mut self, lower: u16, direction: Direction, max: usize) -> Vec<(u16, u8)> {
        let mut found = Vec::new();
        let mut visit = |key: &[u8], value: &[u8]| {
            found.push((u16::from_be_bytes([key[0], key[1]]), value[0]));
            found.len() < max
        };
        self.map_scan("map", (&lower.to_be_bytes(), None), direction, &mut visit).unwrap();
        found
    }

    fn clear_entries(&mut self) {
        self.map_clear("map").unwrap();
    }

    fn set_timer(&mut self, name: Option<&str>, at: i64) {
        match name {
            Some(name) => self.set_named_timer(name, TimeDomain::EventTime, Timestamp(at)).unwrap(),
            None => Call::set_timer(self, TimeDomain::EventTime, Timestamp(at)).unwrap(),
        }
    }

    fn cancel_timer(&mut self, name: Option<&str>, at: i64) {
        match name {
            Some(name) => self.cancel_named_timer(name).unwrap(),
            None => Call::cancel_timer(self, TimeDomain::EventTime, Timestamp(at)).unwrap(),
        }
    }

    fn say(&mut self, text: String) {
        let key = self.key().to_vec();
        let row = serde_json::json!({ "key": str::from_utf8(&key).unwrap(), "text": format!("{text} under {}", self.watermark().0) });
        self.emit(Row::new(MAIN, &key, row.to_string().as_bytes())).unwrap();
    }
}
