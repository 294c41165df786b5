//! One stage's input for a diff: the job's reader and its earlier stages, as one shard each on one thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Range;
use crate::deploy::Version;
use crate::job::{OnEnd, OnError, Origin, Plan, Start};
use crate::kafka::SourceOptions;
use crate::model::{Batch, Log, ShardId, Timestamp};
use crate::runtime::{
    Delivery, LinkRows, LinkWriter, Manifest, ReadStatus, RoundMerger, SourceProgress, SourceReader, StageItems, steps,
};
use crate::shard::{Rule, Shard, TimedRows};
use crate::state::{StageRows, Store};

const ROUND_MESSAGES: usize = 4096;
const WAIT_FOR_INPUT: Duration = Duration::from_millis(2);
const ONLY: ShardId = ShardId(0);

pub(super) struct StageFeed {
    reader: SourceReader,
    merger: RoundMerger,
    /// All of the graph before the stage that is fed.
    earlier: Vec<EarlierStage>,
    store: Arc<dyn Store>,
    cache_bytes: usize,
    pub messages: u64,
    /// Records that could not be read, or that an earlier stage failed on.
    pub unreadable: usize,
    pub ended: bool,
}

struct EarlierStage {
    shard: Shard,
    rule: Box<dyn Rule>,
    links: LinkWriter,
    store: Arc<dyn Store>,
}

impl StageFeed {
    /// Feeds the stage after those that run `versions`.
    pub fn open(job: &Plan, versions: &[Arc<Version>], range: Range, store: Arc<dyn Store>, log: &Log) -> Result<Self> {
        let (on_end, on_error) = (OnEnd::Flush, OnError::DeadLetter);
        let mut plan = Plan { shards: 1, cluster: false, on_end, on_error, advance_when_idle: false, ..job.clone() };
        for input in &mut plan.inputs {
            if let Origin::Topic(topic) = &mut input.origin {
                (topic.start, topic.stop_at_end) = (range.from.map_or(Start::Earliest, Start::At), true);
            }
        }
        let graph = Arc::new(Manifest::graph(&Arc::new(plan), None));
        let fed = graph.rules().nth(versions.len()).map_or(0, |(index, _)| index);
        let earlier = |index: usize| {
            let stage = &graph.stages[index];
            let (store, links) = (StageRows(&stage.name).within(&store, 1), LinkWriter::new(&graph, index)?);
            let rule = graph.implied_rule(index).unwrap_or_else(|| versions[stage.owner].rule(&stage.plan));
            Ok(EarlierStage { shard: Shard::recover(ONLY, store.clone(), graph.settings(index))?, rule, links, store })
        };
        let options = SourceOptions { stop_at: range.to, ..SourceOptions::default() };
        Ok(Self {
            earlier: (0..fed).map(earlier).collect::<Result<_>>()?,
            reader: SourceReader::open(&graph, SourceProgress::default(), options, steps::in_process, &store, log)?,
            merger: RoundMerger::new(&graph, &store)?,
            cache_bytes: job.memory_bytes / 8 / (fed + 1),
            store,
            messages: 0,
            unreadable: 0,
            ended: false,
        })
    }

    pub fn read(&mut self, now: Timestamp) -> Result<Vec<Batch>> {
        let (round, status) = self.reader.read_round(ROUND_MESSAGES, now)?;
        if let Some(outage) = self.reader.outage() {
            bail!(outage);
        }
        match round {
            Some(round) => self.merger.add_round(round),
            None => std::thread::sleep(WAIT_FOR_INPUT),
        }
        let read = self.reader.checkpoint()?;
        self.store.write(&[&read.changes], false)?;
        self.reader.committed(read.epoch, self.cache_bytes);
        self.messages += read.messages;
        self.unreadable += read.unreadable.len();
        self.ended = status == ReadStatus::EndOfInput;

        let (mut fed, mut ready) = (Vec::new(), VecDeque::from(self.merger.deliveries(None)?));
        while let Some(Delivery { stage, batches, ends_round }) = ready.pop_front() {
            let mut items = Vec::new();
            if let Some(earlier) = self.earlier.get_mut(stage) {
                let failures;
                (items, failures) = earlier.run(batches, now, self.cache_bytes)?;
                self.unreadable += failures;
            } else if stage == self.earlier.len() {
                fed.extend(batches);
            }
            self.merger.add_rows(LinkRows { from: (stage, ONLY), items, ends_round });
            ready.extend(self.merger.deliveries(None)?);
        }
        Ok(fed)
    }
}

impl EarlierStage {
    /// Gives the rows for later stages, and the number of dead letters.
    fn run(&mut self, batches: Vec<Batch>, now: Timestamp, cache_bytes: usize) -> Result<(Vec<StageItems>, usize)> {
        batches.into_iter().for_each(|batch| self.shard.push(batch));
        self.shard.run(&mut *self.rule, now, &mut |_| false)?;
        let TimedRows { outputs, times, .. } = self.shard.take_rows();
        let (items, checkpoint) = (self.links.write(outputs.iter().zip(&times))?, self.shard.checkpoint());
        self.store.write(&[&checkpoint.changes], false)?;
        self.shard.state().written(checkpoint.epoch);
        self.shard.state().shrink_to(cache_bytes);
        self.links.published = Default::default();
        Ok((items, checkpoint.dead_letters.len() + self.links.dead_letters.drain(..).count()))
    }
}
