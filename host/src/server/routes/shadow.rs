//! Trying a version on live records before it is deployed.

use anyhow::Context;
use axum::extract::State;
use axum::http::StatusCode;

use super::Shared;
use super::versions::{Checked, describe};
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
        let warnings = live.start_shadow(change.resolve(&*backend, &job)?.0)?;
        Ok(Checked { version: live.shadow_report()?.with_context(no_shadow)?.new.version, warnings })
    });
    noted(started.await, |shadow| format!("version {}", shadow.version))
}

/// How the shadow's results have differed from the live version's so far.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path)),
    responses((status = 200, body = Comparison)))]
pub async fn get_shadow(Own(job): Own) -> Answer<Comparison> {
    blocking(move || job.live()?.shadow_report()?.with_context(no_shadow)).await
}

/// Deploys the shadow's version.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/shadow/promote", params(("job" = String, Path)),
    responses((status = 200, body = Deployed)))]
pub async fn promote_shadow(caller: Caller, Own(job): Own) -> Noted<Deployed> {
    noted(blocking(move || job.live()?.promote_shadow(&caller.name)).await, |done| describe(&done.deployment))
}

/// Stops the shadow, and gives its last report.
#[utoipa::path(delete, path = "/api/v1/jobs/{job}/shadow", params(("job" = String, Path)),
    responses((status = 200, body = Comparison)))]
pub async fn discard_shadow(Own(job): Own) -> Answer<Comparison> {
    blocking(move || job.live()?.discard_shadow()).await
}
