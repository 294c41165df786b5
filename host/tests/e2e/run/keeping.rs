//! An input's `keep`.

use serde_json::json;

use super::START;
use crate::support::Workspace;

fn job(keep: &str, more: &str) -> String {
    format!(
        "on-end = 'suspend'\njoin = {{ kind = 'interval', lower = '0s', upper = '1m' }}\n{more}\n\
         [[input]]\nname = 'orders'\nfile = 'orders.jsonl'\nkey = 'id'\ntimestamp = 'ts'\nkeep = {keep}\n\
         [[input]]\nname = 'parcels'\nfile = 'parcels.jsonl'\nkey = 'id'\ntimestamp = 'ts'\nkeep = 'by'\n"
    )
}

fn order(id: u32, second: i64) -> serde_json::Value {
    json!({ "id": id, "ts": START + second * 1000, "sum": 5, "note": null, "to": { "city": "Oslo" }, "secret": "x" })
}

fn parcel(id: u32, second: i64) -> serde_json::Value {
    json!({ "id": id, "ts": START + second * 1000, "by": "air" })
}

#[test]
fn a_join_sees_what_its_inputs_keep_and_a_late_record_stays_whole() {
    let workspace = Workspace::new();
    workspace.write("job.toml", job("['sum', 'note', 'to.city', 'absent']", ""));
    workspace.write_lines("orders.jsonl", [order(1, 0), order(2, 100), order(3, 1)]);
    workspace.write_lines("parcels.jsonl", [parcel(1, 5), parcel(9, 100)]);
    workspace.run("run job.toml --out out").succeeds();
    let row = json!({ "orders": { "sum": 5, "note": null, "to": { "city": "Oslo" } }, "parcels": { "by": "air" } });
    assert_eq!((workspace.rows("out/main.jsonl"), workspace.rows("out/late.jsonl")), (vec![row], vec![order(3, 1)]));
}

#[test]
fn keeping_more_says_that_stored_rows_lack_it() {
    let workspace = Workspace::new();
    workspace.write("job.toml", job("'sum'", ""));
    workspace.write_lines("orders.jsonl", [order(1, 0)]);
    workspace.write("parcels.jsonl", "");
    workspace.run("run job.toml --out out --state state").succeeds();
    workspace.write("job.toml", job("['sum', 'secret']", ""));
    workspace.write_lines("orders.jsonl", [order(1, 0), order(1, 1)]);
    workspace.write_lines("parcels.jsonl", [parcel(1, 5)]);
    let log = workspace.run("run job.toml --out out --state state").succeeds().stderr;
    assert!(log.contains("`secret` in the rows of `orders` that the join holds"), "{log}");
    let orders = Vec::from_iter(workspace.rows("out/main.jsonl").iter().map(|row| row["orders"].clone()));
    assert_eq!(orders, [json!({ "sum": 5 }), json!({ "sum": 5, "secret": "x" })]);
}

#[test]
fn a_select_cannot_read_a_column_that_is_dropped() {
    let workspace = Workspace::new();
    let select = "select = { from.orders.types = { sum = 'INT' }, from.parcels.types = { by = 'STRING' }, columns.sum = 'orders.sum' }";
    workspace.write_lines("orders.jsonl", [order(1, 0)]);
    workspace.write_lines("parcels.jsonl", [parcel(1, 5)]);
    workspace.write("job.toml", job("'note'", select));
    workspace.run("run job.toml --out out").fails_with(&["column `sum` that input `orders` drops; add it to `keep`"]);
    workspace.write("job.toml", job("['note', 'sum']", select));
    workspace.run("run job.toml --out out").succeeds();
    assert_eq!(workspace.rows("out/main.jsonl"), [json!({ "sum": 5 })]);
}
