//! A loopback HTTP server whose answers a test writes.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::Response;
use parking_lot::Mutex;
use tokio::runtime::Runtime;

pub struct HttpMock {
    /// As in `127.0.0.1:8080`.
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl HttpMock {
    pub fn start<F>(answer: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, requests) = (listener.local_addr().unwrap().to_string(), Arc::new(Mutex::new(Vec::new())));
        let (answer, noted) = (Arc::new(answer), requests.clone());
        let router = axum::Router::new().fallback(move |request: Request| {
            noted.lock().push(request.uri().to_string());
            answer(request)
        });
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { address, requests, _runtime: runtime }
    }

    /// The path and query of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }
}
