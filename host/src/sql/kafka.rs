//! The tables' `properties.*`, which are for Java's client, as one `[kafka]` for librdkafka.

use std::collections::BTreeMap;

use super::options::Entry;
use super::table::TableDefinition;
use crate::expression::{Checked, Fault};
use crate::job;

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

pub fn properties(tables: &[&TableDefinition], warnings: &mut Vec<Fault>) -> Checked<BTreeMap<String, String>> {
    let mut properties = BTreeMap::new();
    for table in
        tables.iter().filter(|table| table.options.get("topic").or(table.options.get("topic-pattern")).is_some())
    {
        table.options.require("properties.bootstrap.servers")?;
        for entry in &table.options.entries {
            for (name, value) in translate(entry, warnings)? {
                if properties.insert(name.to_owned(), value.to_owned()).is_some_and(|earlier| earlier != value) {
                    return Err(entry.fault(
                        "differs from another table's; a job uses one Kafka cluster, with one set of properties",
                    ));
                }
            }
        }
    }
    Ok(properties)
}

fn translate<'a>(entry: &'a Entry, warnings: &mut Vec<Fault>) -> Checked<Vec<(&'a str, &'a str)>> {
    let Some(name) = entry.key.strip_prefix("properties.") else { return Ok(Vec::new()) };
    Ok(match (name, entry.value.as_str()) {
        ("group.id", _) | ("auto.offset.reset", "earliest") | ("isolation.level", "read_committed") => Vec::new(),
        ("sasl.jaas.config", login) => {
            let part = |name: &str| login.split_once(&format!("{name}=\""))?.1.split('"').next();
            let (username, password) = part("username")
                .zip(part("password"))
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
        (_, value) => vec![(RENAMED.iter().find(|(java, _)| *java == name).map_or(name, |(_, own)| own), value)],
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
