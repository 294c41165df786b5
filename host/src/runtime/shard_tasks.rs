//! A job's shards as tasks of the pool, each fed through a mailbox.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::budget::Budget;
use super::environment::{Clock, Environment};
use super::observers::Observers;
use super::pool::{Scheduler, Task};
use super::rules::RuleFactory;
use crate::model::{Batch, ShardId, Timestamp};
use crate::shard::{MakeObserver, Shard, ShardCheckpoint, Slice};
use crate::state::Epoch;

/// The reader waits while any shard has this many batches to finish.
const MAX_BATCHES: usize = 4;

pub enum TaskEvent {
    /// A shard has room again, is full, or has run out of work.
    Changed,
    Passed(Box<BarrierAck>),
    Failed(anyhow::Error),
}

/// A shard has passed the barrier.
pub struct BarrierAck {
    pub checkpoint: ShardCheckpoint,
    /// It left no work for later.
    pub drained: bool,
    /// It was still working when the barrier's timeout ran out.
    pub overdue: bool,
    pub busy: Duration,
    /// From its last call before the barrier until it was ready for the first one after.
    pub pause: Duration,
}

pub struct ShardTasks {
    tasks: Vec<Arc<ShardTask>>,
    shared: Arc<Shared>,
    scheduler: Arc<dyn Scheduler>,
}

struct Shared {
    clock: Arc<dyn Clock>,
    budget: Budget,
    observers: Observers,
    events: Sender<TaskEvent>,
    dismissed: AtomicBool,
}

struct ShardTask {
    id: ShardId,
    shared: Arc<Shared>,
    mailbox: Mutex<Mailbox>,
    /// Gone once the shard has failed or the tasks are dismissed.
    work: Mutex<Option<ShardRunner>>,
}

#[derive(Default)]
struct Mailbox {
    batches: VecDeque<Batch>,
    barrier: Option<Barrier>,
    written: Option<Epoch>,
    /// The task is in the pool's queue, or running.
    scheduled: bool,
    /// Something has come since the mailbox was last emptied.
    unread: bool,
    load: TaskLoad,
}

#[derive(Clone)]
struct Barrier {
    /// How many of the mailbox's batches come before it.
    after: usize,
    deadline: Instant,
    rule: Option<Arc<RuleFactory>>,
}

/// The shard as its last slice left it.
#[derive(Clone, Copy, Default)]
struct TaskLoad {
    batches: usize,
    pending_bytes: usize,
    wake_at: Option<Timestamp>,
}

struct ShardRunner {
    shard: Shard,
    rule: Arc<RuleFactory>,
    observer_origins: Vec<MakeObserver>,
    migration: Migration,
    busy: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Migration {
    /// It goes through the store, which does not have the last rule's last keys yet.
    AwaitsCommit,
    AwaitsItsTime,
    Started,
}

impl ShardTasks {
    pub fn new(
        shards: Vec<(ShardId, Shard)>,
        rule: &Arc<RuleFactory>,
        Environment { clock, scheduler, budget, .. }: &Environment,
        observers: Observers,
        events: Sender<TaskEvent>,
    ) -> Self {
        let shared = Arc::new(Shared {
            clock: clock.clone(),
            budget: *budget,
            observers,
            events,
            dismissed: AtomicBool::new(false),
        });
        let task = |(id, shard)| {
            let (rule, observer_origins) = (rule.clone(), Vec::new());
            let work = ShardRunner {
                shard,
                rule,
                observer_origins,
                migration: Migration::AwaitsItsTime,
                busy: Duration::ZERO,
            };
            let (shared, work) = (shared.clone(), Mutex::new(Some(work)));
            Arc::new(ShardTask { id, shared, mailbox: Mutex::default(), work })
        };
        let tasks = Self { tasks: shards.into_iter().map(task).collect(), shared, scheduler: scheduler.clone() };
        // A backlog or due timers may have been recovered.
        tasks.tasks.iter().for_each(|task| tasks.post(task, |_| {}));
        tasks
    }

    pub fn size(&self) -> usize {
        self.tasks.len()
    }

    fn post(&self, task: &Arc<ShardTask>, add: impl FnOnce(&mut Mailbox)) {
        let mut mailbox = task.mailbox.lock();
        add(&mut mailbox);
        mailbox.unread = true;
        if !std::mem::replace(&mut mailbox.scheduled, true) {
            drop(mailbox);
            self.scheduler.submit(task.clone());
        }
    }

    /// Takes a batch per shard.
    pub fn deliver(&self, batches: Vec<Batch>) {
        for (task, batch) in self.tasks.iter().zip(batches) {
            self.post(task, |mailbox| mailbox.batches.push_back(batch));
        }
    }

    /// Asks every shard for a checkpoint that covers all batches so far, and then to run `rule`.
    /// One that has not finished them after `timeout` saves the rest with its state.
    pub fn barrier(&self, timeout: Duration, rule: Option<&Arc<RuleFactory>>) {
        let deadline = self.shared.clock.instant() + timeout;
        for task in &self.tasks {
            self.post(task, |mailbox| {
                mailbox.barrier = Some(Barrier { after: mailbox.batches.len(), deadline, rule: rule.cloned() });
            });
        }
    }

    pub fn written(&self, index: usize, epoch: Epoch) {
        let task = &self.tasks[self.tasks.partition_point(|task| task.id.index() < index)];
        self.post(task, |mailbox| mailbox.written = Some(epoch));
    }

    /// Wakes the shards for which the clock has work, and looks at all of them.
    pub fn summary(&self, now: Timestamp) -> TaskSummary {
        let mut summary = TaskSummary { has_room: true, resting: true, has_pending: false, wants_commit: false };
        for task in &self.tasks {
            let mut mailbox = task.mailbox.lock();
            let due = mailbox.load.wake_at.take_if(|at| *at <= now).is_some();
            summary.has_room &= mailbox.batches.len() + mailbox.load.batches < MAX_BATCHES;
            summary.resting &= !mailbox.scheduled && !due;
            summary.has_pending |= mailbox.load.pending_bytes > 0;
            summary.wants_commit |= mailbox.load.pending_bytes > self.shared.budget.pending_bytes / 2;
            drop(mailbox);
            if due {
                self.post(task, |_| {});
            }
        }
        summary
    }
}

pub struct TaskSummary {
    pub has_room: bool,
    pub resting: bool,
    pub has_pending: bool,
    pub wants_commit: bool,
}

/// Waits for the slices in progress, so that nothing reads the store while it is recovered.
impl Drop for ShardTasks {
    fn drop(&mut self) {
        self.shared.dismissed.store(true, Relaxed);
        self.tasks.iter().for_each(|task| drop(task.work.lock().take()));
    }
}

impl Task for ShardTask {
    fn run_slice(&self, preempted: &mut dyn FnMut() -> bool) -> bool {
        let mut guard = self.work.lock();
        let Some(work) = guard.as_mut().filter(|_| !self.shared.dismissed.load(Relaxed)) else { return false };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.advance(work, preempted)));
        outcome.unwrap_or_else(|_| Err(anyhow!("a shard panicked, which is a fault in Mortise"))).unwrap_or_else(
            |error| {
                *guard = None;
                self.shared.events.send(TaskEvent::Failed(error)).ok();
                false
            },
        )
    }
}

impl ShardTask {
    fn advance(&self, work: &mut ShardRunner, preempted: &mut dyn FnMut() -> bool) -> Result<bool> {
        let Shared { clock, budget, .. } = &*self.shared;
        let (started, now) = (clock.instant(), clock.now());
        let barrier = self.collect_mail(work);
        self.shared.observers.equip(self.id, &mut work.shard, &mut work.observer_origins);

        let is_full = |pending_bytes| pending_bytes > budget.pending_bytes;
        let mut slice = SliceOutcome::Unfinished;
        if !is_full(work.shard.pending_bytes()) {
            slice = work.run(now, &mut |pending_bytes| is_full(pending_bytes) || preempted())?;
        }
        let (stopped, full) = (clock.instant(), is_full(work.shard.pending_bytes()));
        work.busy += stopped - started;

        let drained = slice != SliceOutcome::Unfinished;
        let passed = barrier.filter(|barrier| drained || full || stopped >= barrier.deadline);
        let mut more = slice != SliceOutcome::Done && !full;
        let ack = passed.map(|barrier| {
            let checkpoint = work.shard.checkpoint();
            more = slice != SliceOutcome::Done || barrier.rule.is_some();
            if let Some(rule) = barrier.rule {
                (work.rule, work.migration) = (rule, Migration::AwaitsCommit);
            }
            let busy = std::mem::take(&mut work.busy);
            BarrierAck { checkpoint, drained, overdue: !drained && !full, busy, pause: clock.instant() - stopped }
        });
        let load = work.load(more || full)?;

        let mut mailbox = self.mailbox.lock();
        mailbox.barrier.take_if(|_| ack.is_some());
        more |= mailbox.unread || ack.is_some() && !mailbox.batches.is_empty();
        let was_clogged = mailbox.batches.len() + mailbox.load.batches >= MAX_BATCHES;
        (mailbox.load, mailbox.scheduled) = (load, more);
        drop(mailbox);
        match ack {
            Some(ack) => self.shared.events.send(TaskEvent::Passed(Box::new(ack))).ok(),
            None if was_clogged || full => self.shared.events.send(TaskEvent::Changed).ok(),
            None => None,
        };
        Ok(more)
    }

    /// Hands the shard all that comes before the barrier, and gives the barrier.
    fn collect_mail(&self, ShardRunner { shard, migration, .. }: &mut ShardRunner) -> Option<Barrier> {
        let mut mailbox = self.mailbox.lock();
        let all = mailbox.batches.len();
        let count = mailbox.barrier.as_mut().map_or(all, |barrier| std::mem::take(&mut barrier.after));
        mailbox.batches.drain(..count).for_each(|batch| shard.push(batch));
        (mailbox.load.batches, mailbox.unread) = (shard.unfinished_batches(), false);
        let (written, barrier) = (mailbox.written.take(), mailbox.barrier.clone());
        drop(mailbox);
        if let Some(epoch) = written {
            shard.state().written(epoch);
            let cache_bytes = self.shared.budget.cache_bytes;
            if shard.state().memory() > cache_bytes {
                shard.state().shrink_to(cache_bytes - cache_bytes / 8);
            }
            if *migration == Migration::AwaitsCommit {
                *migration = Migration::AwaitsItsTime;
            }
        }
        barrier
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SliceOutcome {
    Unfinished,
    /// Only background migration is left.
    Migrating,
    Done,
}

impl ShardRunner {
    fn run(&mut self, now: Timestamp, interrupt: &mut dyn FnMut(usize) -> bool) -> Result<SliceOutcome> {
        if self.migration == Migration::AwaitsItsTime && now >= self.rule.migrate_from {
            self.migration = Migration::Started;
            self.shard.start_migration();
        }
        self.rule.lend(|rule| {
            if self.shard.run(rule, now, interrupt)? == Slice::Interrupted {
                return Ok(SliceOutcome::Unfinished);
            }
            let migrating = self.shard.migrate_some(rule, now, interrupt)? == Slice::Interrupted;
            Ok(if migrating { SliceOutcome::Migrating } else { SliceOutcome::Done })
        })
    }

    /// A shard that is `occupied` will run again without the clock's help.
    fn load(&mut self, occupied: bool) -> Result<TaskLoad> {
        let migration = (self.migration == Migration::AwaitsItsTime).then_some(self.rule.migrate_from);
        let wake_at = if occupied { None } else { self.shard.next_timer()?.into_iter().chain(migration).min() };
        Ok(TaskLoad { batches: self.shard.unfinished_batches(), pending_bytes: self.shard.pending_bytes(), wake_at })
    }
}
