use serde_json::json;

use super::misbehave;

#[test]
fn a_failed_call_leaves_no_write_timer_or_row() {
    let events = json!([{}, { "do": "write-then-fail" }, { "do": "timer-fails" }, { "ts": 10, "key": "other" }, { "ts": 11 }, { "do": "map-count", "ts": 12 }]);
    let results = misbehave("", events);
    results.assert_causes(&["asked to fail after writing"; 2]);
    assert_eq!(results.dead_letters[1]["timer"]["name"], "fails");
    assert_eq!(results.column("count"), json!([1, 1, 2, null]));
    assert_eq!(results.main[3]["entries"], 0);
}

#[test]
fn a_value_is_gone_at_the_very_time_it_expires() {
    let results = misbehave("", [0, 99, 199].map(|at| json!({ "do": "remember", "ts": at })).into());
    assert_eq!(results.column("found"), json!([false, true, false]));
}

#[test]
fn a_map_of_many_pages_is_read_whole_and_cleared() {
    let (fill, count) = (json!({ "do": "map-fill", "count": 700, "bytes": 1000 }), json!({ "do": "map-count" }));
    let other = json!({ "do": "map-count", "key": "other" });
    let results =
        misbehave("", json!([fill, fill, count, other, { "do": "map-clear" }, count, { "do": "map-fill" }, count]));
    assert_eq!(results.column("entries"), json!([1400, 0, 0, 1]));
}

#[test]
fn a_named_timer_moves_and_ties_fire_in_name_order() {
    let results =
        misbehave("", json!([{ "do": "many-timers", "count": 3, "at": 500 }, { "do": "many-timers", "at": 900 }]));
    assert_eq!((results.column("timer"), results.column("at")), (json!(["t1", "t2", "t0"]), json!([500, 500, 900])));
}
