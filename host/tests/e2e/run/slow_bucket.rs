//! Savepoints over a link on which no transfer fits in one request's time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;

use super::assert_all_settled;
use super::savepoints::{finish_with_three_shards, stopped_midway};
use crate::support::{HttpMock, Running};

/// More than a request's retries.
const PIECES: usize = 7;

/// The one object of a bucket.
#[derive(Clone, Default)]
struct Object {
    key: String,
    bytes: Bytes,
}

/// Takes a part only after two timeouts, and breaks off each download after one piece.
async fn answer(stored: Arc<Mutex<Object>>, request: Request) -> Response {
    let (Object { key, bytes }, (head, body)) = (stored.lock().clone(), request.into_parts());
    match head.method {
        Method::POST => "<Result><UploadId>1</UploadId><ETag>1</ETag></Result>".into_response(),
        Method::PUT => {
            let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            tokio::time::sleep(Duration::from_secs(2)).await;
            *stored.lock() = Object { key: head.uri.path().replace("/backups/", ""), bytes };
            [("etag", "1")].into_response()
        }
        _ if head.uri.query().is_some() => format!(
            "<ListBucketResult><Contents><Key>{key}</Key><Size>{}</Size>\
             <LastModified>2024-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>",
            bytes.len()
        )
        .into_response(),
        _ => {
            let range = head.headers.get("range").map(|range| range.to_str().unwrap());
            let from: usize = range.map_or(0, |range| range.split(['=', '-']).nth(1).unwrap().parse().unwrap());
            let (size, piece) = (bytes.len(), bytes.len().div_ceil(PIECES));
            let headers = [
                ("etag", "1".to_owned()),
                ("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT".to_owned()),
                ("content-length", (size - from).to_string()),
                ("content-range", format!("bytes {from}-{}/{size}", size - 1)),
            ];
            let break_off = stream::once(async {
                tokio::time::sleep(Duration::from_millis(50)).await;
                Err(std::io::Error::other("broken off"))
            });
            let body = stream::iter([Ok(bytes.slice(from..size.min(from + piece)))]).chain(break_off);
            let status = if range.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
            (status, headers, Body::from_stream(body)).into_response()
        }
    }
}

#[test]
fn a_part_may_outlast_the_timeout_and_a_download_goes_on_where_it_broke_off() {
    let (stored, workspace) = (Arc::new(Mutex::default()), stopped_midway());
    let bucket = HttpMock::start(move |request| answer(stored.clone(), request));
    let endpoint = format!("http://{}", bucket.address);
    let run = |arguments: &str| {
        let mut command = workspace.command(arguments);
        command.envs(["AWS_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_METADATA_ENDPOINT"].map(|name| (name, &endpoint)));
        command.envs([("AWS_ACCESS_KEY_ID", "a"), ("AWS_SECRET_ACCESS_KEY", "b"), ("AWS_ALLOW_HTTP", "true")]);
        Running::spawn(command.envs([("AWS_TIMEOUT", "1s"), ("NO_PROXY", "127.0.0.1")])).finish()
    };
    let location = run("savepoint job.toml --state state --to s3://backups/shop").succeeds().stdout;
    finish_with_three_shards(&workspace);
    run(&format!("run --out out --from-savepoint {location}")).succeeds();
    assert_all_settled(&workspace, 100);
}
