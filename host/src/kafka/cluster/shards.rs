//! Restoring and committing some of a job's shards, while other nodes have the rest.
//!
//! A commit writes to the changelog of every shard that did anything, and only then offers its proof
//! of membership. So a later owner either finds the proof refused, or finds those records below the
//! changelog's end and waits to learn their fate. This holds also for a commit with only timers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::{Offset, TopicPartitionList};

use crate::commit::{Commit, Restoring};
use crate::kafka::client::{Connection, Isolation, PATIENCE};
use crate::kafka::control::Generation;
use crate::kafka::fragments;
use crate::kafka::outputs::OutputTopics;
use crate::kafka::queries::{self, Bound};
use crate::kafka::replica::Replica;
use crate::kafka::restore::{Changelog, RestoreRange};
use crate::kafka::rows::RowSender;
use crate::kafka::settings::Settings;
use crate::kafka::topics::Admin;
use crate::kafka::writer::Writer;
use crate::model::{Log, Millis, ShardId, Timestamp, Transient};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store};

const FENCED_AT_ONCE: usize = 16;
/// The code that reads rows takes no record without a key.
const LINK_KEY: &[u8] = b"l";
const WIPED_BYTES_AT_ONCE: usize = 4 << 20;

pub struct ShardLog {
    pub(super) settings: Settings,
    pub(super) generation: Generation,
    pub(super) tombstones_last: Millis,
    pub(super) outputs: OutputTopics,
    pub(super) store: Arc<dyn Store>,
    pub(super) log: Log,
}

/// After any error it is dropped.
pub struct ShardWriter {
    writer: Writer,
    outputs: OutputTopics,
    replicas: BTreeMap<ShardId, Replica>,
}

impl ShardWriter {
    /// Must be called now and then.
    pub fn maintain(&self) {
        self.writer.connection().serve();
    }

    pub fn is_throttled(&self) -> bool {
        self.writer.is_throttled()
    }
}

/// Shuts out the nodes whose first shard is among these, and ends their open transactions.
pub fn fence(settings: &Settings, shards: &[ShardId]) -> Result<()> {
    let fence = |shard| Writer::transactional(settings, &settings.shard_transactional_id(shard)).map(drop);
    shards.chunks(FENCED_AT_ONCE).try_for_each(|shards| {
        thread::scope(|scope| {
            let all: Vec<_> = shards.iter().map(|shard| scope.spawn(move || fence(*shard))).collect();
            all.into_iter().try_for_each(|one| one.join().map_err(|_| anyhow!("fencing a node panicked"))?)
        })
    })
}

impl ShardLog {
    pub(super) fn changelog(&self) -> Changelog<'_> {
        Changelog { settings: &self.settings, generation: self.generation, store: &*self.store, log: &self.log }
    }

    pub(super) fn ends(
        &self,
        connection: &dyn Connection,
        shards: &[ShardId],
        isolation: Isolation,
    ) -> Result<Vec<u64>> {
        let topic = self.changelog().topic();
        let partitions: Vec<_> = shards.iter().map(|shard| (topic.as_str(), shard.0.into())).collect();
        queries::offsets(connection, &partitions, Bound::End(isolation))
    }

    /// Ends that include the marker of every transaction that is open now. Without it, a commit of one
    /// row would look like the marker of the commit before.
    fn settled_ends(&self, connection: &dyn Connection, shards: &[ShardId]) -> Result<Vec<u64>> {
        let (began, ends) = (Instant::now(), self.ends(connection, shards, Isolation::Uncommitted)?);
        while self.ends(connection, shards, Isolation::Committed)?.iter().zip(&ends).any(|(stable, end)| stable < end) {
            ensure!(began.elapsed() < PATIENCE, Transient("a shard's last owner has left a transaction open".into()));
            thread::sleep(PATIENCE / 400);
        }
        self.ends(connection, shards, Isolation::Uncommitted)
    }

    /// Restores shards that have just come to this node. Gives how many records that took.
    pub fn take_on(&self, shards: &[ShardId], restoring: Restoring<'_>) -> Result<u64> {
        let connection = self.settings.consumer(1, Isolation::Committed)?;
        queries::locate(&connection, &self.changelog().topic());
        let stable = self.ends(&connection, shards, Isolation::Committed)?;
        if stable != self.ends(&connection, shards, Isolation::Uncommitted)? {
            // Quicker than waiting for a dead node's transaction to expire.
            fence(&self.settings, shards)?;
        }
        let mut records = 0;
        self.restore(&connection, shards, &mut |done, total| {
            records = total;
            restoring(done, total)
        })?;
        Ok(records)
    }

    fn restore(
        &self,
        connection: &dyn Connection,
        shards: &[ShardId],
        restoring: Restoring<'_>,
    ) -> Result<BTreeMap<ShardId, Replica>> {
        let (changelog, began) = (self.changelog(), Timestamp::now());
        // A node may have stood still through a reset, after which the topic has the same name.
        changelog.check_exists(connection)?;
        let mut ranges = self.ranges(shards, self.settled_ends(connection, shards)?)?;
        changelog.restore(&mut ranges, restoring)?;
        let followed = |range: RestoreRange| (range.shard, Replica { followed_at: began, ..range.replica });
        let (replicas, mut rows) = (ranges.into_iter().map(followed).collect::<BTreeMap<_, _>>(), Changes::default());
        replicas.iter().for_each(|(shard, replica)| replica.save(*shard, &mut rows));
        self.store.write(&[&rows], false)?;
        Ok(replicas)
    }

    /// Wipes each shard that cannot get to its end from where it stands.
    pub(super) fn ranges(&self, shards: &[ShardId], ends: Vec<u64>) -> Result<Vec<RestoreRange>> {
        let range = |(&shard, end): (&ShardId, u64)| {
            let is_valid = |replica: &Replica| !(replica.is_behind(end) && replica.is_stale(self.tombstones_last));
            let replica = self.changelog().own_replica(shard)?.filter(is_valid).map_or_else(|| self.wipe(shard), Ok)?;
            Ok(RestoreRange { shard, replica, end })
        };
        shards.iter().zip(ends).map(range).collect()
    }

    /// The shard's mark goes first, so that a wipe which is cut short is begun again.
    fn wipe(&self, shard: ShardId) -> Result<Replica> {
        let (mut lower, upper) = (shard.0.to_be_bytes().to_vec(), (shard.0 + 1).to_be_bytes());
        let mut doomed = Changes::default();
        doomed.delete(&layout::table_prefix(shard, Table::Replica));
        while !doomed.is_empty() {
            self.store.write(&[&std::mem::take(&mut doomed)], false)?;
            self.store.scan(&lower.clone(), &upper, Direction::Ascending, &mut |key, _| {
                doomed.delete(key);
                key.clone_into(&mut lower);
                doomed.size() < WIPED_BYTES_AT_ONCE
            })?;
        }
        Ok(Replica::empty(&self.generation))
    }

    /// Makes ready to commit these shards, of which there is at least one, and brings the store to
    /// their last commit.
    pub fn open(&self, shards: &[ShardId], restoring: Restoring<'_>) -> Result<ShardWriter> {
        let writer = Writer::transactional(&self.settings, &self.settings.shard_transactional_id(shards[0]))?;
        let mut outputs = self.outputs.clone();
        let admin = Admin::connect(&self.settings)?;
        outputs.open(&writer, &admin, true)?;
        // Closing it takes 100 ms.
        thread::spawn(move || drop(admin));
        queries::locate(writer.connection(), &self.changelog().topic());
        writer.track(self.generation.shards.into());
        Ok(ShardWriter { replicas: self.restore(writer.connection(), shards, restoring)?, writer, outputs })
    }

    /// `offsets` are of the shuffle, for every shard. Rows of the control shard reach the store
    /// through the control log.
    pub fn commit(
        &self,
        ShardWriter { writer, outputs, replicas }: &mut ShardWriter,
        commit: &Commit,
        offsets: &[(ShardId, u64)],
        proof: impl FnOnce() -> Result<Arc<ConsumerGroupMetadata>>,
    ) -> Result<()> {
        writer.begin()?;
        outputs.send(writer, &commit.outputs)?;
        let links = self.settings.links_topic();
        for (shard, message) in &commit.links {
            fragments::send(writer, (&links, shard.0), LINK_KEY, message)?;
        }
        let mut rows = RowSender::new(&self.settings, &self.generation, writer, Some(&*self.store));
        commit.changes.iter().try_for_each(|changes| rows.send(changes))?;
        writer.drain().map_err(|error| outputs.blame(error, writer))?;
        let (mut list, shuffle) = (TopicPartitionList::new(), self.settings.shuffle_topic());
        for (shard, offset) in offsets {
            list.add_partition(&shuffle, shard.0.into()).set_offset(Offset::Offset(*offset as i64))?;
        }
        writer.send_offsets(list, proof()?)?;
        writer.commit()?;

        let (mut marks, now) = (rows.marks, Timestamp::now());
        for (shard, replica) in replicas.iter_mut().filter(|(shard, old)| writer.end_of(shard.index()) > old.offset) {
            (replica.offset, replica.followed_at) = (writer.end_of(shard.index()), now);
            replica.save(*shard, &mut marks);
        }
        let control = ShardId::CONTROL.0.to_be_bytes();
        let is_keyed = |part: &&Changes| part.iter().next().is_some_and(|(key, _)| !key.starts_with(&control));
        self.store.write(&commit.changes.iter().filter(is_keyed).chain([&marks]).collect::<Vec<_>>(), false)
    }
}
