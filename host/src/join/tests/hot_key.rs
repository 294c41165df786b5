//! One key with very many rows. Cost is counted in rows read from the store, with nothing cached.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::harness::{Harness, NOW};
use super::script::{Event, Judge, event, plan};
use crate::job::Delivery;
use crate::shard::Slice;
use crate::state::CountingStore;

const ROWS: i64 = 50_000;
const MILLION: i64 = 1_000_000;
/// A few pages.
const MAX_READS: usize = 600;
const COMMIT_BYTES: usize = 4 << 20;

struct HotKey {
    store: Arc<CountingStore>,
    harness: Harness,
}

impl HotKey {
    /// The right input has a row at each millisecond from 0, with that as its id.
    fn new(rows: i64, join: &str, right: &str) -> Self {
        let store = Arc::new(CountingStore::default());
        let harness = Harness::on(store.clone(), &plan(Delivery::Arrival, join, &["", right]), Judge::NONE);
        let mut hot = Self { store, harness };
        for first in (0..rows).step_by(10_000) {
            let events: Vec<_> = (first..first + 10_000).map(|at| event(at as u64, 1, at).id(at)).collect();
            assert_eq!(hot.work_in_commits(&events, i64::MIN), 0);
        }
        hot
    }

    /// Commits as a worker would, checks that no commit and no cache swells, and counts the rows.
    fn work_in_commits(&mut self, events: &[Event], closing: i64) -> usize {
        self.harness.push(events, closing);
        let mut rows = 0;
        loop {
            let slice =
                self.harness.shard.run(&mut *self.harness.rule, NOW, &mut |pending| pending > COMMIT_BYTES).unwrap();
            assert!(self.harness.shard.pending_bytes() < 2 * COMMIT_BYTES);
            assert!(self.harness.shard.state().memory() < 16 * COMMIT_BYTES);
            let checkpoint = self.harness.shard.checkpoint();
            self.harness.write(&checkpoint);
            self.harness.shard.state().shrink_to(COMMIT_BYTES);
            rows += checkpoint.outputs.len();
            if slice == Slice::Finished {
                return rows;
            }
        }
    }

    #[track_caller]
    fn is_cheap(&mut self, event: Event, closing: i64, lines: usize) {
        self.harness.crash();
        self.store.rows_read.store(0, Relaxed);
        assert_eq!(self.harness.feed(&[event], closing).len(), lines);
        let reads = self.store.rows_read.load(Relaxed);
        assert!(reads <= MAX_READS, "{reads} rows were read");
    }
}

#[test]
fn an_interval_join_reads_only_its_range() {
    let mut hot = HotKey::new(ROWS, "kind = 'interval';type = 'full';lower = '0ms';upper = '4ms'", "");
    hot.is_cheap(event(0, 0, ROWS / 2), i64::MIN, 5);
    hot.is_cheap(event(0, 1, ROWS / 2), i64::MIN, 1);
    hot.is_cheap(event(0, 0, -100), 3, 4);
}

#[test]
fn a_window_join_reads_only_the_window_that_fires() {
    let join = "kind = 'window';type = 'full';window = 'sliding';size = '4ms';slide = '2ms';allowed-lateness = '1s'";
    let mut hot = HotKey::new(ROWS, join, "");
    hot.is_cheap(event(0, 0, 0), 3, 2 + 4);
    hot.is_cheap(event(0, 0, 3).under(3), 3, 4);
}

#[test]
fn a_late_record_does_not_revisit_its_session() {
    let mut hot = HotKey::new(ROWS, "kind = 'window';window = 'session';gap = '1s';allowed-lateness = '1h'", "");
    hot.is_cheap(event(0, 1, ROWS / 2), i64::MIN, 0);
    assert_eq!(hot.work_in_commits(&[], 2 * ROWS), 0);
    hot.is_cheap(event(0, 1, ROWS / 2).under(2 * ROWS), 2 * ROWS, 0);
}

#[test]
fn a_regular_join_skips_expired_rows() {
    let mut hot = HotKey::new(ROWS, "kind = 'regular';type = 'left';ttl = '1h'", "");
    hot.is_cheap(event(0, 1, 5), i64::MIN, 0);
    assert_eq!(hot.work_in_commits(&[event(0, 0, 0)], i64::MIN), ROWS as usize + 1);
    hot.is_cheap(event(0, 1, 5), i64::MIN, 1);
    hot.is_cheap(event(0, 0, 3_600_000 + ROWS - 4), i64::MIN, 3);
}

#[test]
fn a_latest_join_pages_a_million_matches_and_touches_only_the_changed_row() {
    let mut hot = HotKey::new(MILLION, "kind = 'latest';type = 'left';ttl = '1h'", "format = 'debezium';id = 'id'");
    assert_eq!(hot.work_in_commits(&[event(0, 0, 0)], i64::MIN), MILLION as usize);
    hot.is_cheap(event(0, 1, 0).id(MILLION / 2), i64::MIN, 1);
    hot.is_cheap(event(0, 1, 0).id(MILLION / 2).delete(), i64::MIN, 1);
    hot.is_cheap(event(0, 1, 0).id("new"), i64::MIN, 1);
}
