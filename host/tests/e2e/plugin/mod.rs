//! The host's side of the contract, against guests that do as each record says.

mod limits;
mod loading;
mod sandbox;
mod state;

use serde_json::Value;

use crate::support::{Workspace, component};

pub const MISBEHAVING: &str = "tests/guests/misbehaving";

/// A job on events.jsonl, keyed by `key` and timed by `ts`. `tables` come last.
pub fn event_job(project: &str, config: &str, tables: &str) -> String {
    let input = "[[input]]\nname = 'events'\nfile = 'events.jsonl'\nkey = 'key'\ntimestamp = 'ts'";
    format!("shards = 1\n[plugin]\npath = '{}'\nconfig = {{ {config} }}\n{input}\n{tables}\n", component(project))
}

struct Results {
    main: Vec<Value>,
    dead_letters: Vec<Value>,
    log: String,
}

impl Results {
    /// One member of each row of `main`.
    fn column(&self, name: &str) -> Value {
        self.main.iter().map(|row| row[name].clone()).collect()
    }

    /// There is one dead letter for each of these, whose cause holds it.
    #[track_caller]
    fn assert_causes(&self, parts: &[&str]) {
        let causes: Vec<_> = self.dead_letters.iter().map(|letter| letter["cause"].as_str().unwrap()).collect();
        let all_found = causes.iter().zip(parts).all(|(cause, part)| cause.contains(part));
        assert!(all_found && causes.len() == parts.len(), "expected {parts:?}, found {causes:#?}");
    }
}

/// Runs a job to its end. Events have the key `k` and their index as the time, unless they say otherwise.
#[track_caller]
fn run(job: &str, events: Value) -> Results {
    let workspace = Workspace::new();
    workspace.write("job.toml", job);
    let complete = |(index, event): (usize, &Value)| {
        let mut event = event.as_object().unwrap().clone();
        event.entry("key").or_insert("k".into());
        event.entry("ts").or_insert(index.into());
        Value::from(event)
    };
    workspace.write_lines("events.jsonl", events.as_array().unwrap().iter().enumerate().map(complete));
    let log = workspace.run("run job.toml --out out --workers 1").succeeds().stderr;
    Results { main: workspace.rows("out/main.jsonl"), dead_letters: workspace.rows("out/dead-letter.jsonl"), log }
}

/// Calls get ample time, so that a busy machine cannot make that the limit which is passed first.
#[track_caller]
fn misbehave(limits: &str, events: Value) -> Results {
    run(&event_job(MISBEHAVING, "ttl = '100ms'", &format!("[limits]\ncall-time = '60s'\n{limits}")), events)
}
