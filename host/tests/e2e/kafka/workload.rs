//! Seeded orders and payments, whose right results are known from how they were made.

use std::collections::HashMap;
use std::ops::Range;

use rdkafka::producer::BaseRecord;

use super::*;
use crate::support::Sender;

pub const OUTPUTS: [&str; 3] = ["main", "timeout", "unmatched"];
pub const DISORDER: &str = "out-of-order = \"1s\"";
const PARTITIONS: i32 = 3;
const TIMEOUT: i64 = 10_000;

pub fn job(broker: &Broker) -> Job<'_> {
    Job::orders(broker, PARTITIONS).with("delivery = \"event-time\"").with_inputs(DISORDER)
}

pub fn bounded() -> String {
    format!("{DISORDER}\n{BOUNDED}")
}

pub struct Record {
    pub input: &'static str,
    pub line: String,
    /// Unrelated to the key, so that the inputs are not co-partitioned.
    partition: i32,
    written_at: i64,
}

pub struct Workload {
    /// In the order of writing, which is up to a second out of order.
    pub records: Vec<Record>,
    expected: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Tally {
    pub lost: usize,
    pub duplicated: usize,
    /// Rows that an undisturbed run would not have given at all.
    pub wrong: usize,
}

impl Workload {
    pub fn new(records: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut workload = Self { records: Vec::new(), expected: Vec::new() };
        let mut created = START;
        while workload.records.len() < records {
            created += 20;
            let id = format!("o{}", workload.records.len());
            let paid = (random.u8(..5) > 0).then(|| created + random.i64(1..TIMEOUT + TIMEOUT / 4));
            let written =
                [Some(("orders", order(&id, created), created)), paid.map(|at| ("payments", payment(&id, at), at))];
            for (input, row, time) in written.into_iter().flatten() {
                let (partition, written_at) = (random.i32(0..PARTITIONS), time + random.i64(0..1000));
                workload.records.push(Record { input, line: row.to_string(), partition, written_at });
            }
            let deadline = created + TIMEOUT;
            match paid {
                Some(at) if at <= deadline => workload.expected.push(format!("main {id} {at}")),
                Some(at) => {
                    workload.expected.extend([format!("timeout {id} {deadline}"), format!("unmatched {id} {at}")])
                }
                None => workload.expected.push(format!("timeout {id} {deadline}")),
            }
        }
        workload.records.sort_by_key(|record| record.written_at);
        workload
    }

    pub fn send(&self, job: &Job<'_>, sender: &Sender, range: Range<usize>) {
        let [orders, payments] = ["orders", "payments"].map(|input| job.topic(input));
        for record in &self.records[range] {
            let topic = if record.input == "orders" { &orders } else { &payments };
            sender.send(BaseRecord::to(topic).partition(record.partition).payload(record.line.as_bytes()));
        }
        sender.flush();
    }

    /// Compares what a `read_committed` reader sees with the right result.
    pub fn tally(&self, job: &Job<'_>) -> Tally {
        let mut seen: HashMap<_, _> = self.expected.iter().map(|row| (row.as_str(), 0_usize)).collect();
        let mut wrong = job.rows("late").len() + job.rows("dead-letter").len();
        for output in OUTPUTS {
            for row in show(&job.rows(output), &["order_id", "at"]) {
                match seen.get_mut(format!("{output} {row}").as_str()) {
                    Some(count) => *count += 1,
                    None => wrong += 1,
                }
            }
        }
        let lost = seen.values().filter(|count| **count == 0).count();
        Tally { lost, duplicated: seen.values().map(|count| count.saturating_sub(1)).sum(), wrong }
    }
}
