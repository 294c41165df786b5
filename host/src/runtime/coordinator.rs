//! A job from one recovery until it ends or fails: read a round, hand it out, and checkpoint now and then.
//!
//! It never waits and starts no thread, so a simulation can run it one turn at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Select, unbounded};

use super::checkpoint::{Checkpoint, CommitResult};
use super::commands::{CommandQueue, ControlChange, Halt};
use super::environment::Environment;
use super::exchange::{LocalShards, ReadStatus, ShardInput};
use super::handle::{JobSpec, JobStatus, Usage, Verdict};
use super::pacing::{MAX_WAIT, Pacing};
use super::reporter::Reporter;
use super::rules::{Committed, RuleFactory};
use super::shard_tasks::{BarrierAck, ShardTasks, TaskEvent, TaskSummary};
use super::status::Phase;
use crate::model::{Timestamp, Transient};
use crate::shard::{Settings, Shard};
use crate::state::Totals;

/// How long a barrier waits for a shard to finish its batches, at most.
const MAX_BARRIER_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Every input has ended, and all its work is committed.
    Finished,
    /// A command called for one last commit, and it is made.
    WoundDown,
}

pub enum Turn {
    /// The next turn is due after this long, or sooner if something happens.
    Wait(Duration),
    Ended(Ending),
}

/// The checkpoint on its way. There is never more than one.
struct PendingCheckpoint {
    /// Here until every shard has acknowledged the barrier, and then with the writer.
    checkpoint: Option<Checkpoint>,
    ending: Option<Ending>,
    drained: bool,
    overdue: bool,
    /// The longest of any shard, if this commit switches the rule.
    switch_pause: Option<Duration>,
}

pub struct Coordinator<'a> {
    spec: &'a JobSpec,
    shared: &'a JobStatus,
    commands: &'a mut CommandQueue,
    tasks: ShardTasks,
    input: Box<dyn ShardInput>,
    environment: Environment,
    outage: Option<String>,
    reporter: Reporter<'a>,
    events: Receiver<TaskEvent>,
    rule: Arc<RuleFactory>,
    totals: Totals,
    pacing: Pacing,
    pending: Option<PendingCheckpoint>,
    next_commit: Instant,
    throttled_until: Option<Instant>,
    /// The last commit holds a backlog, which another must clear.
    backlog: bool,
    input_ended: bool,
    /// Readers of the outputs have waited through the recovery, so the first rows do not wait for the interval.
    hurried: bool,
}

impl<'a> Coordinator<'a> {
    pub fn new(
        (spec, shared, commands): (&'a JobSpec, &'a JobStatus, &'a mut CommandQueue),
        LocalShards { ids, input, .. }: LocalShards,
        rule: Arc<RuleFactory>,
        totals: Totals,
        environment: Environment,
    ) -> Result<Self> {
        let JobSpec { plan, store, observers, .. } = spec;
        let recover = |id| Ok((id, Shard::recover(id, store.clone(), Settings::of(plan))?));
        let (shards, (event, events)) = (ids.into_iter().map(recover).collect::<Result<_>>()?, unbounded());
        let mut coordinator = Self {
            spec,
            shared,
            commands,
            tasks: ShardTasks::new(shards, &rule, &environment, observers.clone(), event),
            input,
            outage: None,
            reporter: Reporter::new(spec, shared, environment.clock.now()),
            events,
            rule,
            totals,
            pacing: Pacing::default(),
            pending: None,
            next_commit: environment.clock.instant() + plan.commit_interval.to_duration(),
            environment,
            throttled_until: None,
            backlog: true,
            input_ended: false,
            hurried: plan.reads_topics(),
        };
        shared.enter(Phase::Running, None);
        coordinator.consult_quota(0);
        Ok(coordinator)
    }

    /// After an error, call [`Self::await_last_commit`] and recover.
    pub fn take_turn(&mut self) -> Result<Turn> {
        self.commands.collect();
        self.take_events()?;
        if let Some(ending) = self.take_result()? {
            return Ok(Turn::Ended(ending));
        }
        let now = self.environment.clock.now();
        let summary = self.tasks.summary(now);
        if self.throttled_until.is_some_and(|until| until <= self.instant()) {
            self.consult_quota(0);
        }
        let fetching = self.input.holds_round();
        if self.pending.is_none() && !fetching {
            let committed = Committed { store: &self.spec.store, totals: &self.totals, running: true };
            let change = self.commands.next_change(&committed);
            if change.is_some() || self.should_commit(&summary)? {
                self.trigger_checkpoint(change.unwrap_or_default())?;
            }
        }
        let wait = if fetching || self.may_read(&summary) {
            self.read(now)?
        } else {
            self.pacing.wait_after(ReadStatus::EndOfInput, false)
        };
        self.reporter.tick(&*self.input, now);
        let until_commit = self.next_commit.checked_duration_since(self.instant());
        Ok(Turn::Wait(until_commit.map_or(wait, |until| until.min(wait))))
    }

    /// Returns early if a shard, the writer or a command has something for the next turn.
    pub fn wait(&self, timeout: Duration) {
        let mut any = Select::new();
        any.recv(&self.events);
        any.recv(&self.environment.results);
        any.recv(&self.commands.incoming);
        any.ready_timeout(timeout).ok();
    }

    fn instant(&self) -> Instant {
        self.environment.clock.instant()
    }

    fn may_read(&self, summary: &TaskSummary) -> bool {
        summary.has_room
            && !(self.input_ended || self.commands.winding_down() || self.throttled_until.is_some())
            && self.input.pending_bytes() < self.environment.budget.pending_bytes
    }

    fn read(&mut self, now: Timestamp) -> Result<Duration> {
        let (batches, status) = self.input.read_round(self.pacing.round, now)?;
        self.report_outage()?;
        let wait = self.pacing.wait_after(status, batches.iter().any(|batch| !batch.items.is_empty()));
        self.tasks.deliver(batches);
        self.input_ended = status == ReadStatus::EndOfInput;
        Ok(wait.min(MAX_WAIT))
    }

    /// Shows an outage in the job's status. If commands wait behind it, gives the round up: it is read
    /// again after the job has recovered from its last commit.
    fn report_outage(&mut self) -> Result<()> {
        let outage = self.input.outage();
        if outage != self.outage {
            self.shared.enter(if outage.is_some() { Phase::Waiting } else { Phase::Running }, outage.clone());
            self.outage = outage;
        }
        let urgent = self.commands.winding_down() || self.commands.has_waiting();
        self.outage.clone().filter(|_| urgent).map_or(Ok(()), |cause| Err(Transient(cause).into()))
    }

    fn should_commit(&mut self, summary: &TaskSummary) -> Result<bool> {
        if self.commands.winding_down() {
            return Ok(true);
        }
        if self.throttled_until.is_some() {
            return Ok(false);
        }
        let input_is_filling = self.input.pending_bytes() > self.environment.budget.pending_bytes / 2;
        if summary.wants_commit
            || input_is_filling
            || summary.resting && (self.input_ended || self.hurried && summary.has_pending)
        {
            return Ok(true);
        }
        if self.instant() < self.next_commit {
            return Ok(false);
        }
        self.next_commit = self.instant() + self.spec.plan.commit_interval.to_duration();
        Ok(self.input_ended || self.backlog || summary.has_pending || self.input.has_moved()?)
    }

    fn trigger_checkpoint(&mut self, ControlChange { changes, rule, retries }: ControlChange) -> Result<()> {
        self.hurried = false;
        self.tasks.deliver(self.input.retry(&retries)?);
        let version = self.rule.version.clone();
        let checkpoint = Checkpoint { reader: self.input.checkpoint()?, shards: Vec::new(), control: changes, version };
        let interval = self.spec.plan.commit_interval.to_duration();
        self.tasks.barrier((interval / 2).min(MAX_BARRIER_WAIT), rule.as_ref());
        self.next_commit = self.instant() + interval;

        let ending = self.commands.winding_down().then_some(Ending::WoundDown);
        self.pending = Some(PendingCheckpoint {
            checkpoint: Some(checkpoint),
            ending: ending.or(self.input_ended.then_some(Ending::Finished)),
            drained: true,
            overdue: false,
            switch_pause: rule.is_some().then_some(Duration::ZERO),
        });
        self.rule = rule.unwrap_or_else(|| self.rule.clone());
        // A node of a cluster may have no shard to wait for.
        self.write_if_acknowledged();
        Ok(())
    }

    fn take_events(&mut self) -> Result<()> {
        while let Ok(event) = self.events.try_recv() {
            match event {
                TaskEvent::Changed => {}
                TaskEvent::Passed(ack) => self.acknowledge(*ack),
                TaskEvent::Failed(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn acknowledge(&mut self, BarrierAck { checkpoint, drained, overdue, busy, pause }: BarrierAck) {
        self.shared.status.lock().shards[checkpoint.shard.index()].busy_seconds += busy.as_secs_f64();
        let pending = self.pending.as_mut().expect("a barrier is sent only with a pending checkpoint");
        pending.drained &= drained;
        pending.overdue |= overdue;
        pending.switch_pause = pending.switch_pause.map(|longest| longest.max(pause));
        pending.checkpoint.as_mut().expect("a shard passes each barrier once").shards.push(checkpoint);
        self.write_if_acknowledged();
    }

    fn write_if_acknowledged(&mut self) {
        let Some(pending) = &mut self.pending else { return };
        if let Some(checkpoint) = pending.checkpoint.take_if(|checkpoint| checkpoint.shards.len() == self.tasks.size())
        {
            self.pacing.barrier_passed(pending.overdue);
            // A writer that has gone has left its reason among the results.
            self.environment.checkpoints.send(checkpoint).ok();
        }
    }

    fn take_result(&mut self) -> Result<Option<Ending>> {
        match self.environment.results.try_recv() {
            Ok(result) => self.complete(result),
            Err(error) if error.is_empty() => Ok(None),
            Err(_) => Err(anyhow!("the committer ended without a reason, which is a fault in Mortise")),
        }
    }

    /// A commit that the writer has may well succeed, whatever else has failed.
    pub fn await_last_commit(&mut self) {
        if self.pending.as_ref().is_some_and(|pending| pending.checkpoint.is_none()) {
            self.environment.results.recv().map(|result| self.complete(result)).ok();
        }
    }

    fn complete(&mut self, result: Result<CommitResult>) -> Result<Option<Ending>> {
        let pending = self.pending.take();
        let result = result.inspect_err(|_| self.shared.status.lock().commit_failures += 1)?;
        let pending = pending.expect("a result answers a pending checkpoint");
        result.shards.iter().for_each(|shard| self.tasks.written(shard.index, shard.epoch));
        self.input.committed(result.reader_epoch, self.environment.budget.cache_bytes);
        self.reporter.committed(&result, self.environment.clock.now());
        (self.totals, self.backlog) = (result.totals, !pending.drained);
        if let Some(pause) = pending.switch_pause {
            let mut status = self.shared.status.lock();
            (status.version, status.switch_pause_seconds) = (self.rule.version.clone(), Some(pause.as_secs_f64()));
        }
        self.commands.confirm();
        let ending = pending.ending.filter(|ending| *ending == Ending::WoundDown || pending.drained);
        match ending {
            Some(Ending::Finished) => self.reporter.refresh(&*self.input, None),
            Some(Ending::WoundDown) => {}
            None => self.consult_quota(result.output_bytes),
        }
        Ok(ending)
    }

    fn consult_quota(&mut self, output_bytes: usize) {
        let was_throttled = self.throttled_until.take().is_some();
        let usage = Usage { totals: &self.totals, output_bytes };
        match self.spec.quota.as_ref().map_or(Verdict::Go, |quota| quota.judge(&usage)) {
            Verdict::Go if was_throttled => self.shared.enter(Phase::Running, None),
            Verdict::Go => {}
            Verdict::Throttle(span, cause) => {
                self.throttled_until = Some(self.instant() + span);
                self.shared.enter(Phase::Running, Some(cause));
            }
            Verdict::Pause(cause) => self.commands.halt = Some(Halt::Asked(cause)),
        }
    }
}
