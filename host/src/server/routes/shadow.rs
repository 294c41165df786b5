//! Trying a version on live records before it is deployed.

use anyhow::Context;
use axum::extract::{Query, State};
use axum::http::StatusCode;

use super::versions::{Checked, describe_all};
use super::{OfStage, Shared};
use crate::deploy::{Comparison, Deployed};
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
        let live = job.live()?;
        let stage = live.plugin_stage(change.stage.as_deref())?;
        let own = change.resolve(&*backend, &job)?.0.into_iter().find(|(position, _)| *position == stage.position());
        let findings = stage.start_shadow(own.context("the change is not for that stage; name its stage")?.1)?;
        Ok(Checked::new(stage.shadow_report()?.with_context(no_shadow)?.new.version, findings))
    });
    noted(started.await, |shadow| format!("version {}", shadow.version))
}

/// How the shadow's results have differed from the live version's so far.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path), OfStage),
    responses((status = 200, body = Comparison)))]
pub async fn get_shadow(Own(job): Own, Query(OfStage { stage }): Query<OfStage>) -> Answer<Comparison> {
    blocking(move || job.live()?.plugin_stage(stage.as_deref())?.shadow_report()?.with_context(no_shadow)).await
}

/// Deploys the shadow's version.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/shadow/promote", params(("job" = String, Path), OfStage),
    responses((status = 200, body = Deployed)))]
pub async fn promote_shadow(
    caller: Caller,
    Own(job): Own,
    Query(OfStage { stage }): Query<OfStage>,
) -> Noted<Deployed> {
    noted(
        blocking(move || job.live()?.plugin_stage(stage.as_deref())?.promote_shadow(&caller.name)).await,
        describe_all,
    )
}

/// Stops the shadow, and gives its last report.
#[utoipa::path(delete, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path), OfStage),
    responses((status = 200, body = Comparison)))]
pub async fn discard_shadow(Own(job): Own, Query(OfStage { stage }): Query<OfStage>) -> Answer<Comparison> {
    blocking(move || job.live()?.plugin_stage(stage.as_deref())?.discard_shadow()).await
}
