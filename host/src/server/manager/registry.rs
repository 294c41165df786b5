//! Tenants and tokens, as the file `registry.json` keeps them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::stored::StoredRegistry;
use super::{Options, Tenant, files};
use crate::model::Timestamp;
use crate::server::caller::hash_token;
use crate::server::{Role, new_token};

const FILE: &str = "registry.json";
/// Written only while a token has an expiry, which a release that reads format 1 would pass over.
const FORMAT_WITH_EXPIRY: u32 = 2;
/// The name of the token that the server makes itself.
const ADMIN: &str = "admin";

#[derive(Clone, Default)]
pub(super) struct Registry {
    pub tenants: BTreeMap<String, Tenant>,
    /// By the SHA-256 of the token.
    pub tokens: BTreeMap<String, TokenView>,
}

/// What a token allows.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Stands for the token in histories and the audit log, and revokes it.
    pub name: String,
    /// Absent for the operator's tokens, which reach every job.
    pub tenant: Option<String>,
    pub role: Role,
    /// From then on the token is refused. Without it, the token lasts until it is revoked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
}

impl Grant {
    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TokenView {
    pub grant: Grant,
    pub created_at: Timestamp,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Issued {
    /// Shown only this once.
    pub token: String,
    pub grant: Grant,
}

impl Registry {
    /// Makes an admin token if there is none, or if a new one is asked for.
    pub fn open(Options { data, new_admin_token, log, .. }: &Options) -> Result<Self> {
        let mut registry = Self::load(data)?;
        if *new_admin_token || !registry.has_admin() {
            registry.tokens.retain(|_, token| token.grant.name != ADMIN);
            let issued =
                registry.issue(Grant { name: ADMIN.to_owned(), tenant: None, role: Role::Admin, expires_at: None })?;
            // The token goes first, so that a crash never leaves one that nobody can learn.
            let file = data.join("admin-token");
            files::write(&file, format!("{}\n", issued.token).as_bytes())?;
            registry.save(data)?;
            log.info(format!("made an admin token, in {}", file.display()));
        }
        Ok(registry)
    }

    fn load(data: &Path) -> Result<Self> {
        Ok(files::load_up_to::<StoredRegistry>(FORMAT_WITH_EXPIRY, &data.join(FILE))?
            .map(Self::from)
            .unwrap_or_default())
    }

    pub fn save(&self, data: &Path) -> Result<()> {
        let (file, stored) = (data.join(FILE), StoredRegistry::from(self.clone()));
        match self.tokens.values().any(|token| token.grant.expires_at.is_some()) {
            true => files::save_as(FORMAT_WITH_EXPIRY, &file, &stored),
            false => files::save(&file, &stored),
        }
    }

    pub fn has_admin(&self) -> bool {
        self.tokens.values().any(|token| token.grant.role == Role::Admin && !token.grant.has_expired())
    }

    pub fn grant_of(&self, token: &str) -> Option<&Grant> {
        self.tokens.get(&hash_token(token)).map(|token| &token.grant).filter(|grant| !grant.has_expired())
    }

    pub fn issue(&mut self, grant: Grant) -> Result<Issued> {
        let name = &grant.name;
        super::tenant::check_name(name)?;
        ensure!(!grant.has_expired(), "the token would have expired already; give it an end in the future");
        ensure!(
            self.tokens.values().all(|other| other.grant.name != *name),
            "there is a token named `{name}` already; choose another name, or revoke that one"
        );
        match (&grant.tenant, grant.role) {
            (Some(tenant), role) => {
                ensure!(role != Role::Admin, "an admin token belongs to no tenant");
                ensure!(self.tenants.contains_key(tenant), "there is no tenant {tenant:?}; see `mortise tenant list`");
            }
            // The operator's jobs may name any file, so deploying one is as good as being the admin.
            (None, role) => ensure!(role != Role::Deploy, "a deploying token needs a tenant"),
        }
        let token = new_token()?;
        self.tokens.insert(hash_token(&token), TokenView { grant: grant.clone(), created_at: Timestamp::now() });
        Ok(Issued { token, grant })
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_format_is_saved_as_it_was_read() {
        for (release, expiring) in [("v1", 0), ("v4", 2)] {
            let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/fixtures/{release}/server"));
            let (registry, copy) = (Registry::load(&stored).unwrap(), tempfile::tempdir().unwrap());
            assert_eq!(registry.tokens.values().filter(|token| token.grant.expires_at.is_some()).count(), expiring);
            registry.save(copy.path()).unwrap();
            let [before, after] = [&*stored, copy.path()].map(|folder| fs::read_to_string(folder.join(FILE)).unwrap());
            assert_eq!(before, after);
        }
    }
}
