//! The interval, window and temporal joins against nested loops.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::harness;
use super::script::{Event, Judge, KEYS, TYPES, Verdict, delivered, for_many_seeds, plan, random_events};
use crate::job::Delivery;
use crate::model::LATE;
use crate::state::Totals;

const SEEDS: u64 = 100;

struct Model {
    judge: Judge,
    outer: [bool; 2],
    lines: Vec<String>,
    dead_letters: usize,
}

type Bounds = Option<(i64, i64)>;

impl Model {
    fn late(&mut self, event: &Event) {
        self.lines.push(format!("{LATE} {} {}", event.key, event.number));
    }

    /// Offers a pair, or a record on its own, and says whether that was not rejected.
    fn offer(&mut self, events: &[&Event], window: Bounds, correction: bool) -> bool {
        let mut rows = [None; 2];
        events.iter().for_each(|event| rows[event.input] = Some(event.number));
        let verdict = self.judge.verdict(&rows);
        if let Verdict::To(output) = verdict {
            self.lines.push(format!("{output} {} {}", events[0].key, self.judge.row(&rows, window, correction)));
        }
        self.dead_letters += usize::from(verdict == Verdict::Fail);
        verdict != Verdict::Reject
    }

    /// Offers the pairs that `meet`, then the outer rows of those `fresh` records that have no match.
    fn join(
        &mut self,
        all: &[&Event],
        fresh: &[&Event],
        window: Bounds,
        correction: bool,
        meet: impl Fn(&Event, &Event) -> bool,
    ) {
        let mut matched = BTreeSet::new();
        for left in all.iter().filter(|event| event.input == 0) {
            for right in all.iter().filter(|event| event.input == 1 && meet(left, event)) {
                if self.offer(&[left, right], window, correction) {
                    matched.extend([left.number, right.number]);
                }
            }
        }
        for event in fresh.iter().filter(|event| !matched.contains(&event.number)) {
            if self.outer[event.input] {
                self.offer(&[event], window, correction);
            }
        }
    }
}

/// Gives what state is left. `expect` gets one key's records at a time.
fn check(
    (rng, delivery): (&mut Rng, Delivery),
    (join, types): (&str, usize),
    events: &[Event],
    expect: impl Fn(&mut Model, &[&Event]),
) -> Totals {
    let (judge, (sides, outer)) = (Judge::random(rng), TYPES[rng.usize(..types)]);
    let plan = plan(delivery, &format!("type = '{sides}';{join}"), &["", ""]);
    let mut model = Model { judge, outer, lines: Vec::new(), dead_letters: 0 };
    let delivered = delivered(events, delivery);
    for key in KEYS {
        expect(&mut model, &delivered.iter().filter(|event| event.key == key).collect::<Vec<_>>());
    }
    let outcome = harness::run(&plan, judge, events, rng);
    assert!(outcome.lines.iter().all(|line| !line.retracts));
    let mut lines: Vec<_> =
        outcome.lines.iter().map(|line| format!("{} {} {}", line.output, line.key, line.row)).collect();
    lines.sort();
    model.lines.sort();
    assert_eq!((lines, outcome.dead_letters), (model.lines, model.dead_letters), "{sides} {join}");
    outcome.left_over
}

#[test]
fn an_interval_join_agrees_with_a_nested_loop() {
    for_many_seeds(SEEDS, |rng, delivery| {
        let lower = rng.i64(-8..6);
        let upper = lower + rng.i64(0..10);
        let (lower, upper) = match rng.u8(..6) {
            0 => (None, Some(upper)),
            1 => (Some(lower), None),
            _ => (Some(lower), Some(upper)),
        };
        let bound = |name, bound: Option<i64>| bound.map_or(String::new(), |bound| format!("{name} = '{bound}ms'"));
        let join = format!("kind = 'interval';{};{}", bound("lower", lower), bound("upper", upper));
        let events = random_events(rng, 2, 170);
        let left_over = check((rng, delivery), (&join, 4), &events, |model, events| {
            let (late, on_time): (Vec<&Event>, Vec<_>) = events.iter().partition(|event| event.at < event.watermark);
            late.iter().for_each(|event| model.late(event));
            let reach = lower.unwrap_or(i64::MIN)..=upper.unwrap_or(i64::MAX);
            model.join(&on_time, &on_time, None, false, |left, right| reach.contains(&(right.at - left.at)));
        });
        assert!(left_over == Totals::default() || lower.and(upper).is_none());
    });
}

#[test]
fn a_sliding_window_join_agrees_with_a_nested_loop() {
    for_many_seeds(SEEDS, |rng, delivery| {
        let size = rng.i64(1..12);
        let slide = if rng.bool() { size } else { rng.i64(size / 4 + 1..size + 3) };
        let (offset, lateness) = (rng.i64(-5..5), rng.choice([0, 0, 1, 7, 30]).unwrap());
        let join = format!(
            "kind = 'window';window = 'sliding';size = '{size}ms';slide = '{slide}ms';\
             offset = '{offset}ms';allowed-lateness = '{lateness}ms'"
        );
        let events = random_events(rng, 2, 170);
        let left_over = check((rng, delivery), (&join, 4), &events, |model, events| {
            let mut unjoined = events.to_vec();
            let starts = || (-300..400).filter(|start| (start - offset) % slide == 0);
            for (start, end) in starts().map(|start| (start, start + size)) {
                let takes = |event: &&Event| (start..end).contains(&event.at) && end - 1 + lateness > event.watermark;
                let members: Vec<_> = events.iter().copied().filter(takes).collect();
                unjoined.retain(|event| !takes(event));
                let on_time = members.partition_point(|event| end - 1 > event.watermark);
                model.join(&members[..on_time], &members[..on_time], Some((start, end)), false, |_, _| true);
                for (index, late) in members.iter().enumerate().skip(on_time) {
                    let is_new = |left: &Event, right: &Event| [left.number, right.number].contains(&late.number);
                    model.join(&members[..=index], &[late], Some((start, end)), true, is_new);
                }
            }
            // A record between windows is late only if it is itself behind the lateness.
            unjoined
                .into_iter()
                .filter(|event| event.at + lateness <= event.watermark)
                .for_each(|event| model.late(event));
        });
        assert_eq!(left_over, Totals::default());
    });
}

#[derive(Default)]
struct Session<'a> {
    events: Vec<&'a Event>,
    fresh: Vec<&'a Event>,
}

impl Session<'_> {
    fn bounds(&self, gap: i64) -> (i64, i64) {
        let times = || self.events.iter().map(|event| event.at);
        (times().min().unwrap(), times().max().unwrap() + gap)
    }

    fn fire(&mut self, model: &mut Model, offered: &mut BTreeSet<(u64, u64)>, gap: i64, at_once: bool) {
        let correction = at_once || self.fresh.len() < self.events.len();
        let is_new = |left: &Event, right: &Event| !offered.contains(&(left.number, right.number));
        model.join(&self.events, &self.fresh, Some(self.bounds(gap)), correction, is_new);
        offered.extend(self.events.iter().flat_map(|one| self.events.iter().map(|other| (one.number, other.number))));
        self.fresh.clear();
    }
}

#[test]
fn a_session_join_agrees_with_a_nested_loop() {
    for_many_seeds(SEEDS, |rng, delivery| {
        let (gap, lateness) = (rng.i64(1..7), rng.choice([0, 0, 1, 7, 30, 300]).unwrap());
        let join = format!("kind = 'window';window = 'session';gap = '{gap}ms';allowed-lateness = '{lateness}ms'");
        let events = random_events(rng, 2, 170);
        let left_over = check((rng, delivery), (&join, 4), &events, |model, events| {
            let (mut sessions, mut offered) = (Vec::<Session<'_>>::new(), BTreeSet::new());
            for event in events {
                // Sorted records give the sessions of a batch job.
                let watermark = if delivery == Delivery::Arrival { event.watermark } else { i64::MIN };
                let is_due = |session: &Session<'_>, wait| session.bounds(gap).1 - 1 + wait <= watermark;
                for session in sessions.iter_mut().filter(|session| is_due(session, 0) && !session.fresh.is_empty()) {
                    session.fire(model, &mut offered, gap, false);
                }
                sessions.retain(|session| !is_due(session, lateness));
                let mut merged = Session { events: vec![event], fresh: vec![event] };
                let touches = |(start, end)| start <= event.at + gap && event.at <= end;
                for touched in sessions.extract_if(.., |session| touches(session.bounds(gap))) {
                    merged.events.extend(touched.events);
                    merged.fresh.extend(touched.fresh);
                }
                if is_due(&merged, lateness) {
                    model.late(event);
                    continue;
                }
                if is_due(&merged, 0) {
                    merged.fire(model, &mut offered, gap, true);
                }
                sessions.push(merged);
            }
            sessions.iter_mut().for_each(|session| session.fire(model, &mut offered, gap, false));
        });
        assert_eq!(left_over, Totals::default());
    });
}

#[test]
fn a_temporal_join_agrees_with_a_nested_loop() {
    for_many_seeds(SEEDS, |rng, delivery| {
        let mut events = random_events(rng, 2, 600);
        events.iter_mut().for_each(|event| event.deletes = event.input == 1 && rng.u8(..5) == 0);
        let left_over = check((rng, delivery), ("kind = 'temporal'", 2), &events, |model, events| {
            for left in events.iter().filter(|event| event.input == 0) {
                if left.at <= left.watermark {
                    model.late(left);
                    continue;
                }
                let known = events.iter().filter(|right| right.input == 1 && right.watermark < left.at);
                let current = known.filter(|right| right.at <= left.at).max_by_key(|right| right.at);
                let pair: Vec<_> = current.filter(|right| !right.deletes).into_iter().chain([left]).copied().collect();
                model.join(&pair, &[left], None, false, |_, _| true);
            }
        });
        // Only each key's last version is left.
        assert_eq!(left_over.timers, 0);
        assert!(left_over.bytes <= left_over.keys * (24 + events[0].padding as u64), "{left_over:?}");
    });
}
