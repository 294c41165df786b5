use serde_json::{Value, json};

use super::{START, assert_all_settled, event, order_job, orders};
use crate::support::{Workspace, eventually};

#[test]
fn rows_go_to_the_terminal_and_the_summary_to_standard_error() {
    let finished = orders("shards = 1", 2, i64::MAX).run("run").succeeds();
    let paid = format!(r#"{{"order_id":"1","status":"PAID","created_at":{START},"at":{}}}"#, START + 5000);
    let timed_out = format!(r#"{{"order_id":"0","status":"TIMEOUT","created_at":{START},"at":{}}}"#, START + 10_000);
    assert_eq!(finished.stdout, format!("main\t{paid}\ntimeout\t{timed_out}\n"));
    assert!(finished.stderr.contains("3 in, 2 out, 0 late, 0 dead-lettered"), "{}", finished.stderr);
}

#[test]
fn a_mistyped_output_and_rows_that_would_be_dropped_raise_warnings() {
    let workspace = orders("on-end = 'suspend'\noutput = [{ name = 'mian', file = 'main.jsonl' }]", 2, i64::MAX);
    let warnings = |flags| {
        let stderr = workspace.run(&format!("run {flags}")).succeeds().stderr;
        ["routes `mian`", "will be dropped"].map(|words| stderr.contains(words))
    };
    assert_eq!([warnings(""), warnings("--state state")], [[true, true], [true, false]]);
}

#[test]
fn a_second_run_without_state_replaces_the_outputs() {
    let workspace = orders("", 30, i64::MAX);
    workspace.write("out/late.jsonl", "{\"order_id\":\"99\"}\n");
    for _ in 0..2 {
        workspace.run("run --out out").succeeds();
        assert_all_settled(&workspace, 30);
    }
}

#[test]
fn an_output_never_overwrites_an_input() {
    let workspace = orders("", 3, i64::MAX);
    std::fs::rename(workspace.path("payments.jsonl"), workspace.path("late.jsonl")).unwrap();
    workspace.write("job.toml", order_job("").replace("payments.jsonl", "late.jsonl"));
    workspace.run("run --out .").fails_with(&["output `late`", "input `payments`", "--out"]);
    assert_eq!(workspace.rows("late.jsonl").len(), 2);
}

#[test]
fn state_larger_than_the_memory_budget_gives_the_same_rows() {
    let workspace = orders("", 100_000, i64::MAX);
    workspace.write("job.toml", order_job("memory = '16MiB'\ncommit-interval = '50ms'").replace("'10s'", "'1d'"));
    workspace.run("run --out out --summary summary.json").succeeds();
    assert_all_settled(&workspace, 100_000);
    let summary: Value = serde_json::from_slice(&std::fs::read(workspace.path("summary.json")).unwrap()).unwrap();
    assert_eq!([&summary["keys"], &summary["timers"], &summary["state_bytes"]], [0, 0, 0]);
    assert_ne!(summary["cache_misses"], 0);
}

#[test]
fn emit_from_builds_state_but_withholds_earlier_rows() {
    let workspace = Workspace::new();
    workspace.write("job.toml", order_job(&format!("emit-from = {}", START + 4000)));
    workspace.write_lines("orders.jsonl", [event("CREATE", "a", 0), event("CREATE", "b", 1)]);
    workspace.write_lines("payments.jsonl", [event("PAY", "a", 3), event("PAY", "b", 4)]);
    workspace.run("run --out out").succeeds();
    let row = json!({ "order_id": "b", "status": "PAID", "created_at": START + 1000, "at": START + 4000 });
    assert_eq!(workspace.rows("out/main.jsonl"), [row]);
}

#[test]
fn standard_input_gives_rows_before_it_ends() {
    let workspace = orders("", 0, 0);
    workspace.write("job.toml", order_job("").replace("orders.jsonl", "-"));
    let mut job = workspace.start("run --out out");
    job.feed(event("CREATE", "a", 0));
    job.feed(event("CREATE", "b", 20));
    eventually("the first timeout", || (workspace.rows("out/timeout.jsonl").len() == 1).then_some(()));
    job.finish().succeeds();
    assert_eq!(workspace.rows("out/timeout.jsonl").len(), 2);
}

#[test]
fn a_signal_that_also_ends_the_pipeline_fires_no_timer() {
    let workspace = orders("", 0, 0);
    workspace.write("job.toml", order_job("").replace("orders.jsonl", "-"));
    let mut job = workspace.start("run --out out");
    [event("CREATE", "a", 0), event("CREATE", "b", 20)].into_iter().for_each(|order| job.feed(order));
    eventually("the first timeout", || (workspace.rows("out/timeout.jsonl").len() == 1).then_some(()));
    job.terminate().succeeds();
    assert_eq!(workspace.rows("out/timeout.jsonl").len(), 1);
}

#[test]
fn a_rule_that_fails_on_most_records_stops_the_job_and_loses_nothing() {
    let workspace = orders("", 0, 0);
    workspace.write_lines("orders.jsonl", (0..500).map(|id| event("REFUND", id, 0)));
    let run = "run --out out --state state";
    workspace.run(run).fails_with(&["failed on", "REFUND", "input `orders`", "limits.failed-percent"]);
    assert!(workspace.rows("out/dead-letter.jsonl").len() < 100);
    workspace.write("job.toml", order_job("[limits]\nfailed-percent = 100"));
    workspace.run(run).succeeds();
    assert_eq!(workspace.rows("out/dead-letter.jsonl").len(), 500);
}

#[test]
fn a_file_job_that_pauses_ends_with_the_cause_and_commits_nothing_of_it() {
    let workspace = orders("on-error = 'pause'", 0, 0);
    workspace.write_lines("orders.jsonl", [event("REFUND", "a", 0), event("CREATE", "b", 1)]);
    workspace.run("run --out out").fails_with(&["key \"a\"", "REFUND"]);
    assert_eq!([workspace.rows("out/timeout.jsonl"), workspace.rows("out/dead-letter.jsonl")].concat().len(), 0);
}

#[test]
fn check_opens_the_plugin_and_names_what_is_wrong() {
    let workspace = orders("", 1, 1);
    assert!(workspace.run("check").succeeds().stdout.contains("unmatched"));
    workspace.write("job.toml", order_job("").replace("'10s'", "'soon'"));
    workspace.run("check").fails_with(&["timeout"]);
    workspace.run("check --plugin missing.wasm").fails_with(&["missing.wasm", "mortise build"]);
    workspace.write("job.toml", order_job("").replace("payments.jsonl", "gone.jsonl"));
    workspace.run("check").fails_with(&["gone.jsonl"]);
}

#[test]
fn a_join_in_which_nothing_matches_shows_a_key_of_each_input() {
    let workspace = orders("", 0, 0);
    let inputs = order_job("").split_once("[[input]]").unwrap().1.to_owned();
    workspace.write("job.toml", format!("[join]\nkind = 'regular'\n[[input]]{inputs}"));
    workspace.write_lines("orders.jsonl", (0..2000).map(|_| event("CREATE", "order-7", 0)));
    workspace.write_lines("payments.jsonl", [event("PAY", "7", 0)]);
    let said = workspace.run("run").succeeds().stderr;
    assert!(said.contains(r#"`orders` has keys like "order-7", and `payments` has keys like "7""#), "{said}");
    assert!(said.contains(r#"Heaviest keys: "order-7" (100%)"#), "{said}");
}
