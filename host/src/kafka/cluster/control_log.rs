//! The control topic, as every node follows it and any node changes it.
//!
//! The job's one transactional id serves as a lock. Whoever took it last can commit, and has seen all
//! that earlier holders committed. Taking it also fences a standalone process.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail};

use super::{Brokers, OWNER, ShardLog, prepare_topics};
use crate::commit::{Committer, Routes};
use crate::job::Plan;
use crate::kafka::TopicCommitter;
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::control::{Control, GENERATION_KEY, OWNER_KEY};
use crate::kafka::generations::row;
use crate::kafka::outputs::OutputTopics;
use crate::kafka::partition_queue::PartitionQueue;
use crate::kafka::queries::{self, Bound};
use crate::kafka::replica::Replica;
use crate::kafka::restore::{Apply, Changelog, read_to, take_rows};
use crate::kafka::settings::Settings;
use crate::kafka::writer::{UNTRACKED, Writer};
use crate::model::wire::Cursor;
use crate::model::{Fenced, Log, ShardId};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Store};

/// A node before it has joined.
pub struct ClusterJoiner {
    committer: TopicCommitter,
    settings: Settings,
    outputs: OutputTopics,
    store: Arc<dyn Store>,
    log: Log,
}

pub struct ControlLog {
    /// Random, and the same from a cluster's first start until the job runs without one.
    pub term: u64,
    settings: Settings,
    store: Arc<dyn Store>,
    /// Read, and not yet in the store.
    unwritten: Changes,
    /// Who has ended the term.
    successor: Option<String>,
    queue: PartitionQueue,
    consumer: Consumer,
}

fn term_key() -> [u8; 3] {
    layout::table_prefix(ShardId::CONTROL, Table::Term)
}

impl Control {
    /// The id of the running term, if a cluster ran the job last.
    pub fn term(&self) -> Option<&Vec<u8>> {
        self.rows.get(&term_key()[..])
    }
}

impl ClusterJoiner {
    pub fn new(plan: &Plan, routes: Routes, store: Arc<dyn Store>, log: Log) -> Result<Self> {
        let committer = TopicCommitter::new(plan, routes.clone(), store.clone(), log.clone())?.owned_as(OWNER);
        let Brokers(settings) = Brokers::of(plan)?;
        Ok(Self { committer, outputs: OutputTopics::new(plan, settings.clone(), routes), settings, store, log })
    }

    /// For what concerns the whole job before it has a term.
    pub fn whole(&mut self) -> &mut dyn Committer {
        &mut self.committer
    }

    /// Fences a standalone process, and brings the store's control shard up to date. If no term is
    /// running, this begins one, together with the rows that `first_rows` gives.
    pub fn join(&mut self, first_rows: &dyn Fn() -> Result<Changes>) -> Result<(ControlLog, ShardLog)> {
        let (mut control, admin, writer, generation) = self.committer.seize()?;
        let (settings, store) = (&self.settings, &*self.store);
        let changelog = Changelog { settings, generation, store, log: &self.log };
        if changelog.own_replica(ShardId::CONTROL)?.is_none() {
            // This mark never grows younger in a cluster, since it must hold for the shards that have left.
            let mut mark = Changes::default();
            Replica::empty(&generation).save(ShardId::CONTROL, &mut mark);
            store.clear()?;
            store.write(&[&mark], false)?;
        }
        store.write(&[&changelog.control_changes(&control)?], false)?;

        let is_new = control.term().is_none();
        prepare_topics(settings, control.connection(), generation.shards, is_new.then_some(&admin))?;
        if is_new {
            let mut rows = first_rows()?;
            rows.put(&term_key(), &fastrand::u64(..).to_be_bytes());
            commit(settings, &writer, &rows)?;
            control.catch_up(Isolation::Uncommitted)?;
            store.write(&[&changelog.control_changes(&control)?], false)?;
        }
        let owner = control.owner.clone().unwrap_or_default();
        let term = control.term().filter(|_| owner == OWNER).context(Fenced { owner })?;
        let tombstones_last = admin.check_compacted(control.connection(), &changelog.topic())?;

        let consumer = Consumer::new(settings.create(&settings.reading(1, Isolation::Committed))?);
        let control_log = ControlLog {
            term: u64::from_be_bytes(Cursor(term).array()?),
            settings: settings.clone(),
            store: self.store.clone(),
            unwritten: Changes::default(),
            successor: None,
            queue: PartitionQueue::start(&consumer, &settings.control_topic(), &[(0, control.position())])?.remove(0),
            consumer,
        };
        let (settings, outputs, store, log) =
            (settings.clone(), self.outputs.clone(), self.store.clone(), self.log.clone());
        Ok((control_log, ShardLog { settings, generation, tombstones_last, outputs, store, log }))
    }
}

impl ControlLog {
    /// Writes what has arrived to the store. Fails once the term has ended.
    pub fn follow(&mut self) -> Result<()> {
        self.consumer.serve();
        self.read(|_, queue, apply| take_rows(queue, apply))
    }

    /// Follows the topic to its present end, which includes waiting for open transactions.
    pub fn catch_up(&mut self) -> Result<()> {
        let topic = self.settings.control_topic();
        self.read(|consumer, queue, apply| {
            let ends = queries::offsets(consumer, &[(&topic, 0)], Bound::End(Isolation::Uncommitted))?;
            read_to(consumer, &topic, queue, ends[0], apply)
        })
    }

    fn read(&mut self, read: impl FnOnce(&Consumer, &mut PartitionQueue, Apply<'_>) -> Result<()>) -> Result<()> {
        let outcome = read(&self.consumer, &mut self.queue, &mut |key, value| {
            match (key, value.unwrap_or_default()) {
                (OWNER_KEY, owner) if owner == OWNER.as_bytes() => {}
                (OWNER_KEY, owner) => drop(self.successor.get_or_insert_with(|| String::from_utf8_lossy(owner).into())),
                (GENERATION_KEY, _) => drop(self.successor.get_or_insert_with(|| "a start from a savepoint".into())),
                // Compaction may have removed the claim that came between two terms.
                (_, term) if key == term_key() && term != self.term.to_be_bytes() => {
                    self.successor.get_or_insert_with(|| "a later start".into());
                }
                _ if self.successor.is_none() => self.unwritten.set(&[key], value),
                _ => {}
            }
            Ok(())
        });
        if let Some(owner) = self.successor.clone() {
            bail!(Fenced { owner });
        }
        if !self.unwritten.is_empty() {
            self.store.write(&[&self.unwritten], false)?;
            self.unwritten = Changes::default();
        }
        outcome
    }

    /// How many partitions a topic has, if it exists.
    pub fn partitions_of(&self, topic: &str) -> Result<Option<u32>> {
        Ok(queries::describe(&self.consumer, topic)?.map(|found| found.partitions))
    }

    /// Commits the rows, unless the row of some key no longer holds what is `expected`.
    pub fn commit_if(&mut self, expected: &[(Vec<u8>, Option<Vec<u8>>)], rows: &Changes) -> Result<()> {
        // Checked first too, so that a process which has taken the job over is not disturbed.
        self.catch_up()?;
        let writer = Writer::transactional(&self.settings, &self.settings.transactional_id())?;
        self.catch_up()?;
        let stored = expected.iter().map(|(key, _)| self.store.get(key)).collect::<Result<Vec<_>>>()?;
        if stored.iter().eq(expected.iter().map(|(_, row)| row)) {
            commit(&self.settings, &writer, rows)?;
        }
        self.catch_up()
    }
}

fn commit(settings: &Settings, writer: &Writer, rows: &Changes) -> Result<()> {
    let topic = settings.control_topic();
    writer.begin()?;
    rows.iter().try_for_each(|(key, value)| writer.send(row(&topic, 0, key, value, UNTRACKED)))?;
    writer.commit()
}
