//! Joins of change streams, and their retractions as marked lines.

use super::*;

const BY_ORDER: &str = "format = 'debezium';key = 'order'";
const BY_ORDER_AND_ID: &str = "format = 'debezium';key = 'order';id = 'id'";
const NULL: Value = Value::Null;
const YEAR: i64 = 365 * 86_400;

#[test]
fn a_quiet_tables_snapshot_row_serves_for_ever() {
    let orders = [100, 200, 300].map(|seconds| json!({"k": "EUR", "ts": at(seconds)}));
    let rates = [json!({"op": "r", "after": {"k": "EUR", "rate": 2}, "source": {"ts_ms": 0}})];
    let inputs =
        [("orders", "key = 'k';timestamp = 'ts'", &orders[..]), ("rates", "key = 'k';format = 'debezium'", &rates)];
    let workspace = job("kind = 'temporal'", &inputs);
    let stderr = workspace.run("run job.toml --out out").succeeds().stderr;
    assert!(!stderr.contains("timestamp-unit"), "{stderr}");
    assert_eq!(show(&workspace.rows("out/main.jsonl"), &["/rates/rate"]), json!([[2], [2], [2]]));
}

#[test]
fn a_delete_on_another_clock_makes_no_row_late() {
    let row = |order, seconds| json!({"order": order, "ts": at(seconds)});
    let orders = [
        debezium("c", NULL, row(1, 0), 3600),
        debezium("d", row(1, 0), NULL, 3601),
        debezium("c", NULL, row(2, 2), 3602),
    ];
    let payments = [row(9, 9000)];
    let inputs = [
        ("orders", "format = 'debezium';key = 'order';timestamp = 'ts'", &orders[..]),
        ("payments", "key = 'order';timestamp = 'ts'", &payments),
    ];
    let rows = run(&job("kind = 'interval';type = 'left';lower = '0s';upper = '5s'", &inputs));
    assert_eq!(rows.iter().filter_map(|row| row["orders"]["order"].as_u64()).sum::<u64>(), 1 + 2);
}

#[test]
fn a_changed_primary_key_is_one_delete_and_one_insert() {
    let line = |id, count| json!({"order": 7, "id": id, "count": count});
    let lines = [
        debezium("c", NULL, line(1, 1), 1),
        debezium("d", line(1, 1), NULL, 2),
        NULL,
        debezium("c", NULL, line(2, 1), 2),
        debezium("u", NULL, line(2, 5), 3),
    ];
    let orders = [debezium("c", NULL, json!({"order": 7}), 0)];
    let rows = run(&job("kind = 'latest'", &[("orders", BY_ORDER, &orders), ("lines", BY_ORDER_AND_ID, &lines)]));
    assert_eq!(show(&rows, &["/lines/id", "/lines/count"]), json!([[1, 1], r#"["7","1"]"#, [2, 1], [2, 5]]));
    assert_eq!(rows[1]["mortise-retract"]["value"], rows[0]);
}

#[test]
fn a_row_that_moves_leaves_its_old_key_with_or_without_before_images() {
    let customer = |id, name, seconds| debezium("u", NULL, json!({"c": id, "name": name}), seconds);
    // A file is read while its watermark is lowest, so Cy makes the renaming wait for the order's moves.
    let customers =
        [customer("c1", "Ann", 0), customer("c2", "Bo", 0), customer("c0", "Cy", 8), customer("c2", "Bob", 9)];
    let turns = [Some("c1"), Some("c2"), Some("c9"), Some("c1"), None, Some("c1")].map(|c| json!({"id": 1, "c": c}));
    for has_before in [true, false] {
        let before = |turn: usize| turn.checked_sub(1).filter(|_| has_before).map_or(NULL, |last| turns[last].clone());
        let orders: Vec<_> =
            (0..6).map(|turn| debezium("u", before(turn), turns[turn].clone(), turn as i64 + 1)).collect();
        let inputs = [
            ("orders", "format = 'debezium';key = 'c';id = 'id'", &orders[..]),
            ("customers", "format = 'debezium';key = 'c'", &customers),
        ];
        let workspace = job("kind = 'latest'", &inputs);
        let rows = run(&workspace);
        let (retractions, standing): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row["orders"].is_null());
        let of = |customer: &str| -> Vec<_> {
            rows.iter().filter(|row| row.to_string().contains(customer)).cloned().collect()
        };
        let [ann, bo] = [r#"["c1","1"]"#, r#"["c2","1"]"#];
        assert_eq!(show(&of("c1"), &["/customers/name"]), json!([["Ann"], ann, ["Ann"], ann, ["Ann"]]));
        assert_eq!(show(&of("c2"), &["/customers/name"]), json!([["Bo"], bo]));
        assert_eq!((standing.len(), retractions.len()), (4, 3));
    }
}

#[test]
fn versions_order_updates_nulls_and_deletes() {
    let row = |fields: Value, version: i64, seconds| {
        let row = json!({"order": 7, "v": version, "fields": fields});
        if fields.is_null() { debezium("d", row, NULL, seconds) } else { debezium("u", NULL, row, seconds) }
    };
    let main = [row(json!({"amount": 5}), 100, 9), row(NULL, 110, 10), row(json!({"amount": 4}), 105, 11)];
    let side = [row(json!({"note": "x"}), 10, 1), row(json!({"note": null}), 20, 2), row(json!({"note": "y"}), 15, 3)];
    let options = format!("{BY_ORDER};version = 'v'");
    let rows = run(&job("kind = 'latest';type = 'left'", &[("m", &options, &main), ("s", &options, &side)]));
    let expected = json!([[5, null], [5, {"note": "x"}], [5, {"note": null}], "7"]);
    assert_eq!(show(&rows, &["/m/fields/amount", "/s/fields"]), expected);
}

#[test]
fn a_delete_that_names_only_its_id_retracts_an_old_snapshot_row() {
    let detail = |id| debezium("r", NULL, json!({"order": 1, "id": id}), -YEAR);
    let details = [detail(10), detail(11), debezium("d", json!({"id": 10}), NULL, 0)];
    let orders = [debezium("r", NULL, json!({"order": 1}), -YEAR)];
    let inputs = [("orders", BY_ORDER, &orders[..]), ("details", BY_ORDER_AND_ID, &details)];
    let rows = run(&job("kind = 'latest';ttl = '7d'", &inputs));
    assert_eq!(show(&rows, &["/details/id"]), json!([[10], [11], r#"["1","10"]"#]));
}

#[test]
fn a_left_join_of_canal_changes_falls_back_to_its_null_row() {
    let canal = |kind, row: Value, seconds| json!({"type": kind, "data": [row], "es": at(seconds)});
    let orders = [canal("INSERT", json!({"id": "1"}), 0)];
    let payment = json!({"id": "p", "order": "1"});
    let payments = [canal("INSERT", payment.clone(), 1), canal("DELETE", payment, 2)];
    let inputs = [
        ("orders", "format = 'canal';key = 'id';id = 'id'", &orders[..]),
        ("payments", "format = 'canal';key = 'order';id = 'id'", &payments),
    ];
    let rows = run(&job("kind = 'regular';type = 'left'", &inputs));
    assert_eq!(show(&rows, &["/payments/id"]), json!([[null], r#"["1","1",null]"#, ["p"], r#"["1","1","p"]"#, [null]]));
}

#[test]
fn changes_without_a_key_do_not_meet_in_an_interval_join() {
    let rows = [debezium("c", NULL, json!({"id": 1, "order": null}), 0), debezium("d", json!({"id": 1}), NULL, 0)];
    let inputs = [("l", BY_ORDER_AND_ID, &rows[..]), ("r", BY_ORDER_AND_ID, &rows)];
    let workspace = job("kind = 'interval';lower = '0s';upper = '1s'", &inputs);
    workspace.run("run job.toml --out out").succeeds();
    assert_eq!(["main", "dead-letter"].map(|output| workspace.rows(&format!("out/{output}.jsonl")).len()), [0, 2]);
}
