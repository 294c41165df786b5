//! Each shipped rule on its sample input.

use serde_json::{Value, json};

use super::{Outputs, outputs, rule_metrics, written};
use crate::support::{Workspace, checkout};

/// The samples begin at 2025-03-01T09:00:00Z.
fn at(minutes: i64, seconds: i64) -> i64 {
    1_740_819_600_000 + (minutes * 60 + seconds) * 1000
}

/// Runs a plugin's `job.toml`, which must leave no state, and checks its `kafka.toml`.
fn run_sample(plugin: &str) -> Workspace {
    let workspace = Workspace::new();
    std::os::unix::fs::symlink(checkout("plugins").join(plugin), workspace.path("rule")).unwrap();
    workspace.run("run rule --out out --state state --summary summary.json").succeeds();
    let state = workspace.run("state rule --state state").succeeds().stdout;
    assert!(state.starts_with("0 keys, 0 timers, 0 held records"), "{state}");
    workspace.run("check rule/kafka.toml").succeeds();
    workspace
}

fn sample(plugin: &str) -> Outputs {
    written(&run_sample(plugin), "out")
}

fn closed(order: &str, status: &str, created_at: i64, at: i64) -> Value {
    json!({ "order_id": order, "status": status, "created_at": created_at, "at": at })
}

fn unmatched(order: &str, at: i64) -> Vec<Value> {
    vec![json!({ "order_id": order, "type": "PAY", "at": at })]
}

pub(super) fn order_timeout_rows() -> Outputs {
    let settled = vec![
        closed("1001", "PAID", at(0, 0), at(4, 0)),
        closed("1003", "CANCELLED", at(5, 0), at(11, 0)),
        closed("1005", "PAID", at(45, 2), at(45, 0)),
    ];
    let unpaid = vec![closed("1002", "TIMEOUT", at(2, 0), at(32, 0)), closed("1004", "TIMEOUT", at(20, 0), at(50, 0))];
    outputs([("main", settled), ("timeout", unpaid), ("unmatched", unmatched("1004", at(58, 0)))])
}

/// One order is paid after four minutes, and one two seconds before it is created.
pub(super) fn order_timeout_metrics() -> Value {
    json!([
        { "stage": "", "name": "paid", "kind": "counter", "value": 2, "count": 2 },
        {
            "stage": "", "name": "seconds-to-pay", "kind": "histogram", "value": 240, "count": 2,
            "buckets": [[10, 1], [60, 1], [300, 2], [900, 2], [3600, 2]],
        },
    ])
}

/// `projects` runs the TypeScript one, whose build is too slow to do twice.
#[test]
fn order_timeout_in_each_language() {
    for suffix in ["", "-c", "-go", "-python", "-js"] {
        let workspace = run_sample(&format!("order-timeout{suffix}"));
        assert_eq!(written(&workspace, "out"), order_timeout_rows(), "{suffix}");
        assert_eq!(rule_metrics(&workspace), order_timeout_metrics(), "{suffix}");
    }
}

#[test]
fn order_timeout_v2() {
    let expected = outputs([
        ("main", vec![closed("1001", "PAID", at(0, 0), at(35, 0)), closed("1003", "RISK", at(2, 0), at(3, 0))]),
        ("timeout", vec![closed("1002", "TIMEOUT", at(1, 0), at(31, 0))]),
        ("unmatched", unmatched("1002", at(36, 0))),
    ]);
    assert_eq!(sample("order-timeout-v2"), expected);
}

#[test]
fn sessionize() {
    let sessions = [
        ("u1", at(0, 0), at(4, 30), 3),
        ("u1", at(40, 0), at(41, 0), 2),
        ("u2", at(1, 0), at(1, 0), 1),
        ("u2", at(16, 0), at(16, 0), 1),
    ];
    let rows =
        sessions.map(|(key, start, end, count)| json!({ "key": key, "start": start, "end": end, "count": count }));
    assert_eq!(sample("sessionize"), outputs([("main", rows.into())]));
}

#[test]
fn heartbeat() {
    let changes = [
        ("pump-1", "ONLINE", at(0, 0), None),
        ("pump-1", "OFFLINE", at(21, 0), Some(at(16, 0))),
        ("pump-2", "ONLINE", at(0, 30), None),
        ("pump-2", "OFFLINE", at(5, 30), Some(at(0, 30))),
        ("pump-2", "ONLINE", at(13, 0), Some(at(0, 30))),
        ("pump-2", "OFFLINE", at(18, 0), Some(at(13, 0))),
    ];
    let row = |(device, status, at, seen)| json!({ "device": device, "status": status, "at": at, "last_seen": seen });
    assert_eq!(sample("heartbeat"), outputs([("main", changes.map(row).into())]));
}

#[test]
fn click_dedup() {
    let clicks = Workspace::new().rows(checkout("plugins/click-dedup/clicks.jsonl").to_str().unwrap());
    let bursts = [
        (0, 3, at(0, 0), at(4, 0)),
        (2, 1, at(0, 1), at(0, 1)),
        (3, 1, at(1, 0), at(1, 0)),
        (5, 1, at(7, 0), at(7, 0)),
    ];
    let rows = bursts.map(
        |(line, count, first, last)| json!({ "click": clicks[line], "count": count, "first_at": first, "last_at": last }),
    );
    assert_eq!(sample("click-dedup"), outputs([("main", rows.into())]));
}

#[test]
fn delayed_message() {
    let messages = Workspace::new().rows(checkout("plugins/delayed-message/messages.jsonl").to_str().unwrap());
    assert_eq!(messages.len(), 3);
    assert_eq!(sample("delayed-message"), outputs([("main", messages)]));
}

#[test]
fn reconcile() {
    let verdict = |order: &str, amount: &str, paid: &str, payments: u32, minute| {
        vec![json!({
            "order_id": order, "amount": amount, "paid": paid, "payments": payments, "created_at": at(minute, 0),
        })]
    };
    let expected = outputs([
        ("matched", verdict("1001", "0.30", "0.30", 2, 0)),
        ("underpaid", verdict("1002", "80.00", "50.00", 1, 1)),
        ("overpaid", verdict("1003", "25.00", "50.00", 2, 2)),
        ("unpaid", verdict("1004", "14.50", "0", 0, 3)),
        ("orphan", vec![json!({ "order_id": "2000", "payment_id": "p6", "amount": "9.99", "at": at(20, 0) })]),
    ]);
    assert_eq!(sample("reconcile"), expected);
}

#[test]
fn wide_table() {
    let rows = &sample("wide-table")["main"];
    let newest = |order: &str| {
        let versions = rows.iter().filter(|row| row["order_id"] == order);
        let mut row = versions.max_by_key(|row| row["_version"].as_u64().unwrap()).unwrap().clone();
        row.as_object_mut().unwrap().remove("_version");
        row
    };
    assert_eq!(rows.len(), 5);
    let shipped = json!({
        "order_id": "1001", "status": "SHIPPED", "amount": "59.90", "method": "card", "parcel": "P-77",
        "ts": "2025-03-01T09:00:00Z",
        "_orders_updated_at": at(0, 0), "_payments_updated_at": at(4, 0), "_shipments_updated_at": at(150, 0),
    });
    assert_eq!(newest("1001"), shipped);
    let changed = json!({
        "order_id": "1002", "status": "CREATED", "amount": "18.00", "ts": "2025-03-01T09:03:00Z",
        "_orders_updated_at": at(3, 0), "_payments_updated_at": null, "_shipments_updated_at": null,
    });
    assert_eq!(newest("1002"), changed);
}
