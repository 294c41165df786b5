//! Takes a job through random steps, in any order that its threads could take them.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, Sender, unbounded};
use fastrand::Rng;

use super::fakes::{FakeClock, FakeScheduler, FakeSource, FlakyStore, NoVersions};
use super::{Lines, Workload};
use crate::commit::{Commit, Committer, Routes};
use crate::files::{FileCommitter, FileOutputs};
use crate::graph::{Graph, Stage};
use crate::job::Plan;
use crate::join;
use crate::model::{DEAD_LETTER, LATE, Log, MAIN, ShardId, Timestamp};
use crate::runtime::{
    Allowance, Budget, Checkpoint, Clock, Command, CommandQueue, CommitAssembler, CommitResult, Coordinator,
    Environment, InProcess, JobSpec, JobStatus, Manifest, Observers, Pool, Restored, RuleFactory, Snapshot,
    SourceProgress, SourceReader, Switch, Turn, stage_totals, steps,
};
use crate::savepoint::{Reason, Savepoint, SavepointStore};
use crate::state::{Changes, StageRows, Store, Totals, inspect};

/// Far more steps than any scenario needs. A job that takes them has stalled, as after a lost wake-up.
const MAX_STEPS: usize = 200_000;
const OUTPUTS: [&str; 3] = [MAIN, LATE, DEAD_LETTER];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Crash {
    BetweenCommits,
    AfterTheBarrier,
    WhileWritingFiles,
    BeforeWritingTheStore,
    BeforeShardsHearOfIt,
    /// The job goes on from a savepoint, with another number of shards.
    Rescaled,
}

impl Crash {
    pub const ALL: [Self; 6] = [
        Self::BetweenCommits,
        Self::AfterTheBarrier,
        Self::WhileWritingFiles,
        Self::BeforeWritingTheStore,
        Self::BeforeShardsHearOfIt,
        Self::Rescaled,
    ];
}

#[derive(PartialEq, Eq, Debug)]
pub struct Outcome {
    pub lines: Lines,
    pub crashes: Vec<Crash>,
    /// Of the steps taken and of every row committed.
    pub digest: u64,
}

/// What survives a crash.
struct World<'a> {
    workload: &'a Workload,
    plan: Arc<Plan>,
    store: Arc<FlakyStore>,
    folder: &'a Path,
    random: Rng,
    clock: Arc<FakeClock>,
    steps: usize,
    digest: DefaultHasher,
}

/// What does not.
struct Process<'a> {
    coordinator: Coordinator<'a>,
    scheduler: Arc<FakeScheduler>,
    commands: Sender<Command>,
    committer: FileCommitter,
    assembler: CommitAssembler,
    checkpoints: Receiver<Checkpoint>,
    /// Of a commit that is in the store, and that the coordinator has not heard of.
    unreported: Option<CommitResult>,
    results: Sender<Result<CommitResult>>,
    /// Where the next commit is to fail.
    doom: Option<Crash>,
    finished: bool,
}

pub fn simulate(workload: &Workload) -> Result<Outcome> {
    let (folder, mut random) = (tempfile::tempdir()?, Rng::with_seed(!workload.seed));
    let (plan, (store, clock, steps, digest)) =
        (Arc::new(workload.plan(*random.choice(workload.shards).unwrap())), Default::default());
    let mut world = World { workload, plan, store, folder: folder.path(), random, clock, steps, digest };
    let mut crashes = Vec::new();
    while let Some(crash) = world.live_once()? {
        crashes.push(crash);
        if crash == Crash::Rescaled {
            world.rescale()?;
        }
    }
    world.check_totals()?;
    Ok(Outcome { lines: world.lines()?, crashes, digest: world.digest.finish() })
}

impl World<'_> {
    fn graph(&self) -> Graph {
        Manifest::graph(&self.plan, None)
    }

    fn rule(&self, position: usize) -> Arc<RuleFactory> {
        let (plan, plugin) = (self.plan.stage(position), self.workload.plugin);
        let make = move || if plan.join.is_some() { join::rule(&plan, None) } else { plugin() };
        RuleFactory::new(String::new(), Timestamp::MIN, Vec::new(), make).into()
    }

    fn routes(&self) -> Routes {
        Routes::new(&self.plan, Some(self.folder.into()))
    }

    fn committer(&self) -> FileCommitter {
        let names = OUTPUTS.map(str::to_owned).into();
        let outputs = FileOutputs::new(self.routes(), names, self.store.clone(), false, Log::default());
        FileCommitter::new(outputs, self.store.clone(), false)
    }

    fn spec(&self) -> JobSpec {
        JobSpec {
            plan: self.plan.clone(),
            routes: self.routes(),
            store: self.store.clone(),
            durable: false,
            group: Pool::new(0).group(1),
            rules: Arc::new(NoVersions),
            observers: vec![Observers::default(); self.plan.stage_names().len()],
            quota: None,
            log: Log::default(),
            superseded: unbounded().0,
        }
    }

    /// Recovers, and runs until a crash or to the end.
    fn live_once(&mut self) -> Result<Option<Crash>> {
        let (spec, mut committer, mut manifest) = (self.spec(), self.committer(), Changes::default());
        committer.recover(&mut |_, _| true)?;
        Manifest::of(&self.plan, None).save(&mut manifest);
        committer.commit(Commit { changes: vec![manifest], ..Commit::default() })?;
        let progress = SourceProgress::load(&*self.store)?;
        let source = Box::new(FakeSource::new(self.workload, &progress, &mut self.random));
        let graph = Arc::new(self.graph());
        let reader = SourceReader::new(
            &graph,
            progress,
            source,
            steps::in_process,
            &spec.store,
            (&spec.log, &Default::default()),
        )?;
        let shards = InProcess::input(reader, &graph, &spec.store)?;
        let assembler = CommitAssembler::new(&graph, &*self.store, &shards)?;

        let [cache_bytes, pending_bytes] =
            [[0, 2000, usize::MAX], [500, 20_000, usize::MAX]].map(|sizes| self.random.choice(sizes).unwrap());
        let ((to_write, checkpoints), (results, written)) = (unbounded(), unbounded());
        let (scheduler, (commands, received)) = (Arc::<FakeScheduler>::default(), unbounded());
        // With no shard to borrow from, commits are many and small.
        let lenders = usize::from(self.random.bool()) * usize::from(self.plan.shards) * graph.stages.len();
        let budget = Budget { shards: lenders, cache_bytes, pending_bytes, store_bytes: 0, revisited_keys: 64 };
        let environment = Environment {
            clock: self.clock.clone(),
            scheduler: scheduler.clone(),
            budget,
            caches: Allowance::for_caches(&budget),
            pending: Allowance::for_pending(&budget),
            commit_size: crate::runtime::CommitSize::unlimited().into(),
            checkpoints: to_write,
            results: written,
        };
        let (status, mut queue) = (JobStatus::new(&self.plan), CommandQueue::new(received, false));
        let rules = graph.rules().map(|(_, stage)| self.rule(stage.owner)).collect();
        let totals = graph.rules().map(|(_, stage)| self.totals(stage)).collect::<Result<_>>()?;
        let coordinator = Coordinator::new(
            (&spec, &status, &mut queue),
            shards,
            Restored { graph, rules, totals, caches: Default::default() },
            environment,
        )?;
        let (unreported, doom, finished) = (None, self.draw_crash(), false);
        self.run(Process {
            coordinator,
            scheduler,
            commands,
            committer,
            assembler,
            checkpoints,
            unreported,
            results,
            doom,
            finished,
        })
    }

    fn draw_crash(&mut self) -> Option<Crash> {
        let crash = self.random.choice(Crash::ALL);
        crash.filter(|crash| self.random.u8(..if *crash == Crash::Rescaled { 16 } else { 3 }) == 0)
    }

    fn run(&mut self, mut process: Process<'_>) -> Result<Option<Crash>> {
        while !process.finished {
            self.steps += 1;
            ensure!(self.steps < MAX_STEPS, "the job has stalled");
            let step = self.random.u8(..40);
            step.hash(&mut self.digest);
            match step {
                0..12 => self.coordinate(&mut process)?,
                12..32 => self.run_slice(&mut process)?,
                32..38 if self.write(&mut process)? => return Ok(process.doom),
                38 if matches!(process.doom, Some(Crash::BetweenCommits | Crash::Rescaled)) => return Ok(process.doom),
                39 => self.command(&process),
                _ => {}
            }
        }
        Ok(None)
    }

    fn coordinate(&mut self, process: &mut Process<'_>) -> Result<()> {
        self.clock.advance(self.random.u64(0..40));
        if !process.finished {
            process.finished = matches!(process.coordinator.take_turn()?, Turn::Ended(_));
        }
        Ok(())
    }

    /// The coordinator may take turns in the middle of the slice, as it does from its own thread.
    fn run_slice(&mut self, process: &mut Process<'_>) -> Result<()> {
        let Some(task) = process.scheduler.take_any(&mut self.random) else { return Ok(()) };
        let (rarity, mut outcome) = (self.random.u8(2..60), Ok(()));
        let more = task.run_slice(&mut || {
            if outcome.is_ok() && self.random.u8(..16) == 0 {
                outcome = self.coordinate(process);
            }
            self.random.u8(..rarity) == 0
        });
        process.scheduler.waiting.lock().extend(more.then_some(task));
        outcome
    }

    fn command(&mut self, process: &Process<'_>) {
        let stage = self.random.usize(..self.plan.stage_names().len());
        let switch = Switch {
            stage,
            base: None,
            changes: Changes::default(),
            rule: self.rule(stage),
            readable: 1..=1,
            being_written: 1,
        };
        let command = if self.random.bool() {
            Command::Flush(unbounded().0)
        } else {
            Command::Switch(vec![switch], unbounded().0)
        };
        process.commands.send(command).ok();
    }

    /// Takes the committer's next step, and says whether the process crashed in it.
    fn write(&mut self, process: &mut Process<'_>) -> Result<bool> {
        if let Some(result) = process.unreported.take() {
            if process.doom == Some(Crash::BeforeShardsHearOfIt) {
                return Ok(true);
            }
            process.results.send(Ok(result)).ok();
            process.doom = self.draw_crash();
            return Ok(false);
        }
        let Ok(checkpoint) = process.checkpoints.try_recv() else { return Ok(false) };
        let (commit, result) = process.assembler.assemble(checkpoint, self.clock.now())?;
        match process.doom {
            Some(Crash::AfterTheBarrier) => {}
            Some(Crash::WhileWritingFiles) => self.fail_commit(process, commit, true)?,
            Some(Crash::BeforeWritingTheStore) => self.fail_commit(process, commit, false)?,
            _ => {
                commit.changes.iter().flat_map(Changes::iter).for_each(|row| row.hash(&mut self.digest));
                process.committer.commit(commit)?;
                process.unreported = Some(result);
            }
        }
        Ok(process.unreported.is_none())
    }

    fn fail_commit(&mut self, process: &mut Process<'_>, commit: Commit, tear_files: bool) -> Result<()> {
        let length = |path: &Path| path.metadata().map(|found| found.len());
        let before = OUTPUTS.map(|output| length(&self.file(output)));
        self.store.fail_next_write.store(true, Relaxed);
        ensure!(process.committer.commit(commit).is_err(), "the commit succeeded without its store");
        for (output, before) in OUTPUTS.into_iter().zip(before).filter(|_| tear_files) {
            let torn = self.random.u64(before?..=length(&self.file(output))?);
            File::options().write(true).open(self.file(output))?.set_len(torn)?;
        }
        Ok(())
    }

    fn rescale(&mut self) -> Result<()> {
        let savepoints = SavepointStore { location: self.folder.display().to_string(), job: "job".into(), keep: None };
        let taken = savepoints.take(Snapshot::begin(self.store.clone())?, Reason::Manual)?.finish()?;
        self.plan = Arc::new(self.workload.plan(*self.random.choice(self.workload.shards).unwrap()));
        let savepoint = Savepoint::open(&taken.location)?;
        let replacement = savepoint.replacement(self.plan.shards, None, Changes::default(), self.clock.now());
        self.committer().replace(&mut (replacement.rows)()?)
    }

    fn store_of(&self, stage: &Stage) -> Arc<dyn Store> {
        StageRows(&stage.name).within(&(self.store.clone() as _), self.plan.shards)
    }

    fn totals(&self, stage: &Stage) -> Result<Totals> {
        stage_totals(&*self.store_of(stage), ShardId::all(self.plan.shards))
    }

    /// The running totals, which decide whether the cache holds every key, must match the rows.
    fn check_totals(&self) -> Result<()> {
        self.graph().stages.iter().try_for_each(|stage| {
            let kept = inspect::TotalsView::from(self.totals(stage)?);
            let counted = inspect::overview(&*self.store_of(stage), 0)?.totals;
            ensure!(kept == counted && counted.timers == 0, "shards report {kept:?}, and the store holds {counted:?}");
            Ok(())
        })
    }

    fn file(&self, output: &str) -> PathBuf {
        self.folder.join(format!("{output}.jsonl"))
    }

    fn lines(&self) -> Result<Lines> {
        let read = |output| Ok((output, fs::read_to_string(self.file(output))?.lines().map(str::to_owned).collect()));
        OUTPUTS.into_iter().map(read).collect()
    }
}
