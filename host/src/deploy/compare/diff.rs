//! Runs two versions over a job's input, from no state, and touches nothing of the job itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::Comparison;
use super::matcher::RowMatcher;
use super::pair::{ComparedRule, ShardPair};
use crate::deploy::Version;
use crate::job::{OnEnd, Origin, Plan, Start};
use crate::kafka::SourceOptions;
use crate::model::{Batch, Log, ShardId, Timestamp};
use crate::runtime::{ReadStatus, ShardInput, SourceProgress, SourceReader, steps};
use crate::state::Store;

const ROUND_MESSAGES: usize = 4096;
const WAIT_FOR_INPUT: Duration = Duration::from_millis(2);

/// The part of each topic to read, by Kafka's timestamps: from its start to its present end, unless given.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

/// After the last record, every timer fires. `new_store` gives an empty store, and `progress` is
/// told how many messages have been read.
pub fn diff(
    plan: &Plan,
    [old, new]: [&Version; 2],
    range: Range,
    new_store: &mut dyn FnMut() -> Result<Arc<dyn Store>>,
    log: &Log,
    progress: &mut dyn FnMut(u64),
) -> Result<Comparison> {
    let mut input = DiffInput::open(plan, range, new_store()?, log)?;
    let mut pair = ShardPair::new(plan, ShardId(0), [new_store()?, new_store()?], plan.memory_bytes / 4)?;
    let mut rules = [ComparedRule::new(plan, old)?, ComparedRule::new(plan, new)?];
    let mut matcher = RowMatcher::new(&old.label, &new.label);
    while !input.ended {
        let now = Timestamp::now();
        input.read(now)?.into_iter().for_each(|batch| pair.push(batch));
        let mut finished = false;
        while !finished {
            let turn = pair.take_turns(&mut rules, now, &|| false)?;
            matcher.add(turn.works);
            finished = turn.finished;
        }
        progress(input.messages);
    }
    if input.unreadable > 0 {
        log.warn(format!(
            "{} of {} records could not be read, and reached neither version",
            input.unreadable, input.messages
        ));
    }
    Ok(matcher.report())
}

/// The job's input, for a single shard.
struct DiffInput {
    reader: SourceReader,
    /// The reader's own state.
    store: Arc<dyn Store>,
    cache_bytes: usize,
    messages: u64,
    unreadable: usize,
    ended: bool,
}

impl DiffInput {
    fn open(plan: &Plan, range: Range, store: Arc<dyn Store>, log: &Log) -> Result<Self> {
        let mut plan = Plan { shards: 1, on_end: OnEnd::Flush, advance_when_idle: false, ..plan.clone() };
        for input in &mut plan.inputs {
            if let Origin::Topic(topic) = &mut input.origin {
                (topic.start, topic.stop_at_end) = (range.from.map_or(Start::Earliest, Start::At), true);
            }
        }
        let options = SourceOptions { stop_at: range.to, ..SourceOptions::default() };
        let (cache_bytes, plan) = (plan.memory_bytes / 8, Arc::new(plan));
        let reader = SourceReader::open(&plan, SourceProgress::default(), options, steps::in_process, &store, log)?;
        Ok(Self { reader, store, cache_bytes, messages: 0, unreadable: 0, ended: false })
    }

    fn read(&mut self, now: Timestamp) -> Result<Vec<Batch>> {
        let (batches, status) = self.reader.read_round(ROUND_MESSAGES, now)?;
        if let Some(outage) = self.reader.outage() {
            bail!(outage);
        }
        if batches.is_empty() {
            std::thread::sleep(WAIT_FOR_INPUT);
        }
        let read = self.reader.checkpoint()?;
        self.store.write(&[&read.changes], false)?;
        self.reader.committed(read.epoch, self.cache_bytes);
        self.messages += read.messages;
        self.unreadable += read.unreadable.len();
        self.ended = status == ReadStatus::EndOfInput;
        Ok(batches)
    }
}
