//! How two configs differ, and what of that may surprise whoever deploys.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Candidate, Deployment};
use crate::job::suggest;

/// One value of a config that a deploy adds, changes or removes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ConfigChange {
    /// A name or a dotted path.
    pub name: String,
    /// As JSON. Absent where the config lacks it.
    pub old: Option<String>,
    pub new: Option<String>,
}

impl std::fmt::Display for ConfigChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [old, new] = [&self.old, &self.new].map(|value| value.as_deref().unwrap_or("(not set)"));
        write!(f, "{}: {old} -> {new}", self.name)
    }
}

/// The values that are no tables, by their dotted paths.
fn leaves(config: &str) -> BTreeMap<String, String> {
    let (mut found, mut tables) = (BTreeMap::new(), vec![(String::new(), serde_json::from_str(config))]);
    while let Some((prefix, table)) = tables.pop() {
        let table: serde_json::Map<String, Value> = table.unwrap_or_default();
        for (name, value) in table {
            match value {
                Value::Object(inner) if !inner.is_empty() => tables.push((format!("{prefix}{name}."), Ok(inner))),
                value => _ = found.insert(format!("{prefix}{name}"), value.to_string()),
            }
        }
    }
    found
}

pub fn changes(old: &str, new: &str) -> Vec<ConfigChange> {
    let (mut old, mut new) = (leaves(old), leaves(new));
    let names = std::collections::BTreeSet::from_iter(old.keys().chain(new.keys()).cloned());
    let change = |name| ConfigChange { old: old.remove(&name), new: new.remove(&name), name };
    names.into_iter().map(change).filter(|change| change.old != change.new).collect()
}

fn is_within(name: &str, path: &str) -> bool {
    name.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A `--set` that the candidate undoes, and one of a name that the running config lacks.
pub fn surprises(running: &Deployment, candidate: &Candidate) -> Vec<String> {
    let is_set = |paths: &[String], name: &str| paths.iter().any(|path| is_within(name, path));
    let undone = changes(&running.config, &candidate.config)
        .into_iter()
        .filter(|change| is_set(&running.set, &change.name) && !is_set(&candidate.set, &change.name))
        .map(|change| format!("this undoes an earlier `--set` ({change}); to keep that value, put it in the job file"));
    let known = leaves(&running.config);
    let names = Vec::from_iter(known.keys().map(String::as_str));
    let is_unknown = |path: &&String| !running.set.contains(path) && !names.iter().any(|name| is_within(name, path));
    let unknown = candidate.set.iter().filter(is_unknown).map(|path| match names[..] {
        [] => format!("the config has no `{path}`, nor any other value, so the rule may ignore it"),
        _ => format!("the config has no `{path}`, so the rule may ignore it; {}", suggest(path, &names)),
    });
    undone.chain(unknown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_goes_into_tables_and_ignores_their_order() {
        let found =
            changes(r#"{"a":{"b":1,"c":[1]},"gone":true,"same":"x"}"#, r#"{"same":"x","a":{"c":[2],"b":1},"d":{}}"#);
        let lines = Vec::from_iter(found.iter().map(ToString::to_string));
        assert_eq!(lines, ["a.c: [1] -> [2]", "d: (not set) -> {}", "gone: true -> (not set)"]);
    }
}
