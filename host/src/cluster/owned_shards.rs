//! Which shards this node has. New ones are restored in the background, while the others run on.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::member::Member;
use super::standby::Standby;
use super::ticker::Ticker;
use crate::kafka::cluster::{Assignment, Queue};
use crate::model::ShardId;
use crate::runtime::{LinkProgress, ShuffleProgress};

const LOOK_EVERY: Duration = Duration::from_millis(25);
const TRIM_EVERY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct OwnedShards {
    /// Each counts only while its epoch lasts.
    restored: Assignment,
    /// The committer may still write these to the store, even if they have been lost.
    pub in_use: Assignment,
    /// How many records have been restored in the background, and of how many.
    pub progress: (u64, u64),
    /// Other nodes' shards whose copy here has caught up.
    pub warm: Vec<ShardId>,
    /// The node has asked its group for shards.
    has_entered: bool,
}

pub(super) fn shards_in(assignment: &Assignment) -> Vec<ShardId> {
    assignment.keys().map(|(_, number)| ShardId(*number as u16)).collect()
}

impl OwnedShards {
    /// Divides the partitions into those that are ready and those that are not.
    pub fn sort(&self, assignment: Assignment) -> (Assignment, Assignment) {
        assignment.into_iter().partition(|(partition, epoch)| self.restored.get(partition) == Some(epoch))
    }
}

/// Restores each shard that comes and follows the others, until the node stops.
pub(super) fn restore(member: &Member) -> Result<()> {
    let (plan, mut standby) = (&member.node.plan, Standby::new(member));
    while member.goes_on() {
        let (owned_shards, assignment) = (member.owned_shards.lock(), member.shards.assignment()?.unwrap_or_default());
        let (own, in_use) = (shards_in(&assignment), shards_in(&owned_shards.in_use));
        let (_, mut new) = owned_shards.sort(assignment);
        new.retain(|partition, _| !owned_shards.in_use.contains_key(partition));
        drop(owned_shards);
        if new.is_empty() {
            let is_followed = |shard: &ShardId| plan.standby && !own.contains(shard) && !in_use.contains(shard);
            let has_more = standby.follow(ShardId::all(plan.shards).filter(is_followed).collect())?;
            if standby.is_fit_for_work() && !std::mem::replace(&mut member.owned_shards.lock().has_entered, true) {
                member.shards.enter();
            }
            thread::sleep(if has_more { Duration::ZERO } else { LOOK_EVERY });
            continue;
        }
        standby.stop()?;
        let (shards, wanted) = (shards_in(&new), || member.goes_on() && member.shards.proof_of(&new).is_some());
        let outcome = member.shard_log.take_on(&shards, &mut |done, total| {
            member.owned_shards.lock().progress = (done, total);
            wanted()
        });
        match outcome {
            Ok(records) => {
                let numbers: Vec<_> = shards.iter().map(|shard| shard.0).collect();
                member.node.spec().log.info(format!("took on shards {numbers:?}, after {records} changelog records"));
                member.owned_shards.lock().restored.extend(new);
            }
            Err(error) if wanted() => return Err(error),
            Err(_) => {}
        }
    }
    standby.stop()
}

/// Deletes from the shuffle and the links what this node's shards have committed, until the node stops.
pub(super) fn trim(member: &Member) -> Result<()> {
    let (mut trimmed, mut seen, mut ticker) = (BTreeMap::new(), BTreeMap::new(), Ticker::every(TRIM_EVERY));
    while member.goes_on() {
        thread::sleep(4 * LOOK_EVERY);
        if !ticker.is_due() {
            continue;
        }
        let store = &*member.node.spec().store;
        for queue in [Queue::Shuffle, Queue::Links] {
            let mut cuts = Vec::new();
            for shard in shards_in(&member.ready()?) {
                let offset = match queue {
                    Queue::Shuffle => ShuffleProgress::load(store, shard)?.map(|progress| progress.offset),
                    // One turn late, since a savepoint that is being taken reads the links too.
                    Queue::Links => {
                        LinkProgress::load(store, shard)?.and_then(|progress| seen.insert(shard, progress.offset))
                    }
                };
                let is_new = |offset: &u64| trimmed.insert((queue, shard), *offset) != Some(*offset);
                cuts.extend(offset.filter(is_new).map(|at| (shard, at)));
            }
            if !cuts.is_empty() {
                member.node.brokers.trim(queue, &cuts)?;
            }
        }
    }
    Ok(())
}
