//! What every request passes through before and after its route.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use super::fault::Answer;
use super::manager::AuditEntry;
use super::{ApiBackend, Caller, HostedJob, Problem, Role};
use crate::model::Timestamp;

/// Lets a request through if its token allows it. No route that changes anything is a GET.
pub(super) async fn admit(
    State(backend): State<Arc<dyn ApiBackend>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let caller = bearer(&request).and_then(|token| backend.authenticate(token)).ok_or_else(|| {
        let message =
            "the token is missing, unknown, expired or revoked; set MORTISE_TOKEN, or send `Authorization: Bearer TOKEN`";
        Problem::new(StatusCode::UNAUTHORIZED, message)
    })?;
    let (turn, is_change) = (take_turn(&caller, request.method().is_safe())?, !request.method().is_safe());
    let asked = format!("{:.20} {:.300}", request.method().as_str(), request.uri().path());
    request.extensions_mut().insert(caller.clone());
    // A task of its own, since the work and its record go on even if the client hangs up.
    let answer = tokio::spawn(async move {
        let response = if is_change && caller.role < Role::Deploy {
            Problem::new(StatusCode::FORBIDDEN, "this token is read-only; use one that may deploy").into_response()
        } else {
            next.run(request).await
        };
        if is_change {
            let (by, tenant, status) = (caller.name, caller.tenant, response.status().as_u16());
            let detail = response.extensions().get().map(|Detail(detail)| detail.clone());
            let entry = AuditEntry { at: Timestamp::now(), by, tenant, request: asked, status, detail };
            spawn_blocking(move || backend.audit().map(|audit| audit.record(entry))).await.ok();
        }
        drop(turn);
        response
    });
    Ok(answer.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response()))
}

fn take_turn(caller: &Caller, only_reads: bool) -> Result<Option<OwnedSemaphorePermit>, Problem> {
    let turns = caller.turns.clone().map(|turns| if only_reads { turns.reading } else { turns.changing });
    turns.map(Semaphore::try_acquire_owned).transpose().map_err(|_| {
        Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many of your requests are in progress; wait for one to end")
    })
}

/// What the audit log says of a change, beyond its path.
#[derive(Clone)]
pub(super) struct Detail(String);

pub(super) type Noted<T> = Result<(Extension<Detail>, Json<T>), Problem>;

pub(super) fn noted<T>(answer: Answer<T>, detail: impl FnOnce(&T) -> String) -> Noted<T> {
    answer.map(|answer| (Extension(Detail(detail(&answer))), answer))
}

fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers().get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// Gives the framework's own refusals the form of all others, and keeps answers out of caches.
pub(super) async fn finish(mut response: Response) -> Response {
    let status = response.status();
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if status.as_u16() >= 400 && !is_json {
        let said = to_bytes(response.into_body(), 4096).await.unwrap_or_default();
        let cause = if said.is_empty() { status.to_string().into() } else { String::from_utf8_lossy(&said) };
        let message = format!("{cause}; /api/v1/openapi.json describes every request");
        response = Problem::new(status, message).into_response();
    }
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl FromRequestParts<Arc<dyn ApiBackend>> for Caller {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, _: &Arc<dyn ApiBackend>) -> Result<Self, StatusCode> {
        parts.extensions.get().cloned().ok_or(StatusCode::UNAUTHORIZED)
    }
}

/// The job that the path names, if the caller may see it.
pub(super) struct Own(pub Arc<HostedJob>);

impl FromRequestParts<Arc<dyn ApiBackend>> for Own {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, backend: &Arc<dyn ApiBackend>) -> Result<Self, Response> {
        let caller = Caller::from_request_parts(parts, backend).await.map_err(IntoResponse::into_response)?;
        let Path(name) =
            Path::<String>::from_request_parts(parts, backend).await.map_err(IntoResponse::into_response)?;
        let job = backend.jobs_of(&caller).into_iter().find(|job| job.name == name);
        job.map(Self).ok_or_else(|| Problem::no_job(&name).into_response())
    }
}

/// The backend, for a caller with an admin token.
pub(super) struct Admin(pub Arc<dyn ApiBackend>);

impl FromRequestParts<Arc<dyn ApiBackend>> for Admin {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, backend: &Arc<dyn ApiBackend>) -> Result<Self, Problem> {
        let is_admin = parts.extensions.get::<Caller>().is_some_and(|caller| caller.role == Role::Admin);
        let forbidden = || Problem::new(StatusCode::FORBIDDEN, "only the operator may do that; use an admin token");
        is_admin.then(|| Self(backend.clone())).ok_or_else(forbidden)
    }
}
