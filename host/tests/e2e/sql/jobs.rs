//! A script as a job: its name, its state, its errors, and the commands that take it.

use serde_json::{Value, json};

use super::files::with_samples;
use super::{bounded, fixture, flinks_rows, options, script, standing};
use crate::support::{Broker, Server, Workspace, eventually, unique};

#[test]
fn print_shows_rows_and_leaves_nothing_behind() {
    let (broker, workspace, name) = (Broker::shared(), Workspace::new(), unique("peek"));
    let topic = broker.topic("orders", 1);
    broker.produce(&topic, 0, [json!({"id": 1})]);
    let table = format!("CREATE TABLE orders (id INT) WITH ({}, 'format' = 'json');", bounded("kafka", &topic));
    workspace.write("job.sql", format!("SET 'pipeline.name' = '{name}'; {table} SELECT id + 1 AS next FROM orders"));
    for _ in 0..2 {
        assert_eq!(workspace.run("sql job.sql --print").succeeds().stdout, "main\t{\"next\":2}\n");
    }
    assert!(!broker.topic_names().iter().any(|topic| topic.starts_with(&name)));
    assert_eq!(std::fs::read_dir(workspace.path("")).unwrap().count(), 1);

    let stderr = workspace.run("sql job.sql").succeeds().stderr;
    assert!(stderr.contains(&format!("writing `main` to topic {name}.main")), "{stderr}");
    assert_eq!(broker.settled_rows(&format!("{name}.main")), [json!({"next": 2})]);
}

#[test]
fn a_second_script_in_the_same_group_is_refused_until_it_has_a_name() {
    let (broker, workspace, group) = (Broker::shared(), Workspace::new(), unique("shared"));
    let [topic, first, second] = ["orders", "first", "second"].map(|stem| broker.topic(stem, 1));
    let script = |sink: &str, column: &str| {
        format!(
            "CREATE TABLE orders (id INT) WITH ({}, 'format' = 'json', 'properties.group.id' = '{group}');
             CREATE TABLE sink (n INT) WITH ({}, 'format' = 'json');
             INSERT INTO sink SELECT {column} FROM orders",
            options("kafka", &topic),
            options("kafka", sink)
        )
    };
    workspace.write("first.sql", script(&first, "id"));
    workspace.write("second.sql", script(&second, "-id"));
    let running = workspace.start("sql first.sql");
    broker.produce(&topic, 0, [json!({"id": 1})]);
    broker.await_rows(&first, 1);
    workspace.run("sql second.sql --state elsewhere").fails_with(&["pipeline.name", "first.sql"]);

    workspace.write("second.sql", format!("SET 'pipeline.name' = '{}';{}", unique("own"), script(&second, "-id")));
    let _other = workspace.start("sql second.sql");
    broker.produce(&topic, 0, [json!({"id": 2})]);
    assert_eq!(broker.await_rows(&second, 2), [json!({"n": -1}), json!({"n": -2})]);
    assert_eq!(broker.await_rows(&first, 2), [json!({"n": 1}), json!({"n": 2})]);
    running.terminate().succeeds();

    workspace.write("first.sql", script(&first, "id * 10"));
    let _edited = workspace.start("sql first.sql");
    broker.produce(&topic, 0, [json!({"id": 3})]);
    assert_eq!(broker.await_rows(&first, 3)[2], json!({"n": 30}));
}

#[test]
fn every_kind_of_stage_goes_on_from_its_state() {
    for query in ["group-changes", "group-hop", "group-session", "group-order", "first-row", "semi", "three-kinds"] {
        let workspace = with_samples();
        workspace.write("job.sql", script(query));
        let explained = workspace.run("sql job.sql --explain").succeeds().stdout;
        workspace.write("job.toml", explained.replace("\"flush\"", "\"suspend\""));
        for lines in [2, 5] {
            for file in ["orders.jsonl", "shoppers.jsonl"] {
                workspace.write_lines(file, fixture(file).lines().take(lines));
            }
            workspace.run("run job.toml --out out --state state").succeeds();
        }
        ["orders.jsonl", "shoppers.jsonl"].into_iter().for_each(|file| workspace.write(file, fixture(file)));
        workspace.run("run job.sql --out out --state state").succeeds();
        assert_eq!(standing(&workspace, "out/main.jsonl"), flinks_rows(query), "{query}");
    }
}

#[test]
fn local_windows_refuse_state_from_another_zone() {
    let workspace = with_samples();
    let in_zone = |zone| script("group-local-day").replace("Pacific/Auckland", zone);
    workspace.write("job.sql", in_zone("GMT+08:00"));
    let explained = workspace.run("sql job.sql --explain").succeeds().stdout;
    workspace.write("job.toml", explained.replace("\"flush\"", "\"suspend\""));
    workspace.run("run job.toml --state state").succeeds();
    for zone in ["GMT-11:00", "Asia/Tokyo"] {
        workspace.write("job.sql", in_zone(zone));
        workspace.run("run job.sql --state state").fails_with(&["per window of 1d in the zone +08"]);
    }
}

#[test]
fn an_error_in_an_expression_costs_its_row_alone() {
    let workspace = with_samples();
    workspace.write("job.sql", fixture("tables.sql") + "SELECT SUM(60 / (id - 2)) AS total FROM orders WHERE id <= 3");
    workspace.run("sql job.sql --out out").succeeds();
    assert_eq!(standing(&workspace, "out/main.jsonl"), [r#"{"total":0}"#]);
    let [letter] = workspace.rows("out/dead-letter.jsonl").try_into().unwrap();
    assert_eq!(letter["cause"], "division by zero");
}

/// Without a bound, each of these rows takes minutes.
#[test]
fn slow_patterns_end_at_call_time_and_the_job_can_be_deleted() {
    let server = Server::start("");
    let ann = server.tenant("ann", "");
    let job = format!("{}.slow", ann.tenant);
    Broker::shared().create_topic(&format!("{job}.in"), 1, &[]);
    let patterns = Vec::from_iter((0..50).map(|n| format!("text LIKE '%{}b{n}%'", "a_".repeat(400))));
    let table =
        format!("CREATE TABLE t (text STRING) WITH ({}, 'format' = 'json');", options("kafka", &format!("{job}.in")));
    let query = format!("SELECT 1 AS one FROM t WHERE {}", patterns.join(" OR "));
    server.workspace.write("job.sql", format!("SET 'pipeline.name' = '{job}'; {table} {query}"));
    ann.run("deploy job.sql").succeeds();
    let long = json!({"text": "a".repeat(900_000)});
    Broker::shared().produce(&format!("{job}.in"), 0, [&long]);
    eventually("a dead letter", || {
        ann.json(&format!("dead-letters {job}")).to_string().contains("call-time").then_some(())
    });
    Broker::shared().produce(&format!("{job}.in"), 0, [&long; 5]);
    ann.run(&format!("delete {job} --yes")).succeeds();
    assert_eq!(ann.json("list"), Value::Array(Vec::new()));
}
