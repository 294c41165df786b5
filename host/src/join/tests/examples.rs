//! Cases that the models leave out.

use fastrand::Rng;
use serde_json::{Value, json};

use super::harness::{self, Harness, Line, NOW};
use super::script::{Event, Judge, event, plan};
use crate::job::Delivery::{Arrival, EventTime};
use crate::state::Totals;

const CHANGING: &str = "format = 'debezium';id = 'id'";

fn pairs(lines: &[Line]) -> Value {
    lines
        .iter()
        .map(|line| if line.retracts { json!("retracted") } else { json!([line.row["a"], line.row["b"]]) })
        .collect()
}

fn snapshot(event: Event) -> Event {
    Event { snapshot: true, ..event }
}

#[test]
fn an_interval_join_drops_a_row_as_soon_as_it_cannot_match() {
    let join = "kind = 'interval';type = 'left';lower = '0ms';upper = '10ms'";
    let mut harness = Harness::new(&plan(Arrival, join, &["", ""]), Judge::NONE);
    assert_eq!(harness.feed(&[event(1, 0, 0), event(2, 0, 1), event(3, 0, 2)], 10), []);
    assert_eq!(harness.outcome.left_over.timers, 1);
    assert_eq!(pairs(harness.feed(&[], 12)), json!([[1, null], [2, null]]));
    assert_eq!(pairs(harness.feed(&[event(4, 1, 12).under(12)], 13)), json!([[3, 4]]));
    assert_eq!(harness.outcome.left_over, Totals::default());
}

#[test]
fn the_ends_of_time_join_like_any_other() {
    let joins = [
        "kind = 'interval';lower = '-5ms';upper = '5ms'",
        "kind = 'window';window = 'tumbling';size = '1s';allowed-lateness = '1s'",
        "kind = 'window';window = 'session';gap = '1s';allowed-lateness = '1s'",
    ];
    for (join, delivery) in joins.into_iter().flat_map(|join| [(join, Arrival), (join, EventTime)]) {
        let events =
            [event(1, 0, i64::MIN + 2), event(2, 1, i64::MIN + 1), event(3, 0, i64::MAX - 1), event(4, 1, i64::MAX)];
        let outcome = harness::run(&plan(delivery, join, &["", ""]), Judge::NONE, &events, &mut Rng::with_seed(0));
        assert_eq!((pairs(&outcome.lines), outcome.left_over), (json!([[1, 2], [3, 4]]), Totals::default()), "{join}");
    }
}

#[test]
fn a_snapshot_row_is_never_late() {
    let joins = [
        "kind = 'interval';lower = '0ms';upper = '0ms'",
        "kind = 'temporal'",
        "kind = 'window';window = 'tumbling';size = '10ms'",
        "kind = 'window';window = 'session';gap = '10ms'",
    ];
    for (join, delivery) in joins.into_iter().flat_map(|join| [(join, Arrival), (join, EventTime)]) {
        let mut harness = Harness::new(&plan(delivery, &format!("type = 'left';{join}"), &["", ""]), Judge::NONE);
        let lines = harness.feed(&[snapshot(event(1, 0, 0).under(100))], 100);
        assert_eq!((pairs(lines), &*lines[0].output), (json!([[1, null]]), "main"), "{join}");
        assert_eq!(harness.outcome.left_over, Totals::default());
    }
}

#[test]
fn a_snapshot_rows_ttl_starts_when_it_is_read() {
    for (kind, delivery) in ["regular", "latest"].into_iter().flat_map(|kind| [(kind, Arrival), (kind, EventTime)]) {
        for (wait, expected) in [(99, json!([[2, 1]])), (100, json!([]))] {
            let plan = plan(delivery, &format!("kind = '{kind}';ttl = '100ms'"), &["", CHANGING]);
            let events = [snapshot(event(1, 1, 0)), event(2, 0, NOW.0 + wait).under(NOW.0)];
            assert_eq!(pairs(Harness::new(&plan, Judge::NONE).feed(&events, i64::MAX)), expected);
        }
    }
}

#[test]
fn a_regular_row_is_gone_only_for_records_past_its_expiry() {
    let mut harness = Harness::new(&plan(Arrival, "kind = 'regular';ttl = '60ms'", &["", ""]), Judge::NONE);
    assert_eq!(pairs(harness.feed(&[event(1, 0, 0), event(2, 1, 60), event(3, 1, 59)], 60)), json!([[1, 3]]));
    assert_eq!(harness.feed(&[event(4, 1, 1).under(60)], 60), []);
}

#[test]
fn a_delete_without_a_version_outranks_the_row_that_it_deletes() {
    let plan = plan(Arrival, "kind = 'latest'", &["", "format = 'upsert';version = 'v'"]);
    let version = |number, version| Event { version: Some(version), ..event(number, 1, 0) };
    let events = [event(1, 0, 0), version(2, 7), event(3, 1, 0).delete(), version(4, 7), version(5, 8)];
    assert_eq!(pairs(Harness::new(&plan, Judge::NONE).feed(&events, 0)), json!([[1, 2], "retracted", [1, 5]]));
}

#[test]
fn an_output_key_lists_every_field_of_the_key_and_the_ids() {
    let plan = plan(
        Arrival,
        "kind = 'latest';type = 'left'",
        &["key = ['x', 'y'];id = 'id'", "key = ['x', 'y'];id = ['p', 'q']"],
    );
    let events = [event(1, 0, 0).id("say \"hi\""), event(2, 1, 0).id(r#"["3","4"]"#)];
    let mut harness = Harness::new(&plan, Judge::NONE);
    let lines = harness.feed(&events.map(|event| Event { key: r#"["1","2"]"#, ..event }), 0);
    let keys: Vec<_> = lines.iter().map(|line| &line.key).collect();
    let [outer, matched] = [r#"["1","2","say \"hi\"",null]"#, r#"["1","2","say \"hi\"","3","4"]"#];
    assert_eq!(keys, [outer, outer, matched]);
}

#[test]
fn a_row_too_large_is_a_dead_letter_and_the_other_matches_go_on() {
    let mut plan = plan(Arrival, "kind = 'regular'", &["", ""]);
    plan.limits.row_bytes = 100;
    let mut harness = Harness::new(&plan, Judge::NONE);
    let events = [Event { padding: 100, ..event(1, 0, 0) }, event(2, 0, 0), event(3, 1, 0)];
    assert_eq!(pairs(harness.feed(&events, 0)), json!([[2, 3]]));
    assert_eq!(harness.outcome.dead_letters, 1);
}

#[test]
fn a_change_with_many_combinations_resumes_on_every_wheel() {
    let plan = plan(Arrival, "kind = 'latest';type = 'left'", &[CHANGING; 3]);
    let rows = (0..140).map(|number| event(number, 2 * (number as usize % 2), 0).id(number));
    let events: Vec<_> = rows.chain([event(140, 1, 0).id(0), event(141, 1, 0).id(0).delete()]).collect();
    let lines = harness::run(&plan, Judge::NONE, &events, &mut Rng::with_seed(0)).lines;
    let with_it = |retracts| lines.iter().filter(|line| line.row["b"] == 140 && line.retracts == retracts).count();
    assert_eq!([with_it(false), with_it(true)], [70 * 70; 2]);
}

#[test]
fn latest_holds_a_tenth_of_regulars_state_at_twenty_updates_a_key() {
    let events: Vec<_> =
        (0..40).map(|number| Event { padding: 100, ..event(number, number as usize % 2, 0) }).collect();
    let [latest, regular] = ["kind = 'latest'", "kind = 'regular'"].map(|join| {
        let mut harness = Harness::new(&plan(Arrival, join, &["", ""]), Judge::NONE);
        harness.feed(&events, 0);
        harness.outcome.left_over.bytes
    });
    assert!(latest * 10 <= regular, "{latest} bytes against {regular}");
}
