//! The SDKs, the toolchains and the shipped rules, in the real host.

mod features;
mod javascript;
mod projects;
mod reproducible;
mod rules;
mod swap;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::Workspace;

/// Rows by output, each output's in a fixed order.
type Outputs = BTreeMap<String, Vec<Value>>;

fn outputs<const N: usize>(rows: [(&str, Vec<Value>); N]) -> Outputs {
    rows.into_iter().map(|(name, rows)| (name.to_owned(), sorted(rows))).collect()
}

/// Every output that has a row in this folder.
fn written(workspace: &Workspace, folder: &str) -> Outputs {
    let files = workspace.path(folder).read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    files
        .filter_map(|file| Some((file.strip_suffix(".jsonl")?.to_owned(), workspace.rows(&format!("{folder}/{file}")))))
        .filter(|(_, rows)| !rows.is_empty())
        .map(|(name, rows)| (name, sorted(rows)))
        .collect()
}

/// The `rule_metrics` of `summary.json`. Whole numbers become integers, so that `json!(3)` equals a sum of 3.0.
fn rule_metrics(workspace: &Workspace) -> Value {
    let summary = std::fs::read(workspace.path("summary.json")).unwrap();
    let mut metrics = serde_json::from_slice::<Value>(&summary).unwrap()["rule_metrics"].take();
    for metric in metrics.as_array_mut().unwrap() {
        // It follows the wall clock.
        metric.as_object_mut().unwrap().remove("observed_at");
    }
    make_whole(&mut metrics);
    metrics
}

fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(members) => members.values_mut().for_each(make_whole),
        _ => {
            if let Some(whole) = value.as_f64().filter(|number| number.fract() == 0.0) {
                *value = Value::from(whole as i64);
            }
        }
    }
}

fn sorted(mut rows: Vec<Value>) -> Vec<Value> {
    rows.iter_mut().for_each(Value::sort_all_objects);
    rows.sort_by_cached_key(Value::to_string);
    rows
}
