//! The thread that serves a backend over HTTP.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result};
use axum_server::Handle;
use axum_server::tls_openssl::{OpenSSLAcceptor, OpenSSLConfig};

use super::{ApiBackend, routes, timeline};

const FIRST_REQUEST: Duration = Duration::from_secs(30);
/// For the answers that are on their way when the process ends.
const GRACE: Duration = Duration::from_secs(5);

/// Serves until it is dropped.
pub struct Listener {
    handles: Vec<Handle<SocketAddr>>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn bind(address: &str) -> Result<TcpListener> {
        TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}; give --listen a free HOST:PORT"))
    }

    /// Each socket speaks HTTPS if it comes with a certificate.
    pub fn serve(sockets: Vec<(TcpListener, Option<OpenSSLConfig>)>, backend: Arc<dyn ApiBackend>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_name("request").build()?;
        runtime.spawn(timeline::keep(backend.clone()));
        let (router, mut handles, mut servers) = (routes::router(backend), Vec::new(), Vec::new());
        for (socket, tls) in sockets {
            let (_context, handle, service) = (runtime.enter(), Handle::new(), router.clone().into_make_service());
            let server = axum_server::from_tcp(socket)?.handle(handle.clone()).first_request_timeout(FIRST_REQUEST);
            handles.push(handle);
            servers.push(async move {
                match tls {
                    Some(tls) => server.acceptor(OpenSSLAcceptor::new(tls)).serve(service).await,
                    None => server.serve(service).await,
                }
                .expect("serving fails only in binding, which is done");
            });
        }
        let serve = move || drop(runtime.block_on(futures_util::future::join_all(servers)));
        Ok(Self { handles, thread: Some(thread::Builder::new().name("api".to_owned()).spawn(serve)?) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.handles.iter().for_each(|handle| handle.graceful_shutdown(Some(GRACE)));
        self.thread.take().map(JoinHandle::join);
    }
}
