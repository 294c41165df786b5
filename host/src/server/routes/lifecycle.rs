//! What only `mortise serve` does with jobs: check, create, restart, reset and delete them.
//!
//! Generated clients are named after the routes' tag, so it must not follow this module's name.

use axum::Json;
use axum::extract::{Query, State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Checked, Shared};
use crate::server::fault::{Answer, blocking};
use crate::server::guard::{Noted, Own, noted};
use crate::server::{Caller, Change, JobFile, JobView};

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
    match job.status.version.as_str() {
        "" => format!("job {}", job.name),
        version => format!("job {}, version {version}", job.name),
    }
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

/// Checks a job file and opens its plugins, as a start would. The job need not exist, and nothing changes.
#[utoipa::path(post, tag = "fleet", path = "/api/v1/check", request_body = Change,
    responses((status = 200, body = Checked)))]
pub async fn check_job_file(State(backend): Shared, caller: Caller, change: Change) -> Answer<Checked> {
    blocking(move || backend.served()?.check_job(&caller, change)).await
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resetting {
    pub job_file: JobFile,
    /// Only say what would be deleted.
    #[serde(default)]
    pub dry_run: bool,
}

/// Deletes all the state of a job file's job, and the job if the server has it. Input and output topics stay.
#[utoipa::path(post, tag = "fleet", path = "/api/v1/reset", request_body = Resetting,
    responses((status = 200, body = Vec<String>)))]
pub async fn reset_job(State(backend): Shared, caller: Caller, Json(asked): Json<Resetting>) -> Noted<Vec<String>> {
    let deleted = blocking(move || backend.served()?.reset_job(&caller, &asked.job_file, asked.dry_run)).await;
    noted(deleted, |deleted| if asked.dry_run { "dry run".to_owned() } else { deleted.join(", ") })
}
