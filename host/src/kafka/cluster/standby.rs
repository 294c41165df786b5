//! Following the changelog of shards that other nodes run, so that taking one over leaves little to read.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::ShardLog;
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::partition_queue::PartitionQueue;
use crate::kafka::restore::{BATCH_BYTES, RestoreRange};
use crate::kafka::rows::RowQueue;
use crate::model::{ShardId, Timestamp};
use crate::state::{Changes, index_restored_rows, standby};

/// Rows that are replaced within this time never reach the store.
const WRITE_EVERY: Duration = Duration::from_secs(1);
const MIN_LIFE: Duration = Duration::from_secs(5);
const MAX_LIFE: Duration = Duration::from_secs(600);

/// After any error it is dropped.
pub struct Follower {
    /// Each to where its partition ended at the start.
    ranges: Vec<RestoreRange>,
    queues: Vec<RowQueue>,
    consumer: Consumer,
    total: u64,
    began: Timestamp,
    life: Duration,
    unwritten: Changes,
    written_at: Instant,
}

impl ShardLog {
    /// Nothing else may write these shards to the store meanwhile.
    pub fn follow(&self, shards: &[ShardId]) -> Result<Follower> {
        let (settings, changelog, began) = (&self.settings, self.changelog(), Timestamp::now());
        let consumer = Consumer::new(settings.create(&settings.reading(shards.len(), Isolation::Committed))?);
        changelog.check_exists(&consumer)?;
        let ranges = self.ranges(shards, self.ends(&consumer, shards, Isolation::Committed)?)?;
        let starts = Vec::from_iter(ranges.iter().map(|range| (range.shard.0.into(), range.replica.offset)));
        Ok(Follower {
            queues: PartitionQueue::start(&consumer, &changelog.topic(), &starts)?
                .into_iter()
                .map(RowQueue::from)
                .collect(),
            total: ranges.iter().map(|range| range.end.saturating_sub(range.replica.offset)).sum(),
            life: (self.tombstones_last.to_duration() / 4).clamp(MIN_LIFE, MAX_LIFE),
            unwritten: Changes::default(),
            written_at: Instant::now(),
            ranges,
            consumer,
            began,
        })
    }
}

impl Follower {
    /// Takes what has come, and says whether anything had.
    pub fn advance(&mut self, log: &ShardLog) -> Result<bool> {
        let before = self.unwritten.size();
        for queue in &mut self.queues {
            queue.take_some(&mut |key, value| {
                self.unwritten.set(&[key], value);
                Ok(())
            })?;
        }
        let has_come = self.unwritten.size() > before;
        if self.unwritten.size() >= BATCH_BYTES || self.written_at.elapsed() >= WRITE_EVERY {
            self.consumer.serve();
            self.write(log)?;
        }
        Ok(has_come)
    }

    pub fn write(&mut self, log: &ShardLog) -> Result<()> {
        let (mut rows, (done, total)) = (std::mem::take(&mut self.unwritten), self.progress());
        rows.sort();
        // While it catches up, a look-up for each row would cost more than the wake-ups that it spares.
        let mut local =
            if done < total { index_restored_rows(&rows)? } else { standby::index_followed_rows(&rows, &*log.store)? };
        for (RestoreRange { shard, replica, end }, queue) in self.ranges.iter_mut().zip(&self.queues) {
            let before = *replica;
            replica.offset = queue.resume_offset();
            if !replica.is_behind(*end) {
                replica.followed_at = replica.followed_at.max(self.began);
            }
            if *replica != before {
                replica.save(*shard, &mut local);
            }
        }
        self.written_at = Instant::now();
        if local.is_empty() && rows.is_empty() { Ok(()) } else { log.store.write(&[&rows, &local], false) }
    }

    /// How much it has read of what it lacked at the start, and how much that was.
    pub fn progress(&self) -> (u64, u64) {
        let left =
            self.ranges.iter().zip(&self.queues).map(|(range, queue)| range.end.saturating_sub(queue.position()));
        (self.total - left.sum::<u64>(), self.total)
    }

    /// Only a new one asks the brokers how far behind it is, and so whether it may have missed a tombstone.
    pub fn has_expired(&self) -> bool {
        Timestamp::now().since(self.began).to_duration() > self.life
    }
}
