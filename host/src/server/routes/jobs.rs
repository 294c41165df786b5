//! Seeing jobs, and pausing them.

use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use utoipa::IntoParams;

use super::state::{Key, Limit};
use super::{OfStage, Shared};
use crate::deploy::{OutputView, TailPage};
use crate::model::MAIN;
use crate::runtime::Phase;
use crate::server::fault::{Answer, blocking};
use crate::server::guard::Own;
use crate::server::{Caller, JobView, LogPage, TracePage};

/// How long the answer to a resume waits to show the job running.
const RESUMING: Duration = Duration::from_secs(5);

/// The jobs that the token may see.
#[utoipa::path(get, path = "/api/v1/jobs", responses((status = 200, body = Vec<JobView>)))]
pub async fn list_jobs(State(backend): Shared, caller: Caller) -> Answer<Vec<JobView>> {
    blocking(move || Ok(backend.jobs_of(&caller).iter().map(|job| job.view()).collect())).await
}

/// A job's phase, counts, time and state size.
#[utoipa::path(get, path = "/api/v1/jobs/{job}", params(("job" = String, Path)),
    responses((status = 200, body = JobView)))]
pub async fn get_job(Own(job): Own) -> Answer<JobView> {
    blocking(move || Ok(job.view())).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogCursor {
    /// The `next` of an earlier page. Without it, the latest lines.
    from: Option<u64>,
    /// The default is 1000.
    limit: Option<u16>,
}

/// What the job and its plugin have logged lately.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/logs", params(("job" = String, Path), LogCursor),
    responses((status = 200, body = LogPage)))]
pub async fn get_logs(Own(job): Own, Query(cursor): Query<LogCursor>) -> Json<LogPage> {
    Json(job.logs.page(cursor.from, cursor.limit.unwrap_or(1000).into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TraceCursor {
    /// The `next` of an earlier page.
    from: Option<u64>,
}

/// The calls made for one key. The first request begins the trace, which ends 15 seconds after the last.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/trace", params(("job" = String, Path), Key, OfStage, TraceCursor),
    responses((status = 200, body = TracePage)))]
pub async fn get_trace(
    Own(job): Own,
    Query(Key { key }): Query<Key>,
    Query(OfStage { stage }): Query<OfStage>,
    Query(on): Query<TraceCursor>,
) -> Answer<TracePage> {
    blocking(move || {
        let live = job.live()?;
        job.traces.page(&live.stage(live.plan().find_stage(stage.as_deref())?), &key, on.from)
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RowCursor {
    /// The default is `main`.
    output: Option<String>,
    /// The `next` of an earlier page. Without it, the latest rows.
    from: Option<String>,
}

/// The outputs that the job can write to.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/outputs", params(("job" = String, Path)),
    responses((status = 200, body = Vec<OutputView>)))]
pub async fn list_outputs(Own(job): Own) -> Answer<Vec<OutputView>> {
    blocking(move || Ok(job.live()?.list_outputs())).await
}

/// An output's committed rows, read back from its topic or its file.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/rows", params(("job" = String, Path), RowCursor, Limit),
    responses((status = 200, body = TailPage)))]
pub async fn get_rows(Own(job): Own, Query(cursor): Query<RowCursor>, Query(limit): Query<Limit>) -> Answer<TailPage> {
    blocking(move || job.live()?.tail(cursor.output.as_deref().unwrap_or(MAIN), cursor.from.as_deref(), limit.max()))
        .await
}

/// Commits, and then reads nothing until the job is resumed.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/pause", params(("job" = String, Path)),
    responses((status = 200, body = JobView)))]
pub async fn pause(State(backend): Shared, Own(job): Own) -> Answer<JobView> {
    blocking(move || backend.set_paused(&job, true).map(|()| job.view())).await
}

/// Pauses only the shards of this node of a cluster, until the job is resumed or the node restarts.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/pause-node", params(("job" = String, Path)),
    responses((status = 200, body = JobView)))]
pub async fn pause_node(Own(job): Own) -> Answer<JobView> {
    blocking(move || job.live()?.job.pause_here().map(|()| job.view())).await
}

/// Lets a paused or failed job go on from its last commit.
#[utoipa::path(post, path = "/api/v1/jobs/{job}/resume", params(("job" = String, Path)),
    responses((status = 200, body = JobView)))]
pub async fn resume(State(backend): Shared, Own(job): Own) -> Answer<JobView> {
    blocking(move || {
        backend.set_paused(&job, false)?;
        if let halted @ (Phase::Paused | Phase::Failed | Phase::Starting) = job.status().phase {
            job.live()?.job.status_after(halted, RESUMING);
        }
        Ok(job.view())
    })
    .await
}
