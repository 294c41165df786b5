//! What the operator grants one tenant.

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Quotas, TenantUsage};
use crate::job::{self, Ceilings, TenantAccess};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Tenant {
    /// The names of its jobs and topics start with one of these.
    pub topic_prefixes: Vec<String>,
    /// Names from the server's file of connections.
    #[serde(default)]
    pub connections: Vec<String>,
    #[serde(default)]
    pub quotas: Quotas,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TenantView {
    pub name: String,
    pub settings: Tenant,
    pub usage: TenantUsage,
}

/// For tenants and tokens.
pub(super) fn check_name(name: &str) -> Result<()> {
    ensure!(
        name.len() <= 64 && job::check_job_name(name).is_ok(),
        "{name:?} cannot be a name; use 1 to 64 letters, digits, `-`, `_` and `.`, starting with a letter or digit"
    );
    Ok(())
}

/// Kafka cannot have two topics that differ only by `.` and `_`, so one could block the other.
fn overlap(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|prefix| prefix.replace('_', "."));
    one.starts_with(&other) || other.starts_with(&one)
}

impl Tenant {
    pub(super) fn check(&self, defined: &TenantAccess) -> Result<()> {
        ensure!(!self.topic_prefixes.is_empty(), "a tenant needs a topic prefix");
        for prefix in &self.topic_prefixes {
            check_name(prefix).context("a topic prefix must be able to start a job's name")?;
        }
        let TenantAccess { kafka, lookups, schema_registries, .. } = defined;
        let names: Vec<_> = kafka.keys().chain(lookups.keys()).chain(schema_registries.keys()).collect();
        if let Some(unknown) = self.connections.iter().find(|name| !names.contains(name)) {
            bail!("there is no connection {unknown:?}, only {names:?}; define it in the server's connections.toml");
        }
        self.quotas.check()
    }

    /// One of its prefixes that a name starting with `other` could also have.
    pub(super) fn prefix_overlapping(&self, other: &str) -> Option<&String> {
        self.topic_prefixes.iter().find(|prefix| overlap(prefix, other))
    }

    /// A job's group has the job's name, and its topics and transactional ids go on from it with a dot.
    pub(super) fn prefix_overlapping_job(&self, job: &str) -> Option<&String> {
        self.prefix_overlapping(&format!("{job}."))
    }

    /// Its part of all that is `defined`.
    pub(super) fn access(&self, mut defined: TenantAccess) -> TenantAccess {
        defined.kafka.retain(|name, _| self.connections.contains(name));
        defined.lookups.retain(|name, _| self.connections.contains(name));
        defined.schema_registries.retain(|name, _| self.connections.contains(name));
        let ceilings = Ceilings { memory_bytes: self.quotas.job_memory_bytes, ..Ceilings::default() };
        TenantAccess { topic_prefixes: self.topic_prefixes.clone(), ceilings, ..defined }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_overlap_if_any_topic_could_be_claimed_by_both() {
        let acme = Tenant { topic_prefixes: vec!["acme.eu.".into()], connections: vec![], quotas: Quotas::default() };
        for taken in ["a", "acme.", "acme.eu.", "acme.eu.x", "acme_eu_"] {
            assert!(acme.prefix_overlapping(taken).is_some(), "{taken}");
        }
        for free in ["acme.us.", "acme.eu-", "acme.eux", "b"] {
            assert!(acme.prefix_overlapping(free).is_none(), "{free}");
        }
        // The output `eu` of a job `acme` is the topic `acme.eu`, and `acme.eu` has `acme.eu.main`.
        let jobs = ["acme", "acme.eu", "acme.e", "ac"];
        assert_eq!(jobs.map(|job| acme.prefix_overlapping_job(job).is_some()), [true, true, false, false]);
    }
}
