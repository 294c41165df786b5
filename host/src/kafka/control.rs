//! The control topic: who owns the job, which changelog holds its state, and the control shard's rows.
//!
//! A row has its store key, which starts with two bytes of 0xff. The other keys are words.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};
use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use serde::{Deserialize, Serialize};

use super::client::{Consumer, Isolation};
use super::partition_queue::PartitionQueue;
use super::queries::{self, Bound};
use super::restore::read_to;
use super::rows::RowQueue;
use super::settings::Settings;
use super::topics::TopicSpec;
use crate::model::wire::Damaged;
use crate::model::{Millis, ShardId};
use crate::state::layout::{self, Table};

/// Holds text that names the process. It is written outside any transaction.
pub const OWNER_KEY: &[u8] = b"owner";
/// Holds a [`Generation`] as JSON.
pub const GENERATION_KEY: &[u8] = b"generation";

/// The version of the internal topics' layout. A changelog keeps the one that it began with.
const FORMAT: u32 = 2;

/// The topic gets a record with every commit, and each start reads all that is not yet compacted.
const SEGMENT: Millis = Millis(600_000);

pub fn spec(settings: &Settings) -> TopicSpec {
    TopicSpec::compacted(settings.control_topic(), 1, SEGMENT)
}

/// One changelog topic that holds a whole state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generation {
    format: u32,
    /// Ends the topic's name.
    pub number: u32,
    pub shards: u16,
    pub topic_id: u64,
    /// Random, so that a store cannot mistake another life of the job for its own.
    pub id: u64,
}

impl Generation {
    pub fn new(number: u32, shards: u16, topic_id: u64) -> Self {
        Self { format: FORMAT, number, shards, topic_id, id: fastrand::u64(..) }
    }

    /// In format 1 each row is one record, and the topics take records of 16 MiB.
    pub fn splits_rows(&self) -> bool {
        self.format >= 2
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("plain data always serialises")
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let value: serde_json::Value = serde_json::from_slice(bytes).map_err(|_| Damaged)?;
        let format = &value["format"];
        ensure!(
            (1..=FORMAT).any(|known| *format == known),
            "the job's topics have format {format}; use a newer Mortise"
        );
        Ok(serde_json::from_value(value).map_err(|_| Damaged)?)
    }
}

/// The topic's content, as far as it has been read.
pub struct Control {
    pub owner: Option<String>,
    pub generation: Option<Generation>,
    pub rows: BTreeMap<Vec<u8>, Vec<u8>>,
    topic: String,
    queue: Option<RowQueue>,
    consumer: Consumer,
}

impl Control {
    /// Reads all that there is at this isolation level. A missing topic counts as empty.
    pub fn read(settings: &Settings, isolation: Isolation) -> Result<Self> {
        let (topic, consumer) = (settings.control_topic(), settings.consumer(1, isolation)?);
        let mut control = Self { owner: None, generation: None, rows: BTreeMap::new(), topic, queue: None, consumer };
        control.catch_up(isolation)?;
        Ok(control)
    }

    /// Reads on to the topic's present end. With [`Isolation::Uncommitted`] that includes waiting for
    /// open transactions to end.
    pub fn catch_up(&mut self, end: Isolation) -> Result<()> {
        if self.queue.is_none() && queries::describe(&self.consumer, &self.topic)?.is_some() {
            self.open()?;
        }
        let Some(queue) = &mut self.queue else { return Ok(()) };
        let ends = queries::offsets(&self.consumer, &[(&self.topic, 0)], Bound::End(end))?;
        let mut apply = |key: &[u8], value: Option<&[u8]>| {
            match (key, value) {
                (OWNER_KEY, _) => self.owner = value.map(|owner| String::from_utf8_lossy(owner).into()),
                (GENERATION_KEY, _) => self.generation = value.map(Generation::decode).transpose()?,
                (_, Some(value)) => drop(self.rows.insert(key.to_vec(), value.to_vec())),
                (_, None) => drop(self.rows.remove(key)),
            }
            Ok(())
        };
        read_to(&self.consumer, &self.topic, queue, ends[0], &mut apply)
    }

    /// For a topic that is known to exist, though a broker may not have heard of it yet.
    pub fn open(&mut self) -> Result<()> {
        if self.queue.is_none() {
            self.queue = PartitionQueue::start(&self.consumer, &self.topic, &[(0, 0)])?.pop().map(RowQueue::from);
        }
        Ok(())
    }

    /// Whether the job has run before, and so may have written rows.
    pub fn has_committed(&self) -> bool {
        self.rows.contains_key(&layout::table_prefix(ShardId::CONTROL, Table::Progress)[..])
    }

    /// Just past what has been read.
    pub fn position(&self) -> u64 {
        self.queue.as_ref().map_or(0, RowQueue::position)
    }

    pub fn connection(&self) -> &Consumer {
        &self.consumer
    }

    /// What a transaction needs in order to commit offsets for the job's group.
    pub fn group(&self) -> Result<ConsumerGroupMetadata> {
        self.consumer.group_metadata().context("the Kafka client has no consumer group")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_pinned() {
        let row = br#"{"format":1,"number":2,"shards":3,"topic_id":4,"id":5}"#;
        let generation = Generation { format: 1, id: 5, ..Generation::new(2, 3, 4) };
        assert_eq!((generation.encode(), Generation::decode(row).unwrap()), (row.to_vec(), generation));
    }
}
