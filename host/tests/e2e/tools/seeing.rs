//! `tail`, and a join's state as `state` and `trace` show it.

use serde_json::{Value, json};

use crate::plugin::MISBEHAVING;
use crate::support::{Broker, Server, Workspace, eventually};

fn lines(text: &str) -> Vec<Value> {
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn tail_shows_a_files_latest_rows_and_follows() {
    let workspace = Workspace::new();
    let table = "CREATE TABLE t (n INT) WITH ('connector' = 'filesystem', 'path' = '-', 'format' = 'json')";
    workspace.write("job.sql", format!("{table}; SELECT n FROM t"));
    let (mut job, row) = (workspace.start("sql job.sql --out out --listen 127.0.0.1:0"), |n| json!({ "n": n }));
    (0..5).for_each(|n| job.feed(row(n)));
    eventually("five rows", || (workspace.rows("out/main.jsonl").len() == 5).then_some(()));
    let tail = workspace.start("tail job.sql -n 2");
    eventually("the latest rows", || (lines(&tail.stdout()) == [row(3), row(4)]).then_some(()));
    job.feed(row(5));
    eventually("the next row", || (lines(&tail.stdout()) == [row(3), row(4), row(5)]).then_some(()));
    workspace.run("tail job.sql ../job").fails_with(&["no output", "main"]);
    job.finish().succeeds();
    tail.finish().succeeds();
}

#[test]
fn a_tenant_tails_its_topic_and_misses_no_row() {
    let server = Server::start("");
    let ann = server.tenant("ann", "");
    let job = ann.deploy("tailed", MISBEHAVING, "");
    let send = |range: std::ops::Range<u32>| {
        Broker::shared().produce(&format!("{job}.in"), 0, range.map(|ts| json!({"key": "k", "ts": ts})));
    };
    let counts = |text: &str| Vec::from_iter(lines(text).iter().map(|row| row["count"].as_u64().unwrap()));
    for sent in 0..4 {
        send(sent..sent + 1);
        Broker::shared().await_rows(&format!("{job}.main"), sent as usize + 1);
    }
    assert_eq!(counts(&ann.run(&format!("tail {job} -n 3 --no-follow")).succeeds().stdout), [2, 3, 4]);
    let tail = crate::support::Running::spawn(&mut ann.command(&format!("tail {job} -n 1")));
    eventually("the latest row", || (counts(&tail.stdout()) == [4]).then_some(()));
    send(4..12_004);
    eventually("every later row", || (counts(&tail.stdout()) == Vec::from_iter(4..=12_004)).then_some(()));
    ann.run(&format!("tail {job} mortise-control")).fails_with(&["no output"]);
}

#[test]
fn a_joins_rows_show_as_themselves_under_a_key_in_any_spelling() {
    let joins = ["kind = 'regular'", "kind = 'regular'\nttl = '1h'", "kind = 'interval'\nlower = '0s'\nupper = '1h'"];
    for (join, entry) in joins.into_iter().zip(["1", "1", "\"2024-05-01T12:00:00Z\""]) {
        let workspace = Workspace::new();
        let input = |name| {
            format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = ['shop', 'id']\ntimestamp = 'ts'\n")
        };
        workspace
            .write("job.toml", format!("on-end = 'suspend'\n{}{}[join]\n{join}", input("orders"), input("payments")));
        let order = json!({"shop": "a", "id": 7, "ts": "2024-05-01T12:00:00Z"});
        workspace.write_lines("orders.jsonl", [&order]);
        workspace.write("payments.jsonl", "");
        let traced = workspace.run(r#"run job.toml --state state --trace ["a",7]"#).succeeds().stderr;
        assert!(traced.contains(&format!("write orders[{entry}]: {order}")), "{traced}");
        for key in [r#"["a","7"]"#, r#"[ "a", 7 ]"#, r#"{"shop": "a", "id": 7}"#] {
            let shown = workspace.command("state job.toml --state state").arg(key).output().unwrap().stdout;
            let shown = String::from_utf8(shown).unwrap();
            assert!(shown.contains(&format!("orders[{entry}] = {order}")), "{key}: {shown}");
        }
    }
}
