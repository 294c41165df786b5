use std::collections::BTreeMap;

use rdkafka::Message;
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};

use super::{bounded, fixture, flinks_rows, options, script, standing};
use crate::support::{Broker, Workspace, unique};

#[test]
fn queries_give_the_same_rows_from_topics() {
    let broker = Broker::shared();
    let tables = [("orders", 3), ("payments", 2), ("rates", 2), ("shoppers", 1)].map(|(table, partitions)| {
        let topic = broker.topic(table, partitions);
        let rows = fixture(&format!("{table}.jsonl"));
        for partition in 0..partitions {
            broker.produce(&topic, partition, rows.lines().skip(partition as usize).step_by(partitions as usize));
        }
        (format!("'connector' = 'filesystem', 'path' = '{table}.jsonl'"), bounded("kafka", &topic))
    });
    for query in ["interval-full", "interval-self", "hop-left", "temporal-left", "regular-changes"] {
        let workspace = Workspace::new();
        let script = tables.iter().fold(script(query), |script, (file, topic)| script.replace(file, topic));
        workspace.write("job.sql", format!("SET 'pipeline.name' = '{}';\n{script}", unique("sql")));
        workspace.run("sql job.sql --out out").succeeds();
        assert_eq!(standing(&workspace, "out/main.jsonl"), flinks_rows(query), "{query}");
    }
}

/// A topic of rows keyed by their `id`, in which a bare number deletes that id.
fn upserts(rows: &[Value]) -> String {
    let (topic, sender) = (Broker::shared().topic("upserts", 1), Broker::shared().sender());
    for row in rows {
        let (key, value) = (json!({"id": row.get("id").unwrap_or(row)}).to_string(), row.to_string());
        let record = BaseRecord::to(&topic).key(key.as_bytes());
        sender.send(if row.is_object() { record.payload(value.as_bytes()) } else { record });
    }
    sender.flush();
    topic
}

#[test]
fn an_upsert_sink_ends_with_one_row_per_primary_key() {
    let customers = upserts(&[
        json!({"id": 1, "name": "Ann"}),
        json!({"id": 2, "name": "Bo"}),
        json!({"id": 3, "name": "Cy"}),
        json!(3),
    ]);
    let order = |id, customer: Value| json!({"id": id, "customer": customer});
    let moves = (0..40).map(|turn| order(10, json!(turn % 7)));
    let rest = [
        order(10, json!(2)),
        order(11, json!(3)),
        order(12, json!(1)),
        json!(12),
        order(13, json!(1)),
        order(13, json!(null)),
    ];
    let orders = upserts(&moves.chain(rest).collect::<Vec<_>>());
    let (workspace, sink) = (Workspace::new(), Broker::shared().topic("named", 2));
    let table = |name: &str, columns: &str, options: String| {
        format!(
            "CREATE TABLE {name} (id INT PRIMARY KEY NOT ENFORCED, {columns}) WITH ({options}, 'key.format' = 'json', 'value.format' = 'json');"
        )
    };
    workspace.write_lines(
        "job.sql",
        [
            format!("SET 'pipeline.name' = '{}';", unique("sql")),
            table("customers", "name STRING", bounded("upsert-kafka", &customers)),
            table("orders", "customer INT", bounded("upsert-kafka", &orders)),
            table("named", "name STRING", options("upsert-kafka", &sink)),
            "INSERT INTO named SELECT o.id, c.name FROM orders o LEFT JOIN customers c ON o.customer = c.id".to_owned(),
        ],
    );
    workspace.run("sql job.sql --workers 4").succeeds();

    Broker::shared().settled_ends(&sink);
    let mut table = BTreeMap::new();
    for record in Broker::shared().records(&sink) {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match record.payload() {
            Some(row) => table.insert(text(record.key().unwrap()), text(row)),
            None => table.remove(&text(record.key().unwrap())),
        };
    }
    let row = |id, name: Value| (json!({"id": id}).to_string(), json!({"id": id, "name": name}).to_string());
    assert_eq!(table, [row(10, json!("Bo")), row(11, json!(null)), row(13, json!(null))].into());
}

#[test]
fn a_row_that_exists_throughout_gets_no_tombstone_and_state_of_one_shard_goes_on() {
    let (workspace, sink) = (Workspace::new(), unique("wide"));
    let table = |name, columns| format!("CREATE TABLE {name} (id INT, {columns}, PRIMARY KEY (id) NOT ENFORCED) WITH");
    let from_file =
        |name| format!("('connector' = 'filesystem', 'path' = '{name}.jsonl', 'format' = 'debezium-json');");
    let to_topic = format!("({}, 'key.format' = 'json', 'value.format' = 'json');", options("upsert-kafka", &sink));
    let script = [
        format!("SET 'pipeline.name' = '{}';", unique("sql")),
        table("customers", "name STRING") + &from_file("customers"),
        table("orders", "customer_id INT") + &from_file("orders"),
        table("wide", "name STRING") + &to_topic,
        "INSERT INTO wide SELECT o.id, c.name FROM orders o LEFT JOIN customers c ON o.customer_id = c.id;".into(),
    ];
    workspace.write_lines("job.sql", script);
    let change = |at: u8, after: Value| json!({"op": "u", "after": after, "source": {"ts_ms": at}});
    let orders = [change(1, json!({"id": 1, "customer_id": 7})), change(2, json!({"id": 1, "customer_id": 8}))];
    workspace.write_lines("customers.jsonl", [7, 8].map(|id| change(0, json!({"id": id, "name": format!("c{id}")}))));

    // The first release compiled this script with one shard.
    let explained = workspace.run("sql job.sql --explain").succeeds().stdout.replace("\"flush\"", "\"suspend\"");
    workspace.write("job.toml", format!("shards = 1\n{explained}"));
    workspace.write_lines("orders.jsonl", &orders[..1]);
    workspace.run("run job.toml").succeeds();
    workspace.write_lines("orders.jsonl", &orders);
    workspace.run("sql job.sql").succeeds();
    assert_eq!(Broker::shared().settled_rows(&sink), ["c7", "c8"].map(|name| json!({"id": 1, "name": name})));
}
