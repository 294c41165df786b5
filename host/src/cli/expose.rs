//! Serves the API for the job of `mortise run`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum_server::tls_openssl::OpenSSLConfig;
use tempfile::NamedTempFile;

use super::endpoint::Endpoint;
use super::local;
use crate::deploy::LastingJob;
use crate::model::Log;
use crate::server::{self, Audit, HostedJob, Listener, LogBook, SingleJob};

const MIN_TOKEN: usize = 8;
pub const ANY_LOOPBACK_PORT: &str = "127.0.0.1:0";

#[derive(Default, clap::Args)]
pub struct Exposure {
    /// Serve the API and /metrics here [default: a free port on loopback].
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// A file with the token that requests must carry [default: MORTISE_TOKEN, or else a random one].
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    #[command(flatten)]
    tls: Tls,
}

#[derive(Default, clap::Args)]
pub struct Tls {
    /// Serve HTTPS with this PEM certificate chain.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key.
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Tls {
    pub fn load(&self) -> Result<Option<OpenSSLConfig>> {
        let Some((chain, key)) = self.tls_cert.as_ref().zip(self.tls_key.as_ref()) else { return Ok(None) };
        OpenSSLConfig::from_pem_chain_file(chain, key).map(Some).with_context(|| {
            format!("{} and {} must be a certificate and its key, both in PEM form", chain.display(), key.display())
        })
    }
}

/// Taken before the job starts, so that a port in use does not disturb a process that runs the same job.
pub struct Reserved {
    socket: Result<TcpListener>,
    tls: Option<OpenSSLConfig>,
    token: String,
    announced: bool,
}

/// What a run was started with.
pub struct Paths<'a> {
    pub job_file: &'a Path,
    pub state: Option<&'a Path>,
    pub plugin: Option<&'a Path>,
    /// The one that `plugin` is for.
    pub stage: Option<&'a str>,
}

/// Serves until it is dropped.
pub struct Exposed {
    pub endpoint: Endpoint,
    _published: Option<NamedTempFile>,
    _listener: Listener,
}

impl Exposure {
    pub fn reserve(&self) -> Result<Reserved> {
        let token = local::token(self.token_file.as_deref())?.map_or_else(server::new_token, Ok)?;
        ensure!(token.len() >= MIN_TOKEN, "the token is too easy to guess; use {MIN_TOKEN} characters or more");
        let tls = self.tls.load()?;
        ensure!(tls.is_none() || self.listen.is_some(), "--tls-cert is for the address of --listen; give one");
        let socket = match &self.listen {
            Some(address) => Ok(Listener::bind(address)?),
            None => Listener::bind(ANY_LOOPBACK_PORT),
        };
        Ok(Reserved { socket, tls, token, announced: self.listen.is_some() })
    }
}

impl Reserved {
    /// The job can do without its API, so a failure is only a warning.
    pub fn serve(self, live: &Arc<LastingJob>, logs: LogBook, paths: &Paths<'_>) -> Option<Exposed> {
        let warn = |error: &anyhow::Error| {
            live.current().job.spec.log.warn(format!("the job runs without its API: {error:#}"))
        };
        self.try_serve(live, logs, paths).inspect_err(warn).ok()
    }

    fn try_serve(self, live: &Arc<LastingJob>, logs: LogBook, paths: &Paths<'_>) -> Result<Exposed> {
        let (socket, log, name) =
            (self.socket?, live.current().job.spec.log.clone(), live.current().plan().name.clone());
        let (address, is_tls) = (socket.local_addr()?, self.tls.is_some());
        // Commands on this machine know neither the certificate's name nor its authority, so they get a plain port.
        let plain = is_tls.then(|| Listener::bind(ANY_LOOPBACK_PORT)).transpose()?;
        let url = format!("http://{}", reachable(plain.as_ref().unwrap_or(&socket).local_addr()?));
        let sockets = [(socket, self.tls)].into_iter().chain(plain.map(|plain| (plain, None))).collect();
        let job = HostedJob::new(name.clone(), None, logs, Some(live.clone()));
        let backend = SingleJob::new(job, paths.job_file.to_owned(), &self.token, local::user())
            .audited(paths.state.map(|state| Audit::in_folder(state, log.clone())));
        let _listener = Listener::serve(sockets, Arc::new(backend))?;
        if self.announced {
            log.info(format!("listening on {}", announce(address, is_tls, &log)));
        }
        let canonical = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let endpoint = Endpoint {
            pid: std::process::id(),
            job_file: canonical(paths.job_file),
            state: paths.state.map(canonical),
            plugin: paths.plugin.map(canonical),
            stage: paths.stage.map(str::to_owned),
            token: self.token,
            url,
            name,
        };
        let warn = |error: &anyhow::Error| {
            log.warn(format!("other commands will not find this job; set MORTISE_CACHE to a writable folder: {error}"));
        };
        Ok(Exposed { _published: endpoint.publish().inspect_err(warn).ok(), endpoint, _listener })
    }
}

/// The URL to print. It warns if others can listen in.
pub fn announce(bound: SocketAddr, is_tls: bool, log: &Log) -> String {
    if !is_tls && !bound.ip().is_loopback() {
        log.warn("tokens and records cross the network unencrypted; pass --tls-cert and --tls-key");
    }
    format!("{}://{}", if is_tls { "https" } else { "http" }, reachable(bound))
}

/// Where a client on this machine finds a socket that may listen on every address.
fn reachable(bound: SocketAddr) -> SocketAddr {
    match bound.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, bound.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, bound.port()).into(),
        _ => bound,
    }
}
