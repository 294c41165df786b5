//! Bringing a store up to the changelog.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::client::{Connection, Consumer, Isolation, PATIENCE};
use super::control::{Control, Generation};
use super::partition_queue::PartitionQueue;
use super::queries::{self, Bound};
use super::replica::Replica;
use super::rows::{Apply, RowQueue};
use super::settings::Settings;
use crate::commit::Restoring;
use crate::model::{Log, Millis, ShardId, StoreDamaged, Timestamp, Transient};
use crate::state::layout::{self, Table};
use crate::state::{self, Changes, Direction, Store};

/// Rows are sorted and written in batches of about this size.
pub const BATCH_BYTES: usize = 4 << 20;
const MENTION_EVERY: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(1);

pub struct Changelog<'a> {
    pub settings: &'a Settings,
    pub generation: Generation,
    pub store: &'a dyn Store,
    pub log: &'a Log,
}

/// One shard's way from where the store stands to `end`.
pub struct RestoreRange {
    pub shard: ShardId,
    pub replica: Replica,
    pub end: u64,
}

impl Changelog<'_> {
    pub fn topic(&self) -> String {
        self.settings.changelog_topic(self.generation.number)
    }

    pub fn check_exists(&self, connection: &dyn Connection) -> Result<()> {
        let found = queries::describe(connection, &self.topic())?;
        ensure!(
            found.is_some_and(|found| found.may_have_been(self.generation.topic_id)),
            "the topic {}, which held the job's state, has been deleted; start from a savepoint, or start afresh \
             with `mortise reset`",
            self.topic()
        );
        Ok(())
    }

    /// Empties a damaged store, which a restore then fills again.
    pub fn discard_damaged_store(&self, connection: &dyn Connection) -> Result<()> {
        let Err(error) = self.store.check() else { return Ok(()) };
        let StoreDamaged { folder, cause } = error.downcast()?;
        self.check_exists(connection)?;
        self.log.warn(format!("the state folder {folder} is damaged ({cause}), so it is rebuilt from the changelog"));
        self.store.clear()
    }

    /// Where each shard's partition ends.
    pub fn ends(&self, connection: &dyn Connection, isolation: Isolation) -> Result<Vec<u64>> {
        let topic = self.topic();
        let partitions: Vec<_> = (0..self.generation.shards).map(|shard| (topic.as_str(), shard.into())).collect();
        queries::offsets(connection, &partitions, Bound::End(isolation))
    }

    /// Brings every shard to its end, and the control shard to `control`. A store that cannot get
    /// there from where it stands is rebuilt.
    pub fn restore_all(
        &self,
        control: &Control,
        ends: &[u64],
        tombstones_last: Millis,
        restoring: Restoring<'_>,
    ) -> Result<Vec<Replica>> {
        let began = Timestamp::now();
        let mut whole = self.own_replica(ShardId::CONTROL)?;
        let mut ranges = self.ranges(ends)?;
        let behind = ranges.iter().any(|range| range.replica.is_behind(range.end));
        if whole.is_none_or(|whole| behind && whole.is_stale(tombstones_last)) {
            if behind {
                self.log.info(format!("rebuilding the state from the topic {}", self.topic()));
            }
            self.store.clear()?;
            ranges = self.ranges(ends)?;
            let mut mark = Changes::default();
            whole.insert(Replica::empty(&self.generation)).save(ShardId::CONTROL, &mut mark);
            self.store.write(&[&mark], false)?;
        }
        self.restore(&mut ranges, restoring)?;
        let mut changes = self.control_changes(control)?;
        if behind || !changes.is_empty() {
            self.forget_output_lengths(&mut changes)?;
        }
        Replica { followed_at: began, ..Replica::empty(&self.generation) }.save(ShardId::CONTROL, &mut changes);
        self.store.write(&[&changes], false)?;
        Ok(ranges.iter().map(|range| range.replica).collect())
    }

    pub fn own_replica(&self, shard: ShardId) -> Result<Option<Replica>> {
        Ok(Replica::load(self.store, shard)?.filter(|replica| replica.generation == self.generation.id))
    }

    fn ranges(&self, ends: &[u64]) -> Result<Vec<RestoreRange>> {
        let range = |(shard, end): (ShardId, &u64)| {
            let replica = self.own_replica(shard)?.unwrap_or_else(|| Replica::empty(&self.generation));
            Ok(RestoreRange { shard, replica, end: *end })
        };
        (0..).map(ShardId).zip(ends).map(range).collect()
    }

    /// What would make the store's control shard equal to the topic's.
    pub fn control_changes(&self, control: &Control) -> Result<Changes> {
        let (mut changes, mut missing) =
            (Changes::default(), control.rows.iter().collect::<hashbrown::HashMap<_, _>>());
        let [lower, upper] =
            [Table::Progress, Table::TimerIndex].map(|table| layout::table_prefix(ShardId::CONTROL, table));
        for (lower, upper) in [(lower, upper), layout::table_range(ShardId::CONTROL, Table::Piece)] {
            self.store.scan(&lower, &upper, Direction::Ascending, &mut |key, stored| {
                match control.rows.get_key_value(key) {
                    Some((key, wanted)) if wanted == stored => drop(missing.remove(key)),
                    Some(_) => {}
                    None => changes.delete(key),
                }
                true
            })?;
        }
        missing.into_iter().for_each(|(key, value)| changes.put(key, value));
        Ok(changes)
    }

    /// Files are cut back to these lengths, which would drop the rows of commits that the store missed.
    fn forget_output_lengths(&self, changes: &mut Changes) -> Result<()> {
        let (lower, upper) = layout::table_range(ShardId::CONTROL, Table::OutputLength);
        self.store.scan(&lower, &upper, Direction::Ascending, &mut |key, _| {
            changes.delete(key);
            true
        })
    }

    /// Reads each range into the store. Progress is stored with the rows, so none is read twice.
    pub fn restore(&self, ranges: &mut [RestoreRange], restoring: Restoring<'_>) -> Result<()> {
        let topic = self.topic();
        if let Some(RestoreRange { shard, .. }) = ranges.iter().find(|range| range.replica.offset > range.end) {
            bail!(
                "partition {} of the topic {topic} has lost records that the state folder holds; start from a \
                 savepoint, or start afresh with `mortise reset`",
                shard.0
            );
        }
        let mut behind: Vec<_> = ranges.iter_mut().filter(|range| range.replica.is_behind(range.end)).collect();
        if behind.is_empty() {
            return Ok(());
        }
        let consumer = self.settings.consumer(behind.len(), Isolation::Committed)?;
        let starts: Vec<_> = behind.iter().map(|range| (range.shard.0.into(), range.replica.offset)).collect();
        let mut queues =
            Vec::from_iter(PartitionQueue::start(&consumer, &topic, &starts)?.into_iter().map(RowQueue::from));
        let total = behind.iter().map(|range| range.end - range.replica.offset).sum();
        let (mut rows, mut guard, mut left) = (Changes::default(), StallGuard::new(&consumer, &topic), total);
        let mut mentioned = Instant::now();
        while left > 0 {
            for (queue, range) in queues.iter_mut().zip(&mut behind) {
                queue.take_some(&mut |key, value| {
                    rows.set(&[key], value);
                    Ok(())
                })?;
                range.replica.offset = queue.resume_offset();
            }
            left = behind.iter().zip(&queues).map(|(range, queue)| range.end.saturating_sub(queue.position())).sum();
            if left == 0 || rows.size() >= BATCH_BYTES {
                self.write(std::mem::take(&mut rows), &behind)?;
            }
            ensure!(restoring(total - left, total), Transient("the restore was interrupted".into()));
            if mentioned.elapsed() > MENTION_EVERY {
                self.log.info(format!("restored {} of {total} changelog records", total - left));
                mentioned = Instant::now();
            }
            guard.reached(total - left, queues.iter().map(|queue| &queue.records))?;
        }
        queues.iter().try_for_each(RowQueue::check_whole)
    }

    pub fn write(&self, mut rows: Changes, ranges: &[&mut RestoreRange]) -> Result<()> {
        rows.sort();
        let mut local = state::index_restored_rows(&rows)?;
        ranges.iter().for_each(|range| range.replica.save(range.shard, &mut local));
        self.store.write(&[&rows, &local], false)
    }
}

/// Applies one partition's rows until `end` has been reached.
pub fn read_to(consumer: &Consumer, topic: &str, queue: &mut RowQueue, end: u64, apply: Apply<'_>) -> Result<()> {
    let mut guard = StallGuard::new(consumer, topic);
    while queue.position() < end {
        queue.take_some(apply)?;
        guard.reached(queue.position(), [&queue.records])?;
    }
    queue.check_whole()
}

/// Waits a moment when reading has got no further, and gives up when it has not for long.
pub struct StallGuard<'a> {
    consumer: &'a Consumer,
    topic: &'a str,
    furthest: u64,
    since: Instant,
}

impl<'a> StallGuard<'a> {
    pub fn new(consumer: &'a Consumer, topic: &'a str) -> Self {
        Self { consumer, topic, furthest: 0, since: Instant::now() }
    }

    pub fn reached<'q>(&mut self, progress: u64, queues: impl IntoIterator<Item = &'q PartitionQueue>) -> Result<()> {
        if progress > self.furthest {
            (self.furthest, self.since) = (progress, Instant::now());
        } else if self.since.elapsed() > PATIENCE {
            if let Some(queue) = queues.into_iter().find(|queue| queue.is_held_up()) {
                bail!(Transient(format!(
                    "a transaction is still open at offset {} in partition {} of the topic {}; if that outlasts \
                     \"transaction.timeout.ms\", see \"Hanging transactions\" in docs/reference/guarantees.md",
                    queue.position(),
                    queue.number(),
                    self.topic
                )));
            }
            self.consumer.serve();
            let task = format!("read the topic {}", self.topic);
            return Err(self.consumer.context().explain(&task, Code::OperationTimedOut));
        } else {
            thread::sleep(PAUSE);
        }
        Ok(())
    }
}
