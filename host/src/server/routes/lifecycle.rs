//! What only `mortise serve` does with jobs: create, restart and delete them.
//!
//! Generated clients are named after the routes' tag, so it must not follow this module's name.

use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Shared;
use crate::server::fault::{Answer, blocking};
use crate::server::guard::{Noted, Own, noted};
use crate::server::{Caller, Change, JobView};

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Creation {
    /// A file on the server or an `s3://` URL. Only the operator may name one.
    pub from_savepoint: Option<String>,
}

/// Starts a new job. It needs `job_file`, and `component` unless it is a join with no plugin.
#[utoipa::path(post, tag = "fleet", path = "/api/v1/jobs", params(Creation), request_body = Change,
    responses((status = 200, body = JobView)))]
pub async fn create_job(
    State(backend): Shared,
    caller: Caller,
    Query(creation): Query<Creation>,
    change: Change,
) -> Noted<JobView> {
    let job = blocking(move || Ok(backend.served()?.create_job(&caller, change, creation.from_savepoint)?.view()));
    noted(job.await, describe)
}

/// Stops a job and starts it from another job file, for a change that cannot be made live. State stays.
#[utoipa::path(put, tag = "fleet", path = "/api/v1/jobs/{job}", params(("job" = String, Path)), request_body = Change,
    responses((status = 200, body = JobView)))]
pub async fn restart_job(State(backend): Shared, caller: Caller, Own(job): Own, change: Change) -> Noted<JobView> {
    noted(blocking(move || backend.served()?.restart_job(&caller, &job, change).map(|()| job.view())).await, describe)
}

fn describe(job: &JobView) -> String {
    format!("job {}, version {}", job.name, job.status.version)
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Deletion {
    /// Leave its internal topics and consumer group, from which a job of this name can go on.
    #[serde(default)]
    pub keep_topics: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Deleted {
    pub in_kafka: Vec<String>,
}

/// Stops a job, and deletes its state and the savepoints in its folder. Input and output topics stay.
#[utoipa::path(delete, tag = "fleet", path = "/api/v1/jobs/{job}", params(("job" = String, Path), Deletion),
    responses((status = 200, body = Deleted)))]
pub async fn delete_job(State(backend): Shared, Own(job): Own, Query(deletion): Query<Deletion>) -> Answer<Deleted> {
    blocking(move || Ok(Deleted { in_kafka: backend.served()?.delete_job(&job, deletion.keep_topics)? })).await
}
