//! Setting back a watermark that has run ahead.

use std::sync::Arc;

use anyhow::Result;

use super::handover::Handover;
use super::progress::SourceProgress;
use crate::graph::{Graph, held_back};
use crate::job::{Origin, Plan};
use crate::model::{Batch, Log, ShardId, Timestamp, split_items, wire};
use crate::shard::{Inbox, ShardProgress};
use crate::state::{Changes, StageRows, Store};

/// Says so if the stored watermark is further ahead than any record that the job takes could have brought it.
pub fn warn_if_ahead(plan: &Plan, watermark: Timestamp, log: &Log) {
    let topics = plan.inputs.iter().filter(|input| input.has_watermark && matches!(input.origin, Origin::Topic(_)));
    let furthest = topics.map(|input| input.max_future).max();
    if watermark != Timestamp::MAX && furthest.is_some_and(|span| watermark > Timestamp::now() + span) {
        log.warn(format!(
            "the watermark, {watermark}, is ahead of this host's clock, so new records are late; set it back with \
             `mortise repair JOB --watermark TIME`"
        ));
    }
}

/// The commit after which no partition and no shard is past `at`. Also gives the furthest that any of them was.
pub(super) fn set_back(graph: &Graph, store: &Arc<dyn Store>, at: Timestamp) -> Result<(Changes, Timestamp)> {
    let (mut changes, mut reading) = (Changes::default(), SourceProgress::load(&**store)?);
    let furthest = reading.partitions.iter().map(|partition| partition.largest).fold(reading.watermark, Ord::max);
    reading.watermark = reading.watermark.min(at);
    reading.partitions.iter_mut().for_each(|partition| partition.largest = partition.largest.min(at));
    reading.save(&mut changes);
    Handover::load(&**store)?.no_later_than(at).save(&mut changes);
    // A materializer's time counts rounds.
    for stage in graph.stages.iter().filter(|stage| !stage.is_materializer()) {
        let (rows, ceiling, mut own) = (StageRows(&stage.name), held_back(at, stage.lag), Changes::default());
        let store = rows.within(store, graph.plan.shards);
        for shard in ShardId::all(graph.plan.shards) {
            let (progress, mut inbox) = (ShardProgress::load(&*store, shard)?, Inbox::load(&*store, shard)?);
            ShardProgress { watermark: progress.watermark.min(ceiling), ..progress }.save(shard, &mut own);
            inbox.batches.iter_mut().try_for_each(|batch| hold_back(batch, ceiling))?;
            inbox.save(shard, &mut own);
        }
        own.iter().for_each(|(key, value)| rows.set(key, value, &mut changes));
    }
    Ok((changes, furthest))
}

fn hold_back(batch: &mut Batch, ceiling: Timestamp) -> Result<()> {
    let (mut items, mut steps) = (Vec::new(), Vec::from_iter(batch.steps.iter().map(|step| ceiling.min(*step))));
    for item in split_items(&batch.items) {
        let (watermark, rest) = item?;
        wire::put_time(&mut items, watermark.min(ceiling));
        items.extend_from_slice(rest);
    }
    steps.dedup();
    *batch = Batch { items, steps: steps.into() };
    Ok(())
}
