//! File jobs: running, crashing, resuming and inspecting them.

mod basics;
mod config;
mod damage;
mod keeping;
mod recovery;
mod released;
mod repairing;
mod reselecting;
mod reshaping;
mod savepoints;
mod slow_bucket;
mod swapping;
mod way_back;

use serde_json::{Value, json};

use crate::support::{Workspace, component};

/// A realistic date, so that no warning about units appears.
pub const START: i64 = 1_700_000_000_000;

/// The order rule with a timeout of 10 s, on orders.jsonl and payments.jsonl. `options` come first.
pub fn order_job(options: &str) -> String {
    let input =
        |name| format!("[[input]]\nname = '{name}'\nfile = '{name}.jsonl'\nkey = 'order_id'\ntimestamp = 'ts'\n");
    let plugin = format!("[plugin]\npath = '{}'\nconfig.timeout = '10s'\n", component("plugins/order-timeout"));
    format!("{options}\n{plugin}{}{}", input("orders"), input("payments"))
}

pub fn event(kind: &str, id: impl ToString, second: i64) -> Value {
    json!({ "type": kind, "order_id": id.to_string(), "ts": START + second * 1000 })
}

/// The orders below `count`, ten a second. Two in three are paid 5 s later. Only events before
/// `until` seconds are written.
fn write_orders(workspace: &Workspace, count: i64, until: i64) {
    let events = |kind, delay, every: fn(&i64) -> bool| {
        (0..count)
            .filter(every)
            .filter(move |id| id / 10 + delay < until)
            .map(move |id| event(kind, id, id / 10 + delay))
    };
    workspace.write_lines("orders.jsonl", events("CREATE", 0, |_| true));
    workspace.write_lines("payments.jsonl", events("PAY", 5, |id| id % 3 != 0));
}

/// Every order below `count` has its one right row, and no other output has any.
#[track_caller]
fn assert_all_settled(workspace: &Workspace, count: i64) {
    let ids = |output: &str| {
        let rows = workspace.rows(&format!("out/{output}.jsonl"));
        let mut ids: Vec<i64> = rows.iter().map(|row| row["order_id"].as_str().unwrap().parse().unwrap()).collect();
        ids.sort_unstable();
        ids
    };
    let (paid, timed_out): (Vec<_>, Vec<_>) = (0..count).partition(|id| id % 3 != 0);
    assert!(
        ids("main") == paid && ids("timeout") == timed_out,
        "{} paid, {} timed out",
        ids("main").len(),
        ids("timeout").len()
    );
    assert_eq!([ids("unmatched"), ids("late"), ids("dead-letter")].concat(), [0; 0]);
}

fn orders(options: &str, count: i64, until: i64) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("job.toml", order_job(options));
    write_orders(&workspace, count, until);
    workspace
}
