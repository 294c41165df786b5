//! Lookups against real servers, seen through a plugin that emits what it was given.

mod databases;
mod http;
mod tables;

use serde_json::{Value, json};

use crate::support::{Workspace, component, eventually};

const RUN: &str = "run job.toml --out out";

/// A job whose orders, read from `origin`, look up their `user` as `lookup` says.
fn job(origin: &str, lookup: &str) -> String {
    format!(
        "commit-interval = '50ms'\nplugin.path = '{}'\n\
         [[input]]\nname = 'orders'\n{origin}\nkey = 'id'\ntimestamp = 'ts'\n\
         [[lookup]]\nname = 'user'\ninput = 'orders'\nby = 'user'\n{lookup}\n",
        component("tests/guests/looking-up")
    )
}

/// All orders have one key, so results come out in the order in which they went in.
fn order(number: usize, user: impl Into<Value>) -> Value {
    json!({ "id": "k", "ts": number, "user": user.into() })
}

fn with_orders(lookup: &str, users: impl IntoIterator<Item = impl Into<Value>>) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("job.toml", job("file = 'orders.jsonl'", lookup));
    workspace.write_lines("orders.jsonl", users.into_iter().enumerate().map(|(number, user)| order(number, user)));
    workspace
}

fn with_stdin(lookup: &str) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("job.toml", job("file = '-'", lookup));
    workspace
}

fn results(workspace: &Workspace) -> Vec<String> {
    workspace.rows("out/main.jsonl").iter().map(|row| row[1].as_str().unwrap().to_owned()).collect()
}

fn await_results(workspace: &Workspace, count: usize) -> Vec<String> {
    eventually("results", || Some(results(workspace)).filter(|results| results.len() >= count))
}

#[track_caller]
fn looked_up(lookup: &str, users: impl IntoIterator<Item = impl Into<Value>>) -> Vec<String> {
    let workspace = with_orders(lookup, users);
    workspace.run(RUN).succeeds();
    results(&workspace)
}
