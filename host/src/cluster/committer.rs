//! Joins the cluster, and recovers and commits the shards that this node has.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::member::{Member, Membership};
use super::node::Context;
use super::owned_shards::shards_in;
use super::starts::fix_all_starts;
use super::versions::give_way;
use crate::commit::{Commit, Committer, Restoring};
use crate::kafka::cluster::{Assignment, ClusterJoiner, ShardWriter};
use crate::model::{ShardId, Transient};
use crate::runtime::{Manifest, Reassigned, ShuffleProgress, StoredShape};
use crate::state::Changes;
use crate::state::layout::RowKey;

const LOOK_EVERY: Duration = Duration::from_millis(25);

pub(super) struct NodeCommitter {
    node: Arc<Context>,
    joiner: ClusterJoiner,
    /// Lasts from a recovery to the next failure. A node with no shards has none.
    writer: Option<ShardWriter>,
    assignment: Assignment,
    membership: Option<Membership>,
    has_ever_joined: bool,
    left_paused: bool,
}

impl NodeCommitter {
    pub fn new(node: Arc<Context>) -> Result<Self> {
        let joiner =
            ClusterJoiner::new(&node.plan, node.routes.clone(), node.spec().store.clone(), node.spec().log.clone())?;
        Ok(Self {
            node,
            joiner,
            writer: None,
            assignment: Assignment::new(),
            membership: None,
            has_ever_joined: false,
            left_paused: false,
        })
    }

    fn join(&mut self) -> Result<Arc<Member>> {
        if self.membership.is_none() {
            let (control_log, shard_log) = self.joiner.join(&|| first_rows(&self.node)).inspect_err(yield_to_rivals)?;
            prepare_links(&self.node, true)?;
            let membership =
                Membership::begin(self.node.clone(), control_log, shard_log).inspect_err(yield_to_rivals)?;
            let membership = self.membership.insert(membership);
            self.has_ever_joined = true;
            *self.node.member.lock() = Arc::downgrade(&membership.member);
        }
        self.member()
    }

    fn leave(&mut self) {
        self.left_paused |= self.member().is_ok_and(|member| member.is_paused());
        *self.node.member.lock() = Weak::new();
        self.membership = None;
    }

    fn must_rejoin(&self) -> bool {
        self.member().is_ok_and(|member| member.must_rejoin())
    }

    fn recover_shards(&mut self, restoring: Restoring<'_>) -> Result<()> {
        let member = self.join()?;
        if self.left_paused {
            member.carry_pause_over()?;
            self.left_paused = false;
        }
        member.owned_shards.lock().in_use.clear();
        member.failure.lock().take();
        self.assignment = await_shards(&member, restoring)?;
        let shards = shards_in(&self.assignment);
        self.writer = (!shards.is_empty()).then(|| member.shard_log.open(&shards, restoring)).transpose()?;
        // After the writer, so that a process which claims the job later fences it; and after the
        // restore, so that the version is no older than the state.
        member.settle()?;
        member.forget_other_bounds()?;
        member.obey_pause()
    }

    fn member(&self) -> Result<Arc<Member>> {
        Ok(self.membership.as_ref().context("the node has not joined its cluster")?.member.clone())
    }
}

/// Nodes that start together take the lock from each other.
fn yield_to_rivals(error: &anyhow::Error) {
    if Transient::explains(error) {
        give_way();
    }
}

fn prepare_links(node: &Context, is_in_term: bool) -> Result<()> {
    let stored = Manifest::load(&*node.spec().store)?;
    if !Manifest::graph(&node.plan, stored.as_ref()).has_links() {
        return Ok(());
    }
    node.brokers.prepare_links(node.plan.shards, is_in_term && stored.is_some_and(|stored| !stored.stages.is_empty()))
}

fn first_rows(node: &Context) -> Result<Changes> {
    let mut rows = StoredShape::load(&*node.spec().store)?.update(&node.plan)?;
    prepare_links(node, false)?;
    fix_all_starts(node, &mut rows)?;
    Ok(rows)
}

/// Waits until some shards are ready, or the group has none for this node. They are then in use.
fn await_shards(member: &Member, restoring: Restoring<'_>) -> Result<Assignment> {
    loop {
        member.check()?;
        let mut owned_shards = member.owned_shards.lock();
        let sorted = member.shards.assignment()?.map(|assignment| owned_shards.sort(assignment));
        if let Some((ready, _)) = sorted.filter(|(ready, coming)| !ready.is_empty() || coming.is_empty()) {
            owned_shards.in_use.clone_from(&ready);
            return Ok(ready);
        }
        let (done, total) = owned_shards.progress;
        drop(owned_shards);
        ensure!(restoring(done, total), Transient("the restore was interrupted".into()));
        thread::sleep(LOOK_EVERY);
    }
}

impl Committer for NodeCommitter {
    fn peek(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.joiner.whole().peek(key)
    }

    fn recover(&mut self, restoring: Restoring<'_>) -> Result<()> {
        self.writer = None;
        if self.must_rejoin() {
            self.leave();
        }
        self.recover_shards(restoring).map_err(|error| if self.must_rejoin() { Reassigned.into() } else { error })
    }

    fn commit(&mut self, commit: Commit) -> Result<()> {
        let member = self.member()?;
        let mut offsets: Vec<_> =
            commit.positions.iter().map(|(of, at)| (ShardId(of.number as u16), at.offset)).collect();
        if offsets.is_empty() {
            let Some((first, _)) = commit.changes.iter().flat_map(Changes::iter).next() else { return Ok(()) };
            let shard = RowKey::parse(first)?.shard;
            // Control rows without shards' work are a change of version, which the next recovery settles.
            ensure!(shard != ShardId::CONTROL, Reassigned);
            // A removed stage's rows are being deleted. Only a commit with an offset is fenced.
            offsets.push((shard, ShuffleProgress::load(&*self.node.spec().store, shard)?.map_or(0, |own| own.offset)));
        }
        let mut writer = self.writer.take().ok_or(Reassigned)?;
        let proof = || Ok(member.shards.proof_of(&self.assignment).ok_or(Reassigned)?);
        let outcome = proof().and_then(|_| member.shard_log.commit(&mut writer, &commit, &offsets, proof));
        outcome.or_else(|error| member.check_holds(&self.assignment).and(Err(error)))?;
        self.writer = Some(writer);
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        self.writer.iter().for_each(ShardWriter::maintain);
        self.member()?.check_holds(&self.assignment)
    }

    fn is_throttled(&self) -> bool {
        self.writer.as_ref().is_some_and(ShardWriter::is_throttled)
    }

    /// This ends the term, so every other node joins again.
    fn replace(&mut self, rows: &mut dyn Iterator<Item = Result<Changes>>) -> Result<()> {
        // Another node may have loaded the first state by now.
        if !self.has_ever_joined && self.peek(&Manifest::key())?.is_some() {
            return Ok(());
        }
        self.writer = None;
        self.leave();
        self.joiner.whole().replace(rows).inspect_err(yield_to_rivals)
    }
}
