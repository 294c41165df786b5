//! The control topic, as every node follows it and any node changes it.
//!
//! The job's one transactional id serves as a lock. Whoever took it last can commit, and has seen all
//! that earlier holders committed. Taking it also fences a standalone process.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};

use super::{Brokers, OWNER, ShardLog, fence, prepare_topics};
use crate::commit::{Committer, Routes};
use crate::job::Plan;
use crate::kafka::TopicCommitter;
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::control::{Control, GENERATION_KEY, Generation, OWNER_KEY};
use crate::kafka::outputs::OutputTopics;
use crate::kafka::partition_queue::PartitionQueue;
use crate::kafka::queries::{self, Bound};
use crate::kafka::replica::Replica;
use crate::kafka::restore::{Changelog, read_to};
use crate::kafka::rows::{Apply, RowQueue, RowSender};
use crate::kafka::settings::Settings;
use crate::kafka::writer::Writer;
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
    generation: Generation,
    /// The process that has taken the job from the cluster.
    successor: Option<String>,
    has_term_ended: bool,
    queue: RowQueue,
    consumer: Consumer,
}

/// The job is still a cluster's, but its state has been replaced. The node must join again.
#[derive(Debug, thiserror::Error)]
#[error("the job's state has been replaced meanwhile; try again")]
pub struct TermEnded;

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
        Ok(Self {
            committer,
            outputs: OutputTopics::new(plan, settings.clone(), routes, log.clone()),
            settings,
            store,
            log,
        })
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

        let (is_new, has_run) = (control.term().is_none(), control.has_committed());
        prepare_topics(settings, control.connection(), generation.shards, is_new.then_some(&admin))?;
        if is_new {
            let mut rows = first_rows()?;
            rows.put(&term_key(), &fastrand::u64(..).to_be_bytes());
            if generation.number > 1 {
                // Nodes may still be committing to the state that this one has replaced.
                fence(settings, &Vec::from_iter(ShardId::all(generation.shards)))?;
            }
            commit((settings, &generation), &writer, store, &rows)?;
            control.catch_up(Isolation::Uncommitted)?;
            store.write(&[&changelog.control_changes(&control)?], false)?;
        }
        let owner = control.owner.clone().unwrap_or_default();
        let term = control.term().filter(|_| owner == OWNER).context(Fenced { owner })?;
        self.outputs.open(&writer, &admin, has_run)?;
        let tombstones_last = admin.check_compacted(control.connection(), &changelog.topic())?;

        let consumer = Consumer::new(settings.create(&settings.reading(1, Isolation::Committed))?);
        let control_log = ControlLog {
            term: u64::from_be_bytes(Cursor(term).array()?),
            settings: settings.clone(),
            store: self.store.clone(),
            unwritten: Changes::default(),
            generation,
            successor: None,
            has_term_ended: false,
            queue: PartitionQueue::start(&consumer, &settings.control_topic(), &[(0, control.position())])?
                .remove(0)
                .into(),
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
        self.read(|_, queue, apply| queue.take_some(apply))
    }

    /// Follows the topic to its present end, which includes waiting for open transactions.
    pub fn catch_up(&mut self) -> Result<()> {
        let topic = self.settings.control_topic();
        self.read(|consumer, queue, apply| {
            let ends = queries::offsets(consumer, &[(&topic, 0)], Bound::End(Isolation::Uncommitted))?;
            read_to(consumer, &topic, queue, ends[0], apply)
        })
    }

    fn read(&mut self, read: impl FnOnce(&Consumer, &mut RowQueue, Apply<'_>) -> Result<()>) -> Result<()> {
        let outcome = read(&self.consumer, &mut self.queue, &mut |key, value| {
            match (key, value.unwrap_or_default()) {
                (OWNER_KEY, owner) if owner == OWNER.as_bytes() => {}
                (OWNER_KEY, owner) => drop(self.successor.get_or_insert_with(|| String::from_utf8_lossy(owner).into())),
                (GENERATION_KEY, _) => self.has_term_ended = true,
                (_, term) if key == term_key() && term != self.term.to_be_bytes() => self.has_term_ended = true,
                _ if self.successor.is_none() && !self.has_term_ended => self.unwritten.set(&[key], value),
                _ => {}
            }
            Ok(())
        });
        if let Some(owner) = self.successor.clone() {
            bail!(Fenced { owner });
        }
        ensure!(!self.has_term_ended, TermEnded);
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

    /// Where each partition of a topic ends, counting the records of open transactions.
    pub fn ends_of(&self, topic: &str) -> Result<Vec<u64>> {
        let partitions = Vec::from_iter((0..self.partitions_of(topic)?.unwrap_or(0)).map(|number| (topic, number)));
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        queries::offsets(&self.consumer, &partitions, Bound::End(Isolation::Uncommitted))
    }

    /// By shard.
    pub fn ends_of_links(&self) -> Result<Vec<u64>> {
        self.ends_of(&self.settings.links_topic())
    }

    /// Commits the rows, unless the row of some key no longer holds what is `expected`.
    pub fn commit_if(&mut self, expected: &[(Vec<u8>, Option<Vec<u8>>)], rows: &Changes) -> Result<()> {
        // Checked first too, so that a process which has taken the job over is not disturbed.
        self.catch_up()?;
        let writer = Writer::transactional(&self.settings, &self.settings.transactional_id())?;
        self.catch_up()?;
        let stored = expected.iter().map(|(key, _)| self.store.get(key)).collect::<Result<Vec<_>>>()?;
        if stored.iter().eq(expected.iter().map(|(_, row)| row)) {
            commit((&self.settings, &self.generation), &writer, &*self.store, rows)?;
        }
        self.catch_up()
    }
}

fn commit(
    (settings, generation): (&Settings, &Generation),
    writer: &Writer,
    store: &dyn Store,
    rows: &Changes,
) -> Result<()> {
    writer.begin()?;
    RowSender::new(settings, generation, writer, Some(store)).send(rows)?;
    writer.commit()
}
