//! Requests to the API.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::blocking::{self, RequestBuilder};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Method, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::progress;
use crate::server::Problem;

const CONNECTING: Duration = Duration::from_secs(10);

/// Requests go to paths below its URL.
#[derive(Clone)]
pub struct Client {
    http: blocking::Client,
    url: Url,
    token: String,
}

impl Client {
    pub fn new(server: &str, token: String, ca_file: Option<&Path>) -> Result<Self> {
        let url = Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.with_context(|| format!("{server:?} is not a server's URL; write http://HOST:PORT or https://…"))?;
        // A deploy or a savepoint takes as long as it takes.
        let mut http = blocking::Client::builder().timeout(None).connect_timeout(CONNECTING).redirect(Policy::none());
        if url.scheme() == "http" {
            // A proxy would see the token.
            http = http.no_proxy();
        }
        if let Some(file) = ca_file {
            let pem = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            let certificates = Certificate::from_pem_bundle(&pem).unwrap_or_default();
            ensure!(!certificates.is_empty(), "{} holds no certificate in PEM form", file.display());
            http = http.tls_certs_merge(certificates);
        }
        Ok(Self { http: http.build()?, url, token }.within(["api", "v1"]))
    }

    pub fn within<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Self {
        let mut below = self.clone();
        below.url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(segments);
        below
    }

    /// Names the stage in every request.
    pub fn asking_for(mut self, stage: Option<&str>) -> Self {
        stage.inspect(|stage| _ = self.url.query_pairs_mut().append_pair("stage", stage));
        self
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.send(self.request(Method::GET, path).query(query))
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.send(self.request(Method::POST, path).json(body))
    }

    pub fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.send(self.request(Method::PUT, path).json(body))
    }

    pub fn delete<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.send(self.request(Method::DELETE, path).query(query))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.within(path.split_terminator('/')).url).bearer_auth(&self.token)
    }

    pub fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let server = self.url.origin().ascii_serialization();
        let unreachable =
            || format!("no answer from {server}; check that it runs, and for https that --ca-file is right");
        let request = request.build()?;
        let is_change = request.method() != Method::GET;
        let send = || self.http.execute(request);
        // Those that follow a job wait for news on purpose.
        let response = if is_change { progress::during(&format!("Waiting for {server}"), send) } else { send() };
        let response = response.map_err(reqwest::Error::without_url).with_context(unreachable)?;
        let (status, body) = (response.status(), response.bytes().with_context(unreachable)?);
        let stranger =
            || format!("{server} answered {status}, but not as this release of Mortise would; check the URL");
        if status.is_success() {
            return serde_json::from_slice(&body).with_context(stranger);
        }
        bail!(serde_json::from_slice::<Problem>(&body).with_context(stranger)?)
    }
}
