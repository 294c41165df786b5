//! Changing the version that a job runs.

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{OfStage, Shared};
use crate::deploy::{ConfigChange, Deployed, DeploymentView, Findings, HistoryView, Rewind, Terms, in_stage};
use crate::server::fault::{Answer, blocking};
use crate::server::guard::{Noted, Own, noted};
use crate::server::{Caller, Change};

/// The versions that the job has run, with who deployed them and when.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/history", params(("job" = String, Path), OfStage),
    responses((status = 200, body = HistoryView)))]
pub async fn get_history(Own(job): Own, Query(OfStage { stage }): Query<OfStage>) -> Answer<HistoryView> {
    blocking(move || job.restored()?.plugin_stage(stage.as_deref())?.history().map(HistoryView::from)).await
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Checked {
    pub version: String,
    /// What whoever deploys it should know first.
    pub warnings: Vec<String>,
    /// From the running config.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_changes: Vec<ConfigChange>,
}

impl Checked {
    pub fn new(version: String, Findings { warnings, config_changes, .. }: Findings) -> Self {
        Self { version, warnings, config_changes }
    }
}

/// Compiles and opens a version, and checks it against the job's state. Nothing changes.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/check", params(("job" = String, Path)), request_body = Change,
    responses((status = 200, body = Checked)))]
pub async fn check(State(backend): Shared, Own(job): Own, change: Change) -> Answer<Checked> {
    blocking(move || {
        let live = job.live()?;
        let (mut versions, mut findings) = (vec![String::new(); live.plan().stage_names().len()], Findings::default());
        for (position, candidate) in change.resolve(&*backend, &job)?.0 {
            let stage = live.stage(position);
            let (version, own) = in_stage(stage.name(), stage.check(&candidate))?;
            versions[position].clone_from(&version.label);
            findings.add(stage.name(), own);
        }
        Ok(Checked::new(live.plan().version_of(&versions), findings))
    })
    .await
}

/// Switches the running job to another plugin or config, and answers once that is committed.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/deploy", params(("job" = String, Path)), request_body = Change,
    responses((status = 200, body = Deployed)))]
pub async fn deploy(State(backend): Shared, caller: Caller, Own(job): Own, change: Change) -> Noted<Deployed> {
    let deployed = blocking(move || {
        // A server brings a job back from the file that started it, so to it every deploy is over that file.
        let from_job_file = change.as_in_job_file && change.job_file.is_some() && backend.manager().is_none();
        let (force, live, (candidates, plan)) = (change.force, job.live()?, change.resolve(&*backend, &job)?);
        let probation = plan.as_ref().unwrap_or(live.plan()).probation;
        live.deploy_as(candidates, Terms { by: &caller.name, probation, from_job_file, force })
    });
    noted(deployed.await, describe_all)
}

pub(super) fn describe_all(done: &Deployed) -> String {
    let stages =
        Vec::from_iter(done.stages.iter().map(|(name, deployment)| format!("stage {name}, {}", describe(deployment))));
    if stages.is_empty() { describe(&done.deployment) } else { stages.join("; ") }
}

fn describe(deployment: &DeploymentView) -> String {
    format!("version {}", deployment.version)
}

/// Switches back to the version before. State stays as it is.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/rollback", params(("job" = String, Path), OfStage),
    responses((status = 200, body = DeploymentView)))]
pub async fn roll_back(
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
) -> Noted<DeploymentView> {
    noted(
        blocking(move || job.live()?.plugin_stage(stage.as_deref())?.roll_back(&caller.name).map(DeploymentView::from))
            .await,
        describe,
    )
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StateRollback {
    /// Only say what would repeat.
    pub dry_run: bool,
}

/// Returns to the version before, and to the savepoint that the last deploy took. Outputs since then repeat.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/rollback-with-state", params(("job" = String, Path), OfStage),
    request_body = StateRollback, responses((status = 200, body = Rewind)))]
pub async fn roll_back_with_state(
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Json(asked): Json<StateRollback>,
) -> Noted<Rewind> {
    let rewind =
        blocking(move || job.live()?.plugin_stage(stage.as_deref())?.roll_back_with_state(&caller.name, asked.dry_run))
            .await;
    noted(rewind, |rewind| if asked.dry_run { "dry run".to_owned() } else { format!("version {}", rewind.version) })
}
