//! Who wrote a job file, and so what it may name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::Limits;

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "one is made per job file")]
pub enum Trust {
    /// The file may name anything that the process can reach.
    Operator,
    /// The file may only choose among what the operator has defined.
    Tenant(TenantAccess),
    /// As the operator's, for a job that is only tested: it need not say where it connects to.
    Offline,
}

/// What the operator lets one tenant use. Its values reach the plan as they are.
#[derive(Clone, Debug, Default)]
pub struct TenantAccess {
    /// librdkafka properties, by connection name.
    pub kafka: BTreeMap<String, BTreeMap<String, String>>,
    pub lookups: BTreeMap<String, LookupConnection>,
    /// URLs by name.
    pub schema_registries: BTreeMap<String, String>,
    /// Each topic and job name starts with one of these. None may start with another tenant's.
    pub topic_prefixes: Vec<String>,
    pub ceilings: Ceilings,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum LookupConnection {
    /// The job supplies the query, so the role in the URL decides what it can read.
    Postgres { url: String },
    /// This prefix goes before the job's own, and so confines it.
    Redis {
        url: String,
        #[serde(default)]
        prefix: String,
    },
    /// The URL holds `{key}`.
    Http {
        url: String,
        #[serde(default)]
        headers: BTreeMap<String, String>,
    },
}

/// The most that a job may ask for. A default above its ceiling is lowered to it.
#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    pub limits: Limits,
    /// Bounds `memory` and, apart from it, the sum of the lookups' `cache-size`.
    pub memory_bytes: usize,
    pub shards: u16,
}

impl Default for Ceilings {
    fn default() -> Self {
        Self { limits: Limits::default(), memory_bytes: 512 << 20, shards: 64 }
    }
}
