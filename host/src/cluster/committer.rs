//! Joins the cluster, and recovers and commits the shards that this node has.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

use super::holdings::shards_in;
use super::member::{Member, Membership};
use super::node::Context;
use super::versions::give_way;
use crate::commit::{Commit, Committer, Restoring};
use crate::kafka::SourceOptions;
use crate::kafka::cluster::{Founding, Seats, ShardWriter};
use crate::model::{ShardId, Timestamp, Transient};
use crate::runtime::{Manifest, PartitionReading, Reading, Reassigned, open_source};
use crate::state::Changes;

const LOOK_EVERY: Duration = Duration::from_millis(25);

pub(super) struct NodeCommitter {
    node: Arc<Context>,
    founding: Founding,
    /// Lasts from a recovery to the next failure. A node with no shards has none.
    writer: Option<ShardWriter>,
    seats: Seats,
    membership: Option<Membership>,
}

impl NodeCommitter {
    pub fn new(node: Arc<Context>) -> Result<Self> {
        let founding = Founding::new(&node.plan, node.routes.clone(), node.store.clone(), node.log.clone())?;
        Ok(Self { node, founding, writer: None, seats: Seats::new(), membership: None })
    }

    fn join(&mut self) -> Result<Arc<Member>> {
        if self.membership.is_none() {
            let (charter, shard_log) = self.founding.join(&|| first_rows(&self.node)).inspect_err(yield_to_rivals)?;
            let membership = self.membership.insert(Membership::begin(self.node.clone(), charter, shard_log)?);
            *self.node.member.lock() = Arc::downgrade(&membership.member);
        }
        self.member()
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

/// Fixes where every partition starts, so that `start = "latest"` means one place to all routers.
fn first_rows(node: &Context) -> Result<Changes> {
    let (mut reading, mut rows) = (Reading::load(&*node.store)?, Changes::default());
    match Manifest::load(&*node.store)? {
        Some(manifest) => manifest.admit(&node.plan)?,
        None => Manifest::of(&node.plan).save(&mut rows),
    }
    let mut source = open_source(&node.plan, &reading.positions().collect(), SourceOptions::default(), &node.log)?;
    for mut partition in source.discover()? {
        let (id, position) = (partition.id(), partition.position()?);
        if reading.partitions.iter().all(|known| known.id != id) {
            reading.partitions.push(PartitionReading { id, position, largest: Timestamp::MIN });
        }
    }
    reading.save(&mut rows);
    Ok(rows)
}

/// Waits until some shards are ready, or the group has none for this node. They are then in use.
fn await_shards(member: &Member, restoring: Restoring<'_>) -> Result<Seats> {
    loop {
        member.check()?;
        let mut holdings = member.holdings.lock();
        let sorted = member.shards.seats()?.map(|seats| holdings.sort(seats));
        if let Some((ready, _)) = sorted.filter(|(ready, coming)| !ready.is_empty() || coming.is_empty()) {
            holdings.in_use.clone_from(&ready);
            return Ok(ready);
        }
        let (done, total) = holdings.progress;
        drop(holdings);
        ensure!(restoring(done, total), Transient("the restore was interrupted".into()));
        thread::sleep(LOOK_EVERY);
    }
}

impl Committer for NodeCommitter {
    fn peek(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.founding.whole().peek(key)
    }

    fn recover(&mut self, restoring: Restoring<'_>) -> Result<()> {
        self.writer = None;
        let member = self.join()?;
        member.holdings.lock().in_use.clear();
        member.failure.lock().take();
        self.seats = await_shards(&member, restoring)?;
        let shards = shards_in(&self.seats);
        self.writer = (!shards.is_empty()).then(|| member.shard_log.open(&shards, restoring)).transpose()?;
        // After the writer, so that a process which claims the job later fences it; and after the
        // restore, so that the version is no older than the state.
        member.settle(&mut |committed| self.node.programs.recover(committed)).map(drop)
    }

    fn commit(&mut self, commit: Commit) -> Result<()> {
        let member = self.member()?;
        if commit.positions.is_empty() {
            // Rows without shards' work are a change of version, which the next recovery settles.
            ensure!(commit.changes.iter().all(Changes::is_empty), Reassigned);
            return Ok(());
        }
        let mut writer = self.writer.take().ok_or(Reassigned)?;
        let offsets: Vec<_> = commit.positions.iter().map(|(of, at)| (ShardId(of.number as u16), at.offset)).collect();
        let proof = || Ok(member.shards.proof_of(&self.seats).ok_or(Reassigned)?);
        let outcome = proof().and_then(|_| member.shard_log.commit(&mut writer, &commit, &offsets, proof));
        outcome.or_else(|error| member.check_holds(&self.seats).and(Err(error)))?;
        self.writer = Some(writer);
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        self.member()?.check_holds(&self.seats)
    }

    /// Only for a first state, which another node may have loaded by now.
    fn replace(&mut self, rows: &mut dyn Iterator<Item = Result<Changes>>) -> Result<()> {
        ensure!(self.membership.is_none(), "a cluster's state cannot be replaced while it runs");
        match self.peek(&Manifest::key())? {
            Some(_) => Ok(()),
            None => self.founding.whole().replace(rows).inspect_err(yield_to_rivals),
        }
    }
}
