//! Jobs of several stages, on files.

mod commands;
mod keyed_outputs;

use std::fs;

use serde_json::{Value, json};

use crate::support::shop::{Shop, TABLES, Table};
use crate::support::{Workspace, checkout, component};

/// The last row under each value of `column`, in an output's file.
fn compacted(rows: &[Value], column: &str) -> Table {
    let mut table = Table::new();
    for row in rows {
        match row["mortise-retract"]["key"].as_str() {
            Some(key) => table.remove(key),
            None => table.insert(json!({ column: row[column] }).to_string(), row.clone()),
        };
    }
    table
}

fn write_changes(workspace: &Workspace, shop: &Shop, count: usize) {
    for name in TABLES {
        let own = shop.changes[..count].iter().filter(|(table, ..)| *table == name);
        workspace.write_lines(&format!("{name}.jsonl"), own.map(|(.., change)| change));
    }
}

#[test]
fn the_wide_table_example_ends_in_its_two_lines() {
    let workspace = Workspace::new();
    let example = checkout("examples/wide-table");
    workspace.run(&format!("run {} --out out --summary summary.json", example.display())).succeeds();
    let summary: Value = serde_json::from_slice(&std::fs::read(workspace.path("summary.json")).unwrap()).unwrap();
    let directs =
        summary["stages"].as_array().unwrap().iter().filter_map(|stage| Some((&stage["name"], stage.get("directs")?)));
    assert_eq!(json!(Vec::from_iter(directs)), json!([["by_order.directory", ["order_lines"]]]));
    let rows = workspace.rows("out/main.jsonl");
    assert_eq!(
        Value::from_iter(compacted(&rows, "line_id").into_values()),
        json!([
            {"line_id": 1, "quantity": 2, "order_id": 100, "status": "PAID", "customer": "Corner Market", "product": "tea"},
            {"line_id": 2, "quantity": 1, "order_id": 101, "status": "NEW", "customer": "Harbour Cafe", "product": "coffee"},
        ])
    );
}

#[test]
fn the_funnel_example_counts_each_minute_once_and_passes_its_scenario() {
    let (workspace, folder) = (Workspace::new(), checkout("examples/funnel"));
    let job = format!("{} --plugin {}", folder.display(), component("examples/funnel"));
    workspace.run(&format!("test {job}")).succeeds();
    workspace.run(&format!("run {job} --out out")).succeeds();
    let count = |row: &Value| {
        (row["window_start"].as_i64().unwrap() / 60_000 % 60, row["campaign"].to_string(), row["clicks"].as_i64())
    };
    let mut counts = Vec::from_iter(workspace.rows("out/main.jsonl").iter().map(count));
    counts.sort();
    assert_eq!(
        json!(counts),
        json!([[0, "\"spring\"", 2], [0, "\"summer\"", 1], [1, "\"spring\"", 1], [1, "\"summer\"", 1]])
    );
}

#[test]
fn a_wide_table_goes_on_from_its_state_and_from_a_savepoint_with_other_shards() {
    let (workspace, shop) = (Workspace::new(), Shop::new(9000, 1));
    let run = |shards, changes, flags: &str| {
        workspace.write("job.toml", format!("shards = {shards}\non-end = 'suspend'\n{}", Shop::job_file()));
        write_changes(&workspace, &shop, changes);
        workspace.run(&format!("run job.toml --out out {flags}")).succeeds();
        assert_eq!(compacted(&workspace.rows("out/main.jsonl"), "line_id"), shop.expected(changes));
    };
    run(16, 3000, "--state a");
    run(16, 6000, "--state a");
    let saved = workspace.run("savepoint job.toml --state a").succeeds().stdout;
    let before = workspace.rows("out/main.jsonl");
    workspace.write("job.toml", format!("shards = 3\n{}", Shop::job_file()));
    write_changes(&workspace, &shop, 9000);
    workspace.run(&format!("run job.toml --out later --from-savepoint {saved}")).succeeds();
    assert_eq!(compacted(&[before, workspace.rows("later/main.jsonl")].concat(), "line_id"), shop.expected(9000));
}

#[test]
fn check_prints_the_graph_and_refuses_what_cannot_run() {
    let (workspace, job) = (Workspace::new(), Shop::job_file());
    write_changes(&workspace, &Shop::new(100, 1), 100);
    workspace.write("job.toml", &job);
    let graph = workspace.run("check job.toml").succeeds().stdout;
    for line in ["stage by_customer: regular join", "<- stage by_order by customer_id", "-> main, keyed by line_id"] {
        assert!(graph.contains(line), "{graph}");
    }
    let interval = "name = \"by_customer\"\njoin = { kind = \"interval\", lower = \"0s\", upper = \"1s\" }";
    for (old, new, cause) in [
        ("from = \"order_lines\"", "from = \"by_product\"", "no cycle"),
        ("from = \"by_order\"", "from = \"by_customer\"", "no cycle"),
        ("from = \"by_order\"", "from = \"by_ordr\"", "by_order"),
        (
            "name = \"by_customer\"\njoin = { kind = \"regular\", type = \"left\" }",
            interval,
            "withdraws and replaces its rows",
        ),
    ] {
        workspace.write("job.toml", job.replace(old, new));
        workspace.run("check job.toml").fails_with(&["job.toml:", cause]);
    }
}

#[test]
fn an_input_is_filtered_and_keyed_by_expressions_and_one_output_feeds_two_stages() {
    let (workspace, rule) = (Workspace::new(), component("tests/guests/misbehaving"));
    let events = [("account", "ab", 1), ("email", "ab", 5), ("email", "ab", 0), ("account", "c", 2)];
    let event = |(field, user, amount): (&str, _, _)| json!({field: user, "amount": amount, "ts": 1});
    workspace.write_lines("events.jsonl", events.map(event));
    let stage = |name, input| format!("[[stage]]\nname = '{name}'\nplugin.path = '{rule}'\ninput = [{{ {input} }}]\n");
    let job = [
        "[[input]]\nname = 'events'\nfile = 'events.jsonl'\ntimestamp = 'ts'\n".to_owned(),
        stage(
            "first",
            "from = 'events', types = { account = 'STRING', email = 'STRING', amount = 'INT' }, where = 'amount > 0', \
             key-expression = 'COALESCE(account, email)'",
        ),
        stage("side", "from = 'first', key = 'count'"),
        stage("last", "from = 'first', key = 'key', types = { count = 'INT' }, where = '`count` = 2'"),
    ];
    workspace.write("job.toml", job.concat());
    workspace.run("run job.toml --out out").succeeds();
    let counts = |file| {
        let mut counts = Vec::from_iter(
            workspace.rows(file).iter().map(|row| format!("{} {}", row["key"].as_str().unwrap(), row["count"])),
        );
        counts.sort();
        counts
    };
    assert_eq!([counts("out/side.main.jsonl"), counts("out/main.jsonl")], [vec!["1 1", "1 2", "2 1"], vec!["ab 1"]]);
    assert!(fs::metadata(workspace.path("out/first.main.jsonl")).is_err());
}
