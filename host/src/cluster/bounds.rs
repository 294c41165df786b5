//! `stop-at-end` in a cluster. The first node of a run fixes the ends for all, and the run is finished once every shard
//! has done all that the records before them cause.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::node::Context;
use crate::job::{Origin, Plan};
use crate::kafka::cluster::ControlLog;
use crate::model::wire::Damaged;
use crate::model::{InputId, PartitionId, ShardId};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction};

const KIND: u8 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Bounds {
    term: u64,
    /// Random. A start after a run has finished begins another, with new ends.
    pub run: u64,
    is_finished: bool,
    pub ends: BTreeMap<PartitionId, u64>,
}

pub(super) fn is_bounded(plan: &Plan, input: InputId) -> bool {
    matches!(&plan.inputs[input.index()].origin, Origin::Topic(origin) if origin.stop_at_end)
}

/// Each shape has its own, since a node joins before it learns that its job file is outdated.
fn key(plan: &Plan) -> Vec<u8> {
    layout::row_key(ShardId::CONTROL, Table::ClusterOrder, &[&[KIND], plan.definition.digest.as_bytes()].concat())
}

impl Bounds {
    /// The stored row, and what it says.
    fn load(node: &Context) -> Result<(Option<Vec<u8>>, Option<Self>)> {
        let row = node.spec().store.get(&key(&node.plan))?;
        let bounds = row.as_deref().map(postcard::from_bytes).transpose().map_err(|_| Damaged)?;
        Ok((row, bounds))
    }

    fn replace(&self, node: &Context, stored: Option<Vec<u8>>, control_log: &mut ControlLog) -> Result<()> {
        let mut row = Changes::default();
        row.put(&key(&node.plan), &postcard::to_stdvec(self)?);
        control_log.commit_if(&[(key(&node.plan), stored)], &row)
    }

    /// Those of the run that is under way, or else of a new one. A job whose inputs do not stop has none.
    pub fn agree(node: &Context, control_log: &mut ControlLog) -> Result<Option<Self>> {
        let topics = Vec::from_iter(node.plan.named_topics().filter(|(first, _)| is_bounded(&node.plan, first.input)));
        let (term, (stored, bounds)) = (control_log.term, Self::load(node)?);
        let under_way = bounds.filter(|bounds| bounds.term == term && !bounds.is_finished);
        if topics.is_empty() || under_way.is_some() {
            return Ok(under_way);
        }
        let mut ends = BTreeMap::new();
        for (first, topic) in topics {
            ends.extend(
                (first.number..).map(|number| PartitionId { number, ..first }).zip(control_log.ends_of(topic)?),
            );
        }
        Self { term, run: fastrand::u64(..), is_finished: false, ends }.replace(node, stored, control_log)?;
        // Another node may have been first.
        Self::load(node)?.1.context("the control topic lacks the ends of the inputs").map(Some)
    }
}

impl Member {
    /// Says whether the run that this node joined is finished, and records that if it is the one to know.
    pub fn has_run_finished(&self) -> Result<bool> {
        let Some(own) = &self.bounds else { return Ok(false) };
        let (row, stored) = Bounds::load(&self.node)?;
        if stored.is_some_and(|stored| stored.run != own.run || stored.is_finished) {
            return Ok(true);
        }
        let drained = self.gossip.reports.lock().drained(own.run);
        if drained.len() == usize::from(self.node.plan.shards) && self.ready()?.contains_key(&(0, 0)) {
            // A drained shard only does more for a message of the links. So their ends are asked for after the reports.
            let mut control_log = self.control_log.lock();
            let ends = if self.graph.has_links() { control_log.ends_of_links()? } else { Vec::new() };
            if drained.values().zip(ends).all(|(position, end)| *position >= end) {
                Bounds { is_finished: true, ..own.clone() }.replace(&self.node, row, &mut control_log)?;
            }
        }
        Ok(false)
    }

    /// Once this node's shape is known to be the job's: another's run would have old ends if that shape came back.
    pub fn forget_other_bounds(&self) -> Result<()> {
        let (own, mut others) = (key(&self.node.plan), Changes::default());
        let [lower, upper] =
            [KIND, KIND + 1].map(|kind| layout::row_key(ShardId::CONTROL, Table::ClusterOrder, &[kind]));
        self.node.spec().store.scan(&lower, &upper, Direction::Ascending, &mut |key, _| {
            if key != own {
                others.delete(key);
            }
            true
        })?;
        if others.is_empty() { Ok(()) } else { self.commit_on(&[], &others) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::wire::unhex;

    #[test]
    fn the_row_is_pinned() {
        let ends = [(PartitionId { input: InputId(1), number: 2 }, 9)].into();
        let row = postcard::to_stdvec(&Bounds { term: 3, run: 4, is_finished: true, ends }).unwrap();
        assert_eq!(row, unhex("03 04 01 01 0102 09"));
    }
}
