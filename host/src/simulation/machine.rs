//! Takes a job through random steps, in any order that its threads could take them.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use crossbeam_channel::{Receiver, Sender, unbounded};
use fastrand::Rng;
use serde_json::Value;

use super::fakes::{FakeClock, FakeScheduler, FakeSource, FlakyStore, NoVersions};
use super::rule::OnShard;
use super::scenario::{Rows, Scenario};
use crate::commit::{Commit, Committer, Routes};
use crate::files::{FileCommitter, FileOutputs};
use crate::job::Plan;
use crate::model::{DEAD_LETTER, LATE, Log, MAIN, ShardId, Timestamp};
use crate::runtime::{
    Budget, Checkpoint, Clock, Command, CommandQueue, CommitAssembler, CommitResult, Coordinator, Environment, JobSpec,
    JobStatus, LocalShards, Manifest, Observers, Pool, RuleFactory, Snapshot, SourceProgress, SourceReader, Switch,
    Turn, steps,
};
use crate::savepoint::{Reason, Savepoint, SavepointStore};
use crate::shard::ShardProgress;
use crate::state::{Changes, Store, Totals, inspect};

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
    pub rows: Rows,
    pub crashes: Vec<Crash>,
    /// Of the steps taken and of every row committed.
    pub digest: u64,
}

/// What survives a crash.
struct World<'a> {
    scenario: &'a Scenario,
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

pub fn simulate(scenario: &Scenario) -> Result<Outcome> {
    let (folder, mut random) = (tempfile::tempdir()?, Rng::with_seed(!scenario.seed));
    let (plan, (store, clock, steps, digest)) = (Arc::new(scenario.plan(random.u16(1..5))), Default::default());
    let mut world = World { scenario, plan, store, folder: folder.path(), random, clock, steps, digest };
    let mut crashes = Vec::new();
    while let Some(crash) = world.live_once()? {
        crashes.push(crash);
        if crash == Crash::Rescaled {
            world.rescale()?;
        }
    }
    world.check_totals()?;
    Ok(Outcome { rows: world.rows()?, crashes, digest: world.digest.finish() })
}

fn rule() -> Arc<RuleFactory> {
    RuleFactory::new(String::new(), Timestamp::MIN, Vec::new(), || Box::new(OnShard))
}

impl World<'_> {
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
            observers: Observers::default(),
            quota: None,
            log: Log::default(),
        }
    }

    /// Recovers, and runs until a crash or to the end.
    fn live_once(&mut self) -> Result<Option<Crash>> {
        let (spec, mut committer, mut manifest) = (self.spec(), self.committer(), Changes::default());
        committer.recover(&mut |_, _| true)?;
        Manifest::of(&self.plan).save(&mut manifest);
        committer.commit(Commit { changes: vec![manifest], ..Commit::default() })?;
        let progress = SourceProgress::load(&*self.store)?;
        let source = Box::new(FakeSource::new(self.scenario, &progress, &mut self.random));
        let input =
            Box::new(SourceReader::new(&self.plan, progress, source, steps::in_process, &spec.store, &spec.log)?);
        let shards = LocalShards { ids: (0..self.plan.shards).map(ShardId).collect(), input, dead_letter_stride: 1 };
        let assembler = CommitAssembler::new(&self.plan, &*self.store, &shards)?;

        let [cache_bytes, pending_bytes] =
            [[0, 2000, usize::MAX], [500, 20_000, usize::MAX]].map(|sizes| self.random.choice(sizes).unwrap());
        let ((to_write, checkpoints), (results, written)) = (unbounded(), unbounded());
        let (scheduler, (commands, received)) = (Arc::<FakeScheduler>::default(), unbounded());
        let environment = Environment {
            clock: self.clock.clone(),
            scheduler: scheduler.clone(),
            budget: Budget { cache_bytes, pending_bytes, store_bytes: 0 },
            checkpoints: to_write,
            results: written,
        };
        let (status, mut queue) = (JobStatus::new(&self.plan), CommandQueue::new(received, false));
        let coordinator = Coordinator::new((&spec, &status, &mut queue), shards, rule(), self.totals()?, environment)?;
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
        let switch =
            Switch { base: None, changes: Changes::default(), rule: rule(), readable: 1..=1, being_written: 1 };
        let command =
            if self.random.bool() { Command::Flush(unbounded().0) } else { Command::Switch(switch, unbounded().0) };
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
        self.plan = Arc::new(self.scenario.plan(self.random.u16(1..5)));
        let savepoint = Savepoint::open(&taken.location)?;
        let replacement = savepoint.replacement(&self.plan, None, Changes::default(), self.clock.now())?;
        self.committer().replace(&mut (replacement.rows)()?)
    }

    fn totals(&self) -> Result<Totals> {
        let mut totals = Totals::default();
        for shard in 0..self.plan.shards {
            totals.add(&ShardProgress::load(&*self.store, ShardId(shard))?.totals);
        }
        Ok(totals)
    }

    /// The running totals, which decide whether the cache holds every key, must match the rows.
    fn check_totals(&self) -> Result<()> {
        let kept = inspect::TotalsView::from(self.totals()?);
        let counted = inspect::overview(&*self.store as &dyn Store, 0)?.totals;
        ensure!(kept == counted && counted.timers == 0, "shards report {kept:?}, and the store holds {counted:?}");
        Ok(())
    }

    fn file(&self, output: &str) -> PathBuf {
        self.folder.join(format!("{output}.jsonl"))
    }

    fn rows(&self) -> Result<Rows> {
        let mut rows = Rows::new();
        for output in OUTPUTS {
            for line in fs::read_to_string(self.file(output))?.lines() {
                let row: Value = serde_json::from_str(line)?;
                let [key, text] = ["key", "text"].map(|name| row[name].as_str().unwrap_or_default().to_owned());
                rows.entry((output.to_owned(), key)).or_default().push(text);
            }
        }
        Ok(rows)
    }
}
