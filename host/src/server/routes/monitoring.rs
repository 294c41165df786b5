//! Figures for Prometheus and for charts.

use std::sync::LazyLock;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};

use super::Shared;
use crate::model::Timestamp;
use crate::server::fault::blocking;
use crate::server::guard::Own;
use crate::server::metrics::{Scrape, resident_bytes};
use crate::server::timeline::Sample;
use crate::server::{Caller, Problem, Role};

pub(super) static STARTED_AT: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);

#[derive(Serialize, utoipa::ToSchema)]
pub struct Session {
    /// The token's.
    name: String,
    tenant: Option<String>,
    role: Role,
    /// It is a `mortise serve`.
    has_tenants: bool,
    /// Changes when the process is restarted, however quickly.
    started_at: Timestamp,
    now: Timestamp,
}

/// Whose the token is, what it allows, and since when this process has served.
#[utoipa::path(get, path = "/api/v1/session", responses((status = 200, body = Session)))]
pub async fn get_session(State(backend): Shared, Caller { name, tenant, role, .. }: Caller) -> Json<Session> {
    let (has_tenants, started_at) = (backend.manager().is_some(), *STARTED_AT);
    Json(Session { name, tenant, role, has_tenants, started_at, now: Timestamp::now() })
}

/// Prometheus metrics of the jobs that the token may see. Those of a cluster are this node's part. The process's memory is only for the operator.
#[utoipa::path(get, path = "/metrics",
    responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
pub async fn get_metrics(State(backend): Shared, caller: Caller) -> Result<impl IntoResponse, Problem> {
    let page = blocking(move || {
        let jobs = backend.jobs_of(&caller).iter().map(|job| job.own_view()).collect();
        let resident_bytes = caller.tenant.is_none().then(resident_bytes).flatten();
        Scrape { jobs, resident_bytes, now: Timestamp::now() }.into_text()
    });
    Ok(([(header::CONTENT_TYPE, Scrape::CONTENT_TYPE)], page.await?.0))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SampleCursor {
    /// Only the samples after this time.
    after: Option<i64>,
}

/// Throughput, lag, state size and the rule's metrics, every 5 seconds of the last hour. The oldest comes first.
#[utoipa::path(get, path = "/api/v1/jobs/{job}/timeline", params(("job" = String, Path), SampleCursor),
    responses((status = 200, body = Vec<Sample>)))]
pub async fn get_timeline(Own(job): Own, Query(cursor): Query<SampleCursor>) -> Json<Vec<Sample>> {
    Json(job.timeline.samples(cursor.after.map_or(Timestamp::MIN, Timestamp)))
}
