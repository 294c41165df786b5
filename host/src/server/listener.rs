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
    handle: Handle<SocketAddr>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn bind(address: &str) -> Result<TcpListener> {
        TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}; give --listen a free HOST:PORT"))
    }

    pub fn serve(socket: TcpListener, tls: Option<OpenSSLConfig>, backend: Arc<dyn ApiBackend>) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_name("request").build()?;
        let handle = Handle::new();
        let server = {
            let _context = runtime.enter();
            axum_server::from_tcp(socket)?.handle(handle.clone()).first_request_timeout(FIRST_REQUEST)
        };
        runtime.spawn(timeline::keep(backend.clone()));
        let serve = async move {
            let service = routes::router(backend).into_make_service();
            match tls {
                Some(tls) => server.acceptor(OpenSSLAcceptor::new(tls)).serve(service).await,
                None => server.serve(service).await,
            }
            .expect("serving fails only in binding, which is done");
        };
        let thread = thread::Builder::new().name("api".to_owned()).spawn(move || runtime.block_on(serve))?;
        Ok(Self { handle, thread: Some(thread) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.handle.graceful_shutdown(Some(GRACE));
        self.thread.take().map(JoinHandle::join);
    }
}
