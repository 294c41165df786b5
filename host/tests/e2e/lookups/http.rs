use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use tokio::sync::Barrier;

use super::*;
use crate::support::{HttpMock, Running, Server};

fn last_segment(request: &Request) -> String {
    request.uri().path().rsplit('/').next().unwrap().to_owned()
}

fn echo(request: &Request) -> Response {
    json!(last_segment(request)).to_string().into_response()
}

fn at(mock: &HttpMock, options: &str) -> String {
    format!("http = 'http://ann:hunter2@{}/users/{{key}}'\n{options}", mock.address)
}

/// Answers 503 while `down` is set.
fn flaky(down: &Arc<AtomicBool>) -> HttpMock {
    let down = down.clone();
    HttpMock::start(move |request| {
        let fails = down.load(Ordering::SeqCst);
        async move { if fails { StatusCode::SERVICE_UNAVAILABLE.into_response() } else { echo(&request) } }
    })
}

#[test]
fn keys_are_fetched_together_and_once_and_records_keep_their_order() {
    // No request is answered until 100 are in flight.
    let together = Arc::new(Barrier::new(100));
    let mock = HttpMock::start(move |request| {
        let together = together.clone();
        async move {
            together.wait().await;
            echo(&request)
        }
    });
    let users = || (0..5000).map(|number| number % 100);
    let results = looked_up(&at(&mock, "timeout = '3m'\ncache-ttl = '1h'"), users());
    assert_eq!(results, users().map(|user| format!("\"{user}\"")).collect::<Vec<_>>());
    assert_eq!(mock.requests().len(), 100);
}

#[test]
fn a_key_cannot_choose_what_is_asked() {
    let mock = HttpMock::start(|request| async move { echo(&request) });
    let users = [json!("../a b?c=d#é%"), json!(".."), json!("."), json!(""), json!(null), json!("a.b")];
    let escaped = "..%2Fa%20b%3Fc%3Dd%23%C3%A9%25";
    let expected = [&format!("\"{escaped}\""), "nothing", "nothing", "nothing", "nothing", "\"a.b\""];
    assert_eq!(looked_up(&at(&mock, "concurrency = 1"), users), expected);
    assert_eq!(mock.requests(), [format!("/users/{escaped}"), "/users/a.b".into()]);
}

#[test]
fn an_answer_that_can_never_be_used_costs_only_its_record() {
    let other = HttpMock::start(|request| async move { echo(&request) });
    let elsewhere = format!("http://{}/users/x", other.address);
    let mock = HttpMock::start(move |request| {
        std::future::ready(match last_segment(&request).as_str() {
            _ if request.headers()["x-token"] != "t" => StatusCode::UNAUTHORIZED.into_response(),
            "absent" => StatusCode::NOT_FOUND.into_response(),
            "moved" => Redirect::temporary("/users/here").into_response(),
            "abroad" => Redirect::temporary(&elsewhere).into_response(),
            "huge" => json!("x".repeat(100_000)).to_string().into_response(),
            "page" => "<html>".into_response(),
            _ => echo(&request),
        })
    });
    let workspace = with_orders(&at(&mock, "headers.x-token = 't'"), ["abroad", "absent", "huge", "page", "moved"]);
    workspace.run(RUN).succeeds();
    assert_eq!(results(&workspace), ["nothing", "\"here\""]);
    let letters = workspace.rows("out/dead-letter.jsonl");
    assert_eq!((letters.len(), &letters[0]["original"]), (3, &json!(order(0, "abroad").to_string())));
    for (letter, words) in letters.iter().zip(["redirects", "larger than", "not JSON"]) {
        assert!(letter["cause"].as_str().unwrap().contains(words), "{letter}");
    }
    assert!(other.requests().is_empty());
    with_orders(&at(&mock, "headers.x-token = 'u'"), ["a"]).run(RUN).fails_with(&["lookup `user`", "401", "`headers`"]);
}

#[test]
fn a_server_with_which_tls_cannot_succeed_is_no_outage() {
    let plain = HttpMock::start(|request| async move { echo(&request) });
    let untrusted = Server::start_in(Workspace::with_certificate(), "--tls-cert cert.pem --tls-key key.pem");
    for origin in [&format!("https://{}", plain.address), &untrusted.url] {
        let workspace =
            with_orders(&format!("http = '{origin}/{{key}}'\ntimeout = '1m'\non-failure = 'continue'"), [1]);
        let ended = Running::spawn(workspace.command(RUN).env("NO_PROXY", "127.0.0.1")).finish();
        ended.fails_with(&["lookup `user`", "scheme and host", "SSL_CERT_FILE"]);
    }
}

#[test]
fn an_outage_loses_nothing_even_if_the_job_is_stopped_in_it() {
    let down = Arc::new(AtomicBool::new(true));
    let mock = flaky(&down);
    let workspace = with_orders(&at(&mock, "retries = 0\nconcurrency = 8"), 0..300);
    let run = format!("{RUN} --state state");
    let mut first = workspace.start(&run);
    first.says("503 Service Unavailable; the job waits");
    assert!(!first.terminate().succeeds().stderr.contains("hunter2"));

    let mut second = workspace.start(&run);
    second.says("the job waits");
    down.store(false, Ordering::SeqCst);
    second.finish().succeeds();
    assert_eq!(results(&workspace), (0..300).map(|user| format!("\"{user}\"")).collect::<Vec<_>>());
    assert!(workspace.rows("out/dead-letter.jsonl").is_empty());
}

#[test]
fn the_other_policies_go_on_after_their_retries() {
    let mock = flaky(&Arc::new(AtomicBool::new(true)));
    let workspace = with_orders(&at(&mock, "retries = 2\non-failure = 'dead-letter'"), ["a"]);
    workspace.run(RUN).succeeds();
    assert_eq!((results(&workspace).len(), workspace.rows("out/dead-letter.jsonl").len()), (0, 1));
    assert_eq!(mock.requests().len(), 3);

    let silent = HttpMock::start(|_| std::future::pending());
    let results = looked_up(&at(&silent, "retries = 0\ntimeout = '20ms'\non-failure = 'continue'"), ["a"]);
    assert!(results[0].contains("no answer within its `timeout` of 20ms"), "{results:?}");
}

#[test]
fn an_answer_is_fetched_again_once_it_has_expired() {
    let mock = HttpMock::start(|request| async move { echo(&request) });
    let workspace = with_stdin(&at(&mock, "cache-ttl = '100ms'"));
    let mut running = workspace.start(RUN);
    eventually("a second request", || {
        running.feed(order(0, "a"));
        (mock.requests().len() > 1).then_some(())
    });
    running.finish().succeeds();
}

#[test]
fn merge_reads_the_result_that_was_kept_with_its_row() {
    let mock = HttpMock::start(|request| async move { echo(&request) });
    let payments = "[[input]]\nname = 'payments'\nfile = 'payments.jsonl'\nkey = 'id'\ntimestamp = 'ts'";
    for join in [
        "kind = 'interval'\nlower = '0s'\nupper = '1s'",
        "kind = 'regular'",
        "kind = 'window'\nwindow = 'tumbling'\nsize = '1s'",
    ] {
        let workspace = with_orders(&at(&mock, &format!("{payments}\n[join]\n{join}")), ["ann", "bo"]);
        workspace.write_lines("payments.jsonl", [order(500, "not asked")]);
        workspace.run(RUN).succeeds();
        assert_eq!(results(&workspace), ["\"ann\"", "\"bo\""], "{join}");
    }
}
