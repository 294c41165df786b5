//! A job's life: recover from the last commit, run, and decide what each failure calls for.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use crossbeam_channel::unbounded;

use super::budget::{Allowance, Budget};
use super::checkpoint::CommitAssembler;
use super::commands::{CommandQueue, ControlChange, Halt, Replacement};
use super::commit_size::CommitSize;
use super::coordinator::{Coordinator, Ending, KeptCaches, Restored, Turn};
use super::environment::{Environment, SystemClock};
use super::exchange::{Exchange, Reassigned};
use super::handle::{JobSpec, JobStatus};
use super::manifest::{Manifest, StoredShape, Superseded, stage_totals};
use super::pool::CpuMeter;
use super::rules::{Committed, Recovered, RuleFactory};
use super::status::Phase;
use super::{inheritance, leftovers, watermark, writer};
use crate::commit::{Commit, Committer};
use crate::graph::Stage;
use crate::model::{Fenced, ShardId, StoreDamaged, Transient};
use crate::shard::Paused;
use crate::state::{Changes, StageRows};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const MAX_RETRY: Duration = Duration::from_secs(5);
/// An outage is mentioned again after this long.
const REMINDER: Duration = Duration::from_secs(60);

struct Supervisor<'a> {
    spec: &'a JobSpec,
    exchange: &'a dyn Exchange,
    shared: &'a JobStatus,
    commands: CommandQueue,
    first_state: Option<Replacement>,
    /// Made once the start has been vetted, and then kept, since it knows who owns the job.
    committer: Option<Box<dyn Committer>>,
    outage: Option<Outage>,
    commit_size: Arc<CommitSize>,
    caches: KeptCaches,
}

struct Outage {
    retry_after: Duration,
    mentioned: Instant,
    commits_before: u64,
}

pub(super) fn supervise(
    spec: &JobSpec,
    exchange: &dyn Exchange,
    shared: &JobStatus,
    commands: CommandQueue,
    first_state: Option<Replacement>,
) {
    let commit_size = Arc::new(match spec.routes.reach_a_topic() {
        true => CommitSize::adaptive(usize::from(spec.plan.shards) * spec.plan.stage_names().len()),
        false => CommitSize::unlimited(),
    });
    let (committer, outage, caches) = Default::default();
    let mut supervisor =
        Supervisor { spec, exchange, shared, commands, first_state, committer, outage, commit_size, caches };
    let ending = catch_unwind(AssertUnwindSafe(|| supervisor.run()));
    drop(supervisor);
    match ending.unwrap_or_else(|_| Err(anyhow!("the job panicked, which is a fault in Mortise"))) {
        Ok(phase) => shared.enter(phase, None),
        Err(error) => shared.enter(Phase::Failed, Some(format!("{error:#}"))),
    }
}

impl Supervisor<'_> {
    fn run(&mut self) -> Result<Phase> {
        while !self.commands.stop {
            match self.recover_and_run() {
                Ok(Ending::Finished) => return Ok(Phase::Finished),
                Ok(Ending::WoundDown) => {}
                Err(error) if error.chain().any(|cause| cause.is::<Fenced>()) => return Err(error),
                Err(error) if error.is::<Superseded>() => {
                    error.downcast().map(|superseded| self.spec.superseded.send(superseded)).ok();
                    return Ok(Phase::Starting);
                }
                Err(error) if error.is::<Reassigned>() || self.spec.rules.mends(&error) => {}
                Err(error) if Transient::explains(&error) => self.wait_out(&error),
                Err(error) if self.is_mended_by_changelog(&error) => self.commands.sleep(FIRST_RETRY),
                Err(error) if self.commands.stop => return Err(error),
                Err(error) if error.is::<Paused>() => self.commands.halt = Some(Halt::Paused(format!("{error:#}"))),
                Err(error) => self.commands.halt = Some(Halt::Failed(format!("{error:#}"))),
            }
            self.stand_still()?;
        }
        Ok(Phase::Stopped)
    }

    fn is_mended_by_changelog(&self, error: &anyhow::Error) -> bool {
        StoreDamaged::explains(error) && self.spec.routes.reach_a_topic()
    }

    /// Returns once there is work. A job that is halted still learns that it was fenced, or that its shards have moved.
    fn stand_still(&mut self) -> Result<()> {
        while !self.commands.stop && !self.commands.has_work() {
            self.announce_halt();
            self.commands.wait(writer::IDLE_CHECK);
            let is_idle = !self.commands.stop && !self.commands.has_work();
            match self.committer.as_mut().filter(|_| is_idle).map(|committer| committer.idle()) {
                Some(Err(error)) if error.is::<Fenced>() => return Err(error),
                Some(Err(error)) if error.is::<Reassigned>() => break,
                _ => {}
            }
        }
        Ok(())
    }

    fn announce_halt(&mut self) {
        match self.commands.halt.clone() {
            Some(Halt::Asked(cause) | Halt::Paused(cause)) => self.shared.enter(Phase::Paused, Some(cause)),
            Some(Halt::Failed(cause)) => self.shared.enter(Phase::Failed, Some(cause)),
            None => {}
        }
        self.commands.confirm_pause();
    }

    fn wait_out(&mut self, error: &anyhow::Error) {
        if self.commands.stop {
            return self.spec.log.warn(format!("stopping at the last commit: {error:#}"));
        }
        let commits = self.shared.status.lock().commits;
        self.outage.take_if(|outage| commits > outage.commits_before || outage.mentioned.elapsed() > REMINDER);
        let outage = self.outage.get_or_insert_with(|| {
            self.spec.log.warn(format!("{error:#}; the job will go on from its last commit"));
            Outage { retry_after: FIRST_RETRY, mentioned: Instant::now(), commits_before: commits }
        });
        self.shared.enter(Phase::Waiting, Some(format!("{error:#}")));
        self.commands.sleep(outage.retry_after);
        outage.retry_after = (outage.retry_after * 2).min(MAX_RETRY);
    }

    fn recover_and_run(&mut self) -> Result<Ending> {
        let restored = self.recover().inspect_err(|error| self.refuse_commands(error))?;
        if !self.commands.winding_down() {
            self.run_shards(restored)
        } else if self.commands.only_edits() {
            self.run_shards(restored).inspect_err(|error| self.refuse_commands(error))
        } else {
            Ok(Ending::WoundDown)
        }
    }

    /// Commands that need the state would otherwise be tried for ever.
    fn refuse_commands(&mut self, error: &anyhow::Error) {
        if !Transient::explains(error) && !error.is::<Reassigned>() && !self.is_mended_by_changelog(error) {
            self.commands.refuse_all(error);
        }
    }

    fn run_shards(&mut self, restored: Restored) -> Result<Ending> {
        let Self { spec, exchange, shared, commands, committer, commit_size, caches, .. } = self;
        let committer = committer.as_mut().expect("the recovery has made it");
        let shards = exchange.open_input(spec, &restored.graph)?;
        inheritance::hand_over(&restored.graph, &shards.ids, &spec.store, &mut **committer)?;
        for stage in &spec.plan.retired_stages {
            leftovers::delete(stage, &shards.ids, &spec.store, &mut **committer)?;
        }
        let assembler = CommitAssembler::new(&restored.graph, &*spec.store, &shards)?;
        let ((checkpoints, to_write), (written, results)) = (unbounded(), unbounded());
        thread::scope(|scope| {
            let group = &spec.group;
            let size = &**commit_size;
            let write = move || writer::write(&mut **committer, assembler, (group, size), &to_write, &written);
            thread::Builder::new().name("committer".to_owned()).spawn_scoped(scope, write)?;
            let budget = Budget::among(&spec.plan, restored.graph.stages.len());
            let environment = Environment {
                clock: Arc::new(SystemClock),
                scheduler: Arc::new(group.clone()),
                budget,
                caches: Allowance::for_caches(&budget),
                pending: Allowance::for_pending(&budget),
                commit_size: commit_size.clone(),
                checkpoints,
                results,
            };
            let mut coordinator = Coordinator::new((spec, shared, commands), shards, restored, environment)?;
            let mut meter = CpuMeter::start();
            loop {
                match coordinator.take_turn().inspect_err(|_| coordinator.await_last_commit()) {
                    Ok(Turn::Ended(ending)) => return Ok(ending),
                    Ok(Turn::Wait(timeout)) => {
                        meter.charge(group);
                        coordinator.wait(timeout);
                    }
                    Err(error) => {
                        if error.is::<Reassigned>() {
                            *caches = coordinator.into_caches();
                        }
                        return Err(error);
                    }
                }
            }
        })
    }

    fn recover(&mut self) -> Result<Restored> {
        let (spec, shared) = (self.spec, self.shared);
        if self.committer.is_none() {
            self.committer = Some(self.vet()?);
        }
        let (Some(committer), commands) = (&mut self.committer, &mut self.commands) else {
            unreachable!("it was just made")
        };
        if let Some(first) = &self.first_state {
            committer.replace(&mut (first.rows)()?)?;
            self.first_state = None;
        }
        while let Some((replacement, reply)) = commands.replacements.front() {
            committer.replace(&mut (replacement.rows)()?)?;
            reply.send(Ok(())).ok();
            commands.replacements.pop_front();
            commands.forgive_failure();
        }
        committer.recover(&mut |done, total| {
            shared.status.lock().restored = Some(done as f64 / total.max(1) as f64);
            commands.collect();
            !commands.stop
        })?;

        let shape = StoredShape::load(&*spec.store)?;
        let manifest = shape.update(&spec.plan)?;
        let graph = Arc::new(Manifest::graph(&spec.plan, shape.manifest.as_ref()));
        // A stage that is added again starts empty.
        let retired = shape.manifest.iter().flat_map(|stored| &stored.retired_stages);
        for stage in retired.filter(|stage| !spec.plan.retired_stages.contains(stage)) {
            leftovers::delete(stage, &Vec::from_iter(ShardId::all(spec.plan.shards)), &spec.store, &mut **committer)?;
        }
        let of_stage = |stage: &Stage| {
            stage_totals(&*StageRows(&stage.name).within(&spec.store, spec.plan.shards), ShardId::all(spec.plan.shards))
        };
        let all_totals = graph.stages.iter().map(of_stage).collect::<Result<Vec<_>>>()?;
        let totals: Vec<_> = graph.rules().map(|(index, _)| all_totals[index].clone()).collect();
        let committed = Committed { plan: &spec.plan, store: &spec.store, totals: &totals, running: false };
        let Recovered { mut changes, mut rules } = spec.rules.recover(&committed)?;
        manifest.iter().for_each(|(key, value)| changes.set(&[key], value));
        commit_alone(&mut **committer, self.exchange.take_over(spec)?)?;
        commit_alone(&mut **committer, changes)?;
        while let Some((at, reply)) = commands.watermarks.front() {
            let (changes, furthest) = watermark::set_back(&graph, &spec.store, *at)?;
            commit_alone(&mut **committer, changes)?;
            reply.send(Ok(furthest)).ok();
            commands.watermarks.pop_front();
        }

        let versions = |rules: &[Arc<RuleFactory>]| Vec::from_iter(rules.iter().map(|rule| rule.version.clone()));
        shared.recovered(&graph, &all_totals, &versions(&rules));
        while commands.halt.is_some()
            && !commands.only_edits()
            && let Some(ControlChange { changes, rules: new, .. }) = commands.next_change(&committed)
        {
            commit_alone(&mut **committer, changes)?;
            for (stage, rule) in new {
                if std::mem::replace(&mut rules[stage], rule).version != rules[stage].version {
                    shared.forget_metrics(spec.plan.stage_names()[stage]);
                }
                commands.forgive_failure();
            }
            shared.show_versions(&graph, &versions(&rules));
            commands.confirm();
        }
        Ok(Restored { graph, rules, totals, caches: std::mem::take(&mut self.caches) })
    }

    /// Makes every check that can be made without disturbing a process that runs the same job.
    fn vet(&mut self) -> Result<Box<dyn Committer>> {
        let mut committer = self.exchange.open_committer(self.spec)?;
        let shape = StoredShape::read(&mut |key| committer.peek(key))?;
        let Some(stored) = &shape.manifest else { return Ok(committer) };
        if let Some(first) = &self.first_state {
            ensure!(
                stored.started_from.as_ref() == Some(&first.name),
                "the job already has state, which the savepoint would replace; delete it with `mortise reset` first"
            );
            self.spec.log.info("the job already started from this savepoint, and goes on from its last commit");
            self.first_state = None;
        }
        shape.update(&self.spec.plan)?;
        self.spec.rules.vet(&mut |key| committer.peek(key))?;
        Ok(committer)
    }
}

fn commit_alone(committer: &mut dyn Committer, changes: Changes) -> Result<()> {
    if changes.is_empty() { Ok(()) } else { committer.commit(Commit { changes: vec![changes], ..Commit::default() }) }
}
