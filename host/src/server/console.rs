//! The web console's files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// The page may reach only its own server, and the browser refuses to turn any string into markup or code.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)+) => {
        [
            ("/", "text/html; charset=utf-8", include_str!("../../console/index.html")),
            $($((concat!("/console/", $name), $kind, include_str!(concat!("../../console/", $name))),)+)+
        ]
    };
}

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "style.css", "widgets.css";
        "text/javascript; charset=utf-8": "admin.js", "api.js", "changes.js", "chart.js", "dom.js", "editor.js", "feed.js",
            "format.js", "graph.js", "job.js", "jobs.js", "keys.js", "letters.js", "live.js", "logs.js", "main.js",
            "overview.js", "rows.js", "savepoints.js", "session.js", "shadow.js", "stages.js", "versions.js";
    };
    files.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        router.route(path, get(([(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, POLICY)], text)))
    })
}
