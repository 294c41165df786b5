//! A topic on which every node hears what any other says, from now on. A message may be lost.

use anyhow::Result;

use super::Brokers;
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::fragments::{self, Fragments};
use crate::kafka::partition_queue::PartitionQueue;
use crate::kafka::queries::{self, Bound};
use crate::kafka::writer::Writer;

/// A node that dies in the middle of a message never ends it.
const MAX_UNFINISHED: usize = 8;

pub struct StatusTopic {
    topic: String,
    writer: Writer,
    queue: PartitionQueue,
    fragments: Fragments,
    consumer: Consumer,
}

impl Brokers {
    pub fn status_topic(&self) -> Result<StatusTopic> {
        let topic = self.0.status_topic_name();
        // What could not be said at once is soon untrue.
        let settings = self.0.clone().with_default("message.timeout.ms", "3000");
        // Reports are JSON, and are written for as long as the job runs.
        let writer = Writer::plain(&settings.with_default("compression.type", "gzip"))?;
        let consumer = Consumer::new(self.0.create(&self.0.reading(1, Isolation::Uncommitted))?);
        queries::locate(writer.connection(), &topic);
        queries::locate(&consumer, &topic);
        let ends = queries::offsets(&consumer, &[(&topic, 0)], Bound::End(Isolation::Uncommitted))?;
        Ok(StatusTopic {
            queue: PartitionQueue::start(&consumer, &topic, &[(0, ends[0])])?.remove(0),
            fragments: Fragments::default(),
            topic,
            writer,
            consumer,
        })
    }
}

impl StatusTopic {
    pub fn say(&self, channel: &[u8], message: &[u8]) -> Result<()> {
        fragments::send(&self.writer, (&self.topic, 0), channel, message)
    }

    /// The messages that have come on this channel.
    pub fn hear(&mut self, channel: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut heard = Vec::new();
        while let Some(record) = self.queue.take()? {
            let whole = self.fragments.add(record.key().unwrap_or_default(), record.value().unwrap_or_default())?;
            heard.extend(whole.filter(|(key, _)| key == channel).map(|(_, message)| message));
        }
        if self.fragments.open() > MAX_UNFINISHED {
            self.fragments = Fragments::default();
        }
        Ok(heard)
    }

    /// Must be called now and then.
    pub fn maintain(&self) {
        self.writer.connection().serve();
        self.consumer.serve();
    }
}
