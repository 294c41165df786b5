//! What an undisturbed job must emit, worked out with plain maps and no commits.

use std::collections::{BTreeMap, BTreeSet};

use super::rule::{self, Key};
use super::scenario::{Event, Rows, Scenario};
use crate::model::{DEAD_LETTER, LATE, MAIN};
use crate::state::Direction;

#[derive(Clone, Default)]
struct NaiveKey {
    /// With its expiry.
    count: Option<(u8, i64)>,
    entries: BTreeMap<u16, u8>,
    timers: BTreeSet<(i64, Option<String>)>,
    watermark: i64,
    event_time: i64,
    said: Vec<String>,
}

#[derive(Default)]
struct NaiveJob {
    keys: BTreeMap<String, NaiveKey>,
    rows: Rows,
}

pub fn expected(scenario: &Scenario) -> Rows {
    let mut job = NaiveJob::default();
    if scenario.event_time_delivery {
        job.in_event_time(scenario)
    } else {
        job.as_they_arrive(scenario)
    }
    job.rows
}

impl NaiveJob {
    fn as_they_arrive(&mut self, scenario: &Scenario) {
        let mut partitions: Vec<_> = scenario.partitions.iter().map(|(_, events)| (i64::MIN, events.iter())).collect();
        let mut watermark = i64::MIN;
        while watermark < i64::MAX {
            let (own, events) = partitions.iter_mut().min_by_key(|(own, _)| *own).unwrap();
            if let Some(event) = events.next() {
                *own = (event.at - scenario.out_of_order - 1).max(*own);
                self.deliver(event, watermark);
                self.fire_until(watermark, Some(watermark));
            } else {
                *own = i64::MAX;
            }
            watermark = partitions.iter().map(|(own, _)| *own).min().unwrap();
            self.fire_until(watermark, Some(watermark));
        }
    }

    fn in_event_time(&mut self, scenario: &Scenario) {
        let mut in_time = Vec::new();
        for (_, events) in &scenario.partitions {
            let mut watermark = i64::MIN;
            for event in events {
                if event.at <= watermark {
                    self.add(LATE, &event.key, String::new())
                } else {
                    in_time.push(event)
                }
                watermark = watermark.max(event.at - scenario.out_of_order - 1);
            }
        }
        in_time.sort_by_key(|event| event.at);
        for event in in_time {
            self.fire_until(event.at - 1, None);
            self.deliver(event, event.at - 1);
        }
        self.fire_until(i64::MAX, None);
    }

    fn deliver(&mut self, event: &Event, watermark: i64) {
        self.call(&event.key, watermark, watermark.max(event.at), |key| rule::on_event(key, event));
    }

    /// With no `watermark`, each timer sees its own time.
    fn fire_until(&mut self, limit: i64, watermark: Option<i64>) {
        for key in self.keys.keys().cloned().collect::<Vec<_>>() {
            while self.keys[&key].timers.first().is_some_and(|(at, _)| *at <= limit) {
                let (at, name) = self.keys.get_mut(&key).unwrap().timers.pop_first().unwrap();
                self.call(&key, watermark.unwrap_or(at), at, |key| rule::on_timer(key, name.as_deref(), at));
            }
        }
    }

    fn call(&mut self, key: &str, watermark: i64, event_time: i64, work: impl FnOnce(&mut NaiveKey) -> bool) {
        let mut copy = NaiveKey { watermark, event_time, ..self.keys.get(key).cloned().unwrap_or_default() };
        if !work(&mut copy) {
            return self.add(DEAD_LETTER, key, String::new());
        }
        copy.said.drain(..).for_each(|text| self.add(MAIN, key, text));
        self.keys.insert(key.to_owned(), copy);
    }

    fn add(&mut self, output: &str, key: &str, text: String) {
        self.rows.entry((output.to_owned(), key.to_owned())).or_default().push(text);
    }
}

impl Key for NaiveKey {
    fn count(&mut self) -> Option<u8> {
        self.count.filter(|(_, expiry)| self.event_time < *expiry).map(|(count, _)| count)
    }

    fn set_count(&mut self, count: u8, ttl: i64) {
        self.count = Some((count, self.event_time + ttl));
    }

    fn set_entry(&mut self, key: u16, value: Option<u8>) {
        self.entries.remove(&key);
        self.entries.extend(value.map(|value| (key, value)));
    }

    fn entries(&mut self, lower: u16, direction: Direction, max: usize) -> Vec<(u16, u8)> {
        let mut found: Vec<_> = self.entries.range(lower..).map(|(key, value)| (*key, *value)).collect();
        if direction == Direction::Descending {
            found.reverse();
        }
        found.truncate(max);
        found
    }

    fn clear_entries(&mut self) {
        self.entries.clear();
    }

    fn set_timer(&mut self, name: Option<&str>, at: i64) {
        self.cancel_timer(name, at);
        self.timers.insert((at, name.map(str::to_owned)));
    }

    fn cancel_timer(&mut self, name: Option<&str>, at: i64) {
        self.timers.retain(|(set_for, known)| known.as_deref() != name || name.is_none() && *set_for != at);
    }

    fn say(&mut self, text: String) {
        self.said.push(format!("{text} under {}", self.watermark));
    }
}
