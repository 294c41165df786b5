use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use crate::plugin::{MISBEHAVING, event_job};
use crate::run::{START, event, order_job};
use crate::support::{Broker, Finished, Workspace, component, unique};

/// The orders 0 to 9, of which those below 6 are paid after as many seconds.
fn orders() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("job.toml", order_job("") + "[[output]]\nname = 'main'\nfile = 'paid.jsonl'\n");
    workspace.write("shorter.toml", order_job("").replace("'10s'", "'3s'"));
    workspace.write_lines("orders.jsonl", (0..10).map(|id| event("CREATE", id, 0)));
    workspace.write_lines("payments.jsonl", (0..6).map(|id| event("PAY", id, id)));
    workspace
}

#[track_caller]
fn report(finished: &Finished, status: i32) -> Value {
    assert_eq!(finished.code, Some(status), "{}", finished.stderr);
    serde_json::from_str(&finished.stdout).unwrap()
}

fn counts(same: u64, changed: u64, added: u64, missing: u64) -> Value {
    json!({ "same": same, "changed": changed, "added": added, "missing": missing })
}

#[test]
fn a_rule_agrees_with_itself_in_another_language_and_nothing_is_written() {
    let (workspace, in_c) = (orders(), component("plugins/order-timeout-c"));
    let found = report(&workspace.run(&format!("diff job.toml job.toml {in_c} --json")), 0);
    assert_eq!(found["outputs"], json!({ "main": counts(6, 0, 0, 0), "timeout": counts(4, 0, 0, 0) }));
    assert_eq!((&found["old"]["calls"], &found["new"]["calls"]), (&json!(26), &json!(26)));
    assert_ne!(found["old"]["version"], found["new"]["version"]);
    assert!(!workspace.path("paid.jsonl").exists());
}

#[test]
fn a_shorter_timeout_shows_as_changed_added_and_missing_rows() {
    let workspace = orders();
    let found = report(&workspace.run("diff job.toml job.toml shorter.toml --json"), 1);
    let expected =
        json!({ "main": counts(4, 0, 0, 2), "timeout": counts(0, 4, 2, 0), "unmatched": counts(0, 0, 2, 0) });
    assert_eq!(found["outputs"], expected);
    let text = workspace.run("diff job.toml job.toml shorter.toml").stdout;
    let row = |at| format!(r#"{{"order_id":"6","status":"TIMEOUT","created_at":{START},"at":{}}}"#, START + at);
    let example = format!("changed in timeout, key \"6\"\n  - {}\n  + {}\n", row(10_000), row(3000));
    assert!(text.contains(&example) && text.ends_with("10 rows differ.\n"), "{text}");
}

#[test]
fn a_failure_is_a_difference_only_if_the_other_version_has_none() {
    let workspace = Workspace::new();
    workspace.write("job.toml", event_job(MISBEHAVING, "do = 'map-clear'", ""));
    workspace.write("failing.toml", event_job(MISBEHAVING, "do = 'panic'", ""));
    workspace.write_lines(
        "events.jsonl",
        [json!({ "key": "a", "ts": START, "do": "error" }), json!({ "key": "b", "ts": START })],
    );
    let found = report(&workspace.run("diff job.toml job.toml failing.toml --json"), 1);
    assert_eq!(found["outputs"], json!({ "dead-letter": counts(1, 0, 1, 0) }));
    assert_eq!((&found["old"]["failures"], &found["new"]["failures"]), (&json!(1), &json!(2)));
    assert!(found["new"]["failure_examples"][1]["cause"].as_str().unwrap().contains("asked to panic"));
}

#[test]
fn trouble_has_a_status_of_its_own() {
    let workspace = orders();
    let refuses = |arguments, cause| assert_eq!(workspace.run(arguments).fails_with(&[cause]).code, Some(2));
    refuses("diff job.toml job.toml absent.wasm", "cannot load absent.wasm");
    refuses("diff job.toml job.toml job.toml --from 2024-01-01", "apply to topics");
    workspace.write("orders.jsonl", "");
    workspace.write("payments.jsonl", "");
    refuses("diff job.toml job.toml job.toml", "nothing was compared");
}

#[test]
fn a_range_of_a_topic_is_read_without_a_trace_on_the_broker() {
    let (broker, name, workspace) = (Broker::shared(), unique("compared"), Workspace::new());
    let (topic, sender) = (broker.topic("events", 2), broker.sender());
    // Recent, or retention could delete them.
    let first = jiff::Timestamp::now().as_millisecond() - 60_000;
    for number in 0..20 {
        let value = json!({ "key": number, "ts": first + number }).to_string();
        sender.send(
            BaseRecord::to(&topic).partition(number as i32 % 2).timestamp(first + number).payload(value.as_bytes()),
        );
    }
    sender.flush();
    let job =
        event_job(MISBEHAVING, "", &broker.table()).replace("file = 'events.jsonl'", &format!("topic = '{topic}'"));
    workspace.write("job.toml", format!("name = '{name}'\n{job}"));
    for (range, rows) in [(String::new(), 20), (format!("--from {} --to {}", first + 5, first + 12), 7)] {
        let found = report(&workspace.run(&format!("diff job.toml job.toml job.toml --json {range}")), 0);
        assert_eq!(found["outputs"], json!({ "main": counts(rows, 0, 0, 0) }));
    }
    assert!(!broker.topic_names().iter().any(|topic| topic.starts_with(&format!("{name}."))));
    assert_eq!(broker.group_offsets(&name, &topic), [None, None]);
}
