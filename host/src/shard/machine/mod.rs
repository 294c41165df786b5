//! The order in which a shard does things.

mod background;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use anyhow::Result;

use super::caller::{Caller, due_clocks};
use super::large_columns;
use super::truncation::KeyWalk;
use super::{Counters, Inbox, Observer, Pending, RevisitProgress, Rule, Settings, ShardProgress, TimedRows};
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Batch, DeadLetter, Extras, Item, Outputs, Record, RuleMetric, ShardId, TimeDomain, Timestamp};
use crate::state::{Changes, Epoch, KeyedState, Store};

/// The state is told the keys of this many items at a time.
const LOOK_AHEAD: usize = 32;

pub struct Shard {
    id: ShardId,
    settings: Settings,
    store: Arc<dyn Store>,
    state: KeyedState,
    inbox: Inbox,
    watermark: Timestamp,
    /// All that was due up to here has been done. The watermark may be a step ahead.
    settled: Timestamp,
    pending: Pending,
    saved: ShardProgress,
    /// The key at which background migration goes on.
    migration: Option<Vec<u8>>,
    revisit: Option<RevisitProgress>,
    /// Of the truncation that is first in the inbox.
    walk: Option<KeyWalk>,
    pub observers: Vec<Box<dyn Observer>>,
}

/// Why [`Shard::run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slice {
    /// Nothing is left to do until a batch arrives or the clock moves.
    Finished,
    Interrupted,
}

/// A shard's part in one commit.
pub struct ShardCheckpoint {
    pub shard: ShardId,
    pub epoch: Epoch,
    pub changes: Changes,
    pub outputs: Outputs,
    pub dead_letters: Vec<DeadLetter>,
    pub counters: Counters,
    pub progress: ShardProgress,
    pub metrics: Vec<RuleMetric>,
    pub call_times: crate::model::Histogram,
    /// Of the revisit that the stage has been asked for.
    pub revisit: Option<RevisitProgress>,
}

/// Takes the size of what awaits a commit, and says whether to stop for now.
pub type Interrupt<'a> = &'a mut dyn FnMut(usize) -> bool;

impl Shard {
    /// The shard as the store's last commit left it.
    pub fn recover(id: ShardId, store: Arc<dyn Store>, settings: Settings) -> Result<Self> {
        let saved = ShardProgress::load(&*store, id)?;
        Ok(Self {
            id,
            settings,
            state: KeyedState::new(id, store.clone(), saved.totals.clone()),
            inbox: Inbox::load(&*store, id)?,
            revisit: RevisitProgress::load(&*store, id)?,
            store,
            watermark: saved.watermark,
            settled: Timestamp::MIN,
            pending: Pending { sequence: saved.sequence, ..Pending::default() },
            saved,
            migration: None,
            walk: None,
            observers: Vec::new(),
        })
    }

    pub fn state(&mut self) -> &mut KeyedState {
        &mut self.state
    }

    pub fn push(&mut self, batch: Batch) {
        self.inbox.batches.push_back(batch);
    }

    pub fn unfinished_batches(&self) -> usize {
        self.inbox.batches.len()
    }

    /// No row that the shard has yet to emit carries a watermark below this.
    pub fn settled(&self) -> Timestamp {
        self.settled
    }

    /// Takes the rows so far, which the next checkpoint then lacks.
    pub fn take_rows(&mut self) -> TimedRows {
        let Pending { outputs, times, batch_ends, .. } = &mut self.pending;
        TimedRows { outputs: take(outputs), times: take(times), batch_ends: take(batch_ends) }
    }

    /// Roughly the size of what the next checkpoint would give.
    pub fn pending_bytes(&self) -> usize {
        self.state.changed_bytes() + self.pending.size() + self.pending.keys_walked.min(1)
    }

    /// When the clock next gives this shard work.
    pub fn next_timer(&mut self) -> Result<Option<Timestamp>> {
        self.state.first_indexed(TimeDomain::ProcessingTime, Timestamp::MAX)
    }

    /// Works until nothing is left or `interrupt`, which is asked after every call, says to stop.
    /// After an error the shard must be dropped and recovered.
    pub fn run(&mut self, rule: &mut dyn Rule, now: Timestamp, interrupt: Interrupt<'_>) -> Result<Slice> {
        while let Some(batch) = self.inbox.batches.pop_front() {
            if self.work_through(&batch, rule, now, interrupt)? == Slice::Interrupted {
                self.inbox.batches.push_front(batch);
                return Ok(Slice::Interrupted);
            }
            self.inbox.done = 0;
            self.pending.batch_ends.extend(self.settings.times_rows.then_some(self.pending.outputs.len()));
        }
        self.work_through(&Batch::default(), rule, now, interrupt)
    }

    fn work_through(
        &mut self,
        batch: &Batch,
        rule: &mut dyn Rule,
        now: Timestamp,
        interrupt: Interrupt<'_>,
    ) -> Result<Slice> {
        let (mut items, mut ahead) = (Cursor(&batch.items[self.inbox.done..]), VecDeque::new());
        loop {
            if ahead.is_empty() {
                while !items.is_empty() && ahead.len() < LOOK_AHEAD {
                    ahead.push_back((Item::decode(&mut items)?, batch.items.len() - items.0.len()));
                }
                self.state.expect(ahead.iter().map(|((_, item), _)| item.key()))?;
            }
            let Some(((watermark, item), end)) = ahead.pop_front() else { break };
            if self.advance(watermark, &batch.steps, rule, now, interrupt)? == Slice::Interrupted {
                return Ok(Slice::Interrupted);
            }
            if let Some(truncation) = item.truncation() {
                if self.truncate(truncation, rule, now, interrupt)? == Slice::Interrupted {
                    return Ok(Slice::Interrupted);
                }
            } else {
                self.state.open(item.key(), rule.state_version())?;
                self.caller(rule, now)?.handle(&item)?;
                self.state.close()?;
            }
            self.inbox.done = end;
            if interrupt(self.pending_bytes()) {
                return Ok(Slice::Interrupted);
            }
        }
        let closing = batch.steps.last().copied().unwrap_or(self.watermark);
        let slice = self.advance(closing, &batch.steps, rule, now, interrupt)?;
        if slice == Slice::Finished {
            self.observers.iter_mut().for_each(|observer| observer.caught_up(&batch.steps, self.watermark, now));
        }
        Ok(slice)
    }

    /// Hands the rule a truncation for each key, as a delete.
    fn truncate(
        &mut self,
        record: &Record<'_>,
        rule: &mut dyn Rule,
        now: Timestamp,
        interrupt: Interrupt<'_>,
    ) -> Result<Slice> {
        let mut walk = match self.walk.take() {
            Some(walk) => walk,
            None => {
                self.observers
                    .iter_mut()
                    .for_each(|observer| observer.item(&Item::Record(*record), self.watermark, now));
                KeyWalk::new(Extras::decode(record.extras)?.facts.truncation.ok_or(Damaged)?, &self.state)
            }
        };
        while let Some(key) = walk.key(&*self.store, self.id)? {
            self.state.open(&key, rule.state_version())?;
            if self.state.existed() {
                let mut caller = self.caller(rule, now)?;
                if walk.truncation.id_parts.is_empty() {
                    caller.state.map_clear(&large_columns::map_name(record.input))?;
                }
                caller.take(&Item::Record(Record { key: &key, id: &walk.position, snapshot: false, ..*record }))?;
            }
            self.state.close()?;
            walk.advance(self.pending.resume_at.take());
            // A row with very many matches leaves work that must come before the next row's.
            if self.advance(self.watermark, &[], rule, now, interrupt)? == Slice::Interrupted
                || interrupt(self.pending_bytes())
            {
                self.walk = Some(walk);
                return Ok(Slice::Interrupted);
            }
        }
        Ok(Slice::Finished)
    }

    /// Moves the watermark to `target`, stopping at each of its `steps` that makes something due.
    fn advance(
        &mut self,
        target: Timestamp,
        steps: &[Timestamp],
        rule: &mut dyn Rule,
        now: Timestamp,
        interrupt: Interrupt<'_>,
    ) -> Result<Slice> {
        let target = target.max(self.watermark);
        loop {
            let domain = if let Some(at) = self.state.first_indexed(TimeDomain::EventTime, target)? {
                if at > self.watermark {
                    let (passed, ahead) = steps.split_at(steps.partition_point(|step| *step < at));
                    self.settled = passed.last().map_or(self.watermark, |step| self.watermark.max(*step));
                    self.watermark = ahead.first().map_or(target, |step| target.min(*step));
                }
                TimeDomain::EventTime
            } else {
                (self.watermark, self.settled) = (target, target);
                let limit = due_clocks(target, now).processing;
                if self.state.first_indexed(TimeDomain::ProcessingTime, limit)?.is_none() {
                    return Ok(Slice::Finished);
                }
                TimeDomain::ProcessingTime
            };
            if self.wake(domain, rule, now, interrupt)? == Slice::Interrupted {
                return Ok(Slice::Interrupted);
            }
        }
    }

    /// Does what is due for the key that is first in line. If that is cut short, it stays in line.
    fn wake(
        &mut self,
        domain: TimeDomain,
        rule: &mut dyn Rule,
        now: Timestamp,
        interrupt: Interrupt<'_>,
    ) -> Result<Slice> {
        self.state.open_first_indexed(domain, rule.state_version())?;
        let mut caller = self.caller(rule, now)?;
        let slice = loop {
            let more = caller.take_due(domain)?;
            if interrupt(caller.pending.size() + caller.state.changed_bytes()) {
                break Slice::Interrupted;
            }
            if !more {
                break Slice::Finished;
            }
        };
        self.state.close()?;
        Ok(slice)
    }

    fn caller<'a>(&'a mut self, rule: &'a mut dyn Rule, now: Timestamp) -> Result<Caller<'a>> {
        let Self { state, pending, settings, observers, watermark, settled, .. } = self;
        let mut caller =
            Caller { state, pending, settings, rule, observers, watermark: *watermark, settled: *settled, now };
        caller.opened()?;
        Ok(caller)
    }

    /// Ends the epoch. Once the store has the changes, say so with [`KeyedState::written`].
    pub fn checkpoint(&mut self) -> ShardCheckpoint {
        let (epoch, mut changes) = self.state.end_epoch();
        let Pending { sequence, snapshot, .. } = self.pending;
        let progress = ShardProgress { watermark: self.watermark, sequence, totals: self.state.totals().clone() };
        if progress != self.saved {
            progress.save(self.id, &mut changes);
            self.saved = progress.clone();
        }
        self.inbox.save(self.id, &mut changes);
        if let Some(revisit) = self.revisit.as_ref().filter(|_| self.pending.keys_walked > 0) {
            revisit.save(self.id, &mut changes);
        }
        let next = Pending { sequence, snapshot, outputs: self.pending.outputs.successor(), ..Pending::default() };
        let Pending { outputs, dead_letters, mut counters, metrics, call_timer, .. } =
            std::mem::replace(&mut self.pending, next);
        counters.cache_misses = self.state.take_cache_misses();
        ShardCheckpoint {
            shard: self.id,
            epoch,
            changes,
            outputs,
            dead_letters,
            counters,
            progress,
            metrics,
            call_times: call_timer.times,
            revisit: None,
        }
    }
}
