//! Trying a version on live records before it is deployed.

use anyhow::Context;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::versions::{Checked, carry_out, describe_all};
use super::{OfStage, Shared};
use crate::deploy::{Comparison, Deployed, Expected, ShadowView, Terms};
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
        let (stage, expect, proposal) = (change.stage.clone(), change.expect.clone(), change.resolve(&*backend, &job)?);
        job.live()?.check_expected(Expected { stage: stage.as_deref(), running: expect.as_deref() })?;
        let findings = job.lasting()?.start_shadow(stage.as_deref(), proposal)?;
        let report = job.live()?.plugin_stage(stage.as_deref())?.shadow_report()?;
        Ok(Checked::new(report.with_context(no_shadow)?.report.new.version, findings))
    });
    noted(started.await, |shadow| format!("version {}", shadow.version))
}

/// How the shadow's results have differed from the live version's so far, and what promoting it would do.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path), OfStage),
    responses((status = 200, body = ShadowView)))]
pub async fn get_shadow(Own(job): Own, Query(OfStage { stage }): Query<OfStage>) -> Answer<ShadowView> {
    blocking(move || job.live()?.plugin_stage(stage.as_deref())?.shadow_report()?.with_context(no_shadow)).await
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Promotion {
    /// Then revisit the keys that wait.
    #[serde(default)]
    revisit: bool,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfShadow {
    /// Refuse the change unless the shadow has this version or id.
    expect: Option<String>,
}

/// Deploys the shadow's version, and its shape.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/shadow/promote", params(("job" = String, Path), OfStage, OfShadow, Promotion),
    responses((status = 200, body = Deployed)))]
pub async fn promote_shadow(
    State(backend): Shared,
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Query(OfShadow { expect }): Query<OfShadow>,
    Query(Promotion { revisit }): Query<Promotion>,
) -> Noted<Deployed> {
    let deployed = blocking(move || {
        let live = job.live()?;
        let shadowed = live.plugin_stage(stage.as_deref())?;
        let (proposal, compared_with) = shadowed.shadow_proposal(expect.as_deref())?;
        // The promotion may wait behind another change, after which the report would be of no worth.
        let running = expect.as_ref().map(|_| compared_with.to_string());
        let expected = Expected { stage: stage.as_deref(), running: running.as_deref() };
        let deployed = carry_out(proposal, Terms { revisit, expected, ..Terms::by(&caller.name) }, &*backend, &job)?;
        shadowed.discard_shadow(expect.as_deref()).ok();
        Ok(deployed)
    });
    noted(deployed.await, describe_all)
}

/// Stops the shadow, and gives its last report.
#[utoipa::path(delete, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path), OfStage, OfShadow),
    responses((status = 200, body = Comparison)))]
pub async fn discard_shadow(
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
    Query(OfShadow { expect }): Query<OfShadow>,
) -> Answer<Comparison> {
    blocking(move || job.live()?.plugin_stage(stage.as_deref())?.discard_shadow(expect.as_deref())).await
}
