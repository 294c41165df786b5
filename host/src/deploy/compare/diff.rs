//! Runs two versions over a job's input, from no state, and touches nothing of the job itself.

use std::sync::Arc;

use anyhow::Result;

use super::Comparison;
use super::feed::StageFeed;
use super::matcher::RowMatcher;
use super::pair::{ComparedRule, ShardPair};
use crate::deploy::Version;
use crate::job::Plan;
use crate::model::{Log, ShardId, Timestamp};
use crate::state::Store;

/// The part of each topic to read, by Kafka's timestamps: from its start to its present end, unless given.
#[derive(Clone, Copy, Debug)]
pub struct Range {
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

/// Compares versions of the stage that follows those whose versions are `earlier`. After the last record, every
/// timer fires. `new_store` gives an empty store, and `progress` is told how many messages have been read.
pub fn diff(
    (job, earlier): (&Plan, &[Arc<Version>]),
    [old, new]: [&Version; 2],
    range: Range,
    new_store: &mut dyn FnMut() -> Result<Arc<dyn Store>>,
    log: &Log,
    progress: &mut dyn FnMut(u64),
) -> Result<Comparison> {
    let (mut input, plan) = (StageFeed::open(job, earlier, range, new_store()?, log)?, &job.stage_alone(earlier.len()));
    let mut pair = ShardPair::new([plan; 2], ShardId(0), [new_store()?, new_store()?], plan.memory_bytes / 4)?;
    let mut rules = [ComparedRule::new(plan, old)?, ComparedRule::new(plan, new)?];
    let mut matcher = RowMatcher::new(&old.label, &new.label);
    while !input.ended {
        let now = Timestamp::now();
        input.read(now)?.into_iter().try_for_each(|batch| pair.push(batch))?;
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
