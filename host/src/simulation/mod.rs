//! A seeded simulation. The real reader, coordinator, shard tasks, state and commit code run on a fake
//! source, store, scheduler and clock, crash at every step of a commit, and must end with the rows that a naive model gives.

mod fakes;
mod machine;
mod model;
mod rule;
mod scenario;
mod stream_graphs;
mod table_graphs;

use std::collections::{BTreeMap, BTreeSet};

use crate::job::{self, Plan, Trust};
use crate::model::PartitionId;
use crate::shard::Rule;
use machine::{Crash, simulate};
use scenario::Scenario;

/// The lines of each output's file.
type Lines = BTreeMap<&'static str, Vec<String>>;

/// A job and its input.
struct Workload {
    seed: u64,
    /// Without `shards`, which is one of those below at each start from nothing or from a savepoint.
    job_file: String,
    shards: &'static [u16],
    partitions: Vec<(PartitionId, Vec<String>)>,
    /// Partitions may overtake each other without changing the result.
    may_overtake: bool,
    /// The rule of every stage that is no join.
    plugin: fn() -> Box<dyn Rule>,
}

impl Workload {
    fn plan(&self, shards: u16) -> Plan {
        let context = job::Context { file: "job.toml".into(), trust: Trust::Operator };
        job::parse(&format!("shards = {shards}\n{}", self.job_file), &context)
            .unwrap_or_else(|error| panic!("{error:#}\n{}", self.job_file))
    }
}

/// `check` gets a seed, and a way to run the workload that it makes of that.
fn with_every_crash(seeds: impl Iterator<Item = u64>, check: impl Fn(u64, &mut dyn FnMut(&Workload) -> Lines)) {
    let mut crashes = BTreeSet::new();
    for seed in seeds {
        check(seed, &mut |workload| {
            let outcome =
                simulate(workload).unwrap_or_else(|error| panic!("seed {seed}: {error:#}\n{}", workload.job_file));
            crashes.extend(outcome.crashes);
            outcome.lines
        });
    }
    assert_eq!(crashes, Crash::ALL.into(), "every kind of crash must have happened");
}

fn agrees_with_the_model(seeds: impl Iterator<Item = u64>) {
    with_every_crash(seeds, |seed, run| {
        let scenario = Scenario::generate(seed);
        assert_eq!(scenario::rows_by_key(&run(&scenario.workload())), model::expected(&scenario), "seed {seed}");
    });
}

#[test]
fn crashes_change_no_output() {
    // It rescales while one shard has a backlog and has yet to do anything.
    const UNSTARTED_SHARD: u64 = 3605;
    // It rescales between a call that sets a timer in the past and that timer, while another shard is behind.
    const OVERDUE_TIMER: u64 = 2667;
    agrees_with_the_model((0..150).chain([UNSTARTED_SHARD, OVERDUE_TIMER]));
}

#[test]
fn a_seed_replays_exactly() {
    for scenario in (0..20).map(|seed| Scenario::generate(seed).workload()) {
        assert_eq!(simulate(&scenario).unwrap(), simulate(&scenario).unwrap(), "seed {}", scenario.seed);
    }
}

#[test]
#[ignore = "the long form: make simulation"]
fn a_hundred_thousand_seeds() {
    const THREADS: usize = 16;
    std::thread::scope(|scope| {
        for first in 0..THREADS as u64 {
            scope.spawn(move || agrees_with_the_model((first..100_000).step_by(THREADS)));
        }
    });
}

#[test]
fn graphs_of_changing_tables_end_in_the_batch_result() {
    with_every_crash(0..60, table_graphs::check);
}

#[test]
fn graphs_of_timed_streams_lose_no_row_to_lateness() {
    with_every_crash(0..60, stream_graphs::check);
}

#[test]
#[ignore = "the long form: make simulation"]
fn two_thousand_graphs_of_tables() {
    with_every_crash(0..2000, table_graphs::check);
}

#[test]
#[ignore = "the long form: make simulation"]
fn two_thousand_graphs_of_streams() {
    with_every_crash(0..2000, stream_graphs::check);
}
