//! Starting a job, and reaching it from other threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow};
use crossbeam_channel::{Sender, bounded, unbounded};
use parking_lot::{Condvar, Mutex};

use super::commands::{Command, CommandQueue, Replacement, Reply};
use super::exchange::Exchange;
use super::manifest::Superseded;
use super::observers::Observers;
use super::pool::{SchedulingGroup, spawn};
use super::rules::RuleProvider;
use super::snapshot::Snapshot;
use super::status::{Phase, Status};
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
    pub group: SchedulingGroup,
    pub rules: Arc<dyn RuleProvider>,
    /// Of each stage of the job file.
    pub observers: Vec<Observers>,
    pub quota: Option<Arc<dyn Quota>>,
    pub log: Log,
    /// Is told when the state calls for another plan. The job then waits to be replaced.
    pub superseded: Sender<Superseded>,
}

/// Holds a job to its tenant's limits.
pub trait Quota: Send + Sync {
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
pub struct JobStatus {
    pub status: Mutex<Status>,
    phase_changed: Condvar,
    ended: AtomicBool,
    /// In this shape or an earlier one.
    pub(super) has_recovered: AtomicBool,
}

impl JobStatus {
    pub fn new(plan: &Plan) -> Self {
        let status = Status::at_start(plan);
        Self {
            status: Mutex::new(status),
            phase_changed: Condvar::new(),
            ended: false.into(),
            has_recovered: false.into(),
        }
    }

    pub fn enter(&self, phase: Phase, cause: Option<String>) {
        let mut status = self.status.lock();
        (status.phase, status.cause, status.restored) = (phase, cause, None);
        self.phase_changed.notify_all();
    }
}

/// The part of a job that runs in this process.
#[derive(Clone)]
pub struct LocalJob {
    pub spec: Arc<JobSpec>,
    shared: Arc<JobStatus>,
    commands: Sender<Command>,
}

impl LocalJob {
    pub fn status(&self) -> Status {
        self.shared.status.lock().clone()
    }

    pub fn has_ended(&self) -> bool {
        self.shared.ended.load(Ordering::Acquire)
    }

    pub fn send(&self, command: Command) {
        self.commands.send(command).ok();
    }

    /// As [`Job::ask`], but for this process's shards alone.
    pub fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T> {
        await_answer(|reply| self.send(command(reply)))
    }
}

fn await_answer<T>(send: impl FnOnce(Reply<T>)) -> Result<T> {
    let (reply, answer) = bounded(1);
    send(reply);
    answer.recv().unwrap_or_else(|_| Err(anyhow!("the job has ended")))
}

/// A job that runs until it ends, is stopped, or this is dropped.
pub struct Job {
    pub spec: Arc<JobSpec>,
    pub exchange: Arc<dyn Exchange>,
    /// The last commit of every shard, wherever it runs. It is incomplete while the job restores it.
    pub store: Arc<dyn Store>,
    local: LocalJob,
    paused: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Job {
    /// A `first_state` is loaded unless the job already started from it. A job that is `paused`
    /// recovers its state and then waits.
    pub fn start(spec: JobSpec, exchange: Arc<dyn Exchange>, first_state: Option<Replacement>, paused: bool) -> Self {
        let (shared, (commands, received)) = (Arc::new(JobStatus::new(&spec.plan)), unbounded());
        let local = LocalJob { spec: Arc::new(spec), shared, commands };
        exchange.attach(&local);
        let (LocalJob { spec, shared, .. }, own_exchange) = (local.clone(), exchange.clone());
        let thread = spawn("reader", move || {
            supervise(&spec, &*own_exchange, &shared, CommandQueue::new(received, paused), first_state);
            shared.ended.store(true, Ordering::Release);
        });
        let (spec, store) = (local.spec.clone(), exchange.clone().store(&local.spec));
        Self { spec, exchange, store, local, paused: paused.into(), thread: Mutex::new(Some(thread)) }
    }

    pub fn status(&self) -> Status {
        let mut status = self.local.status();
        self.exchange.complete(&mut status);
        status.compare_stages();
        status
    }

    /// The status once the job has left `phase`, or after `timeout`.
    pub fn status_after(&self, phase: Phase, timeout: Duration) -> Status {
        let JobStatus { status, phase_changed, .. } = &*self.local.shared;
        phase_changed.wait_while_for(&mut status.lock(), |status| status.phase == phase, timeout);
        self.status()
    }

    /// Whether it has finished, was stopped or was taken over by another process. It then takes no
    /// commands, and only a new job can go on from its state.
    pub fn has_ended(&self) -> bool {
        self.local.has_ended()
    }

    /// For a job that has ended, and that nothing could take the place of.
    pub fn fail(&self, cause: String) {
        self.local.shared.enter(Phase::Failed, Some(cause));
    }

    /// Goes on counting from where the job before it in this process stopped.
    pub fn count_on_from(&self, earlier: &Self) {
        let counts =
            Status { stages: Vec::new(), revisits: Vec::new(), rule_metrics: Vec::new(), ..earlier.local.status() };
        self.local.shared.status.lock().add_counts(&counts);
        self.local.shared.has_recovered.fetch_or(earlier.has_recovered(), Ordering::Relaxed);
    }

    pub fn has_recovered(&self) -> bool {
        self.local.shared.has_recovered.load(Ordering::Relaxed)
    }

    /// As it was last asked, whatever it has done since.
    pub fn is_paused_by_request(&self) -> bool {
        self.paused.load(Ordering::Relaxed)
    }

    /// Sends a command, such as `Command::Flush`, and waits until it is done.
    pub fn ask<T>(&self, command: impl FnOnce(Reply<T>) -> Command) -> Result<T> {
        await_answer(|reply| {
            let command = command(reply);
            if let Command::Pause(_) | Command::Resume(_) = command {
                self.paused.store(matches!(command, Command::Pause(_)), Ordering::Relaxed);
            }
            self.exchange.execute(&self.local, command);
        })
    }

    /// Pauses only this process's shards of a cluster, until the job is resumed.
    pub fn pause_here(&self) -> Result<()> {
        self.local.ask(Command::Pause)
    }

    /// All that the job has done so far.
    pub fn export(&self) -> Result<Snapshot> {
        self.exchange.export(&self.local)
    }

    /// Asks the job to commit and end.
    pub fn begin_stop(&self) {
        self.local.send(Command::Stop);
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
