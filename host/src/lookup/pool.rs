//! A few connections, each carrying many requests at once, and each replaced after an outage.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::remote::Failure;

struct Slot<C> {
    connecting: tokio::sync::Mutex<()>,
    current: Mutex<Option<Arc<C>>>,
}

pub struct Pool<C> {
    slots: Vec<Slot<C>>,
    turn: AtomicUsize,
}

/// One request's use of a connection. Dropping it unsettled, as a timeout does, retires the connection, which is
/// then dropped with its last lease.
pub struct Lease<'a, C> {
    slot: &'a Slot<C>,
    connection: Arc<C>,
    answered: bool,
}

impl<C> Pool<C> {
    pub fn new(size: usize) -> Self {
        let slot = |_| Slot { connecting: Default::default(), current: Mutex::default() };
        Self { slots: (0..size).map(slot).collect(), turn: AtomicUsize::new(0) }
    }

    /// Awaits `connect` only if it needs a new connection.
    pub async fn lease(&self, connect: impl Future<Output = Result<C, Failure>>) -> Result<Lease<'_, C>, Failure> {
        let slot = &self.slots[self.turn.fetch_add(1, Ordering::Relaxed) % self.slots.len()];
        let _turn = slot.connecting.lock().await;
        let current = slot.current.lock().clone();
        let connection = match current {
            Some(connection) => connection,
            None => {
                let connection = Arc::new(connect.await?);
                slot.current.lock().insert(connection).clone()
            }
        };
        Ok(Lease { slot, connection, answered: false })
    }
}

impl<C> Lease<'_, C> {
    pub fn connection(&self) -> &C {
        &self.connection
    }

    pub fn settle<T>(mut self, outcome: Result<T, Failure>) -> Result<T, Failure> {
        self.answered = !matches!(outcome, Err(Failure::Outage(_)));
        outcome
    }
}

impl<C> Drop for Lease<'_, C> {
    fn drop(&mut self) {
        if !self.answered {
            self.slot.current.lock().take_if(|current| Arc::ptr_eq(current, &self.connection));
        }
    }
}
