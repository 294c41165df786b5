//! A node's warm copy of the shards that it does not run. It asks for shards only once that has caught up.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::member::Member;
use super::ticker::Ticker;
use crate::kafka::cluster::Follower;
use crate::model::{ShardId, TimeDomain, Timestamp};
use crate::shard::ShardProgress;
use crate::state::{StageRows, standby};

const PRUNE_EVERY: Duration = Duration::from_secs(5);
/// By then every running node has been heard of.
const REPORTS_TAKE: Duration = Duration::from_millis(1500);

pub(super) struct Standby<'a> {
    member: &'a Member,
    following: Option<(Vec<ShardId>, Follower)>,
    prune: Ticker,
    /// The stages and shards whose timer indexes are yet to be pruned in this round.
    unpruned: Vec<(usize, ShardId)>,
    began: Instant,
}

impl<'a> Standby<'a> {
    pub fn new(member: &'a Member) -> Self {
        Self { member, following: None, prune: Ticker::every(PRUNE_EVERY), unpruned: Vec::new(), began: Instant::now() }
    }

    /// Does a little of the work of following just these shards, and says whether more waits.
    pub fn follow(&mut self, shards: Vec<ShardId>) -> Result<bool> {
        let log = &self.member.shard_log;
        if self.following.as_ref().is_some_and(|(followed, follower)| *followed != shards || follower.has_expired()) {
            self.stop()?;
        }
        if self.following.is_none() && !shards.is_empty() {
            self.following = Some((shards.clone(), log.follow(&shards)?));
        }
        let Some((_, follower)) = &mut self.following else { return Ok(false) };
        let (has_more, (done, total)) = (follower.advance(log)?, follower.progress());
        if self.unpruned.is_empty() && done == total && self.prune.is_due() {
            let stages = 0..self.member.graph.stages.len();
            self.unpruned = stages.flat_map(|stage| shards.iter().map(move |shard| (stage, *shard))).collect();
        }
        let mut owned_shards = self.member.owned_shards.lock();
        (owned_shards.progress, owned_shards.warm) = ((done, total), if done == total { shards } else { Vec::new() });
        drop(owned_shards);
        self.prune_some().map(|()| has_more || !self.unpruned.is_empty())
    }

    fn prune_some(&mut self) -> Result<()> {
        let Some(&(stage, shard)) = self.unpruned.last() else { return Ok(()) };
        let (node, name) = (&self.member.node, &self.member.graph.stages[stage].name);
        let store = &*StageRows(name).within(&node.spec().store, node.plan.shards);
        let watermark = ShardProgress::load(store, shard)?.watermark;
        if !standby::prune_index(store, shard, TimeDomain::EventTime, watermark)?
            && !standby::prune_index(store, shard, TimeDomain::ProcessingTime, Timestamp::now())?
        {
            self.unpruned.pop();
        }
        Ok(())
    }

    /// Leaves all that it has read in the store.
    pub fn stop(&mut self) -> Result<()> {
        self.unpruned.clear();
        self.member.owned_shards.lock().warm.clear();
        self.following.take().map_or(Ok(()), |(_, mut follower)| follower.write(&self.member.shard_log))
    }

    /// Whether the job is better off if this node takes shards now. With no other to run them, each restores only its own.
    pub fn is_fit_for_work(&self) -> bool {
        self.following
            .as_ref()
            .is_none_or(|(_, follower)| matches!(follower.progress(), (done, total) if done == total))
            || self.began.elapsed() > REPORTS_TAKE && !self.member.gossip.reports.lock().any_runs_shards()
    }
}
