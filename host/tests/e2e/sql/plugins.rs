//! `CREATE FUNCTION`, with compiled components.

use std::fs;

use serde_json::{Value, json};

use super::{options, sorted, standing};
use crate::support::{Broker, Server, Workspace, checkout, component, eventually};

fn masking(source: &str, keep: u8) -> String {
    format!(
        "CREATE TABLE payments (id BIGINT, card STRING) WITH ({source}, 'format' = 'json');
         CREATE FUNCTION mask_card(card STRING) RETURNS STRING AS '{}' WITH ('keep' = '{keep}');
         SELECT id, mask_card(card) AS card FROM payments",
        component("examples/mask-card")
    )
}

fn payment(id: u8, card: &str) -> Value {
    json!({"id": id, "card": card})
}

#[test]
fn the_example_runs_from_its_folder() {
    let printed = Workspace::new().run(&format!("run {}", checkout("examples/mask-card").display())).succeeds().stdout;
    assert_eq!(printed, "main\t{\"id\":1,\"card\":\"************1111\"}\nmain\t{\"id\":2,\"card\":null}\n");
}

#[test]
fn watch_swaps_a_function_and_a_failed_call_is_a_dead_letter() {
    let (workspace, source) = (Workspace::new(), "'connector' = 'filesystem', 'path' = '-'");
    workspace.write("job.sql", masking(source, 2));
    let mut job = workspace.start("sql job.sql --watch --out out");
    job.feed(payment(1, "1234"));
    eventually("a row", || workspace.rows("out/main.jsonl").pop());
    workspace.write("job.sql", masking(source, 3));
    job.says("now running version");
    job.feed(payment(2, "no card"));
    job.feed(payment(3, "1234"));
    job.finish().succeeds();
    assert_eq!(workspace.rows("out/main.jsonl"), [payment(1, "**34"), payment(3, "*234")]);
    let [letter] = workspace.rows("out/dead-letter.jsonl").try_into().unwrap();
    assert!(letter["cause"].as_str().unwrap().contains("only digits"), "{letter}");
}

#[test]
fn a_tenant_deploys_a_script_and_swaps_its_function_across_a_crash() {
    let (mut server, broker) = (Server::start(""), Broker::shared());
    let ann = server.tenant("ann", "");
    let (tenant, token, job) = (ann.tenant.clone(), ann.token.clone(), format!("{}.cards", ann.tenant));
    let (input, output) = (format!("{job}.in"), format!("{job}.main"));
    broker.create_topic(&input, 1, &[]);
    let deploy = |server: &Server, keep| {
        let script = masking(&options("kafka", &input), keep);
        server.workspace.write("cards.sql", format!("SET 'pipeline.name' = '{job}'; {script}"));
        server.session(&tenant, &token).run("deploy cards.sql").succeeds();
    };
    let masked = |id| {
        broker.produce(&input, 0, [payment(id, "1234")]);
        broker.await_rows(&output, id.into()).pop().unwrap()["card"].take()
    };
    deploy(&server, 2);
    assert_eq!(masked(1), "**34");
    deploy(&server, 3);
    server.restart();
    assert_eq!(masked(2), "*234");
    let ann = server.session(&tenant, &token);
    ann.run("savepoint cards.sql").succeeds();
    ann.run("rollback cards.sql").succeeds();
    assert_eq!(masked(3), "**34");
}

#[test]
fn a_keyed_rule_stands_in_from_and_its_rows_can_be_grouped() {
    let workspace = Workspace::new();
    for file in ["orders.jsonl", "payments.jsonl"] {
        fs::copy(checkout("plugins/order-timeout").join(file), workspace.path(file)).unwrap();
    }
    let script = format!(
        "CREATE TABLE orders (order_id STRING, type STRING, ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '5' SECOND)
           WITH ('connector' = 'filesystem', 'path' = 'orders.jsonl', 'format' = 'json');
         CREATE TABLE payments WITH ('path' = 'payments.jsonl') LIKE orders;
         CREATE FUNCTION order_timeout RETURNS TABLE (order_id STRING, status STRING) AS '{}';
         SELECT status, ARRAY_AGG(order_id ORDER BY order_id) AS ids FROM order_timeout(
           orders => TABLE orders PARTITION BY order_id, payments => TABLE payments PARTITION BY order_id,
           on_time => DESCRIPTOR(ts), timeout => '30m')
         WHERE status = 'PAID' GROUP BY status",
        component("plugins/order-timeout")
    );
    workspace.write("job.sql", script);
    workspace.run("check job.sql").succeeds();
    workspace.run("sql job.sql --out out").succeeds();
    let plugin =
        format!("{} --plugin {}", checkout("plugins/order-timeout").display(), component("plugins/order-timeout"));
    workspace.run(&format!("run {plugin} --out plain")).succeeds();

    let paid = workspace.rows("plain/main.jsonl").into_iter().filter(|row| row["status"] == "PAID");
    let mut ids = Vec::from_iter(paid.map(|row| row["order_id"].clone()));
    ids.sort_by_key(Value::to_string);
    assert!(ids.len() > 1);
    assert_eq!(standing(&workspace, "out/main.jsonl"), sorted([json!({"status": "PAID", "ids": ids})]));
    let timeouts = sorted(workspace.rows("out/order_timeout.timeout.jsonl"));
    assert!(!timeouts.is_empty() && timeouts == sorted(workspace.rows("plain/timeout.jsonl")));
}
