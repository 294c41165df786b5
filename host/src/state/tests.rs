//! Keyed state against a plain map, through commits, evictions and crashes, and what it asks of the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use fastrand::Rng;

use super::{Changes, Clocks, CountingStore, Direction, Epoch, KeyedState, Store, Totals};
use crate::model::{ShardId, TimeDomain, Timestamp};

struct Subject {
    store: Arc<CountingStore>,
    state: KeyedState,
}

impl Subject {
    fn new() -> Self {
        let store = Arc::new(CountingStore::default());
        Self { state: KeyedState::new(ShardId(0), store.clone(), Totals::default()), store }
    }

    fn restart(&mut self, totals: Totals, room: usize) {
        self.state = KeyedState::new(ShardId(0), self.store.clone(), totals);
        self.state.preload_within(room);
    }

    fn write(&mut self, (epoch, changes): (Epoch, Changes)) {
        self.store.write(&[&changes], false).unwrap();
        self.state.written(epoch);
    }

    fn commit(&mut self) {
        let ended = self.state.end_epoch();
        self.write(ended);
    }

    fn with_key(&mut self, key: &[u8], work: impl FnOnce(&mut KeyedState) -> Result<()>) {
        self.state.open(key, 1).unwrap();
        work(&mut self.state).unwrap();
        self.state.close().unwrap();
    }

    /// How many requests the store gets during `work`.
    fn requests(&mut self, work: impl FnOnce(&mut Self)) -> usize {
        self.store.requests.store(0, Relaxed);
        work(self);
        self.store.requests.load(Relaxed)
    }

    /// Keys with a timer each, after a restart.
    fn restarted_with(keys: u32, room: usize) -> Self {
        let mut subject = Self::new();
        for key in 0..keys {
            subject.with_key(&key.to_le_bytes(), |state| {
                state.set_timer(TimeDomain::EventTime, Timestamp(key.into()), false)
            });
        }
        subject.commit();
        subject.restart(subject.state.totals().clone(), room);
        subject
    }
}

type Map = BTreeMap<Vec<u8>, Vec<u8>>;

fn scanned(
    state: &mut KeyedState,
    range: (&[u8], Option<&[u8]>),
    direction: Direction,
    limit: usize,
) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut found = Vec::new();
    let mut note = |key: &[u8], value: &[u8]| {
        found.push((key.to_vec(), value.to_vec()));
        found.len() < limit
    };
    state.map_scan("map", range, direction, Clocks::TIMELESS, &mut note).unwrap();
    found
}

/// One call's reads and writes. `spread` is how many entries the map can have.
fn call(state: &mut KeyedState, map: &mut Map, spread: u8, random: &mut Rng) -> Result<()> {
    let before = map.clone();
    state.begin();
    let entry = |random: &mut Rng| {
        let number = random.u8(..spread);
        vec![number; if number.is_multiple_of(5) { 40 } else { 1 }]
    };
    for _ in 0..random.usize(..12) {
        let (key, other) = (entry(random), entry(random));
        match random.u8(..8) {
            0..3 => {
                let value = vec![random.u8(..); random.usize(..150)];
                state.map_put("map", &key, &value, None)?;
                map.insert(key, value);
            }
            3..5 => drop((state.map_remove("map", &key)?, map.remove(&key))),
            5 => assert_eq!(state.map_get("map", &key, Clocks::TIMELESS)?, map.get(&key).map(Vec::as_slice)),
            turn => {
                let (lower, upper, limit) = (key.clone().min(other.clone()), key.max(other), random.usize(1..100));
                let mut expected = Vec::from_iter(
                    map.range(lower.clone()..upper.clone()).map(|(key, value)| (key.clone(), value.clone())),
                );
                let direction = if turn == 6 { Direction::Ascending } else { Direction::Descending };
                if direction == Direction::Descending {
                    expected.reverse();
                }
                expected.truncate(limit);
                assert_eq!(scanned(state, (&lower, Some(&upper)), direction, limit), expected);
            }
        }
    }
    if random.u8(..10) == 0 {
        *map = before;
        state.roll_back()?;
    }
    Ok(())
}

#[test]
fn every_read_sees_every_earlier_write_that_a_crash_has_not_undone() {
    // How many entries each key's map can have.
    const SPREADS: [u8; 8] = [1, 1, 1, 2, 3, 20, 120, 250];
    for seed in 0..150 {
        let (mut random, mut subject, mut model) =
            (Rng::with_seed(seed), Subject::new(), vec![Map::new(); SPREADS.len()]);
        let (mut committed, mut in_flight) = ((model.clone(), Totals::default()), None);
        for _ in 0..600 {
            let key = random.usize(..SPREADS.len());
            match random.u8(..40) {
                0 => {
                    subject.restart(committed.1.clone(), random.usize(..2) << 20);
                    (model, in_flight) = (committed.0.clone(), None);
                }
                1..4 => subject.state.shrink_to(random.usize(..3) * 4000),
                4..7 => subject.state.expect([&[key as u8][..], &[random.u8(..10)]].into_iter()).unwrap(),
                7..13 => match in_flight.take() {
                    None => {
                        in_flight = Some((subject.state.end_epoch(), (model.clone(), subject.state.totals().clone())))
                    }
                    Some((ended, outcome)) => (_, committed) = (subject.write(ended), outcome),
                },
                _ => subject.with_key(&[key as u8], |state| call(state, &mut model[key], SPREADS[key], &mut random)),
            }
            assert_eq!(
                subject.state.totals().keys,
                model.iter().filter(|map| !map.is_empty()).count() as u64,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn after_a_restart_new_keys_soon_cost_no_look_up_if_all_keys_fit() {
    for (room, expected) in [(1 << 24, 0), (1 << 16, 1000)] {
        let mut subject = Subject::restarted_with(10_000, room);
        let mut add = |keys: std::ops::Range<u32>| {
            subject.requests(|subject| {
                keys.for_each(|key| subject.with_key(&key.to_le_bytes(), |state| state.put("a", b"", None)))
            })
        };
        add(10_000..10_100);
        assert_eq!(add(20_000..21_000), expected);
        assert!(subject.state.cached_keys().count() < 2000 || expected == 0);
    }
}

#[test]
fn the_rows_of_due_timers_are_read_many_at_a_time() {
    let (mut subject, mut fired) = (Subject::restarted_with(10_000, 0), 0);
    let requests = subject.requests(|Subject { state, .. }| {
        while state.first_indexed(TimeDomain::EventTime, Timestamp::MAX).unwrap().is_some() {
            state.open_first_indexed(TimeDomain::EventTime, 1).unwrap();
            fired += usize::from(state.take_due(TimeDomain::EventTime, Timestamp::MAX).unwrap().is_some());
            state.close().unwrap();
        }
    });
    assert!(fired == 10_000 && requests < 1000, "{fired} timers took {requests} requests");
}

#[test]
fn after_an_eviction_or_a_restart_a_large_key_is_appended_to_and_scanned_without_a_request_for_each_row() {
    let mut subject = Subject::new();
    let add = |subject: &mut Subject, row: u32| {
        subject.with_key(b"hot", |state| {
            for direction in [Direction::Ascending, Direction::Descending] {
                state.map_scan(
                    "right",
                    (&[], Some(&row.to_be_bytes())),
                    direction,
                    Clocks::TIMELESS,
                    &mut |_, _| true,
                )?;
            }
            state.map_put("left", &row.to_be_bytes(), b"row", None)
        });
    };
    (0..1000).for_each(|row| add(&mut subject, row));
    subject.commit();
    subject.state.shrink_to(10_000);
    assert!(subject.state.memory() < 10_000);
    assert_eq!(subject.requests(|subject| (1000..2000).for_each(|row| add(subject, row))), 0);
    subject.commit();
    subject.restart(subject.state.totals().clone(), 0);
    let requests = subject.requests(|subject| (2000..3000).for_each(|row| add(subject, row)));
    assert!(requests < 20, "{requests} requests");
}

#[test]
fn an_evicted_queue_is_read_back_a_page_at_a_time() {
    let mut subject = Subject::new();
    for at in (0..2000).map(Timestamp) {
        subject.with_key(b"hot", |state| state.set_timer(TimeDomain::EventTime, at, false));
    }
    subject.commit();
    subject.state.shrink_to(0);
    let requests = subject.requests(|subject| {
        for at in (0..2000).map(Timestamp) {
            subject
                .with_key(b"hot", |state| state.take_due(TimeDomain::EventTime, at).map(|due| assert!(due.is_some())));
        }
    });
    assert!(requests < 50, "{requests} requests");
}

/// Ids in no order, as a join's rows by id have.
fn add_scattered(subject: &mut Subject, rows: std::ops::Range<u32>) -> usize {
    let id = |row: u32| row.wrapping_mul(0x9e37_79b9).to_be_bytes();
    let requests = subject.requests(|subject| {
        for row in rows.clone() {
            subject.with_key(b"hot", |state| {
                assert_eq!(state.map_get("map", &id(row), Clocks::TIMELESS)?, None);
                state.map_put("map", &id(row), &[row as u8; 100], None)
            });
        }
    });
    subject.commit();
    subject.state.shrink_to(100_000);
    subject.with_key(b"hot", |state| {
        for row in (0..rows.end).step_by(97) {
            assert_eq!(state.map_get("map", &id(row), Clocks::TIMELESS)?, Some(&[row as u8; 100][..]));
        }
        Ok(())
    });
    requests
}

#[test]
fn a_large_key_learns_which_entries_are_new_and_still_finds_the_old() {
    let mut subject = Subject::new();
    assert_eq!([0..2000, 2000..4000].map(|rows| add_scattered(&mut subject, rows)), [0, 0]);
    subject.restart(subject.state.totals().clone(), 0);
    let [learning, later] = [4000..6000, 6000..8000].map(|rows| add_scattered(&mut subject, rows));
    assert!(learning < 400 && later == 0, "{learning} and {later} requests");
}

#[test]
fn an_eviction_spares_the_entries_of_a_large_key_that_are_in_use() {
    let mut subject = Subject::new();
    subject.with_key(b"hot", |state| state.map_put("right", b"only", b"row", None));
    let requests = subject.requests(|subject| {
        for row in 0..5000_u32 {
            subject.with_key(b"hot", |state| {
                assert!(state.map_get("right", b"only", Clocks::TIMELESS)?.is_some());
                state.map_put("left", &row.to_be_bytes(), &[0; 100], None)
            });
            if row % 100 == 0 {
                subject.commit();
                subject.state.shrink_to(150_000);
                assert!(subject.state.memory() <= 150_000);
            }
        }
    });
    assert_eq!(requests, 0);
}
