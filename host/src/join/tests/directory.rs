use std::sync::Arc;

use super::harness::NOW;
use super::script::{Event, event, plan};
use crate::job::{Delivery, Plan};
use crate::join::RowDirectory;
use crate::model::{ShardId, Timestamp};
use crate::state::{KeyedState, MemoryStore, Totals};

const CHANGING: &str = "format = 'debezium';id = 'id'";

struct Stage(Plan, KeyedState);

impl Stage {
    fn new(join: &str, inputs: &[&str]) -> Self {
        let state = KeyedState::new(ShardId::CONTROL, Arc::new(MemoryStore::default()), Totals::default());
        Self(plan(Delivery::Arrival, join, inputs), state)
    }

    /// `+key` for each row that comes out, and `-key` for each delete. An empty key is none.
    fn route(&mut self, key: &'static str, event: Event) -> String {
        let mut routed = String::new();
        Event { key, ..event }.with_record(|record| {
            for record in RowDirectory::route(&mut self.1, &self.0, record, !key.is_empty()).unwrap().records(record) {
                routed.push(if record.value.is_some() { '+' } else { '-' });
                routed.push_str(str::from_utf8(record.key).unwrap());
            }
        });
        routed
    }

    /// Gives how many entries are left.
    fn maintain(&mut self, watermarks: impl IntoIterator<Item = i64>) -> u64 {
        for watermark in watermarks {
            assert!(!RowDirectory::maintain(&mut self.1, &self.0, Timestamp(watermark), NOW).unwrap());
        }
        self.1.totals().keys
    }
}

fn row() -> Event {
    event(0, 0, 0).id(1)
}

#[test]
fn it_is_needed_only_where_a_change_can_miss_its_row() {
    for (join, input, needed) in [
        ("kind = 'latest'", CHANGING, [false, true]),
        ("kind = 'latest';ttl = '1d'", CHANGING, [true, true]),
        ("kind = 'regular';ttl = '1d'", CHANGING, [false, true]),
        ("kind = 'latest';ttl = '1d'", "id = 'id'", [false, false]),
        ("kind = 'latest'", "format = 'debezium'", [false, false]),
        ("kind = 'latest'", "format = 'debezium';id = ['k', 'line']", [false, false]),
        ("kind = 'latest'", "format = 'upsert';id = ['k', 'line']", [false, true]),
        ("kind = 'temporal'", CHANGING, [false, true]),
        ("kind = 'interval';lower = '0s'", CHANGING, [false, false]),
    ] {
        let plan = plan(Delivery::Arrival, join, &["", input]);
        assert_eq!([0, 1].map(|index| RowDirectory::is_needed(&plan, &plan.inputs[index])), needed, "{join} {input}");
    }
}

#[test]
fn a_row_leaves_its_old_key() {
    let mut stage = Stage::new("kind = 'latest'", &[CHANGING, CHANGING]);
    assert_eq!(["a", "a", "b", "", "a"].map(|key| stage.route(key, row())), ["+a", "+a", "-a+b", "-b", "+a"]);
    assert_eq!(stage.route("c", Event { input: 1, ..row() }), "+c");
    assert_eq!(stage.route("", row().delete()), "-a");
    assert_eq!(stage.route("", row().delete()), "");
    assert_eq!(stage.route("placeholder", Event { input: 1, ..row().delete() }), "-c");
    assert_eq!(stage.maintain([]), 0);
}

#[test]
fn a_stale_version_neither_moves_nor_revives_a_row() {
    let mut stage = Stage::new("kind = 'latest'", &["format = 'debezium';id = 'id';version = 'v'", ""]);
    let version = |version| Event { version: Some(version), ..row() };
    assert_eq!([stage.route("a", version(5)), stage.route("b", version(4))], ["+a", ""]);
    assert_eq!(stage.route("", row().delete()), "-a");
    assert_eq!([stage.route("b", version(5)), stage.route("b", version(6))], ["", "+b"]);
}

#[test]
fn a_rule_gets_no_stale_version_either() {
    let mut stage = Stage::new("kind = 'latest'", &["format = 'debezium';version = 'v'", ""]);
    stage.0.join = None;
    assert!(RowDirectory::is_needed(&stage.0, &stage.0.inputs[0]));
    let mut route = |key, version| stage.route(key, Event { version: Some(version), ..event(0, 0, 0) });
    assert_eq!([route("a", 5), route("a", 4), route("b", 4), route("a", 6)], ["+a", "", "+b", "+a"]);
}

#[test]
fn a_listing_outlives_its_row_and_then_goes() {
    let mut stage = Stage::new("kind = 'regular';ttl = '100ms'", &[CHANGING, ""]);
    stage.route("a", row());
    stage.route("a", Event { snapshot: true, ..row().id(2) });
    assert_eq!([stage.maintain(0..100), stage.maintain(100..=200)], [2, 1]);
    assert_eq!([stage.maintain([NOW.0 + 99]), stage.maintain([NOW.0 + 100])], [1, 0]);
    stage.route("a", row());
    assert_eq!(stage.maintain([i64::MAX]), 0);
}

#[test]
fn a_row_stays_listed_while_another_input_renews_its_key() {
    let mut stage = Stage::new("kind = 'latest';ttl = '100ms'", &[CHANGING, ""]);
    stage.route("a", row());
    stage.route("a", row().id(2));
    for at in (0..2000).step_by(90) {
        assert_eq!(stage.route("a", event(0, 1, at)), "+a");
        stage.maintain(at..at + 90);
    }
    assert_eq!(stage.route("", Event { at: 2070, ..row().delete() }), "-a");
    assert_eq!(stage.maintain(2070..2500), 0);
}
