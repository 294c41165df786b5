//! A few connections, each carrying many requests at once, and each replaced after an outage.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use tokio::sync::Mutex;

use super::remote::Failure;

struct Shared<C> {
    connection: C,
    broken: AtomicBool,
}

pub struct Pool<C> {
    slots: Vec<Mutex<Option<Arc<Shared<C>>>>>,
    turn: AtomicUsize,
}

/// One request's use of a connection. Dropping it unsettled, as a timeout does, retires the connection.
pub struct Lease<C> {
    shared: Arc<Shared<C>>,
    answered: bool,
}

impl<C> Pool<C> {
    pub fn new(size: usize) -> Self {
        Self { slots: (0..size).map(|_| Mutex::default()).collect(), turn: AtomicUsize::new(0) }
    }

    /// Awaits `connect` only if it needs a new connection.
    pub async fn lease(&self, connect: impl Future<Output = Result<C, Failure>>) -> Result<Lease<C>, Failure> {
        let mut slot = self.slots[self.turn.fetch_add(1, Ordering::Relaxed) % self.slots.len()].lock().await;
        let shared = match slot.take().filter(|shared| !shared.broken.load(Ordering::Relaxed)) {
            Some(shared) => shared,
            None => Arc::new(Shared { connection: connect.await?, broken: AtomicBool::new(false) }),
        };
        Ok(Lease { shared: slot.insert(shared).clone(), answered: false })
    }
}

impl<C> Lease<C> {
    pub fn connection(&self) -> &C {
        &self.shared.connection
    }

    pub fn settle<T>(mut self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        self.answered = !matches!(outcome, Err(Failure::Outage(_)));
        outcome
    }
}

impl<C> Drop for Lease<C> {
    fn drop(&mut self) {
        self.shared.broken.fetch_or(!self.answered, Ordering::Relaxed);
    }
}
