//! Joins through `mortise run`.

mod changes;
mod databases;
mod files;
mod plugins;
mod topics;

use serde_json::{Value, json};

use crate::support::Workspace;

/// Some seconds after a realistic date.
fn at(seconds: i64) -> i64 {
    (1_700_000_000 + seconds) * 1000
}

/// A name, more of its options, and its records.
type Input<'a> = (&'a str, &'a str, &'a [Value]);

/// A folder with a job over files. Options are lines of TOML, with `;` between them.
fn job(join: &str, inputs: &[Input<'_>]) -> Workspace {
    let (workspace, mut text) = (Workspace::new(), format!("[join];{join}"));
    for (name, options, records) in inputs {
        text += &format!(";[[input]];name = '{name}';file = '{name}.jsonl';{options}");
        workspace.write_lines(&format!("{name}.jsonl"), *records);
    }
    workspace.write("job.toml", text.replace(';', "\n"));
    workspace
}

/// The job's `main`, from a run that has no late record and no dead letter.
fn run(workspace: &Workspace) -> Vec<Value> {
    workspace.run("run job.toml --out out").succeeds();
    assert_eq!(json!([workspace.rows("out/late.jsonl"), workspace.rows("out/dead-letter.jsonl")]), json!([[], []]));
    workspace.rows("out/main.jsonl")
}

/// The fields at these JSON pointers of each row, and the key of each retraction.
fn show(rows: &[Value], pointers: &[&str]) -> Value {
    let fields = |row: &Value| pointers.iter().map(|pointer| json!(row.pointer(pointer))).collect();
    rows.iter().map(|row| row.pointer("/mortise-retract/key").cloned().unwrap_or_else(|| fields(row))).collect()
}

fn debezium(op: &str, before: Value, after: Value, seconds: i64) -> Value {
    json!({"op": op, "before": before, "after": after, "source": {"ts_ms": at(seconds)}})
}
