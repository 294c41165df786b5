//! One stage's shards as tasks of the pool, each fed through a mailbox.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::budget::{self, Allowance, Budget, Share};
use super::commit_size::CommitSize;
use super::environment::{Clock, Environment};
use super::exchange::{LinkRows, LinkWriter};
use super::observers::Observers;
use super::pool::{Scheduler, Task};
use super::rules::RuleFactory;
use crate::model::{Batch, ShardId, Timestamp};
use crate::shard::{KeyEdit, MakeObserver, Shard, ShardCheckpoint, Slice, TimedRows};
use crate::state::{CleanCache, Epoch};

/// The reader waits while any shard has this many batches to finish.
const MAX_BATCHES: usize = 4;

pub enum TaskEvent {
    /// A shard has room again, is full, or has run out of work.
    Changed,
    Emitted(LinkRows),
    Passed(Box<BarrierAck>),
    Failed(anyhow::Error),
}

/// A shard has passed the barrier.
pub struct BarrierAck {
    pub stage: usize,
    /// See [`Shard::settled`].
    pub settled: Timestamp,
    pub checkpoint: ShardCheckpoint,
    /// It left no work for later.
    pub drained: bool,
    /// It was still working when the barrier's timeout ran out.
    pub overdue: bool,
    pub pending_bytes: usize,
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
    stage: usize,
    /// The most batches that a shard of a later stage has to finish, in units of [`MAX_BATCHES`] and then of four times that.
    backpressure: AtomicU8,
    clock: Arc<dyn Clock>,
    budget: Budget,
    pending: Arc<Allowance>,
    commit_size: Arc<CommitSize>,
    observers: Observers,
    events: Sender<TaskEvent>,
    dismissed: AtomicBool,
    /// The shards pass barriers, and make no call of their own accord.
    frozen: bool,
}

impl Shared {
    /// At half of what a shard may hold for it, the next commit comes early.
    fn wants_commit(&self, pending_bytes: usize) -> bool {
        self.pending.is_half_used(pending_bytes) || pending_bytes > self.commit_size.shard_bytes() / 2
    }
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
    /// Each with whether it ends a round.
    batches: VecDeque<(Batch, bool)>,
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
    edits: Vec<KeyEdit>,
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
    /// Absent if the shard's rows are the job's as they are.
    links: Option<LinkWriter>,
    /// For each of the shard's unfinished batches, if it has `links`.
    ends_round: VecDeque<bool>,
    rule: Arc<RuleFactory>,
    observer_origins: Vec<MakeObserver>,
    migration: Migration,
    busy: Duration,
    cache: Share,
    pending: Share,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Migration {
    /// It goes through the store, as a revisit does, and that does not have the last rule's last keys yet.
    AwaitsCommit,
    AwaitsItsTime,
    Started,
}

impl ShardTasks {
    pub fn new(
        stage: usize,
        shards: Vec<(ShardId, Shard, Option<LinkWriter>)>,
        rule: &Arc<RuleFactory>,
        (Environment { clock, scheduler, budget, caches, pending, commit_size, .. }, frozen): (&Environment, bool),
        observers: Observers,
        events: Sender<TaskEvent>,
    ) -> Self {
        let shared = Arc::new(Shared {
            stage,
            backpressure: AtomicU8::new(0),
            clock: clock.clone(),
            budget: *budget,
            pending: pending.clone(),
            commit_size: commit_size.clone(),
            observers,
            events,
            dismissed: AtomicBool::new(false),
            frozen,
        });
        let task = |(id, mut shard, links): (_, Shard, Option<_>)| {
            shard.state().preload_within(budget::settled(budget.cache_bytes));
            let (rule, observer_origins) = (rule.clone(), Vec::new());
            let work = ShardRunner {
                ends_round: vec![false; shard.unfinished_batches()].into(),
                shard,
                links,
                rule,
                observer_origins,
                migration: Migration::AwaitsItsTime,
                busy: Duration::ZERO,
                cache: Share::of(caches),
                pending: Share::of(pending),
            };
            let (shared, work) = (shared.clone(), Mutex::new(Some(work)));
            Arc::new(ShardTask { id, shared, mailbox: Mutex::default(), work })
        };
        let tasks = Self { tasks: shards.into_iter().map(task).collect(), shared, scheduler: scheduler.clone() };
        // A backlog or due timers may have been recovered.
        tasks.tasks.iter().for_each(|task| tasks.post(task, |_| {}));
        tasks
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
    pub fn deliver(&self, batches: Vec<Batch>, ends_round: bool) {
        for (task, batch) in self.tasks.iter().zip(batches) {
            self.post(task, |mailbox| mailbox.batches.push_back((batch, ends_round)));
        }
    }

    /// Holds the shards back while a shard of a later stage has this many `batches` to finish. They still
    /// work towards a barrier, unless that stage is far behind.
    pub fn set_backpressure(&self, batches: usize) {
        let level = u8::from(batches >= MAX_BATCHES) + u8::from(batches >= 4 * MAX_BATCHES);
        if self.shared.backpressure.swap(level, Relaxed) > level {
            self.tasks.iter().for_each(|task| self.post(task, |_| {}));
        }
    }

    /// Asks every shard for a checkpoint that covers all batches so far and its part of `edits`, and then to run `rule`.
    /// One that has not finished them after `timeout` saves the rest with its state.
    pub fn barrier(&self, timeout: Duration, rule: Option<&Arc<RuleFactory>>, (edits, shards): (&[KeyEdit], u16)) {
        let deadline = self.shared.clock.instant() + timeout;
        for task in &self.tasks {
            self.post(task, |mailbox| {
                let edits = edits.iter().filter(|edit| ShardId::of(&edit.key, shards) == task.id).cloned().collect();
                mailbox.barrier = Some(Barrier { after: mailbox.batches.len(), deadline, rule: rule.cloned(), edits });
            });
        }
    }

    pub fn written(&self, index: usize, epoch: Epoch) {
        let task = &self.tasks[self.tasks.partition_point(|task| task.id.index() < index)];
        self.post(task, |mailbox| mailbox.written = Some(epoch));
    }

    /// Ends the shards, and gives what they have cached of the last commit.
    pub fn into_caches(self) -> Vec<(ShardId, CleanCache)> {
        let clean_cache = |task: &Arc<ShardTask>| {
            let mut work = task.work.lock().take()?;
            task.mailbox.lock().written.inspect(|epoch| work.shard.state().written(*epoch));
            Some((task.id, work.shard.state().take_clean_cache()))
        };
        self.shared.dismissed.store(true, Relaxed);
        self.tasks.iter().filter_map(clean_cache).collect()
    }

    /// Wakes the shards for which the clock has work, and looks at all of them.
    pub fn summary(&self, now: Timestamp) -> TaskSummary {
        let mut summary = TaskSummary { batches: 0, resting: true, has_pending: false, wants_commit: false };
        for task in &self.tasks {
            let mut mailbox = task.mailbox.lock();
            let due = mailbox.load.wake_at.take_if(|at| *at <= now).is_some();
            summary.batches = summary.batches.max(mailbox.batches.len() + mailbox.load.batches);
            summary.resting &= !mailbox.scheduled && !due;
            summary.has_pending |= mailbox.load.pending_bytes > 0;
            summary.wants_commit |= self.shared.wants_commit(mailbox.load.pending_bytes);
            drop(mailbox);
            if due {
                self.post(task, |_| {});
            }
        }
        summary
    }
}

#[derive(Clone, Copy)]
pub struct TaskSummary {
    /// The most that any shard has to finish.
    pub batches: usize,
    pub resting: bool,
    pub has_pending: bool,
    pub wants_commit: bool,
}

impl TaskSummary {
    pub fn has_room(&self) -> bool {
        self.batches < MAX_BATCHES
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            batches: self.batches.max(other.batches),
            resting: self.resting && other.resting,
            has_pending: self.has_pending || other.has_pending,
            wants_commit: self.wants_commit || other.wants_commit,
        }
    }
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
        let Shared { clock, budget, commit_size, .. } = &*self.shared;
        let (started, now) = (clock.instant(), clock.now());
        let max_bytes = work.pending.limit().min(commit_size.shard_bytes());
        let barrier = self.collect_mail(work);
        self.shared.observers.equip(self.id, &mut work.shard, &mut work.observer_origins);

        let sent = work.links.as_ref().map_or(0, |links| links.bytes);
        let is_full = |pending_bytes: usize| pending_bytes.saturating_add(sent) > max_bytes;
        let is_held_back = self.shared.frozen || self.shared.backpressure.load(Relaxed) > u8::from(barrier.is_some());
        let mut slice = SliceOutcome::Unfinished;
        if !is_held_back && !is_full(work.shard.pending_bytes()) {
            slice = work.run(now, budget, &mut |pending_bytes| is_full(pending_bytes) || preempted())?;
        }
        let (stopped, full) = (clock.instant(), is_held_back || work.pending_bytes() > max_bytes);
        work.busy += stopped - started;

        let drained = slice != SliceOutcome::Unfinished;
        let passed = barrier.filter(|barrier| drained || full || stopped >= barrier.deadline);
        for edit in passed.iter().flat_map(|barrier| &barrier.edits) {
            work.rule.lend(|rule| work.shard.edit(rule, edit, now))?;
        }
        self.send_rows(work)?;
        let mut more = slice != SliceOutcome::Done && !full;
        let ack = passed.map(|barrier| {
            let pending_bytes = work.pending_bytes();
            self.shared.pending.add_in_flight(pending_bytes);
            let (mut checkpoint, stage, settled) = (work.shard.checkpoint(), self.shared.stage, work.shard.settled());
            if let Some(links) = &mut work.links {
                (checkpoint.outputs, links.bytes) = (std::mem::take(&mut links.published), 0);
                checkpoint.dead_letters.append(&mut links.dead_letters);
            }
            more = slice != SliceOutcome::Done || barrier.rule.is_some() || !barrier.edits.is_empty();
            if let Some(rule) = barrier.rule {
                (work.rule, work.migration) = (rule, Migration::AwaitsCommit);
            }
            checkpoint.revisit =
                work.rule.revisit.as_ref().map(|revisit| work.shard.revisit_progress(revisit.id).clone());
            let busy = std::mem::take(&mut work.busy);
            BarrierAck {
                stage,
                settled,
                checkpoint,
                drained,
                overdue: !drained && !full,
                pending_bytes,
                busy,
                pause: clock.instant() - stopped,
            }
        });
        let load = work.load(more || full)?;
        work.pending.hold(load.pending_bytes);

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

    /// Passes the slice's rows on, cut where each round ended.
    fn send_rows(&self, ShardRunner { shard, links, ends_round, .. }: &mut ShardRunner) -> Result<()> {
        let Some(links) = links else { return Ok(()) };
        let (TimedRows { outputs, times, batch_ends }, mut start) = (shard.take_rows(), 0);
        let round_ends = batch_ends.into_iter().filter(|_| ends_round.pop_front() == Some(true));
        for (end, ends_round) in round_ends.map(|end| (end, true)).chain([(outputs.len(), false)]) {
            let items = links.write(outputs.since(start).zip(&times[start..end]))?;
            if !items.is_empty() || ends_round && links.has_links() {
                let rows = LinkRows { from: (self.shared.stage, self.id), items, ends_round };
                self.shared.events.send(TaskEvent::Emitted(rows)).ok();
            }
            start = end;
        }
        Ok(())
    }

    /// Hands the shard all that comes before the barrier, and gives the barrier.
    fn collect_mail(
        &self,
        ShardRunner { shard, migration, links, ends_round, cache, .. }: &mut ShardRunner,
    ) -> Option<Barrier> {
        let mut mailbox = self.mailbox.lock();
        let all = mailbox.batches.len();
        let count = mailbox.barrier.as_mut().map_or(all, |barrier| std::mem::take(&mut barrier.after));
        for (batch, is_last) in mailbox.batches.drain(..count) {
            shard.push(batch);
            ends_round.extend(links.is_some().then_some(is_last));
        }
        (mailbox.load.batches, mailbox.unread) = (shard.unfinished_batches(), false);
        let (written, barrier) = (mailbox.written.take(), mailbox.barrier.clone());
        drop(mailbox);
        if let Some(epoch) = written {
            shard.state().written(epoch);
            let limit = cache.limit();
            if shard.state().memory() > limit {
                shard.state().shrink_to(budget::settled(limit));
            }
            cache.hold(shard.state().memory());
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
    /// Only a migration or a revisit is left.
    Background,
    Done,
}

impl ShardRunner {
    /// Rows for later stages count until the next commit too, which bounds them.
    fn pending_bytes(&self) -> usize {
        self.shard.pending_bytes() + self.links.as_ref().map_or(0, |links| links.bytes)
    }

    fn run(
        &mut self,
        now: Timestamp,
        budget: &Budget,
        interrupt: &mut dyn FnMut(usize) -> bool,
    ) -> Result<SliceOutcome> {
        if self.migration == Migration::AwaitsItsTime && now >= self.rule.migrate_from {
            self.migration = Migration::Started;
            self.shard.start_migration();
        }
        self.rule.lend(|rule| {
            if self.shard.run(rule, now, interrupt)? == Slice::Interrupted {
                return Ok(SliceOutcome::Unfinished);
            }
            let may_revisit =
                self.migration != Migration::AwaitsCommit && self.shard.keys_walked() < budget.revisited_keys;
            let mut slice = self.shard.migrate_some(rule, now, interrupt)?;
            if let Some(revisit) = self.rule.revisit.as_ref().filter(|_| may_revisit && slice == Slice::Finished) {
                slice = self.shard.revisit_some(rule, revisit, now, interrupt)?;
            }
            Ok(if slice == Slice::Interrupted { SliceOutcome::Background } else { SliceOutcome::Done })
        })
    }

    /// A shard that is `occupied` will run again without the clock's help.
    fn load(&mut self, occupied: bool) -> Result<TaskLoad> {
        let migration = (self.migration == Migration::AwaitsItsTime).then_some(self.rule.migrate_from);
        let wake_at = if occupied { None } else { self.shard.next_timer()?.into_iter().chain(migration).min() };
        Ok(TaskLoad { batches: self.shard.unfinished_batches(), pending_bytes: self.pending_bytes(), wake_at })
    }
}
