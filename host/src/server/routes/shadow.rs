//! Trying a version on live records before it is deployed.

use anyhow::Context;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::versions::{Checked, carry_out, describe_all};
use super::{OfStage, Shared};
use crate::deploy::{Comparison, Deployed, Terms};
use crate::server::fault::{Answer, blocking};
use crate::server::guard::{Noted, Own, noted};
use crate::server::{Caller, Change, Problem};

fn no_shadow() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "the job has no shadow; start one with `mortise deploy --shadow`")
}

/// Runs a version beside the live one, in place of any other shadow. It publishes nothing.
#[utoipa::path(put, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path)), request_body = Change,
    responses((status = 200, body = Checked)))]
pub async fn start_shadow(State(backend): Shared, Own(job): Own, change: Change) -> Noted<Checked> {
    let started = blocking(move || {
        let (stage, proposal) = (change.stage.clone(), change.resolve(&*backend, &job)?);
        let findings = job.lasting()?.start_shadow(stage.as_deref(), proposal)?;
        let report = job.live()?.plugin_stage(stage.as_deref())?.shadow_report()?;
        Ok(Checked::new(report.with_context(no_shadow)?.new.version, findings))
    });
    noted(started.await, |shadow| format!("version {}", shadow.version))
}

/// How the shadow's results have differed from the live version's so far.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path), OfStage),
    responses((status = 200, body = Comparison)))]
pub async fn get_shadow(Own(job): Own, Query(OfStage { stage }): Query<OfStage>) -> Answer<Comparison> {
    blocking(move || job.live()?.plugin_stage(stage.as_deref())?.shadow_report()?.with_context(no_shadow)).await
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Promotion {
    /// Then revisit the keys that wait.
    #[serde(default)]
    revisit: bool,
}

/// Deploys the shadow's version, and its shape.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/shadow/promote", params(("job" = String, Path), OfStage, Promotion),
    responses((status = 200, body = Deployed)))]
pub async fn promote_shadow(
    State(backend): Shared,
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Query(Promotion { revisit }): Query<Promotion>,
) -> Noted<Deployed> {
    let deployed = blocking(move || {
        let live = job.live()?;
        let (stage, terms) = (live.plugin_stage(stage.as_deref())?, Terms { revisit, ..Terms::by(&caller.name) });
        let deployed = carry_out(stage.shadow_proposal()?, terms, &*backend, &job)?;
        stage.discard_shadow().ok();
        Ok(deployed)
    });
    noted(deployed.await, describe_all)
}

/// Stops the shadow, and gives its last report.
#[utoipa::path(delete, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path), OfStage),
    responses((status = 200, body = Comparison)))]
pub async fn discard_shadow(Own(job): Own, Query(OfStage { stage }): Query<OfStage>) -> Answer<Comparison> {
    blocking(move || job.live()?.plugin_stage(stage.as_deref())?.discard_shadow()).await
}
