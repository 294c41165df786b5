use rdkafka::producer::BaseRecord;

use super::*;
use crate::support::{Broker, checkout, unique};

const TABLE: &str = "table = 'users'\n[[table]]\nname = 'users'\nkey = 'name'";

#[test]
fn the_tiered_example_gives_each_level_its_timeout() {
    let (workspace, mut ends) = (Workspace::new(), Vec::new());
    let mut command = workspace.command("run --out out --plugin");
    command.arg(component("plugins/tiered-timeout")).arg(checkout("plugins/tiered-timeout/job.toml"));
    crate::support::Running::spawn(&mut command).finish().succeeds();
    for row in [workspace.rows("out/main.jsonl"), workspace.rows("out/timeout.jsonl")].concat() {
        let minutes = (row["at"].as_i64().unwrap() - row["created_at"].as_i64().unwrap()) / 60_000;
        ends.push(format!("{} {} {minutes}", row["order_id"].as_str().unwrap(), row["status"].as_str().unwrap()));
    }
    ends.sort();
    assert_eq!(ends, ["1 PAID 90", "2 TIMEOUT 60", "3 PAID 18", "4 TIMEOUT 30"]);
}

#[test]
fn the_tiered_example_loads_a_topic_before_its_first_order() {
    let (broker, workspace) = (Broker::shared(), Workspace::new());
    let mut text = std::fs::read_to_string(checkout("plugins/tiered-timeout/kafka.toml")).unwrap();
    let [orders, _, users] = ["orders", "payments", "users"].map(|name| {
        let topic = broker.topic(name, 1);
        let bound = if name == "users" { "" } else { "stop-at-end = true" };
        text = text.replace(&format!("topic = \"{name}\""), &format!("topic = '{topic}'\n{bound}"));
        topic
    });
    let name = format!("name = '{}'\non-end = 'flush'", unique("tiered"));
    workspace.write("job.toml", text.replace("name = \"tiered-timeout\"", &name));
    broker.produce(&users, 0, (0..50_000).map(|user| json!({ "user_id": user, "level": "gold" })));
    broker.produce(&orders, 0, [json!({ "order_id": 1, "user_id": 49_999, "type": "CREATE", "ts": 0 })]);
    let mut command = workspace.command(&format!("{RUN} --plugin"));
    command.arg(component("plugins/tiered-timeout")).env("KAFKA_BROKERS", broker.address());
    crate::support::Running::spawn(&mut command).finish().succeeds();
    assert_eq!(workspace.rows("out/timeout.jsonl")[0]["at"], 2 * 3_600_000);
}

#[test]
fn a_topic_is_followed_and_found_by_a_field_other_than_its_kafka_key() {
    let (broker, workspace) = (Broker::shared(), Workspace::new());
    let (topic, sender) = (broker.topic("users", 1), broker.sender());
    let write = |key: &str, row: Option<&str>| {
        let record = BaseRecord::to(&topic).key(key.as_bytes());
        sender.send(BaseRecord { payload: row.map(str::as_bytes), ..record });
        sender.flush();
    };
    let (ann, bo, cy) = (r#"{"name":"ann"}"#, r#"{"name":"bo"}"#, r#"{"name":"cy"}"#);
    write("1", Some(ann));
    write("2", Some(bo));
    let job = job("file = '-'", &format!("{TABLE}\ntopic = '{topic}'\n{}", broker.table()));
    workspace.write("job.toml", format!("name = '{}'\n{job}", unique("table")));
    let (mut running, mut asked) = (workspace.start(RUN), 0);
    let mut ask = |user: &str| {
        asked += 1;
        running.feed(order(asked, user));
        await_results(&workspace, asked).remove(asked - 1)
    };
    assert_eq!([ask("ann"), ask("bo"), ask("cy")], [ann, bo, "nothing"]);
    write("2", None);
    write("1", Some(cy));
    eventually("the table to follow", || (ask("cy") == cy).then_some(()));
    assert_eq!([ask("ann"), ask("bo")], ["nothing", "nothing"]);
}

#[test]
fn a_change_stream_moves_and_deletes_rows_and_ignores_stale_ones() {
    let table = format!("{TABLE}\nfile = 'users.jsonl'\nformat = 'debezium'\nid = 'id'\nversion = 'v'");
    let workspace = with_orders(&table, ["ann", "anne", "bo", "cy"]);
    let row = |id: u8, name: &str, v: u8| json!({ "id": id, "name": name, "v": v });
    let put = |row: Value| json!({ "op": "u", "after": row });
    let delete = |row: Value| json!({ "op": "d", "before": row });
    let changes = [
        [put(row(1, "ann", 1)), put(row(1, "anne", 3)), put(row(1, "ann", 2))],
        [put(row(2, "bo", 1)), delete(row(2, "bo", 3)), put(row(2, "bo", 2))],
        [put(row(3, "cy", 1)), delete(json!({ "id": 3 })), json!("no row")],
    ];
    workspace.write_lines("users.jsonl", changes.concat());
    assert!(workspace.run(RUN).succeeds().stderr.contains("table `users` skips rows that it cannot read, first at 9"));
    assert_eq!(results(&workspace), ["nothing", &row(1, "anne", 3).to_string(), "nothing", "nothing"]);
}

#[test]
fn a_table_past_the_limit_stops_the_job() {
    let workspace = with_orders("", [1]);
    let job = job("file = 'orders.jsonl'", &format!("{TABLE}\nfile = 'users.csv'"));
    workspace.write("job.toml", format!("memory = '32MiB'\n{job}"));
    let rows = (0..400).map(|user| format!("{user},{}", "x".repeat(50_000)));
    workspace.write_lines("users.csv", ["name,note".to_owned()].into_iter().chain(rows));
    workspace.run(RUN).fails_with(&["table `users` does not fit", "raise `memory`"]);
}
