//! A random job and its input.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rule::OnShard;
use super::{Lines, Workload};
use crate::model::{InputId, PartitionId};

/// Each output's rows by key, in order.
pub type Rows = BTreeMap<(String, String), Vec<String>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub key: String,
    pub at: i64,
    pub action: u8,
    pub amount: i64,
}

pub struct Scenario {
    pub seed: u64,
    pub event_time_delivery: bool,
    pub out_of_order: i64,
    pub partitions: Vec<(PartitionId, Vec<Event>)>,
}

impl Scenario {
    pub fn generate(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let (event_time_delivery, out_of_order, keys) = (random.bool(), random.i64(0..12), random.u8(1..12));
        let partition = |(input, number)| {
            let mut time = random.i64(0..30);
            let events = (0..random.usize(0..70)).map(|_| {
                time += random.i64(0..6);
                let (key, at) = (format!("k{}", random.u8(..keys)), time - random.i64(0..14));
                Event { key, at, action: random.u8(..super::rule::ACTIONS), amount: random.i64(-10..50) }
            });
            (PartitionId { input: InputId(input), number }, events.collect())
        };
        Self { seed, event_time_delivery, out_of_order, partitions: [(0, 0), (0, 1), (1, 0)].map(partition).into() }
    }

    pub fn workload(&self) -> Workload {
        let delivery = if self.event_time_delivery { "event-time" } else { "arrival" };
        let mut text = format!("delivery = '{delivery}'\n[plugin]\n");
        for name in ["left", "right"] {
            let source = format!("name = '{name}'\nfile = '{name}.jsonl'\nkey = 'key'\ntimestamp = 'at'");
            writeln!(text, "[[input]]\n{source}\nout-of-order = '{}ms'", self.out_of_order).unwrap();
        }
        let lines = |events: &[Event]| events.iter().map(|event| serde_json::to_string(event).unwrap()).collect();
        Workload {
            seed: self.seed,
            job_file: text,
            shards: &[1, 2, 3, 4],
            partitions: self.partitions.iter().map(|(id, events)| (*id, lines(events))).collect(),
            may_overtake: self.event_time_delivery,
            plugin: || Box::new(OnShard),
        }
    }
}

pub fn rows_by_key(lines: &Lines) -> Rows {
    let mut rows = Rows::new();
    for (output, line) in lines.iter().flat_map(|(output, lines)| lines.iter().map(move |line| (output, line))) {
        let row: Value = serde_json::from_str(line).unwrap();
        let [key, text] = ["key", "text"].map(|name| row[name].as_str().unwrap_or_default().to_owned());
        rows.entry(((*output).to_owned(), key)).or_default().push(text);
    }
    rows
}
