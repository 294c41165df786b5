//! The routes. The router is made from the OpenAPI document, so neither can have one that the other lacks.

mod jobs;
mod keys;
mod lifecycle;
mod monitoring;
mod shadow;
mod state;
mod tenants;
mod versions;

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodFilter, MethodRouter, get, on};
use axum::{Json, Router, middleware};
use utoipa::OpenApi;
use utoipa::openapi::path::{Operation, PathItem};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};

pub use keys::{Revisiting, erasure_in_audit, repairs_in_audit};
pub use lifecycle::{Creation, Deleted, Deletion, Resetting};
pub use state::{Discard, Retry, Saving};
pub use versions::{Checked, StateRollback};

use super::{ApiBackend, Problem, console, guard, linger};
use crate::deploy::Expected;

type Shared = State<Arc<dyn ApiBackend>>;

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfStage {
    /// A stage's name, where the job has several.
    stage: Option<String>,
}

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Expecting {
    /// A stage's name, where the job has several.
    stage: Option<String>,
    /// Refuse the change unless this runs: a version, or a deployment's number in the history.
    expect: Option<String>,
}

impl Expecting {
    fn expected(&self) -> Expected<'_> {
        Expected { stage: self.stage.as_deref(), running: self.expect.as_deref() }
    }
}

/// Lists the handlers, each of which has a `#[utoipa::path]` and a name of its own.
macro_rules! api {
    ($($handler:path),* $(,)?) => {
        #[derive(OpenApi)]
        #[openapi(
            info(title = "Mortise"),
            paths($($handler),*),
            components(schemas(Problem)),
            security(("token" = [])),
        )]
        struct Api;

        fn handler(operation: &str, method: MethodFilter) -> MethodRouter<Arc<dyn ApiBackend>> {
            $(if stringify!($handler).rsplit([':', ' ']).next() == Some(operation) {
                return on(method, $handler);
            })*
            unreachable!("the document is made from the same list")
        }
    };
}

api![
    describe_api,
    jobs::list_jobs,
    jobs::get_job,
    jobs::get_logs,
    jobs::get_trace,
    jobs::list_outputs,
    jobs::get_rows,
    jobs::pause,
    jobs::pause_node,
    jobs::resume,
    monitoring::get_session,
    monitoring::get_metrics,
    monitoring::get_timeline,
    versions::get_history,
    versions::check,
    versions::deploy,
    versions::roll_back,
    versions::roll_back_with_state,
    state::get_state,
    state::get_key,
    state::list_savepoints,
    state::take_savepoint,
    state::list_dead_letters,
    state::retry_dead_letters,
    state::discard_dead_letters,
    keys::start_revisit,
    keys::cancel_revisit,
    keys::repair,
    keys::set_watermark,
    keys::erase,
    shadow::start_shadow,
    shadow::get_shadow,
    shadow::promote_shadow,
    shadow::discard_shadow,
    lifecycle::create_job,
    lifecycle::restart_job,
    lifecycle::delete_job,
    lifecycle::check_job_file,
    lifecycle::reset_job,
    tenants::list_tenants,
    tenants::set_tenant,
    tenants::delete_tenant,
    tenants::list_tokens,
    tenants::create_token,
    tenants::revoke_token,
    tenants::get_audit,
];

pub(super) fn router(backend: Arc<dyn ApiBackend>) -> Router {
    LazyLock::force(&monitoring::STARTED_AT);
    let mut guarded = Router::new();
    for (path, item) in &mut Api::openapi().paths.paths {
        for (method, operation) in operations(item) {
            guarded = guarded.route(path, handler(operation.operation_id.as_deref().unwrap_or_default(), method));
        }
    }
    let guarded =
        guarded.fallback(StatusCode::NOT_FOUND).layer(middleware::from_fn_with_state(backend.clone(), guard::admit));
    let open = console::routes().route("/healthz", get("ok\n")).route("/readyz", get(readiness));
    open.merge(guarded)
        .layer(middleware::map_response(guard::finish))
        .layer(middleware::from_fn(linger::hear_out))
        .with_state(backend)
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (MethodFilter, &mut Operation)> {
    let methods = [MethodFilter::GET, MethodFilter::POST, MethodFilter::PUT, MethodFilter::DELETE];
    let operations = [&mut item.get, &mut item.post, &mut item.put, &mut item.delete];
    methods.into_iter().zip(operations).filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

async fn readiness(State(backend): Shared) -> Result<&'static str, Problem> {
    let unready = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "not ready; the process is starting or stopping");
    backend.is_ready().then_some("ok\n").ok_or_else(unready)
}

/// This document.
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = 200, body = Object)))]
async fn describe_api() -> Json<openapi::OpenApi> {
    let mut document = Api::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let failure = ResponseBuilder::new().description("An error").content("application/json", problem).build();
    for (_, operation) in document.paths.paths.values_mut().flat_map(operations) {
        operation.responses.responses.insert("default".to_owned(), failure.clone().into());
    }
    Json(document)
}
