//! Format 1 of the files in a server's data folder. The API's types convert to and from these, so
//! that a change to the API cannot change what is stored.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::registry::Registry;
use super::{AuditEntry, Grant, Quotas, Tenant, TokenView};
use crate::model::Timestamp;
use crate::server::{JobFile, Role};

/// Declares a stored type with the fields of an API type, and the conversions both ways. A field that
/// the API type gains does not compile until it is given a stored form, or a default here.
macro_rules! stored {
    ($stored:ident for $api:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty),* $(,)? }) => {
        #[derive(Clone, Serialize, Deserialize)]
        pub(super) struct $stored {
            $($(#[$attribute])* $field: $kind),*
        }

        impl From<$api> for $stored {
            fn from($api { $($field),* }: $api) -> Self {
                Self { $($field: $field.into()),* }
            }
        }

        impl From<$stored> for $api {
            fn from($stored { $($field),* }: $stored) -> Self {
                Self { $($field: $field.into()),* }
            }
        }
    };
}

stored!(StoredTenant for Tenant { topic_prefixes: Vec<String>, connections: Vec<String>, quotas: StoredQuotas });
stored!(StoredQuotas for Quotas {
    cpu_weight: u32,
    jobs: usize,
    guest_memory_bytes: usize,
    job_memory_bytes: usize,
    state_bytes: u64,
    timers: u64,
    output_bytes_per_second: u64,
    log_lines_per_second: u32,
});
stored!(StoredToken for TokenView { grant: StoredGrant, created_at: Timestamp });
stored!(StoredGrant for Grant {
    name: String,
    tenant: Option<String>,
    role: StoredRole,
    // Since format 2 of the registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
});
stored!(StoredJobFile for JobFile { text: String, path: PathBuf });
stored!(StoredAuditEntry for AuditEntry {
    at: Timestamp,
    by: String,
    tenant: Option<String>,
    request: String,
    status: u16,
    detail: Option<String>,
});

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum StoredRole {
    ReadOnly,
    Deploy,
    Admin,
}

impl From<Role> for StoredRole {
    fn from(role: Role) -> Self {
        match role {
            Role::ReadOnly => Self::ReadOnly,
            Role::Deploy => Self::Deploy,
            Role::Admin => Self::Admin,
        }
    }
}

impl From<StoredRole> for Role {
    fn from(role: StoredRole) -> Self {
        match role {
            StoredRole::ReadOnly => Self::ReadOnly,
            StoredRole::Deploy => Self::Deploy,
            StoredRole::Admin => Self::Admin,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredRegistry {
    tenants: BTreeMap<String, StoredTenant>,
    tokens: BTreeMap<String, StoredToken>,
}

fn convert<A: Into<B>, B>(map: BTreeMap<String, A>) -> BTreeMap<String, B> {
    map.into_iter().map(|(name, value)| (name, value.into())).collect()
}

impl From<Registry> for StoredRegistry {
    fn from(Registry { tenants, tokens }: Registry) -> Self {
        Self { tenants: convert(tenants), tokens: convert(tokens) }
    }
}

impl From<StoredRegistry> for Registry {
    fn from(StoredRegistry { tenants, tokens }: StoredRegistry) -> Self {
        Self { tenants: convert(tenants), tokens: convert(tokens) }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::server::manager::files;
    use crate::server::manager::launch::JobRecord;

    fn released(name: &str) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures/v1/server").join(name)
    }

    fn assert_saved_as_released(name: &str, content: &impl Serialize) {
        let folder = tempfile::tempdir().unwrap();
        files::save(&folder.path().join("file"), content).unwrap();
        assert_eq!(
            fs::read_to_string(folder.path().join("file")).unwrap(),
            fs::read_to_string(released(name)).unwrap()
        );
    }

    #[test]
    fn format_1_is_pinned() {
        let registry = Registry::from(files::load::<StoredRegistry>(&released("registry.json")).unwrap().unwrap());
        assert_saved_as_released("registry.json", &StoredRegistry::from(registry));
        let job = "jobs/v1.pairs.0a1b2c3d/job.json";
        assert_saved_as_released(job, &files::load::<JobRecord>(&released(job)).unwrap().unwrap());
        let line = fs::read_to_string(released("audit.jsonl")).unwrap();
        let entry = AuditEntry::from(serde_json::from_str::<StoredAuditEntry>(&line).unwrap());
        assert_eq!(serde_json::to_string(&StoredAuditEntry::from(entry)).unwrap(), line.trim_end());
    }
}
