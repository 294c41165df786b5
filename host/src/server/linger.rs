//! A client that is cut off while it uploads sees a broken pipe, and not why it was refused.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

const MAX_LENGTH: Duration = Duration::from_secs(5);

/// Reads and drops what is left of a refused request's body, for a while.
pub(super) async fn hear_out(request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let body = Arc::new(Mutex::new(body.into_data_stream().fuse()));
    let unread = || {
        let body = body.clone();
        stream::poll_fn(move |context| body.lock().poll_next_unpin(context))
    };
    let response = next.run(Request::from_parts(head, Body::from_stream(unread()))).await;
    if !response.status().is_success() {
        tokio::time::timeout(MAX_LENGTH, unread().try_for_each(|_| ready(Ok(())))).await.ok();
    }
    response
}
