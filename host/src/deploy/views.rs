//! A job's history as the API shows it. The stored types are in `history`, and change only with a new format.

use serde::{Deserialize, Serialize};

use super::{ConfigChange, Deployment, History, config};
use crate::model::Timestamp;

#[derive(Clone, Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = History)]
pub struct HistoryView {
    /// The last one runs.
    pub deployments: Vec<DeploymentView>,
    /// The version that the job file last called for. A restart deploys the file's only if that has changed.
    pub from_job_file: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = Deployment)]
pub struct DeploymentView {
    /// Counts from 1.
    pub number: u32,
    /// Tells this deployment from one that was given its number and never committed.
    pub id: u32,
    /// What outputs carry in the header `mortise-version`.
    pub version: String,
    /// The component's SHA-256.
    pub digest: String,
    /// A JSON object.
    pub config: String,
    pub state_version: u32,
    pub oldest_state_version: u32,
    pub by: String,
    pub at: Timestamp,
    /// Why, if it is a rollback or a revisit.
    pub note: Option<String>,
    /// The number of the deployment that a rollback returns to.
    pub replaces: Option<u32>,
    pub probation_until: Option<Timestamp>,
    /// The savepoint of the state that it started from.
    pub savepoint: Option<String>,
    /// From the config that ran before. Only a history has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_changes: Vec<ConfigChange>,
    /// What it changed in the job file besides plugins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shape_changes: Vec<String>,
    /// The number of the deployment that began the revisit which this one goes on with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revisit: Option<u32>,
}

impl From<History> for HistoryView {
    fn from(History { deployments, from_job_file }: History) -> Self {
        let mut deployments: Vec<DeploymentView> = deployments.into_iter().map(Into::into).collect();
        for at in 1..deployments.len() {
            deployments[at].config_changes = config::changes(&deployments[at - 1].config, &deployments[at].config);
        }
        Self { deployments, from_job_file }
    }
}

impl From<Deployment> for DeploymentView {
    fn from(stored: Deployment) -> Self {
        Self {
            number: stored.number,
            id: stored.id,
            version: stored.version,
            digest: stored.digest,
            config: stored.config,
            state_version: stored.state_version,
            oldest_state_version: stored.oldest_state_version,
            by: stored.by,
            at: stored.at,
            note: stored.note,
            replaces: stored.replaces,
            probation_until: stored.probation_until,
            savepoint: stored.savepoint,
            config_changes: Vec::new(),
            shape_changes: stored.shape_changes,
            revisit: stored.revisit.map(|revisit| revisit.number),
        }
    }
}
