//! The API, the commands over it, and `mortise serve`.

mod access;
mod changes;
mod commands;
mod console;
mod expectations;
mod lifecycle;
mod memory;
mod monitoring;
mod neighbours;
mod quotas;
mod status;
mod unstarted;
mod uploads;

use std::fs;
use std::ops::Range;

use serde_json::{Value, json};

use crate::support::{Broker, Server, Session};

const MISBEHAVING: &str = "tests/guests/misbehaving";
const KEYS: u64 = 5;

/// Sends the job a record for each number, with these fields besides a key and a timestamp.
fn send(job: &str, numbers: Range<u64>, fields: &Value) {
    let record = |number: u64| {
        let mut record = fields.clone();
        (record["key"], record["ts"]) = (json!(format!("k{}", number % KEYS)), json!(number));
        record
    };
    Broker::shared().produce(&format!("{job}.in"), 0, numbers.map(record));
}

/// Waits for the echoes of the first `count` records, and checks that each was counted once. Gives them in order.
#[track_caller]
fn assert_echoed(job: &str, count: u64) -> Vec<Value> {
    let mut rows = Broker::shared().await_rows(&format!("{job}.main"), count as usize);
    rows.sort_by_key(|row| row["at"].as_u64());
    let found: Vec<_> = rows.iter().map(|row| json!([row["at"], row["key"], row["count"]])).collect();
    let wanted: Vec<_> = (0..count).map(|at| json!([at, format!("k{}", at % KEYS), at / KEYS + 1])).collect();
    assert_eq!(found, wanted);
    rows
}

/// A job whose key `busy` has the timer `t0` behind 250 held records. Gives its name.
fn deploy_holding(server: &Server, user: &Session<'_>) -> String {
    let job = user.prepare("holding", MISBEHAVING, "delivery = 'event-time'");
    let file = format!("{job}.toml");
    server.workspace.write(&file, fs::read_to_string(server.workspace.path(&file)).unwrap() + "out-of-order = '1h'");
    user.run(&format!("deploy {file}")).succeeds();
    let held = (0..250).map(|number| json!({ "key": "busy", "ts": 4_000_000 + number }));
    let first = json!({ "key": "busy", "ts": 0, "do": "many-timers", "at": 9_000_000 });
    Broker::shared().produce(&format!("{job}.in"), 0, [first].into_iter().chain(held));
    user.await_status(&job, |status| status["records_in"] == 251 && status["timers"] == 1);
    job
}

fn cause_has(status: &Value, words: &str) -> bool {
    status["cause"].as_str().is_some_and(|cause| cause.contains(words))
}
