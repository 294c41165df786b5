//! Joins of files whose records are only ever added.

use std::fs;

use super::*;

const TIMED: &str = "key = 'k';timestamp = 'ts'";

fn events(events: &[(&str, i64)]) -> Vec<Value> {
    events.iter().map(|(key, seconds)| json!({"k": key, "ts": at(*seconds)})).collect()
}

fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.sort_by_cached_key(Value::to_string);
    rows
}

#[test]
fn an_outer_row_waits_until_no_match_can_come() {
    let (left, right) = (events(&[("a", 0), ("b", 1), ("c", 2)]), events(&[("c", 1), ("a", 10), ("b", 12)]));
    let join = "kind = 'interval';type = 'left';lower = '0s';upper = '10s'";
    let rows = sorted(run(&job(join, &[("l", TIMED, &left), ("r", TIMED, &right)])));
    assert_eq!(show(&rows, &["/l/k", "/r/k"]), json!([["a", "a"], ["b", null], ["c", null]]));
}

#[test]
fn keys_match_by_their_text_and_every_digit_survives() {
    let workspace = job("kind = 'regular'", &[("l", TIMED, &[]), ("r", TIMED, &[])]);
    let record = |key| format!(r#"{{"k":{key},"ts":{},"n":100000000000000000001}}"#, at(0));
    workspace.write_lines("l.jsonl", ["42", r#""042""#, "9007199254740993"].map(record));
    workspace.write_lines("r.jsonl", [r#""42""#, "9007199254740992"].map(record));
    run(&workspace);
    let expected = format!("{{\"l\":{},\"r\":{}}}\n", record("42"), record(r#""42""#));
    assert_eq!(fs::read_to_string(workspace.path("out/main.jsonl")).unwrap(), expected);
}

#[test]
fn a_join_that_matches_nothing_shows_a_key_of_each_input() {
    let inputs = [("l", TIMED, &*events(&[("order-7", 0)])), ("r", TIMED, &*events(&[("7", 0)]))];
    let stderr = job("kind = 'regular'", &inputs).run("run job.toml --out out").succeeds().stderr;
    assert!(["nothing has matched", "\"order-7\"", "\"7\""].iter().all(|part| stderr.contains(part)), "{stderr}");
}

#[test]
fn every_kind_gives_the_same_rows_when_suspended_midway_and_resumed_with_more_workers() {
    let records = |step: i64| -> Vec<_> { (0..60).map(|n| json!({"k": n * step % 5, "ts": at(n), "n": n})).collect() };
    let (left, right) = (records(2), records(3));
    for join in [
        "kind = 'interval';type = 'full';lower = '-2s';upper = '1s'",
        "kind = 'window';type = 'full';window = 'sliding';size = '7s';slide = '3s'",
        "kind = 'window';type = 'full';window = 'session';gap = '3s'",
        "kind = 'temporal';type = 'left'",
        "kind = 'regular'",
        "kind = 'latest';type = 'left'",
    ] {
        let straight = sorted(run(&job(join, &[("l", TIMED, &left), ("r", TIMED, &right)])));
        assert!(straight.len() >= 60);
        let workspace = job(join, &[("l", TIMED, &left[..31]), ("r", TIMED, &right[..31])]);
        let text = fs::read_to_string(workspace.path("job.toml")).unwrap();
        workspace.write("half.toml", format!("on-end = 'suspend'\n{text}"));
        workspace.run("run half.toml --out out --state state --workers 1").succeeds();
        workspace.write_lines("l.jsonl", &left);
        workspace.write_lines("r.jsonl", &right);
        workspace.run("run job.toml --out out --state state --workers 4").succeeds();
        assert_eq!(sorted(workspace.rows("out/main.jsonl")), straight, "{join}");
    }
}
