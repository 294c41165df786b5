//! Starting a job, and reaching it from other threads.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Sender, bounded, unbounded};
use parking_lot::{Condvar, Mutex};

use super::observers::Observers;
use super::orders::{Order, Orders, Replacement, Reply};
use super::peers::Peers;
use super::pool::{Share, spawn};
use super::program::{Draft, Programs};
use super::status::{Phase, ShardLoad, Status};
use super::supervisor::supervise;
use crate::commit::Routes;
use crate::job::Plan;
use crate::model::Log;
use crate::state::{Store, Totals};

pub struct JobSpec {
    pub plan: Arc<Plan>,
    pub routes: Routes,
    pub store: Arc<dyn Store>,
    /// The store outlives the process, so commits are synced.
    pub durable: bool,
    pub share: Share,
    pub programs: Arc<dyn Programs>,
    pub observers: Observers,
    pub gate: Option<Arc<dyn Gate>>,
    pub log: Log,
    pub peers: Option<Arc<dyn Peers>>,
}

/// Holds a job to a quota.
pub trait Gate: Send + Sync {
    /// Asked when the job starts, after every commit and after a throttle.
    fn judge(&self, usage: &Usage<'_>) -> Verdict;
}

pub struct Usage<'a> {
    /// What the job holds now.
    pub totals: &'a Totals,
    /// What this commit wrote to outputs.
    pub output_bytes: usize,
}

/// The text is the cause that the job's status shows.
pub enum Verdict {
    Go,
    Throttle(Duration, String),
    Pause(String),
}

/// A job's status, and a signal for changes of its phase.
#[derive(Default)]
pub(super) struct Board {
    pub status: Mutex<Status>,
    phase_changed: Condvar,
}

impl Board {
    pub fn enter(&self, phase: Phase, cause: Option<String>) {
        let mut status = self.status.lock();
        (status.phase, status.cause, status.restored) = (phase, cause, None);
        self.phase_changed.notify_all();
    }
}

/// The part of a job that runs in this process.
#[derive(Clone)]
pub struct Local {
    board: Arc<Board>,
    orders: Sender<Order>,
}

impl Local {
    pub fn status(&self) -> Status {
        self.board.status.lock().clone()
    }

    pub fn amend(&self, draft: Draft) -> Result<()> {
        self.ask(|reply| Order::Amend(draft, reply))
    }

    fn ask(&self, order: impl FnOnce(Reply) -> Order) -> Result<()> {
        let (reply, answer) = bounded(1);
        self.orders.send(order(reply)).ok();
        answer.recv().unwrap_or_else(|_| Err(anyhow!("the job has ended")))
    }
}

/// A job that runs until it ends, is stopped, or this is dropped.
pub struct Job {
    pub spec: Arc<JobSpec>,
    local: Local,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Job {
    /// A `first_state` is loaded unless the job already started from it. A job that is `paused`
    /// recovers its state and then waits.
    pub fn start(spec: JobSpec, first_state: Option<Replacement>, paused: bool) -> Self {
        let (spec, board, (orders, received)) = (Arc::new(spec), Arc::new(Board::default()), unbounded());
        board.status.lock().shards = vec![ShardLoad::default(); spec.plan.shards.into()];
        let (own_spec, own_board) = (spec.clone(), board.clone());
        let local = Local { board, orders };
        spec.peers.iter().for_each(|peers| peers.attach(local.clone()));
        let thread =
            spawn("reader", move || supervise(&own_spec, &own_board, Orders::new(received, paused), first_state));
        Self { spec, local, thread: Mutex::new(Some(thread)) }
    }

    pub fn status(&self) -> Status {
        let mut status = self.local.status();
        self.spec.peers.iter().for_each(|peers| peers.complete(&mut status));
        status
    }

    /// The status once the job has left `phase`, or after `timeout`.
    pub fn status_after(&self, phase: Phase, timeout: Duration) -> Status {
        let Board { status, phase_changed } = &*self.local.board;
        phase_changed.wait_while_for(&mut status.lock(), |status| status.phase == phase, timeout);
        self.status()
    }

    /// Whether it has finished, was stopped or was taken over by another process. It then takes no
    /// orders, and only a new job can go on from its state.
    pub fn has_ended(&self) -> bool {
        self.thread.lock().as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Returns once the amendment is committed. One with a program resumes a job that has failed
    /// or that `on-error` has paused.
    pub fn amend(&self, draft: Draft) -> Result<()> {
        match &self.spec.peers {
            Some(peers) => peers.amend(draft),
            None => self.local.amend(draft),
        }
    }

    /// Drops the job's state for another, and goes on from there.
    pub fn replace_state(&self, replacement: Replacement) -> Result<()> {
        self.local.ask(|reply| Order::Replace(replacement, reply))
    }

    /// Commits, then waits for [`Self::resume`].
    pub fn pause(&self) -> Result<()> {
        self.local.ask(Order::Pause)
    }

    pub fn resume(&self) -> Result<()> {
        self.local.ask(Order::Resume)
    }

    /// Asks the job to commit and end.
    pub fn begin_stop(&self) {
        self.local.orders.send(Order::Stop).ok();
    }

    /// Commits and ends. Time stays where it is.
    pub fn stop(&self) {
        self.begin_stop();
        let thread = self.thread.lock().take();
        thread.map(JoinHandle::join);
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop();
    }
}
