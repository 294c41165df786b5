use serde_json::{Value, json};

use super::{MISBEHAVING, event_job, misbehave, run};

/// The call fails for this cause and leaves nothing behind, and the key's next call works.
#[track_caller]
fn assert_contained(limits: &str, event: Value, cause: &str) {
    let results = misbehave(limits, json!([{}, event, {}, { "do": "map-count" }]));
    results.assert_causes(&[cause]);
    assert_eq!(results.column("count"), json!([1, 2, null]));
    assert_eq!(results.main[2]["entries"], 0);
}

#[test]
fn an_endless_loop_is_interrupted() {
    let results = run(&event_job(MISBEHAVING, "", "[limits]\ncall-time = '300ms'"), json!([{}, { "do": "loop" }, {}]));
    results.assert_causes(&["longer than 300ms (`limits.call-time`)"]);
    assert_eq!(results.column("count"), json!([1, 2]));
}

#[test]
fn a_panic_shows_its_message_and_place_even_with_the_log_shut() {
    assert_contained("log-rate = 0", json!({ "do": "panic" }), "asked to panic (src/lib.rs:");
}

#[test]
fn memory_is_limited() {
    assert_contained(
        "guest-memory = '16MiB'",
        json!({ "do": "exhaust-memory" }),
        "16777216 bytes of memory (`limits.guest-memory`)",
    );
}

#[test]
fn output_is_limited_by_row_and_by_call() {
    assert_contained("call-output = '100KiB'", json!({ "do": "flood-output" }), "`limits.call-output`");
    let rows = json!([{ "do": "huge-output", "bytes": 999 }, { "do": "huge-output", "bytes": 1000 }]);
    let results = misbehave("row-size = 1000", rows);
    // The key's one byte counts too.
    results.assert_causes(&["a row of 1001 bytes for `main` is over the limit of 1000 (`limits.row-size`)"]);
    assert_eq!(results.main.len(), 1);
}

#[test]
fn state_and_timers_are_limited() {
    assert_contained("call-state = '100KiB'", json!({ "do": "flood-state" }), "`limits.call-state`");
    assert_contained("call-state = '100KiB'", json!({ "do": "flood-timers" }), "`limits.call-state`");
    assert_contained("value-size = 100", json!({ "do": "map-fill", "bytes": 101 }), "`limits.value-size`");
    assert_contained(
        "key-size = 3",
        json!({ "do": "many-timers", "count": 101 }),
        "4 bytes is over the limit of 3 (`limits.key-size`)",
    );
}

#[test]
fn an_endless_chain_of_timers_is_cut() {
    assert_contained("timer-chain = 50", json!({ "do": "rearm-forever" }), "`limits.timer-chain`");
}

#[test]
fn a_forged_handle_is_refused() {
    assert_contained("", json!({ "do": "bad-handle" }), "output handle 9999");
}

#[test]
fn a_flood_of_log_lines_is_thinned_and_fails_nothing() {
    let results = misbehave("log-rate = 5", json!([{ "do": "flood-log", "count": 2000 }]));
    results.assert_causes(&[]);
    let lines = results.log.matches("key \"k\"]: line ").count();
    assert!((5..1000).contains(&lines) && results.log.contains("`limits.log-rate`"), "{}", results.log);
}

#[test]
fn a_trap_replaces_the_instance_and_a_rejection_does_not() {
    let count = json!({ "do": "global-counter" });
    let results = misbehave("", json!([count, { "do": "error" }, count, { "do": "panic" }, count]));
    results.assert_causes(&["asked to fail", "asked to panic"]);
    assert_eq!(results.column("global"), json!([1, 2, 1]));
}

#[test]
fn a_merge_is_held_to_the_same_limits_and_to_one_row() {
    let tables = "[[input]]\nname = 'again'\nfile = 'events.jsonl'\nkey = 'key'\ntimestamp = 'ts'\n\
        [join]\nkind = 'regular'\n[limits]\ncall-time = '60s'\nguest-memory = '16MiB'";
    let actions = ["panic", "flood-output", "exhaust-memory", "echo"];
    let results =
        run(&event_job(MISBEHAVING, "", tables), actions.map(|action| json!({ "key": action, "do": action })).into());
    results.assert_causes(&["asked to panic", "only one row", "`limits.guest-memory`"]);
    assert_eq!(results.column("rows"), json!([[3, 3]]));
}
