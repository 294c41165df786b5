//! A seeded simulation. The real reader, coordinator, shard tasks, state and commit code run on a fake
//! source, store, scheduler and clock, crash at every step of a commit, and must end with the rows that a naive model gives.

mod fakes;
mod machine;
mod model;
mod rule;
mod scenario;

use std::collections::BTreeSet;

use machine::{Crash, simulate};
use scenario::Scenario;

fn agrees_with_the_model(seeds: impl Iterator<Item = u64>) {
    let mut crashes = BTreeSet::new();
    for seed in seeds {
        let scenario = Scenario::generate(seed);
        let outcome = simulate(&scenario).unwrap_or_else(|error| panic!("seed {seed}: {error:#}"));
        assert_eq!(outcome.rows, model::expected(&scenario), "seed {seed}");
        crashes.extend(outcome.crashes);
    }
    assert_eq!(crashes, Crash::ALL.into(), "every kind of crash must have happened");
}

#[test]
fn crashes_change_no_output() {
    // It rescales while one shard has a backlog and has yet to do anything.
    const UNSTARTED_SHARD: u64 = 3605;
    agrees_with_the_model((0..150).chain([UNSTARTED_SHARD]));
}

#[test]
fn a_seed_replays_exactly() {
    for scenario in (0..20).map(Scenario::generate) {
        assert_eq!(simulate(&scenario).unwrap(), simulate(&scenario).unwrap(), "seed {}", scenario.seed);
    }
}

#[test]
#[ignore = "the long form: make simulation"]
fn ten_thousand_seeds() {
    agrees_with_the_model(0..10_000);
}
