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
        let mut registry = files::load::<StoredRegistry>(&data.join(FILE))?.map(Self::from).unwrap_or_default();
        if *new_admin_token || !registry.has_admin() {
            registry.tokens.retain(|_, token| token.grant.name != ADMIN);
            let issued = registry.issue(Grant { name: ADMIN.to_owned(), tenant: None, role: Role::Admin })?;
            // The token goes first, so that a crash never leaves one that nobody can learn.
            let file = data.join("admin-token");
            files::write(&file, format!("{}\n", issued.token).as_bytes())?;
            registry.save(data)?;
            log.info(format!("made an admin token, in {}", file.display()));
        }
        Ok(registry)
    }

    pub fn save(&self, data: &Path) -> Result<()> {
        files::save(&data.join(FILE), &StoredRegistry::from(self.clone()))
    }

    pub fn has_admin(&self) -> bool {
        self.tokens.values().any(|token| token.grant.role == Role::Admin)
    }

    pub fn grant_of(&self, token: &str) -> Option<&Grant> {
        self.tokens.get(&hash_token(token)).map(|token| &token.grant)
    }

    pub fn issue(&mut self, grant: Grant) -> Result<Issued> {
        let name = &grant.name;
        super::tenant::check_name(name)?;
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
