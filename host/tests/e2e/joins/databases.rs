//! What databases' change streams hold besides inserts, updates and deletes, and outputs for other databases.

use super::*;

const NULL: Value = Value::Null;
const ORDERS: &str = "format = 'debezium';key = 'customer';id = 'id'";
const CUSTOMERS: &str = "format = 'debezium';key = 'id'";

fn customers() -> Vec<Value> {
    Vec::from_iter((0..2).map(|id| debezium("c", NULL, json!({"id": id}), 0)))
}

fn amend(workspace: &Workspace, options: &str, tables: &str) {
    let text = std::fs::read_to_string(workspace.path("job.toml")).unwrap();
    workspace.write("job.toml", format!("{options};{text};{tables}").replace(';', "\n"));
}

#[test]
fn a_truncation_retracts_every_row_of_its_table_and_no_later_one() {
    let insert = |id: i64, seconds| debezium("c", NULL, json!({"id": id, "customer": id % 2}), seconds);
    let mut orders = Vec::from_iter((0..3000).map(|id| insert(id, 1)));
    orders.extend([debezium("t", NULL, NULL, 2), insert(7, 3)]);
    let rows = run(&job("kind = 'regular'", &[("orders", ORDERS, &orders), ("customers", CUSTOMERS, &customers())]));

    let mut live = std::collections::BTreeSet::new();
    for row in &rows {
        match row.pointer("/mortise-retract/value/orders/id") {
            Some(id) => assert!(live.remove(&id.as_u64())),
            None => assert!(live.insert(row["orders"]["id"].as_u64())),
        }
    }
    assert_eq!((rows.len(), Vec::from_iter(live)), (6001, vec![Some(7)]));
}

#[test]
fn a_large_column_keeps_its_value_under_a_new_key_or_is_a_dead_letter() {
    let note = "long ".repeat(500);
    let order = |id, customer, note: &str| json!({"id": id, "customer": customer, "note": note});
    let update = |id, customer| debezium("u", NULL, order(id, customer, "__debezium_unavailable_value"), 2);
    let orders = [debezium("c", NULL, order(1, 0, &note), 1), update(1, 1), update(2, 1)];
    let workspace = job("kind = 'regular'", &[("orders", ORDERS, &orders), ("customers", CUSTOMERS, &customers())]);
    workspace.run("run job.toml --out out").succeeds();

    let mut rows = workspace.rows("out/main.jsonl");
    rows.retain(|row| row.get("orders").is_some());
    rows.sort_by_key(|row| row["orders"]["customer"].as_u64());
    assert_eq!(show(&rows, &["/orders/customer", "/orders/note"]), json!([[0, note], [1, note]]));
    let [letter] = &workspace.rows("out/dead-letter.jsonl")[..] else { panic!("not one dead letter") };
    assert!(letter.to_string().contains("REPLICA IDENTITY FULL"), "{letter}");
}

#[test]
fn an_interval_join_is_warned_of_updates_and_can_take_them_as_rows() {
    let order = |id, total| json!({"id": id, "total": total, "ts": at(0)});
    let orders = [
        debezium("c", NULL, order(1, 10), 0),
        debezium("c", NULL, order(2, 10), 0),
        debezium("u", NULL, order(1, 20), 0),
        debezium("d", order(2, 10), NULL, 0),
    ];
    // The first moves the payments' time on, so that the orders are read before the others.
    let payments = [9, 1, 2].map(|id| json!({"id": id, "ts": at(5)}));
    let join = |option: &str| {
        let options = format!("format = 'debezium';key = 'id';timestamp = 'ts';{option}");
        let inputs = [("orders", &*options, &orders[..]), ("payments", "key = 'id';timestamp = 'ts'", &payments)];
        job("kind = 'interval';lower = '0s';upper = '10s'", &inputs)
    };
    assert!(join("").run("check job.toml").succeeds().stderr.contains(r#"changes = "rows""#));
    assert_eq!(show(&run(&join("changes = 'rows';id = 'id'")), &["/orders/id", "/orders/total"]), json!([[1, 20]]));
}

#[test]
fn an_outer_join_is_warned_of_null_keys_and_can_keep_them() {
    let orders = [debezium("c", NULL, json!({"id": 1, "customer": null}), 1)];
    let join = |options| {
        job("kind = 'regular';type = 'left'", &[("orders", options, &orders), ("customers", CUSTOMERS, &customers())])
    };
    assert!(join(ORDERS).run("check job.toml").succeeds().stderr.contains("keep-keyless = true"));
    let keeping = format!("{ORDERS};keep-keyless = true");
    assert_eq!(show(&run(&join(&keeping)), &["/orders/id", "/customers"]), json!([[1, null]]));
}

#[test]
fn a_debezium_output_has_before_images() {
    let order = |total| json!({"id": 1, "customer": 0, "total": total});
    let orders = [debezium("c", NULL, order(1), 1), debezium("u", NULL, order(2), 2), debezium("d", order(2), NULL, 3)];
    let workspace = job("kind = 'regular'", &[("orders", ORDERS, &[]), ("customers", CUSTOMERS, &customers())]);
    amend(&workspace, "on-end = 'suspend'", "[[output]];name = 'main';format = 'debezium'");
    // Changes that are read together may be written as one.
    for read in 1..=orders.len() {
        workspace.write_lines("orders.jsonl", &orders[..read]);
        workspace.run("run job.toml --out out --state state").succeeds();
    }
    let changes = show(&workspace.rows("out/main.jsonl"), &["/op", "/before/orders/total", "/after/orders/total"]);
    assert_eq!(changes, json!([["c", null, 1], ["u", 1, 2], ["d", 2, null]]));
}

#[test]
fn a_row_that_does_not_fit_the_outputs_types_is_a_dead_letter() {
    let left = [json!({"k": 1, "ts": at(0), "n": 5}), json!({"k": 2, "ts": at(0), "n": "five"})];
    let options = "key = 'k';timestamp = 'ts'";
    let workspace = job("kind = 'regular'", &[("l", options, &left), ("r", options, &left)]);
    let row = "'ROW<k INT, ts BIGINT, n INT>'";
    amend(
        &workspace,
        "",
        &format!("[[output]];name = 'main';format = 'connect-json';types = {{ l = {row}, r = {row} }}"),
    );
    workspace.run("run job.toml --out out").succeeds();
    assert_eq!(show(&workspace.rows("out/main.jsonl"), &["/schema/type", "/payload/l/n"]), json!([["struct", 5]]));
    let [letter] = &workspace.rows("out/dead-letter.jsonl")[..] else { panic!("not one dead letter") };
    assert!(letter.to_string().contains("does not fit"), "{letter}");
}

#[test]
fn a_snapshot_row_with_a_later_clock_gives_way_to_the_next_change_in_a_temporal_join() {
    let orders = [json!({"k": "EUR", "ts": at(200)})];
    let rate = |op, rate, seconds| debezium(op, NULL, json!({"k": "EUR", "rate": rate}), seconds);
    let rates = [rate("r", 1, 100), rate("u", 2, 50)];
    let inputs =
        [("orders", "key = 'k';timestamp = 'ts'", &orders[..]), ("rates", "key = 'k';format = 'debezium'", &rates)];
    assert_eq!(show(&run(&job("kind = 'temporal'", &inputs)), &["/rates/rate"]), json!([[2]]));
}

#[test]
fn a_stale_change_is_dropped_and_counted() {
    let orders = [2, 1].map(|version| debezium("u", NULL, json!({"id": 1, "customer": 0, "v": version}), 1));
    let options = format!("{ORDERS};version = 'v'");
    let workspace = job("kind = 'regular'", &[("orders", &options, &orders), ("customers", CUSTOMERS, &customers())]);
    let stderr = workspace.run("run job.toml --out out").succeeds().stderr;
    assert!(stderr.contains("1 dropped as stale"), "{stderr}");
    assert_eq!(show(&workspace.rows("out/main.jsonl"), &["/orders/v"]), json!([[2]]));
}
