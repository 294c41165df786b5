//! `repair` and `erase` on a job that is stopped.

use std::fs;

use serde_json::{Value, json};

use super::{START, event, order_job, orders};
use crate::support::Workspace;
use crate::support::shop::Shop;

const RUN: &str = "run --out out --state state";
const STOPPED: &str = "job.toml --state state --out out";

/// Orders 0 to 9 are open.
fn stopped() -> Workspace {
    let workspace = orders("on-end = 'suspend'", 10, 1);
    workspace.write_lines("payments.jsonl", [event("PAY", 1000, 0)]);
    workspace.run(RUN).succeeds();
    workspace
}

/// Each order that times out, with the second.
fn timeouts(workspace: &Workspace, options: &str) -> Vec<(i64, i64)> {
    workspace.write("job.toml", order_job(options));
    workspace.run(RUN).succeeds();
    let read = |row: &Value| {
        (row["order_id"].as_str().unwrap().parse().unwrap(), (row["at"].as_i64().unwrap() - START) / 1000)
    };
    let mut found = Vec::from_iter(workspace.rows("out/timeout.jsonl").iter().map(read));
    found.sort_unstable();
    found
}

#[test]
fn keys_are_set_and_deleted() {
    let (workspace, due) = (stopped(), START + 99_000);
    workspace.run(&format!("repair {STOPPED} 1 --timer {due}")).succeeds();
    workspace.run(&format!("repair {STOPPED} 2 --no-timers")).succeeds();
    let made = workspace.run(&format!(r#"repair {STOPPED} 77 --set order={{"open":[{START},{due}]}} --timer {due}"#));
    assert!(made.succeeds().stderr.contains("had no state before"));
    workspace.write_lines("keys.jsonl", (3..9).map(|id| json!({"key": id.to_string(), "delete": true})));
    workspace.run(&format!("repair {STOPPED} --file keys.jsonl")).succeeds();
    let audit = workspace.rows("state/audit.jsonl");
    assert_eq!((audit.len(), &audit[0]["detail"]), (4, &json!("1 keys: set 1")));
    assert_eq!(timeouts(&workspace, ""), [(0, 10), (1, 99), (9, 10), (77, 99)]);
}

#[test]
fn a_file_with_one_bad_line_changes_no_key() {
    let workspace = stopped();
    let cases = [
        (json!({"key": "2", "state": {"orders": 1}}), "`orders`"),
        (json!({"key": "2", "remove": true}), "keys.jsonl:2"),
        (json!({"key": "", "delete": true}), "a key has 1 to"),
        (json!({"key": 2, "timers": [{"at": START, "clock": "processing-time"}]}), "`clock`"),
        (json!({"key": 2, "timers": [{"at": START / 1000}]}), "not seconds"),
    ];
    for (line, cause) in cases {
        workspace.write_lines("keys.jsonl", [json!({"key": "1", "delete": true}), line]);
        workspace.run(&format!("repair {STOPPED} --file keys.jsonl")).fails_with(&[cause]);
    }
    assert_eq!(timeouts(&workspace, "").len(), 10);
}

#[test]
fn erasing_takes_held_records_and_dead_letters_and_names_the_savepoints_that_have_the_key() {
    let options = "delivery = 'event-time'";
    let workspace = Workspace::new();
    workspace.write("job.toml", order_job(&format!("on-end = 'suspend'\n{options}")));
    let created = [event("CREATE", 1, 0), event("UNKNOWN", 1, 1), event("CREATE", 2, 1), event("CREATE", 3, 5)];
    workspace.write_lines("orders.jsonl", created);
    workspace.write_lines("payments.jsonl", [event("PAY", 3, 6), event("PAY", 1, 7)]);
    workspace.run(RUN).succeeds();
    assert_eq!(workspace.rows("out/dead-letter.jsonl").len(), 1);
    let before = workspace.run("savepoint job.toml --state state").succeeds().stdout;

    workspace.run(&format!("erase {STOPPED} 1")).fails_with(&["--yes"]);
    let erased = workspace.run(&format!("erase {STOPPED} 1 --yes")).succeeds();
    assert!(erased.stderr.contains("Erased 1 of 1 keys, and 1 dead letters"), "{}", erased.stderr);
    assert!(erased.stdout.contains(before.trim()) && erased.stdout.contains("orders.jsonl"), "{}", erased.stdout);
    let after = workspace.run("savepoint job.toml --state state").succeeds().stdout;
    let again = workspace.run(&format!("erase {STOPPED} 1 --yes")).succeeds().stdout;
    assert!(again.contains(before.trim()) && !again.contains(after.trim()), "{again}");

    assert_eq!(timeouts(&workspace, options), [(2, 11)]);
    assert_eq!((workspace.rows("out/main.jsonl").len(), workspace.rows("out/unmatched.jsonl").len()), (1, 0));
}

#[test]
fn deleting_a_joins_key_retracts_its_rows_through_later_stages() {
    let (workspace, shop) = (Workspace::new(), Shop::new(400, 1));
    for table in crate::support::shop::TABLES {
        let own = shop.changes.iter().filter(|(of, _, _)| *of == table);
        workspace.write_lines(&format!("{table}.jsonl"), own.map(|(_, _, change)| change));
    }
    workspace.write("job.toml", format!("on-end = 'suspend'\n{}", Shop::job_file()));
    workspace.run(RUN).succeeds();
    let (table, written) = (shop.expected(400), fs::read_to_string(workspace.path("out/main.jsonl")).unwrap());
    let order = &table.values().next().unwrap()["order_id"];
    workspace.run(&format!("repair {STOPPED} {order} --stage by_order --delete")).succeeds();
    workspace.run(RUN).succeeds();
    let added = workspace.rows("out/main.jsonl").split_off(written.lines().count());
    let mut retracted = Vec::from_iter(added.iter().map(|row| row["mortise-retract"]["key"].as_str().unwrap()));
    retracted.sort_unstable();
    assert_eq!(
        retracted,
        Vec::from_iter(table.iter().filter(|(_, row)| row["order_id"] == *order).map(|(key, _)| key))
    );
}

#[test]
fn deleting_a_key_of_an_outer_join_of_events_retracts_its_matches_where_they_went() {
    let workspace = orders("", 3, i64::MAX);
    let job = order_job("");
    let inputs = &job[job.find("[[input]]").unwrap()..];
    workspace.write("job.toml", format!("on-end = 'suspend'\njoin = {{ kind = 'regular', type = 'left' }}\n{inputs}"));
    workspace.run(RUN).succeeds();
    let before = workspace.rows("out/main.jsonl");
    workspace.run("erase job.toml --state state 1 --yes").fails_with(&["pass --out"]);
    let erased = workspace.run(&format!("erase {STOPPED} 0 1 9 --yes")).succeeds();
    assert!(erased.stderr.contains(r#"1 had no state, such as "9""#), "{}", erased.stderr);
    let added = workspace.rows("out/main.jsonl").split_off(before.len());
    let mut retracted = Vec::from_iter(added.iter().map(|row| row["mortise-retract"]["value"].clone()));
    retracted.sort_by_key(Value::to_string);
    let row = |id, payment: Value| json!({"orders": event("CREATE", id, 0), "payments": payment});
    assert_eq!(retracted, [row(0, Value::Null), row(1, event("PAY", 1, 5))]);
}
