//! Takes a job through random steps, in any order that its threads could take them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use super::fakes::{FakeSource, FlakyStore};
use super::rule::OnShard;
use super::scenario::{Rows, Scenario};
use crate::commit::{Commit, Committer, Routes};
use crate::files::{FileCommitter, FileOutputs};
use crate::job::Plan;
use crate::model::{DEAD_LETTER, LATE, Log, MAIN, ShardId, Timestamp};
use crate::runtime::{Cut, Ledger, Manifest, Reader, Reading, Supply};
use crate::savepoint::{Reason, Savepoint, Shelf};
use crate::shard::{Progress, Settings, Shard, Slice};
use crate::state::{Changes, Store, Totals, inspect};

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

pub struct Outcome {
    pub rows: Rows,
    pub crashes: Vec<Crash>,
}

/// What survives a crash.
struct World<'a> {
    scenario: &'a Scenario,
    plan: Arc<Plan>,
    store: Arc<FlakyStore>,
    folder: &'a Path,
    random: Rng,
    now: Timestamp,
}

/// What does not.
struct Process {
    committer: FileCommitter,
    reader: Reader,
    shards: Vec<Shard>,
    ledger: Ledger,
    input_ended: bool,
}

pub fn simulate(scenario: &Scenario) -> Result<Outcome> {
    let (folder, mut random) = (tempfile::tempdir()?, Rng::with_seed(!scenario.seed));
    let plan = Arc::new(scenario.plan(random.u16(1..5)));
    let mut world = World { scenario, plan, store: Arc::default(), folder: folder.path(), random, now: Timestamp(0) };
    let mut crashes = Vec::new();
    while let Some(crash) = world.live_once()? {
        crashes.push(crash);
        if crash == Crash::Rescaled {
            world.rescale()?;
        }
    }
    world.check_totals()?;
    Ok(Outcome { rows: world.rows()?, crashes })
}

impl World<'_> {
    fn committer(&self) -> FileCommitter {
        let (routes, names) = (Routes::new(&self.plan, Some(self.folder.into())), OUTPUTS.map(str::to_owned).into());
        let outputs = FileOutputs::new(routes, names, self.store.clone(), false, Log::default());
        FileCommitter::new(outputs, self.store.clone(), false)
    }

    fn recover(&mut self) -> Result<Process> {
        let (mut committer, mut manifest) = (self.committer(), Changes::default());
        committer.recover(&mut |_, _| true)?;
        Manifest::of(&self.plan).save(&mut manifest);
        committer.commit(Commit { changes: vec![manifest], ..Commit::default() })?;
        let reading = Reading::load(&*self.store)?;
        let source = Box::new(FakeSource::new(self.scenario, &reading, &mut self.random));
        let shard = |id| Shard::recover(ShardId(id), self.store.clone(), Settings::of(&self.plan));
        Ok(Process {
            committer,
            reader: Reader::new(self.plan.clone(), reading, source, self.store.clone(), Log::default()),
            shards: (0..self.plan.shards).map(shard).collect::<Result<_>>()?,
            ledger: Ledger::new(&self.plan, &*self.store)?,
            input_ended: false,
        })
    }

    /// Runs until a crash, or to the end.
    fn live_once(&mut self) -> Result<Option<Crash>> {
        let mut process = self.recover()?;
        loop {
            let crash = self
                .random
                .choice(Crash::ALL)
                .filter(|crash| self.random.u8(..if *crash == Crash::Rescaled { 16 } else { 3 }) == 0);
            self.work(&mut process)?;
            if matches!(crash, Some(Crash::BetweenCommits | Crash::Rescaled)) {
                return Ok(crash);
            }
            let (cut, is_last) = self.barrier(&mut process)?;
            self.work(&mut process)?;
            if crash == Some(Crash::AfterTheBarrier) {
                return Ok(crash);
            }
            let (commit, receipt) = process.ledger.assemble(cut, self.now)?;
            if matches!(crash, Some(Crash::WhileWritingFiles | Crash::BeforeWritingTheStore)) {
                self.fail_commit(&mut process, commit, crash == Some(Crash::WhileWritingFiles))?;
                return Ok(crash);
            }
            process.committer.commit(commit)?;
            self.work(&mut process)?;
            if crash.is_some() || is_last {
                return Ok(crash);
            }
            process.reader.committed(receipt.reader_epoch, 0);
            for (shard, committed) in process.shards.iter_mut().zip(&receipt.shards) {
                shard.state().written(committed.epoch);
                shard.state().shrink_to(*self.random.choice(&[0, 2000, usize::MAX]).unwrap());
            }
        }
    }

    fn work(&mut self, process: &mut Process) -> Result<()> {
        for _ in 0..self.random.u8(..6) {
            self.now.0 += self.random.i64(0..1000);
            if self.random.u8(..3) == 0 {
                let (batches, supply) = process.reader.read_round(self.random.usize(1..20), self.now)?;
                process.shards.iter_mut().zip(batches).for_each(|(shard, batch)| shard.push(batch));
                process.input_ended |= supply == Supply::Ended;
            } else {
                let index = self.random.usize(..process.shards.len());
                self.run_slice(&mut process.shards[index])?;
            }
        }
        Ok(())
    }

    fn run_slice(&mut self, shard: &mut Shard) -> Result<Slice> {
        let rarity = self.random.u8(2..60);
        shard.run(&mut OnShard, self.now, &mut |_| self.random.u8(..rarity) == 0)
    }

    /// Also says whether the cut leaves nothing to do.
    fn barrier(&mut self, process: &mut Process) -> Result<(Cut, bool)> {
        let (reader, mut shards, mut is_last) = (process.reader.checkpoint()?, Vec::new(), process.input_ended);
        for shard in &mut process.shards {
            is_last &= self.run_slice(shard)? == Slice::Finished;
            shards.push(shard.checkpoint());
        }
        Ok((Cut { reader, shards, control: Changes::default(), version: String::new() }, is_last))
    }

    fn fail_commit(&mut self, process: &mut Process, commit: Commit, tear_files: bool) -> Result<()> {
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
        let shelf = Shelf { location: self.folder.display().to_string(), job: "job".to_owned(), keep: None };
        let savepoint = Savepoint::open(&shelf.take(self.store.clone(), Reason::Manual)?.finish()?.location)?;
        self.plan = Arc::new(self.scenario.plan(self.random.u16(1..5)));
        let replacement = savepoint.replacement(&self.plan, None, Changes::default())?;
        self.committer().replace(&mut (replacement.rows)()?)
    }

    /// The running totals, which decide whether the cache holds every key, must match the rows.
    fn check_totals(&self) -> Result<()> {
        let mut kept = Totals::default();
        for shard in 0..self.plan.shards {
            kept.add(&Progress::load(&*self.store, ShardId(shard))?.totals);
        }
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
