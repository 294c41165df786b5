//! Runs a join on a shard, calmly or through commits, evictions and crashes.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::Value;

use super::script::{Event, Judge, KEYS};
use crate::job::{Delivery, Plan};
use crate::join;
use crate::model::{Batch, Item, Payload, Row, ShardId, Timestamp};
use crate::shard::{Rule, Settings, Shard, ShardCheckpoint, Slice};
use crate::state::layout::RowKey;
use crate::state::{Direction, MemoryStore, Store, Totals, layout};

pub const NOW: Timestamp = Timestamp(1_000_000);

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub output: String,
    pub key: String,
    /// The row or, for a retraction, what it shows of the withdrawn one.
    pub row: Value,
    pub retracts: bool,
    pub version: Option<u64>,
}

impl Line {
    fn of(row: Row<'_>) -> Self {
        let (retracts, value) = match row.payload {
            Payload::Value(value) => (false, value),
            Payload::Retraction(withdrawn) => (true, withdrawn.unwrap_or(b"null")),
        };
        let header = row.headers.iter().find(|(name, _)| name == "mortise-row-version");
        Self {
            output: row.output.to_owned(),
            key: String::from_utf8(row.key.unwrap().to_vec()).unwrap(),
            row: serde_json::from_slice(value).unwrap(),
            retracts,
            version: header.map(|(_, digits)| serde_json::from_slice(digits.as_ref().unwrap()).unwrap()),
        }
    }
}

/// All that was committed.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub lines: Vec<Line>,
    pub dead_letters: usize,
    pub left_over: Totals,
}

pub struct Harness {
    plan: Plan,
    judge: Judge,
    store: Arc<dyn Store>,
    pub shard: Shard,
    pub rule: Box<dyn Rule>,
    pub outcome: Outcome,
}

impl Harness {
    pub fn new(plan: &Plan, judge: Judge) -> Self {
        Self::on(Arc::new(MemoryStore::default()), plan, judge)
    }

    pub fn on(store: Arc<dyn Store>, plan: &Plan, judge: Judge) -> Self {
        let shard = Shard::recover(ShardId(0), store.clone(), Settings::of(plan)).unwrap();
        let rule = join::rule(plan, judge.merge());
        Self { plan: plan.clone(), judge, store, shard, rule, outcome: Outcome::default() }
    }

    pub fn crash(&mut self) {
        let outcome = std::mem::take(&mut self.outcome);
        *self = Self { outcome, ..Self::on(self.store.clone(), &self.plan, self.judge) };
    }

    /// Does the reader's part, then leaves the watermark at `closing`.
    pub fn push(&mut self, events: &[Event], closing: i64) {
        let mut items = Vec::new();
        let passes =
            |event: &&Event| self.plan.delivery == Delivery::Arrival || event.at > event.watermark || event.snapshot;
        for event in events.iter().filter(passes) {
            event.with_record(|record| Item::Record(*record).encode(Timestamp(event.watermark), &mut items));
        }
        let steps = events.iter().map(|event| event.watermark).chain([closing]).map(Timestamp).collect();
        self.shard.push(Batch { items, steps });
    }

    /// Makes the checkpoint's state durable, and ignores its rows.
    pub fn write(&mut self, checkpoint: &ShardCheckpoint) {
        self.store.write(&[&checkpoint.changes], false).unwrap();
        self.shard.state().written(checkpoint.epoch);
    }

    fn commit(&mut self, checkpoint: &ShardCheckpoint) {
        self.write(checkpoint);
        self.outcome.lines.extend(checkpoint.outputs.iter().map(Line::of));
        self.outcome.dead_letters += checkpoint.dead_letters.len();
        self.outcome.left_over = checkpoint.progress.totals.clone();
    }

    /// Works through the records, commits, and gives the lines that this added.
    pub fn feed(&mut self, events: &[Event], closing: i64) -> &[Line] {
        let earlier = self.outcome.lines.len();
        self.push(events, closing);
        self.shard.run(&mut *self.rule, NOW, &mut |_| false).unwrap();
        let checkpoint = self.shard.checkpoint();
        self.commit(&checkpoint);
        &self.outcome.lines[earlier..]
    }

    /// As [`Self::feed`] to the end of time, with every disturbance that a shard must withstand.
    fn feed_roughly(&mut self, events: &[Event], rng: &mut Rng) {
        let patience = rng.choice([2, 5, 40]).unwrap();
        // How many records the shard has been given. The end of the input counts as one more.
        let (mut given, mut committed, mut in_flight) = (0, 0, None::<(ShardCheckpoint, usize)>);
        loop {
            if given <= events.len() && rng.bool() {
                let end = (given + rng.usize(1..12)).min(events.len());
                let closing = events.get(end).map_or(i64::MAX, |next| next.watermark);
                self.push(&events[given..end], closing);
                given = end + usize::from(end == events.len());
            }
            let slice = self.shard.run(&mut *self.rule, NOW, &mut |_| rng.u32(..patience) == 0).unwrap();
            let done = slice == Slice::Finished && given > events.len();
            if let Some((checkpoint, position)) = in_flight.take_if(|_| done || rng.bool()) {
                self.commit(&checkpoint);
                committed = position;
            }
            match rng.u8(..8) {
                _ if done => break,
                0 => {
                    self.crash();
                    (given, in_flight) = (committed, None);
                }
                1 => self.shard.state().shrink_to(0),
                2..5 if in_flight.is_none() => in_flight = Some((self.shard.checkpoint(), given)),
                _ => {}
            }
        }
        self.feed(&[], i64::MAX);
    }

    fn stored_rows_of_keys(&self) -> usize {
        let mut rows = 0;
        let mut count = |key: &[u8], _: &[u8]| {
            rows += usize::from(RowKey::parse(key).unwrap().owner().unwrap().is_some());
            true
        };
        self.store.scan(&[], layout::STORE_END, Direction::Ascending, &mut count).unwrap();
        rows
    }
}

/// Runs the records to the end of time twice, calmly and roughly, and checks that both runs agree.
pub fn run(plan: &Plan, judge: Judge, events: &[Event], rng: &mut Rng) -> Outcome {
    let (mut calm, mut rough) = (Harness::new(plan, judge), Harness::new(plan, judge));
    calm.feed(events, i64::MAX);
    rough.feed_roughly(events, rng);
    assert_eq!(rough.stored_rows_of_keys() == 0, rough.outcome.left_over == Totals::default());
    // Keys that are due together take turns in any order, and draw their numbers as they go.
    assert_eq!(rough.outcome.lines.len(), calm.outcome.lines.len());
    assert_eq!(rough.outcome.dead_letters, calm.outcome.dead_letters);
    let story = |outcome: &Outcome, key: &str| -> Vec<_> {
        let lines = outcome.lines.iter().filter(|line| line.key.contains(key));
        lines.map(|line| (line.output.clone(), line.row.clone(), line.retracts)).collect()
    };
    for key in KEYS {
        assert_eq!(story(&rough.outcome, key), story(&calm.outcome, key));
    }
    rough.outcome
}
