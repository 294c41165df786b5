//! A job's shards as tasks of the pool, each fed through a mailbox.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::budget::Budget;
use super::observers::{MakeObserver, Observers};
use super::pool::{Share, SliceTimer, Task};
use super::program::Program;
use crate::model::{Batch, ShardId, Timestamp};
use crate::shard::{Checkpoint, Shard, Slice};
use crate::state::Epoch;

/// The reader waits while any shard has this many batches to finish.
const MOST_BATCHES: usize = 4;

pub enum Report {
    /// A shard has room again, is full, or has run out of work.
    Changed,
    Passed(Box<Passage>),
    Failed(anyhow::Error),
}

/// A shard has passed the barrier.
pub struct Passage {
    pub checkpoint: Checkpoint,
    /// It left no work for later.
    pub drained: bool,
    /// It was still working when the barrier's patience ran out.
    pub overdue: bool,
    pub busy: Duration,
    /// From its last call before the barrier until it was ready for the first one after.
    pub pause: Duration,
}

pub struct Crew {
    slots: Vec<Arc<Slot>>,
    common: Arc<Common>,
    share: Share,
}

struct Common {
    budget: Budget,
    observers: Observers,
    reports: Sender<Report>,
    dismissed: AtomicBool,
}

struct Slot {
    id: ShardId,
    me: Weak<Self>,
    common: Arc<Common>,
    mailbox: Mutex<Mailbox>,
    /// Gone once the shard has failed or the crew is dismissed.
    work: Mutex<Option<Work>>,
}

#[derive(Default)]
struct Mailbox {
    batches: VecDeque<Batch>,
    barrier: Option<Barrier>,
    written: Option<Epoch>,
    /// The slot is in the pool's queue, or running.
    scheduled: bool,
    /// Something has come since the mailbox was last emptied.
    unread: bool,
    outlook: Outlook,
}

#[derive(Clone)]
struct Barrier {
    /// How many of the mailbox's batches come before it.
    after: usize,
    deadline: Instant,
    program: Option<Arc<Program>>,
}

/// The shard as its last slice left it.
#[derive(Clone, Copy, Default)]
struct Outlook {
    batches: usize,
    pending_bytes: usize,
    wake_at: Option<Timestamp>,
}

struct Work {
    shard: Shard,
    program: Arc<Program>,
    observer_origins: Vec<MakeObserver>,
    migration: Migration,
    busy: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Migration {
    /// It goes through the store, which does not have the last program's last keys yet.
    AwaitsCommit,
    AwaitsItsTime,
    Started,
}

impl Crew {
    pub fn new(
        shards: Vec<(ShardId, Shard)>,
        program: &Arc<Program>,
        (share, budget): (Share, Budget),
        observers: Observers,
        reports: Sender<Report>,
    ) -> Self {
        let common = Arc::new(Common { budget, observers, reports, dismissed: AtomicBool::new(false) });
        let slot = |(id, shard)| {
            let (program, observer_origins) = (program.clone(), Vec::new());
            let work =
                Work { shard, program, observer_origins, migration: Migration::AwaitsItsTime, busy: Duration::ZERO };
            let (common, work) = (common.clone(), Mutex::new(Some(work)));
            Arc::new_cyclic(|me| Slot { id, me: me.clone(), common, mailbox: Mutex::default(), work })
        };
        let crew = Self { slots: shards.into_iter().map(slot).collect(), common, share };
        // A backlog or due timers may have been recovered.
        crew.slots.iter().for_each(|slot| crew.post(slot, |_| {}));
        crew
    }

    pub fn size(&self) -> usize {
        self.slots.len()
    }

    fn post(&self, slot: &Slot, add: impl FnOnce(&mut Mailbox)) {
        let mut mailbox = slot.mailbox.lock();
        add(&mut mailbox);
        mailbox.unread = true;
        if !std::mem::replace(&mut mailbox.scheduled, true) {
            drop(mailbox);
            self.share.submit(&slot.me);
        }
    }

    /// Takes a batch per shard.
    pub fn deliver(&self, batches: Vec<Batch>) {
        for (slot, batch) in self.slots.iter().zip(batches) {
            self.post(slot, |mailbox| mailbox.batches.push_back(batch));
        }
    }

    /// Asks every shard for a checkpoint that covers all batches so far, and then to run `program`.
    /// One that has not finished them after `patience` saves the rest with its state.
    pub fn barrier(&self, patience: Duration, program: Option<&Arc<Program>>) {
        let deadline = Instant::now() + patience;
        for slot in &self.slots {
            self.post(slot, |mailbox| {
                mailbox.barrier = Some(Barrier { after: mailbox.batches.len(), deadline, program: program.cloned() });
            });
        }
    }

    pub fn written(&self, index: usize, epoch: Epoch) {
        let slot = &self.slots[self.slots.partition_point(|slot| slot.id.index() < index)];
        self.post(slot, |mailbox| mailbox.written = Some(epoch));
    }

    /// Wakes the shards for which the clock has work, and looks at all of them.
    pub fn survey(&self, now: Timestamp) -> Survey {
        let mut survey = Survey { has_room: true, resting: true, has_pending: false, wants_commit: false };
        for slot in &self.slots {
            let mut mailbox = slot.mailbox.lock();
            let due = mailbox.outlook.wake_at.take_if(|at| *at <= now).is_some();
            survey.has_room &= mailbox.batches.len() + mailbox.outlook.batches < MOST_BATCHES;
            survey.resting &= !mailbox.scheduled && !due;
            survey.has_pending |= mailbox.outlook.pending_bytes > 0;
            survey.wants_commit |= mailbox.outlook.pending_bytes > self.common.budget.pending_bytes / 2;
            drop(mailbox);
            if due {
                self.post(slot, |_| {});
            }
        }
        survey
    }
}

pub struct Survey {
    pub has_room: bool,
    pub resting: bool,
    pub has_pending: bool,
    pub wants_commit: bool,
}

/// Waits for the slices in progress, so that nothing reads the store while it is recovered.
impl Drop for Crew {
    fn drop(&mut self) {
        self.common.dismissed.store(true, Relaxed);
        self.slots.iter().for_each(|slot| drop(slot.work.lock().take()));
    }
}

impl Task for Slot {
    fn run_slice(&self) -> bool {
        let mut guard = self.work.lock();
        let Some(work) = guard.as_mut().filter(|_| !self.common.dismissed.load(Relaxed)) else { return false };
        let outcome = catch_unwind(AssertUnwindSafe(|| self.advance(work)));
        outcome.unwrap_or_else(|_| Err(anyhow!("a shard panicked, which is a fault in Mortise"))).unwrap_or_else(
            |error| {
                *guard = None;
                self.common.reports.send(Report::Failed(error)).ok();
                false
            },
        )
    }
}

impl Slot {
    fn advance(&self, work: &mut Work) -> Result<bool> {
        let (started, now, budget) = (Instant::now(), Timestamp::now(), self.common.budget);
        let barrier = self.collect_mail(work);
        self.common.observers.equip(self.id, &mut work.shard, &mut work.observer_origins);

        let is_full = |pending_bytes| pending_bytes > budget.pending_bytes;
        let mut slice = Progress::Unfinished;
        if !is_full(work.shard.pending_bytes()) {
            let timer = SliceTimer::start();
            slice = work.run(now, &mut |pending_bytes| is_full(pending_bytes) || timer.has_run_out())?;
        }
        let (stopped, full) = (Instant::now(), is_full(work.shard.pending_bytes()));
        work.busy += stopped - started;

        let drained = slice != Progress::Unfinished;
        let passed = barrier.filter(|barrier| drained || full || stopped >= barrier.deadline);
        let mut more = slice != Progress::Done && !full;
        let passage = passed.map(|barrier| {
            let checkpoint = work.shard.checkpoint();
            more = slice != Progress::Done || barrier.program.is_some();
            if let Some(program) = barrier.program {
                (work.program, work.migration) = (program, Migration::AwaitsCommit);
            }
            let busy = std::mem::take(&mut work.busy);
            Passage { checkpoint, drained, overdue: !drained && !full, busy, pause: stopped.elapsed() }
        });
        let outlook = work.outlook(more || full)?;

        let mut mailbox = self.mailbox.lock();
        mailbox.barrier.take_if(|_| passage.is_some());
        more |= mailbox.unread || passage.is_some() && !mailbox.batches.is_empty();
        let was_clogged = mailbox.batches.len() + mailbox.outlook.batches >= MOST_BATCHES;
        (mailbox.outlook, mailbox.scheduled) = (outlook, more);
        drop(mailbox);
        match passage {
            Some(passage) => self.common.reports.send(Report::Passed(Box::new(passage))).ok(),
            None if was_clogged || full => self.common.reports.send(Report::Changed).ok(),
            None => None,
        };
        Ok(more)
    }

    /// Hands the shard all that comes before the barrier, and gives the barrier.
    fn collect_mail(&self, Work { shard, migration, .. }: &mut Work) -> Option<Barrier> {
        let mut mailbox = self.mailbox.lock();
        let all = mailbox.batches.len();
        let count = mailbox.barrier.as_mut().map_or(all, |barrier| std::mem::take(&mut barrier.after));
        mailbox.batches.drain(..count).for_each(|batch| shard.push(batch));
        (mailbox.outlook.batches, mailbox.unread) = (shard.unfinished_batches(), false);
        let (written, barrier) = (mailbox.written.take(), mailbox.barrier.clone());
        drop(mailbox);
        if let Some(epoch) = written {
            shard.state().written(epoch);
            let cache_bytes = self.common.budget.cache_bytes;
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
enum Progress {
    Unfinished,
    /// Only background migration is left.
    Migrating,
    Done,
}

impl Work {
    fn run(&mut self, now: Timestamp, interrupt: &mut dyn FnMut(usize) -> bool) -> Result<Progress> {
        if self.migration == Migration::AwaitsItsTime && now >= self.program.migrate_from {
            self.migration = Migration::Started;
            self.shard.start_migration();
        }
        self.program.lend(|rule| {
            if self.shard.run(rule, now, interrupt)? == Slice::Interrupted {
                return Ok(Progress::Unfinished);
            }
            let migrating = self.shard.migrate_some(rule, now, interrupt)? == Slice::Interrupted;
            Ok(if migrating { Progress::Migrating } else { Progress::Done })
        })
    }

    /// A shard that is `occupied` will run again without the clock's help.
    fn outlook(&mut self, occupied: bool) -> Result<Outlook> {
        let migration = (self.migration == Migration::AwaitsItsTime).then_some(self.program.migrate_from);
        let wake_at = if occupied { None } else { self.shard.next_wakeup()?.into_iter().chain(migration).min() };
        Ok(Outlook { batches: self.shard.unfinished_batches(), pending_bytes: self.shard.pending_bytes(), wake_at })
    }
}
