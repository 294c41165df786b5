//! One connection to PostgreSQL, which counts against the limit until the server has let go of it.
//!
//! A server that waits for a lock does not notice a closed socket, so queries that nobody awaits are cancelled.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use postgres_native_tls::MakeTlsConnector;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;
use tokio_postgres::{CancelToken, Client, Config, Error};

use super::remote::{RUNTIME, Task};

/// A server that takes longer to accept a cancel request is away.
const CANCEL_TIME: Duration = Duration::from_secs(2);
const CLOSING_TIME: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(10);

pub struct Session {
    pub client: Client,
    canceller: Canceller,
    has_cancelled: AtomicBool,
    _in_use: oneshot::Sender<()>,
}

#[derive(Clone)]
struct Canceller {
    token: CancelToken,
    tls: MakeTlsConnector,
}

/// Cancels the running query if it is dropped before [`Self::end`], so that those behind it get their turn.
pub struct Awaited<'a>(Option<&'a Session>);

impl Session {
    pub async fn open(config: &Config, tls: &MakeTlsConnector, places: &Arc<Semaphore>) -> Result<Self, Error> {
        let place = places.clone().acquire_owned().await.expect("the semaphore is never closed");
        let (client, connection) = config.connect(tls.clone()).await?;
        let canceller = Canceller { token: client.cancel_token(), tls: tls.clone() };
        let (_in_use, dropped) = oneshot::channel();
        RUNTIME.spawn(canceller.clone().see_out(connection, dropped, place));
        // For when this process ends and can cancel nothing. Servers before version 14 refuse it.
        client.batch_execute("SET client_connection_check_interval = 1000").await.ok();
        Ok(Self { client, canceller, has_cancelled: AtomicBool::new(false), _in_use })
    }

    pub fn awaited(&self) -> Awaited<'_> {
        Awaited(Some(self))
    }
}

impl Awaited<'_> {
    pub fn end(mut self) {
        self.0 = None;
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        // Only the first, since each cancel request is a connection too. Closing cancels the rest in turn.
        if let Some(session) = self.0.filter(|session| !session.has_cancelled.swap(true, Ordering::Relaxed)) {
            let canceller = session.canceller.clone();
            RUNTIME.spawn(async move { canceller.cancel().await });
        }
    }
}

impl Canceller {
    /// Says whether the server took the request.
    async fn cancel(&self) -> bool {
        matches!(timeout(CANCEL_TIME, self.token.cancel_query(self.tls.clone())).await, Ok(Ok(())))
    }

    /// Runs the connection, which ends by itself once its client is gone and every query has been answered.
    async fn see_out(
        self,
        connection: impl Future<Output = Result<(), Error>> + Send + 'static,
        dropped: oneshot::Receiver<()>,
        _place: OwnedSemaphorePermit,
    ) {
        let mut running = RUNTIME.spawn(connection);
        let _task = Task(running.abort_handle());
        dropped.await.ok();
        let began = Instant::now();
        while timeout(FIRST_PAUSE + began.elapsed() / 100, &mut running).await.is_err() {
            if began.elapsed() > CLOSING_TIME || !self.cancel().await {
                return;
            }
        }
    }
}
