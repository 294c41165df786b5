//! `mortise sql`. The queries in `tests/sql` each come with the rows that Flink gives for them.

mod files;
mod jobs;
mod options;
mod plugins;
mod topics;

use std::fs;

use serde_json::Value;

use crate::support::{Broker, Workspace, checkout};

fn options(connector: &str, topic: &str) -> String {
    let address = Broker::shared().address();
    format!("'connector' = '{connector}', 'topic' = '{topic}', 'properties.bootstrap.servers' = '{address}'")
}

fn bounded(connector: &str, topic: &str) -> String {
    format!("{}, 'scan.bounded.mode' = 'latest-offset'", options(connector, topic))
}

fn fixture(name: &str) -> String {
    fs::read_to_string(checkout(&format!("tests/sql/{name}"))).unwrap()
}

/// A query with the tables that it uses.
fn script(query: &str) -> String {
    fixture("tables.sql") + &fixture(&format!("queries/{query}.sql"))
}

fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    let spell = |mut row: Value| {
        row.sort_all_objects();
        row.to_string()
    };
    let mut rows: Vec<_> = rows.into_iter().map(spell).collect();
    rows.sort();
    rows
}

fn flinks_rows(query: &str) -> Vec<String> {
    sorted(fixture(&format!("queries/{query}.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()))
}

/// The rows of an output file that have not been retracted.
fn standing(workspace: &Workspace, file: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for row in workspace.rows(file) {
        match row.get("mortise-retract") {
            Some(retraction) => {
                let position = rows.iter().position(|row| *row == retraction["value"]);
                rows.remove(position.unwrap_or_else(|| panic!("{row} retracts no row")));
            }
            None => rows.push(row),
        }
    }
    sorted(rows)
}
