//! How a request fails.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use crate::deploy::Conflict;
use crate::model::Transient;

/// The body of every error.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// The HTTP status again.
    pub status: u16,
    /// The cause, and then what to do about it.
    pub message: String,
}

pub type Answer<T> = Result<Json<T>, Problem>;

impl Problem {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status: status.as_u16(), message: message.into() }
    }

    /// `listing` is the command that shows those that there are.
    pub(super) fn missing(kind: &str, name: &str, listing: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {kind} {name:?}; see `mortise {listing}`"))
    }

    /// Also the answer for a job of another tenant's.
    pub(super) fn no_job(name: &str) -> Self {
        Self::missing("job", name, "list")
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        let status = if error.is::<Conflict>() {
            StatusCode::CONFLICT
        } else if Transient::explains(&error) {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::UNPROCESSABLE_ENTITY
        };
        error.downcast().unwrap_or_else(|error| Self::new(status, format!("{error:#}")))
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, Json(self)).into_response()
    }
}

/// Runs work that may wait for a job, a disk or a guest, off the threads that serve requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> anyhow::Result<T> + Send + 'static) -> Answer<T> {
    let panicked =
        |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request panicked, which is a fault in Mortise");
    Ok(Json(tokio::task::spawn_blocking(work).await.map_err(panicked)??))
}
