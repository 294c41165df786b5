//! Changing the version that a job runs.

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Expecting, OfStage, Shared};
use crate::deploy::{
    ConfigChange, Deployed, DeploymentView, Expected, Findings, HistoryView, Proposal, Rewind, ShapePlan, Terms,
};
use crate::server::fault::{Answer, blocking};
use crate::server::guard::{Noted, Own, noted};
use crate::server::{ApiBackend, Caller, Change, HostedJob};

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
    /// If more than plugins would change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<ShapePlan>,
}

impl Checked {
    pub fn new(version: String, Findings { warnings, config_changes, shape, .. }: Findings) -> Self {
        Self { version, warnings, config_changes, shape }
    }
}

/// Compiles and opens a version, and checks it against the job's state. Nothing changes.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/check", params(("job" = String, Path)), request_body = Change,
    responses((status = 200, body = Checked)))]
pub async fn check(State(backend): Shared, Own(job): Own, change: Change) -> Answer<Checked> {
    blocking(move || {
        job.live()?.check_expected(Expected { stage: change.stage.as_deref(), running: change.expect.as_deref() })?;
        let (revisit, proposal) = (change.revisit, change.resolve(&*backend, &job)?);
        job.lasting()?.check(&proposal, revisit).map(|(version, findings)| Checked::new(version, findings))
    })
    .await
}

/// Switches the running job to another plugin, config or shape, and answers once that is committed.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/deploy", params(("job" = String, Path)), request_body = Change,
    responses((status = 200, body = Deployed)))]
pub async fn deploy(State(backend): Shared, caller: Caller, Own(job): Own, change: Change) -> Noted<Deployed> {
    let deployed = blocking(move || {
        // A server brings a job back from the file that started it, so to it every deploy is over that file.
        let from_job_file = change.as_in_job_file && change.job_file.is_some() && backend.manager().is_none();
        let (stage, expect) = (change.stage.clone(), change.expect.clone());
        let expected = Expected { stage: stage.as_deref(), running: expect.as_deref() };
        let terms =
            Terms { from_job_file, force: change.force, revisit: change.revisit, expected, ..Terms::by(&caller.name) };
        carry_out(change.resolve(&*backend, &job)?, terms, &*backend, &job)
    });
    noted(deployed.await, describe_all)
}

/// The probation is that of the proposal's job file, or else the running one's.
pub(super) fn carry_out(
    proposal: Proposal,
    terms: Terms<'_>,
    backend: &dyn ApiBackend,
    job: &HostedJob,
) -> anyhow::Result<Deployed> {
    let live = job.live()?;
    let probation = proposal.plan.as_ref().unwrap_or(live.plan()).probation;
    if let Some(plan) = proposal.plan.as_ref().filter(|plan| live.is_reshaped_by(plan)) {
        backend.keep_secrets(job, plan)?;
    }
    job.lasting()?.deploy(proposal, Terms { probation, ..terms })
}

pub(super) fn describe_all(done: &Deployed) -> String {
    let stages =
        Vec::from_iter(done.stages.iter().map(|(name, deployment)| format!("stage {name}, {}", describe(deployment))));
    if stages.is_empty() { describe(&done.deployment) } else { stages.join("; ") }
}

pub(super) fn describe(deployment: &DeploymentView) -> String {
    let parts = Some(format!("version {}", deployment.version)).filter(|_| !deployment.version.is_empty());
    let parts = parts.into_iter().chain(deployment.note.clone());
    Vec::from_iter(parts.chain(deployment.shape_changes.clone())).join(", ")
}

/// Switches back to the version or the shape before. State stays as it is.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/rollback", params(("job" = String, Path), Expecting),
    responses((status = 200, body = DeploymentView)))]
pub async fn roll_back(caller: Caller, Own(job): Own, Query(of): Query<Expecting>) -> Noted<DeploymentView> {
    noted(
        blocking(move || job.lasting()?.roll_back(of.expected(), &caller.name).map(DeploymentView::from)).await,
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
#[utoipa::path(post, path = "/api/v1/jobs/{job}/rollback-with-state", params(("job" = String, Path), Expecting),
    request_body = StateRollback, responses((status = 200, body = Rewind)))]
pub async fn roll_back_with_state(
    caller: Caller,
    Own(job): Own,
    Query(of): Query<Expecting>,
    Json(asked): Json<StateRollback>,
) -> Noted<Rewind> {
    let rewind =
        blocking(move || job.lasting()?.roll_back_with_state(of.expected(), &caller.name, asked.dry_run)).await;
    noted(rewind, |rewind| if asked.dry_run { "dry run".to_owned() } else { format!("version {}", rewind.version) })
}
