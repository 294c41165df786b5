//! Figures for Prometheus and for charts.

use axum::Json;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::Shared;
use crate::model::Timestamp;
use crate::server::fault::blocking;
use crate::server::guard::Own;
use crate::server::metrics::{Scrape, resident_bytes};
use crate::server::timeline::Sample;
use crate::server::{Caller, Problem};

/// Prometheus metrics of the jobs that the token may see. The process's memory is only for the operator.
#[utoipa::path(get, path = "/metrics",
    responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
pub async fn get_metrics(State(backend): Shared, caller: Caller) -> Result<impl IntoResponse, Problem> {
    let page = blocking(move || {
        let jobs = backend.jobs_of(&caller).iter().map(|job| job.view()).collect();
        let resident_bytes = caller.tenant.is_none().then(resident_bytes).flatten();
        Scrape { jobs, resident_bytes, now: Timestamp::now() }.into_text()
    });
    Ok(([(header::CONTENT_TYPE, Scrape::CONTENT_TYPE)], page.await?.0))
}

/// Throughput, lag and state size, every 5 seconds of the last hour. The oldest comes first.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/timeline", params(("job" = String, Path)),
    responses((status = 200, body = Vec<Sample>)))]
pub async fn get_timeline(Own(job): Own) -> Json<Vec<Sample>> {
    Json(job.timeline.samples())
}
