//! The tables' `properties.*`, which are for Java's client, as one `[kafka]` for librdkafka.

use std::collections::BTreeMap;

use regex::Regex;

use super::access::{Access, granted};
use crate::expression::{Checked, Fault};
use crate::job;
use crate::sql::read::{Entry, TableDefinition};

const SERVERS: &str = "properties.bootstrap.servers";
/// Tuning that librdkafka lacks, or that Mortise sees to.
const DROPPED: &[&str] = &[
    "buffer.memory",
    "commit.offsets.on.checkpoint",
    "max.block.ms",
    "max.poll.records",
    "max.request.size",
    "partition.discovery.interval.ms",
    "transaction.timeout.ms",
];
const RENAMED: &[(&str, &str)] = &[("fetch.max.wait.ms", "fetch.wait.max.ms")];

pub fn properties(
    tables: &[&TableDefinition],
    access: Access<'_>,
    warnings: &mut Vec<Fault>,
) -> Checked<BTreeMap<String, String>> {
    let mut properties = BTreeMap::new();
    for options in tables
        .iter()
        .map(|table| &table.options)
        .filter(|options| options.get("topic").or(options.get("topic-pattern")).is_some())
    {
        if matches!(access.0, job::Trust::Operator) && options.get("connection").is_none() {
            options.require(SERVERS)?;
        }
        for entry in &options.entries {
            let own = match (access.tenant(), entry.key.as_str()) {
                (_, "connection") => vec![("connection", entry.value.clone())],
                (Some(tenant), SERVERS) => {
                    vec![(
                        "connection",
                        granted(entry, &tenant.kafka, |own| own.get("bootstrap.servers") == Some(&entry.value))?,
                    )]
                }
                (Some(_), _) if !translate(entry, warnings)?.is_empty() => {
                    warnings.push(entry.fault("has no effect, since the operator sets a connection's properties"));
                    Vec::new()
                }
                (Some(_), _) => Vec::new(),
                (None, _) => translate(entry, warnings)?,
            };
            for (name, value) in own {
                if properties.insert(name.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
                    return Err(entry.fault(
                        "differs from another table's; a job uses one Kafka cluster, with one set of properties",
                    ));
                }
            }
        }
    }
    Ok(properties)
}

/// The value of `name=…` in a JAAS line. It may be in single or double quotes, and those may be escaped.
fn jaas_option(line: &str, name: &str) -> Option<String> {
    let pattern = r#"(\w+)\s*=\s*(?:\\"(.*?)\\"|"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;]+))"#;
    let found = Regex::new(pattern).ok()?.captures_iter(line).find(|found| &found[1] == name)?;
    let text = found.iter().skip(2).flatten().next()?.as_str();
    Some(Regex::new(r#"\\(["'\\])"#).ok()?.replace_all(text, "$1").into_owned())
}

fn translate<'a>(entry: &'a Entry, warnings: &mut Vec<Fault>) -> Checked<Vec<(&'a str, String)>> {
    let Some(name) = entry.key.strip_prefix("properties.") else { return Ok(Vec::new()) };
    Ok(match (name, entry.value.as_str()) {
        ("group.id", _) | ("auto.offset.reset", "earliest") | ("isolation.level", "read_committed") => Vec::new(),
        ("sasl.jaas.config", line) => {
            let (username, password) = jaas_option(line, "username")
                .zip(jaas_option(line, "password"))
                .ok_or_else(|| entry.fault("needs username=\"…\" and password=\"…\""))?;
            vec![("sasl.username", username), ("sasl.password", password)]
        }
        _ if name.starts_with("ssl.truststore.") => {
            return Err(entry.fault("is Java's; give a PEM file as 'properties.ssl.ca.location'"));
        }
        _ if job::is_controlled_property(name) || DROPPED.contains(&name) => {
            warnings.push(entry.fault("has no effect, since Mortise sets it"));
            Vec::new()
        }
        (_, value) => {
            vec![(RENAMED.iter().find(|(java, _)| *java == name).map_or(name, |(_, own)| own), value.to_owned())]
        }
    })
}

/// The job's name, which is also its consumer group: `pipeline.name`, a source's group, or the script's.
pub fn job_name(sources: &[&TableDefinition], set: Option<&str>, script: &str, warnings: &mut Vec<Fault>) -> String {
    let groups = || sources.iter().filter_map(|table| table.options.get("properties.group.id"));
    let wanted = set.or(groups().next().map(|group| group.value.as_str())).unwrap_or(script);
    let safe =
        |character: char| if character.is_ascii_alphanumeric() || "_.".contains(character) { character } else { '-' };
    let name: String = wanted.chars().map(safe).skip_while(|first| !first.is_ascii_alphanumeric()).take(128).collect();
    let name = if job::check_job_name(&name).is_ok() { name } else { "sql".to_owned() };
    for group in groups().filter(|group| group.value != name) {
        warnings.push(group.fault(format!("has no effect: a job has one consumer group, and this one's is `{name}`")));
    }
    name
}
