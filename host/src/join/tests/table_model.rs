//! The `regular` and `latest` joins against a nested loop that starts afresh after every record.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::harness::{self, Line};
use super::script::{Event, Judge, KEYS, TYPES, Verdict, delivered, for_many_seeds, plan, random_events};
use crate::job::{Delivery, Plan};
use crate::state::Totals;

const SEEDS: u64 = 250;
const CHANGING: [&str; 4] = [
    "format = 'debezium'",
    "format = 'debezium';id = 'id'",
    "format = 'debezium';id = 'id'",
    "format = 'debezium';id = 'id';version = 'v'",
];

type Rows = Vec<Option<u64>>;

/// What the model last made of an output key.
#[derive(Clone)]
struct Entry {
    rows: Rows,
    verdict: Verdict,
    standing: Option<(&'static str, Value)>,
}

/// One key of the join.
struct Model<'a> {
    plan: &'a Plan,
    judge: Judge,
    is_latest: bool,
    outer: [bool; 2],
    ttl: Option<i64>,
    /// By input and id, the last record that counted, which may be a delete, and its expiry.
    newest: BTreeMap<(usize, String), (&'a Event, i64)>,
    entries: BTreeMap<String, Entry>,
    /// By output and key: each row in turn, and null for a retraction.
    histories: BTreeMap<(String, String), Vec<Value>>,
    dead_letters: usize,
}

impl<'a> Model<'a> {
    fn appends(&self, input: usize) -> bool {
        !self.is_latest && !self.plan.inputs[input].format.is_change_stream()
    }

    fn id(&self, event: &Event) -> String {
        if self.appends(event.input) { format!("#{}", event.number) } else { event.id.clone() }
    }

    fn apply(&mut self, event: &'a Event) {
        let time = event.at.max(event.watermark);
        let mut expires = self.ttl.map_or(i64::MAX, |ttl| time + ttl);
        self.newest.retain(|_, (_, expires)| *expires > time);
        let lives = |number: &u64| self.newest.values().any(|(event, _)| event.number == *number);
        self.entries.retain(|_, entry| entry.rows.iter().flatten().all(lives));
        if self.is_latest {
            expires = self.newest.values().map(|(_, expires)| *expires).fold(expires, i64::max);
            self.newest.values_mut().for_each(|known| known.1 = expires);
        }
        let rank = |event: &Event| match event.version {
            Some(version) => version.into(),
            None if self.plan.inputs[event.input].format.is_change_stream() => event.number as i64,
            None => event.at,
        };
        let row = (event.input, self.id(event));
        if self.newest.get(&row).is_none_or(|(known, _)| rank(known) <= rank(event)) {
            self.newest.insert(row, (event, expires));
            self.recompute(event);
        }
    }

    /// The matches that are not rejected, and the outer rows of rows without one.
    fn combinations(&self) -> Vec<Vec<Option<&'a Event>>> {
        let living = || self.newest.values().map(|(event, _)| *event).filter(|event| !event.deletes);
        let mut all = vec![Vec::new()];
        for input in 0..self.plan.inputs.len() {
            let mut rows: Vec<_> = living().filter(|event| event.input == input).map(Some).collect();
            if rows.is_empty() && self.is_latest && self.outer[0] && input > 0 {
                rows.push(None);
            }
            all = all.iter().flat_map(|start| rows.iter().map(move |row| [start, &[*row][..]].concat())).collect();
        }
        all.retain(|rows| is_match(rows) && self.judge.verdict(&numbers(rows)) != Verdict::Reject);
        for event in living().filter(|event| self.outer.get(event.input) == Some(&true)) {
            if !all.iter().any(|rows| rows[event.input].is_some_and(|row| row.number == event.number)) {
                all.push((0..self.plan.inputs.len()).map(|input| (input == event.input).then_some(event)).collect());
            }
        }
        all
    }

    fn output_key(&self, key: &str, rows: &[Option<&Event>]) -> String {
        let keyed = rows.iter().zip(&self.plan.inputs).filter(|(_, input)| !self.is_latest || input.id.is_some());
        let ids: Vec<_> = keyed.map(|(row, _)| row.map(|row| self.id(row))).collect();
        if ids.is_empty() { key.to_owned() } else { json!([vec![Some(key.to_owned())], ids].concat()).to_string() }
    }

    fn recompute(&mut self, event: &Event) {
        let mut entries = BTreeMap::new();
        for combination in self.combinations() {
            let (key, rows) = (self.output_key(event.key, &combination), numbers(&combination));
            let (verdict, old) = (self.judge.verdict(&rows), self.entries.get(&key));
            let standing = match (old, verdict) {
                (Some(old), _) if old.rows == rows => old.standing.clone(),
                (_, Verdict::To(output)) => Some((output, self.judge.row(&rows, None, false))),
                (_, Verdict::Reject) => None,
                (_, Verdict::Fail) => {
                    self.dead_letters += 1;
                    let may_stand = |old: &&Entry| if is_match(&rows) { !event.deletes } else { !is_match(&old.rows) };
                    old.filter(may_stand).and_then(|old| old.standing.clone())
                }
            };
            entries.insert(key, Entry { rows, verdict, standing });
        }
        let standing = |entries: &BTreeMap<String, Entry>, key: &String| entries.get(key)?.standing.clone();
        let mut tell =
            |output: &str, key: &String, row| self.histories.entry((output.into(), key.clone())).or_default().push(row);
        for (key, old) in &self.entries {
            let output = |standing: Option<(&'static str, Value)>| standing.map(|(output, _)| output);
            if let Some(old) = output(old.standing.clone()).filter(|old| Some(*old) != output(standing(&entries, key)))
            {
                tell(old, key, Value::Null);
            }
        }
        for (key, new) in
            entries.iter().filter(|(key, new)| self.entries.get(*key).is_none_or(|old| old.rows != new.rows))
        {
            if let (Verdict::To(_), Some((output, row))) = (new.verdict, &new.standing) {
                tell(output, key, row.clone());
            }
        }
        self.entries = entries;
    }
}

fn is_match<T>(rows: &[Option<T>]) -> bool {
    rows.iter().flatten().count() > 1
}

fn numbers(rows: &[Option<&Event>]) -> Rows {
    rows.iter().map(|row| row.map(|event| event.number)).collect()
}

/// Each output key's rows and retractions. A key with a serial number in it is matched up with the
/// model's by its first row, and must then stay that row's.
fn histories(
    lines: &[Line],
    expected: &BTreeMap<(String, String), Vec<Value>>,
    has_plugin: bool,
) -> Vec<(String, Vec<Value>)> {
    let mut histories = BTreeMap::<_, Vec<Value>>::new();
    for line in lines {
        let history = histories.entry((line.output.clone(), line.key.clone())).or_default();
        if line.retracts {
            assert_eq!(&line.row, if has_plugin { &Value::Null } else { history.last().unwrap() });
        }
        history.push(if line.retracts { Value::Null } else { line.row.clone() });
    }
    if !expected.keys().any(|(_, key)| key.contains('#')) {
        assert_eq!(histories.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
    }
    unkeyed(histories)
}

fn unkeyed(histories: BTreeMap<(String, String), Vec<Value>>) -> Vec<(String, Vec<Value>)> {
    let mut list: Vec<_> = histories.into_iter().map(|((output, _), history)| (output, history)).collect();
    list.sort_by_cached_key(|entry| json!(entry).to_string());
    list
}

fn check(rng: &mut Rng, delivery: Delivery, is_latest: bool, inputs: &[&str]) {
    let (judge, (sides, outer)) = (Judge::random(rng), TYPES[rng.usize(..if is_latest { 2 } else { 4 })]);
    // Rows that expire one by one have no history-free model in an outer join, or out of order.
    let may_expire = is_latest || sides == "inner" && delivery == Delivery::EventTime;
    let ttl = Some(rng.i64(1..30)).filter(|_| may_expire && rng.bool());
    let ttl_option = ttl.map_or(String::new(), |ttl| format!("ttl = '{ttl}ms'"));
    let join = format!("kind = '{}';type = '{sides}';{ttl_option}", if is_latest { "latest" } else { "regular" });
    let plan = plan(delivery, &join, inputs);

    let (mut events, ids) = (random_events(rng, inputs.len(), 70), rng.choice([1, 2, 6]).unwrap());
    let ids = if inputs.len() > 3 { ids.min(2) } else { ids };
    for event in &mut events {
        let input = &plan.inputs[event.input];
        event.id = input.id.as_ref().map_or(String::new(), |_| rng.u8(..ids).to_string());
        event.deletes = input.format.is_change_stream() && rng.u8(..4) == 0;
        event.version = input.version.as_ref().map(|_| event.number as u8 / 4 + rng.u8(..4));
    }
    let (delivered, mut expected, mut dead_letters) = (delivered(&events, delivery), BTreeMap::new(), 0);
    for key in KEYS {
        let (newest, entries, histories) = Default::default();
        let mut model = Model { plan: &plan, judge, is_latest, outer, ttl, newest, entries, histories, dead_letters };
        delivered.iter().filter(|event| event.key == key).for_each(|event| model.apply(event));
        expected.append(&mut model.histories);
        dead_letters = model.dead_letters;
    }

    let mut outcome = harness::run(&plan, judge, &events, rng);
    if !is_latest && sides == "inner" && inputs == ["", ""] {
        // Nothing is ever retracted, so rows go out under the join key.
        assert!(outcome.lines.iter().all(|line| KEYS.contains(&&*line.key)));
        outcome.lines.iter_mut().for_each(|line| line.key = line.row.to_string());
    }
    assert_eq!(histories(&outcome.lines, &expected, judge.0.is_some()), unkeyed(expected), "{join} {inputs:?}");
    assert_eq!(outcome.dead_letters, dead_letters);
    assert!(ttl.is_none() || outcome.left_over == Totals::default());
    let mut versions = BTreeMap::new();
    for line in outcome.lines.iter().filter(|_| is_latest) {
        assert!(versions.insert((&line.output, &line.key), line.version.unwrap()) < line.version);
    }
}

#[test]
fn a_regular_join_agrees_with_a_nested_loop() {
    for_many_seeds(SEEDS, |rng, delivery| {
        let inputs = [(); 2].map(|()| if rng.bool() { "" } else { rng.choice(CHANGING).unwrap() });
        check(rng, delivery, false, &inputs);
    });
}

#[test]
fn a_latest_join_agrees_with_a_nested_loop() {
    for_many_seeds(SEEDS, |rng, delivery| {
        let count = rng.choice([2, 2, 3, 3, 3, 5]).unwrap();
        let mut input = |_| if rng.bool() { rng.choice(CHANGING) } else { rng.choice(["", "id = 'id'"]) }.unwrap();
        let inputs: Vec<_> = (0..count).map(&mut input).collect();
        check(rng, delivery, true, &inputs);
    });
}

#[test]
fn rows_that_expire_singly_leave_no_state_and_no_stray_retraction() {
    for_many_seeds(SEEDS / 4, |rng, delivery| {
        let join = format!("kind = 'regular';type = '{}';ttl = '{}ms'", rng.choice(TYPES).unwrap().0, rng.u8(1..30));
        let mut events = random_events(rng, 2, 200);
        events.iter_mut().for_each(|event| (event.id, event.deletes) = (rng.u8(..90).to_string(), rng.u8(..4) == 0));
        if events.len() < 200 {
            events.iter_mut().for_each(|event| event.id.truncate(1));
        }
        let outcome = harness::run(&plan(delivery, &join, &[CHANGING[1]; 2]), Judge::random(rng), &events, rng);
        assert_eq!(outcome.left_over, Totals::default());
        let mut stands = BTreeMap::new();
        for line in &outcome.lines {
            let stood = stands.insert((&line.output, &line.key), !line.retracts);
            assert!(!line.retracts || stood == Some(true), "{line:?}");
        }
    });
}
