//! The topics that bring shards their work, with a partition for each.

use anyhow::{Error, Result};
use rdkafka::{Offset, TopicPartitionList};

use super::Brokers;
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::fragments::Fragments;
use crate::kafka::partition_queue::{OutOfRange, PartitionQueue};
use crate::kafka::queries::{self, Bound};
use crate::kafka::restore::StallGuard;
use crate::kafka::rows::record;
use crate::kafka::topics::Admin;
use crate::kafka::writer::{UNTRACKED, Writer};
use crate::model::{ShardId, Transient};
use crate::state::Changes;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Queue {
    /// Records of the inputs, written outside transactions.
    Shuffle,
    /// Rows between stages, written within them.
    Links,
}

/// After any error it is dropped.
pub struct Outbound {
    writer: Writer,
    shuffle: String,
    control: String,
}

pub struct Inbound {
    /// What to do if records are gone.
    fix: &'static str,
    queues: Vec<PartitionQueue>,
    /// For each queue.
    held: Vec<HeldMessages>,
    consumer: Consumer,
}

/// What has come since a message's first fragment. Reading can only go on from a place with no message half read.
#[derive(Default)]
struct HeldMessages {
    first_offset: Option<u64>,
    fragments: Fragments,
    whole: Vec<Vec<u8>>,
}

impl Brokers {
    fn topic_of(&self, queue: Queue) -> String {
        match queue {
            Queue::Shuffle => self.0.shuffle_topic(),
            Queue::Links => self.0.links_topic(),
        }
    }

    pub fn outbound(&self) -> Result<Outbound> {
        let (writer, shuffle) = (Writer::plain(&self.0)?, self.0.shuffle_topic());
        queries::locate(writer.connection(), &shuffle);
        Ok(Outbound { writer, shuffle, control: self.0.control_topic() })
    }

    /// Reads these shards' partitions, each from its offset or else from its first record.
    pub fn inbound(&self, queue: Queue, starts: &[(ShardId, Option<u64>)]) -> Result<Inbound> {
        let (settings, topic) = (&self.0, self.topic_of(queue));
        let (isolation, fix) = match queue {
            Queue::Shuffle => (Isolation::Uncommitted, "start the job once without `cluster`"),
            Queue::Links => (Isolation::Committed, "start the job from a savepoint"),
        };
        let consumer = Consumer::new(settings.create(&settings.reading(starts.len(), isolation))?);
        let partitions: Vec<_> = starts.iter().map(|(shard, _)| (topic.as_str(), shard.0.into())).collect();
        if partitions.is_empty() {
            return Ok(Inbound { fix, queues: Vec::new(), held: Vec::new(), consumer });
        }
        queries::locate(&consumer, &topic);
        let firsts = queries::offsets(&consumer, &partitions, Bound::Earliest)?;
        let start =
            |((shard, offset), first): (&(ShardId, Option<u64>), u64)| (shard.0.into(), offset.unwrap_or(first));
        let queues =
            PartitionQueue::start(&consumer, &topic, &starts.iter().zip(firsts).map(start).collect::<Vec<_>>())?;
        Ok(Inbound { fix, held: queues.iter().map(|_| HeldMessages::default()).collect(), queues, consumer })
    }

    /// Visits all that has been committed to the links from these offsets on.
    pub fn read_links_to_end(
        &self,
        starts: &[(ShardId, Option<u64>)],
        visit: &mut dyn FnMut(ShardId, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (topic, inbound) = (self.0.links_topic(), self.inbound(Queue::Links, starts)?);
        let partitions: Vec<_> = starts.iter().map(|(shard, _)| (topic.as_str(), shard.0.into())).collect();
        let ends = queries::offsets(&inbound.consumer, &partitions, Bound::End(Isolation::Uncommitted))?;
        inbound.queues.into_iter().zip(starts).zip(ends).try_for_each(|((mut queue, (shard, _)), end)| {
            let (mut fragments, mut guard) = (Fragments::default(), StallGuard::new(&inbound.consumer, &topic));
            while queue.position() < end {
                while let Some(record) = queue.take()? {
                    let whole = fragments.add(record.key().unwrap_or_default(), record.value().unwrap_or_default())?;
                    whole.map_or(Ok(()), |(_, message)| visit(*shard, &message))?;
                }
                guard.reached(queue.position(), [&queue])?;
            }
            Ok(())
        })
    }

    /// Deletes each shard's records before its offset.
    pub fn trim(&self, queue: Queue, offsets: &[(ShardId, u64)]) -> Result<()> {
        let (mut cuts, topic) = (TopicPartitionList::new(), self.topic_of(queue));
        for (shard, offset) in offsets {
            cuts.add_partition(&topic, shard.0.into()).set_offset(Offset::Offset(*offset as i64))?;
        }
        Admin::connect(&self.0)?.delete_records(&topic, &cuts)
    }
}

impl Outbound {
    pub fn send(&self, shard: ShardId, key: &[u8], value: &[u8]) -> Result<()> {
        self.maintain();
        self.writer.send(record(&self.shuffle, shard.0, key, Some(value), UNTRACKED))
    }

    /// Writes rows of the control shard, once all that was sent before them is durable.
    pub fn record(&self, rows: &Changes) -> Result<()> {
        self.writer.drain()?;
        rows.iter().try_for_each(|(key, value)| self.writer.send(record(&self.control, 0, key, value, UNTRACKED)))
    }

    /// Must be called now and then.
    pub fn maintain(&self) {
        self.writer.connection().serve();
    }

    pub fn drain(&self) -> Result<()> {
        self.writer.drain()
    }
}

impl Inbound {
    /// Hands over the offset, key and value of the next record for the shard of this index, if one has come.
    pub fn take<T>(&mut self, index: usize, read: impl FnOnce(u64, &[u8], &[u8]) -> Result<T>) -> Result<Option<T>> {
        // The shard's next owner deletes records, perhaps before this node learns that there is one.
        let explain = |error: Error| match error.downcast::<OutOfRange>() {
            Ok(gone) => Transient(format!("{gone}; if this lasts, {}", self.fix)).into(),
            Err(other) => other,
        };
        let Some(record) = self.queues[index].take().map_err(explain)? else { return Ok(None) };
        read(record.offset(), record.key().unwrap_or_default(), record.value().unwrap_or_default()).map(Some)
    }

    /// As [`Self::take`], for messages that may come in fragments. Gives any number of whole ones.
    pub fn take_messages(&mut self, index: usize) -> Result<Option<Vec<Vec<u8>>>> {
        let mut held = std::mem::take(&mut self.held[index]);
        let messages = self.take(index, |offset, key, value| {
            held.whole.extend(held.fragments.add(key, value)?.map(|(_, message)| message));
            held.first_offset = held.first_offset.or(Some(offset)).filter(|_| held.fragments.open() > 0);
            Ok(if held.first_offset.is_none() { std::mem::take(&mut held.whole) } else { Vec::new() })
        });
        self.held[index] = held;
        messages
    }

    pub fn position(&self, index: usize) -> u64 {
        self.held[index].first_offset.unwrap_or(self.queues[index].position())
    }

    /// Must be called now and then.
    pub fn maintain(&self) {
        self.consumer.serve();
    }
}
