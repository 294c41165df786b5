//! Who is asking, as their token tells.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    ReadOnly,
    Deploy,
    Admin,
}

#[derive(Clone, Debug)]
pub struct Caller {
    /// What a job's history and the audit log call them.
    pub name: String,
    /// Absent for the operator, who sees every job.
    pub tenant: Option<String>,
    pub role: Role,
    pub(super) turns: Option<Turns>,
}

/// Limits a tenant's requests in progress, each of which may hold an upload or a thread. Changes can
/// wait long for a broker, so they do not use up the turns for reading.
#[derive(Clone, Debug)]
pub(super) struct Turns {
    pub reading: Arc<Semaphore>,
    pub changing: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { reading: Arc::new(Semaphore::new(16)), changing: Arc::new(Semaphore::new(4)) }
    }
}

impl Caller {
    pub fn operator(name: &str) -> Self {
        Self { name: name.to_owned(), tenant: None, role: Role::Admin, turns: None }
    }
}

pub fn new_token() -> Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| anyhow!("the system gave no random bytes for a token: {error}"))?;
    Ok(format!("mortise_{}", hex::encode(secret)))
}

/// Tokens are kept and compared only in this form, so neither a file nor the time taken gives one away.
pub(super) fn hash_token(token: &str) -> String {
    crate::plugin::digest(token.as_bytes())
}
