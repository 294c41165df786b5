//! A job from one recovery until it ends or fails: read a round, hand it out, and checkpoint now and then.
//!
//! It never waits and starts no thread, so a simulation can run it one turn at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, Select, unbounded};

use super::checkpoint::{Checkpoint, CommitResult, StageResult};
use super::commands::{CommandQueue, ControlChange, Edits, Halt};
use super::dead_letters::StoredDeadLetter;
use super::environment::Environment;
use super::exchange::{Delivery, LinkRows, LinkWriter, LocalShards, Partitioner, ReadStatus, ShardInput, StageAck};
use super::handle::{JobSpec, JobStatus, Usage, Verdict};
use super::inheritance::Sweeps;
use super::manifest::stage_totals;
use super::observers::Observers;
use super::pacing::{MAX_WAIT, Pacing};
use super::reporter::Reporter;
use super::rules::{Committed, RuleFactory};
use super::shard_tasks::{BarrierAck, ShardTasks, TaskEvent, TaskSummary};
use super::status::Phase;
use crate::graph::{Graph, Role};
use crate::model::{Batch, ShardId, Timestamp, Transient};
use crate::shard::Shard;
use crate::state::{CleanCache, StageRows, Totals};

/// How long a barrier waits for a shard to finish its batches, at most.
const MAX_BARRIER_WAIT: Duration = Duration::from_millis(500);
const THROTTLING_SHOWN: Duration = Duration::from_secs(15);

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

/// What a recovery has found.
pub struct Restored {
    pub graph: Arc<Graph>,
    /// Of each stage of the job file, as are the totals.
    pub rules: Vec<Arc<RuleFactory>>,
    pub totals: Vec<Totals>,
    pub caches: KeptCaches,
}

/// What shards had cached when others moved between nodes: by stage, shard and [`LocalShards::tenures`].
pub type KeptCaches = BTreeMap<(usize, ShardId, u64), CleanCache>;

/// The checkpoint on its way. There is never more than one.
///
/// The barrier goes through one stage after another. Each first gets all the rows that earlier ones emitted
/// before the barrier, so a row between stages is in exactly one of their states.
struct PendingCheckpoint {
    /// Here until every shard has acknowledged the barrier, and then with the writer.
    checkpoint: Option<Checkpoint>,
    /// Of the stages that the barrier has reached.
    acks: Vec<StageAck>,
    /// Rows from shards that have passed the barrier, which wait until all have.
    later_rows: Vec<LinkRows>,
    new_rules: BTreeMap<usize, Arc<RuleFactory>>,
    /// The stages among them whose version is another.
    replaced: Vec<usize>,
    edits: Edits,
    ending: Option<Ending>,
    overdue: bool,
    /// The longest of any shard.
    pause: Duration,
}

pub struct Coordinator<'a> {
    spec: &'a JobSpec,
    shared: &'a JobStatus,
    commands: &'a mut CommandQueue,
    graph: Arc<Graph>,
    /// By stage.
    tasks: Vec<ShardTasks>,
    /// This process's, with their tenures.
    shards: BTreeMap<ShardId, u64>,
    input: Box<dyn ShardInput>,
    environment: Environment,
    outage: Option<String>,
    reporter: Reporter<'a>,
    events: Receiver<TaskEvent>,
    /// Of each stage of the job file, as are the totals.
    versions: Vec<String>,
    totals: Vec<Totals>,
    job_totals: Totals,
    sweeps: Sweeps,
    pacing: Pacing,
    pending: Option<PendingCheckpoint>,
    next_commit: Instant,
    throttled_until: Option<Instant>,
    /// Until then the status says that Kafka throttles the job.
    slowed_until: Option<Instant>,
    /// The last commit holds a backlog, which another must clear.
    backlog: bool,
    input_ended: bool,
    /// Readers of the outputs have waited through the recovery, so the first rows do not wait for the interval.
    hurried: bool,
    /// The job stands still, and makes one commit for an edit.
    frozen: bool,
}

impl<'a> Coordinator<'a> {
    pub fn new(
        (spec, shared, commands): (&'a JobSpec, &'a JobStatus, &'a mut CommandQueue),
        LocalShards { ids, tenures, input, .. }: LocalShards,
        Restored { graph, rules, totals, mut caches }: Restored,
        environment: Environment,
    ) -> Result<Self> {
        let JobSpec { plan, store, observers, .. } = spec;
        let ((event, events), mut tasks, mut job_totals) = (unbounded(), Vec::new(), Totals::default());
        let frozen = commands.only_edits();
        for (index, stage) in graph.stages.iter().enumerate() {
            let store = StageRows(&stage.name).within(store, plan.shards);
            let recover = |(id, tenure): (&ShardId, &u64)| {
                let links = (!graph.publishes_directly(index)).then(|| LinkWriter::new(&graph, index)).transpose()?;
                let mut shard = Shard::recover(*id, store.clone(), graph.settings(index))?;
                caches.remove(&(index, *id, *tenure)).into_iter().for_each(|cache| shard.state().start_with(cache));
                Ok((*id, shard, links))
            };
            let (rule, observers) = match stage.role {
                Role::Rule => (rules[stage.owner].clone(), observers[stage.owner].clone()),
                _ => (RuleFactory::implied(&graph, index).into(), Observers::default()),
            };
            let shards = ids.iter().zip(&tenures).map(recover).collect::<Result<_>>()?;
            tasks.push(ShardTasks::new(index, shards, &rule, (&environment, frozen), observers, event.clone()));
            job_totals.add_stage(&stage_totals(&*store, ids.iter().copied())?, stage.role == Role::Rule);
        }
        let mut coordinator = Self {
            spec,
            shared,
            commands,
            pacing: Pacing::new(environment.commit_size.shard_bytes() * ids.len()),
            tasks,
            shards: ids.into_iter().zip(tenures).collect(),
            input,
            outage: None,
            reporter: Reporter::new(spec, shared, &graph, environment.clock.now()),
            events,
            versions: rules.iter().map(|rule| rule.version.clone()).collect(),
            job_totals,
            totals,
            sweeps: Sweeps::new(&graph, &rules),
            graph,
            pending: None,
            next_commit: environment.clock.instant() + plan.commit_interval.to_duration(),
            environment,
            throttled_until: None,
            slowed_until: None,
            backlog: true,
            input_ended: false,
            hurried: plan.reads_topics(),
            frozen,
        };
        if !frozen {
            shared.enter(Phase::Running, None);
            coordinator.consult_quota(0);
        }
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
        self.deliver(None)?;
        let summary = self.summarize(now);
        if self.throttled_until.is_some_and(|until| until <= self.instant()) {
            self.consult_quota(0);
        }
        if self.slowed_until.take_if(|until| *until <= self.environment.clock.instant()).is_some() {
            self.shared.enter(Phase::Running, None);
        }
        let fetching = self.input.holds_round();
        if self.pending.is_none() && !fetching {
            let committed =
                Committed { plan: &self.spec.plan, store: &self.spec.store, totals: &self.totals, running: true };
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

    pub fn into_caches(self) -> KeptCaches {
        let of_stage =
            |(stage, tasks): (usize, ShardTasks)| tasks.into_caches().into_iter().map(move |own| (stage, own));
        let all = self.tasks.into_iter().enumerate().flat_map(of_stage);
        all.map(|(stage, (shard, cache))| ((stage, shard, self.shards[&shard]), cache)).collect()
    }

    /// What the reader may hold for the next commit.
    fn max_pending_bytes(&self) -> usize {
        self.environment.budget.pending_bytes.min(self.environment.commit_size.shard_bytes())
    }

    fn instant(&self) -> Instant {
        self.environment.clock.instant()
    }

    /// Also lets each stage know how far behind the stages after it are.
    fn summarize(&self, now: Timestamp) -> TaskSummary {
        let all: Vec<_> = self.tasks.iter().map(|tasks| tasks.summary(now)).collect();
        for (tasks, stage) in self.tasks.iter().zip(&self.graph.stages) {
            tasks.set_backpressure(stage.links.iter().map(|link| all[link.to].batches).max().unwrap_or(0));
        }
        all.into_iter().reduce(TaskSummary::and).expect("a job has a stage")
    }

    /// Gives the size of the records that shards got.
    fn deliver(&mut self, flushed: Option<usize>) -> Result<usize> {
        let mut bytes = 0;
        for Delivery { stage, batches, ends_round } in self.input.deliveries(flushed)? {
            bytes += batches.iter().map(|batch| batch.items.len()).sum::<usize>();
            self.tasks[stage].deliver(batches, ends_round);
        }
        Ok(bytes)
    }

    /// A record read now could reach a later stage ahead of the barrier.
    fn barrier_is_between_stages(&self) -> bool {
        self.graph.has_links() && self.pending.as_ref().is_some_and(|pending| pending.checkpoint.is_some())
    }

    fn may_read(&self, summary: &TaskSummary) -> bool {
        summary.has_room()
            && !self.barrier_is_between_stages()
            && !(self.input_ended || self.frozen || self.commands.winding_down() || self.throttled_until.is_some())
            && self.input.pending_bytes() < self.max_pending_bytes()
    }

    fn read(&mut self, now: Timestamp) -> Result<Duration> {
        let status = self.input.read_round(self.pacing.round(), now)?;
        self.report_outage()?;
        let bytes = self.deliver(None)?;
        if bytes > 0 {
            self.reporter.arrivals.note(now);
        }
        self.pacing.round_read(status, bytes, self.environment.commit_size.shard_bytes() * self.shards.len());
        let wait = self.pacing.wait_after(status, bytes > 0);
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
        let input_is_filling = self.input.pending_bytes() > self.max_pending_bytes() / 2;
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

    fn trigger_checkpoint(&mut self, ControlChange { changes, rules, retries, edits }: ControlChange) -> Result<()> {
        self.hurried = false;
        self.reporter.arrivals.begin_commit();
        self.retry(&retries)?;
        let largest_part = self.input.pending_bytes();
        let (reader, versions) = (self.input.checkpoint()?, self.versions.clone());
        self.next_commit = self.instant() + self.spec.plan.commit_interval.to_duration();
        let replaced = rules.keys().copied().filter(|stage| rules[stage].version != versions[*stage]).collect();
        for (stage, rule) in &rules {
            self.versions[*stage].clone_from(&rule.version);
            self.sweeps.switch(*stage, rule);
        }
        let ending = (self.frozen || self.commands.winding_down()).then_some(Ending::WoundDown);
        self.pending = Some(PendingCheckpoint {
            checkpoint: Some(Checkpoint { reader, shards: Vec::new(), control: changes, versions, largest_part }),
            acks: Vec::new(),
            later_rows: Vec::new(),
            new_rules: rules,
            replaced,
            edits,
            ending: ending.or(self.input_ended.then_some(Ending::Finished)),
            overdue: false,
            pause: Duration::ZERO,
        });
        self.advance_barrier()
    }

    fn retry(&self, letters: &[StoredDeadLetter]) -> Result<()> {
        for (index, stage) in self.graph.rules() {
            let mut partitioner = Partitioner::new(self.graph.plan.shards);
            for stored in letters.iter().filter(|stored| stored.stage_in(&self.graph.plan) == Some(stage.owner)) {
                stored.letter.retry()?.inspect(|item| partitioner.push(item, Timestamp::MIN));
            }
            if partitioner.bytes() > 0 {
                let own = (0..).zip(partitioner.take()).filter(|(id, _)| self.shards.contains_key(&ShardId(*id)));
                let batches = own.map(|(_, items)| Batch { items, steps: Arc::default() });
                self.tasks[index].deliver(batches.collect(), false);
            }
        }
        Ok(())
    }

    /// Takes the barrier on while the stage that has it is done. A node of a cluster may have no shard to wait for.
    fn advance_barrier(&mut self) -> Result<()> {
        while let Some(Checkpoint { shards, .. }) =
            self.pending.as_ref().and_then(|pending| pending.checkpoint.as_ref())
            && shards.last().is_none_or(|passed| passed.len() == self.shards.len())
        {
            let next = shards.len();
            if next == self.tasks.len() {
                return self.write_checkpoint();
            }
            self.deliver(Some(next))?;
            let sweeping = self.sweeps.begin(next, self.instant());
            let (pending, stage) = (self.pending.as_mut().expect("it was just read"), &self.graph.stages[next]);
            pending.checkpoint.iter_mut().for_each(|checkpoint| checkpoint.shards.push(Vec::new()));
            pending.acks.push(StageAck { drained: true, settled: Timestamp::MAX });
            let timeout = (self.spec.plan.commit_interval.to_duration() / 2).min(MAX_BARRIER_WAIT);
            let (is_rule, Edits { stages, keys, .. }) = (stage.role == Role::Rule, &pending.edits);
            let edits = if is_rule && stages.contains(&stage.owner) { &keys[..] } else { &[] };
            let rule = pending.new_rules.get(&stage.owner).filter(|_| is_rule).or(sweeping.as_ref());
            self.tasks[next].barrier(timeout, rule, (edits, self.graph.plan.shards));
        }
        Ok(())
    }

    fn write_checkpoint(&mut self) -> Result<()> {
        let Some(pending) = &mut self.pending else { return Ok(()) };
        let Some(checkpoint) = &mut pending.checkpoint else { return Ok(()) };
        self.input.seal(&mut checkpoint.reader, &pending.acks)?;
        self.pacing.barrier_passed(pending.overdue);
        // A writer that has gone has left its reason among the results.
        pending.checkpoint.take().map(|checkpoint| self.environment.checkpoints.send(checkpoint).ok());
        pending.later_rows.drain(..).for_each(|rows| self.input.forward(rows));
        Ok(())
    }

    fn take_events(&mut self) -> Result<()> {
        while let Ok(event) = self.events.try_recv() {
            match event {
                TaskEvent::Changed => {}
                TaskEvent::Emitted(rows) => self.forward(rows),
                TaskEvent::Passed(ack) => self.acknowledge(*ack)?,
                TaskEvent::Failed(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn forward(&mut self, rows: LinkRows) {
        rows.items.iter().for_each(|items| self.reporter.sample(items));
        let (stage, shard) = rows.from;
        let has_passed = |pending: &&mut PendingCheckpoint| {
            let passed = pending.checkpoint.as_ref().and_then(|checkpoint| checkpoint.shards.get(stage));
            passed.is_some_and(|passed| passed.iter().any(|checkpoint| checkpoint.shard == shard))
        };
        match self.pending.as_mut().filter(has_passed) {
            Some(pending) => pending.later_rows.push(rows),
            None => self.input.forward(rows),
        }
    }

    fn acknowledge(&mut self, ack: BarrierAck) -> Result<()> {
        let BarrierAck { stage, settled, checkpoint, drained, overdue, pending_bytes, busy, pause } = ack;
        self.reporter.worked(stage, checkpoint.shard, busy);
        let pending = self.pending.as_mut().expect("a barrier is sent only with a pending checkpoint");
        let all = &mut pending.acks[stage];
        *all = StageAck { drained: all.drained && drained, settled: all.settled.min(settled) };
        pending.overdue |= overdue;
        pending.pause = pending.pause.max(pause);
        let whole = pending.checkpoint.as_mut().expect("a shard passes each barrier once");
        whole.largest_part = whole.largest_part.max(pending_bytes);
        whole.shards[stage].push(checkpoint);
        self.advance_barrier()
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
        self.environment.pending.committed();
        for (tasks, stage) in self.tasks.iter().zip(&result.stages) {
            stage.shards.iter().for_each(|shard| tasks.written(shard.id.index(), shard.epoch));
        }
        self.input.committed(result.reader_epoch, self.environment.budget.cache_bytes);
        self.reporter.committed(&result, &pending.acks, self.environment.clock.now());
        self.totals = self.graph.rules().map(|(index, _)| result.stages[index].totals.clone()).collect();
        (self.job_totals, self.backlog) = (result.totals, pending.acks.iter().any(|ack| !ack.drained));
        let is_revisiting = result.stages.iter().any(StageResult::is_revisiting);
        self.backlog |= is_revisiting || !pending.edits.keys.is_empty();
        if self.sweeps.is_awaited() {
            self.sweeps.committed(is_revisiting || self.input.others_are_revisiting(), self.instant());
            self.backlog = true;
        }
        pending.replaced.iter().for_each(|stage| self.shared.forget_metrics(self.graph.plan.stage_names()[*stage]));
        if !pending.new_rules.is_empty() {
            self.shared.show_versions(&self.graph, &self.versions);
            self.shared.status.lock().switch_pause_seconds = Some(pending.pause.as_secs_f64());
        }
        if result.is_throttled {
            self.report_throttling();
        }
        self.commands.confirm();
        let ending = pending.ending.filter(|ending| *ending == Ending::WoundDown || !self.backlog);
        match ending {
            Some(Ending::Finished) => self.reporter.refresh(&*self.input, None),
            Some(Ending::WoundDown) => {}
            None => self.consult_quota(result.output_bytes),
        }
        Ok(ending)
    }

    fn report_throttling(&mut self) {
        const CAUSE: &str = "Kafka throttles this job's writes under a producer quota, so it reads only as fast as that \
                             allows; raise the quota's producer_byte_rate to go faster";
        if self.slowed_until.replace(self.instant() + THROTTLING_SHOWN).is_none() {
            self.spec.log.warn(CAUSE);
        }
        self.shared.enter(Phase::Running, Some(CAUSE.into()));
    }

    fn consult_quota(&mut self, output_bytes: usize) {
        let was_throttled = self.throttled_until.take().is_some();
        let usage = Usage { totals: &self.job_totals, output_bytes };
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
