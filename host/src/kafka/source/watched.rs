//! One topic of one input, as its watcher sees it.

use std::ffi::CString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use crossbeam_channel::Sender;
use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::{Offset, TopicPartitionList};

use super::SourceOptions;
use super::partition::{KnownEnd, Shared, TopicPartition};
use super::start::InputTopic;
use super::turns::Turns;
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::partition_queue::PartitionQueue;
use crate::kafka::queries::{self, Bound, Description};

/// One broker may be slow to learn of a topic.
const DELETED_AFTER: Duration = Duration::from_secs(2);

pub struct WatchedTopic {
    pub topic: InputTopic,
    pub consumer: Consumer,
    /// All of the topic's, also those that other processes read.
    pub partitions: Vec<Arc<Shared>>,
    missing_since: Option<Instant>,
}

/// Where each of a topic's partitions begins and ends.
pub struct Extent {
    starts: Vec<u64>,
    known_ends: Vec<KnownEnd>,
    /// The offsets of [`SourceOptions::stop_at`].
    cuts: Option<Vec<u64>>,
}

impl WatchedTopic {
    pub fn new(topic: InputTopic, consumer: Consumer) -> Self {
        Self { topic, consumer, partitions: Vec::new(), missing_since: None }
    }

    pub fn extent(&self, scout: &dyn Connection, starts: Vec<u64>, options: &SourceOptions) -> Result<Extent> {
        let cuts = options.stop_at.map(|time| self.topic.offsets(scout, Bound::At(time.0))).transpose()?;
        let asked_at = Instant::now();
        let ends = self.topic.offsets(scout, Bound::End(Isolation::Uncommitted))?;
        let stable_ends = self.topic.offsets(scout, Bound::End(Isolation::Committed))?;
        let known_ends =
            ends.into_iter().zip(stable_ends).map(|(end, stable_end)| KnownEnd { asked_at, stable_end, end });
        Ok(Extent { starts, known_ends: known_ends.collect(), cuts })
    }

    /// Begins to fetch the partitions that are new. `confirmed_end` is for all of them.
    pub fn start(
        &mut self,
        Extent { starts, known_ends, cuts }: Extent,
        options: &SourceOptions,
        (confirmed_end, nudge): (u64, &Sender<()>),
        turns: Option<&Turns>,
    ) -> Result<Vec<TopicPartition>> {
        let (topic, known) = (&self.topic, self.partitions.len());
        self.partitions.extend(known_ends.iter().skip(known).map(|known_end| {
            let (known_end, confirmed_end, nudge) = (Mutex::new(*known_end), confirmed_end.into(), nudge.clone());
            Arc::new(Shared { known_end, committed: Mutex::default(), confirmed_end, nudge })
        }));
        let is_own =
            |(number, _): &(u32, u64)| options.only.as_ref().is_none_or(|own| own.contains(&topic.partition(*number)));
        let own = Vec::from_iter((0..).zip(starts).skip(known).filter(is_own));
        let partition = |queue: PartitionQueue| {
            let (id, index) = (topic.partition(queue.number()), queue.number() as usize);
            let agreed = options.ends.as_ref().map(|ends| ends.get(&id).copied().unwrap_or(0).max(queue.position()));
            let cut = cuts.as_ref().map_or(u64::MAX, |cuts| cuts[index]);
            let stop = topic.origin.stop_at_end.then(|| agreed.unwrap_or(known_ends[index].end).min(cut));
            let name = (id.number != queue.number()).then(|| topic.name().to_owned());
            TopicPartition::new(
                id,
                (topic.description.id, name),
                queue,
                stop,
                self.partitions[index].clone(),
                turns.cloned(),
            )
        };
        let split = |(number, next): &(u32, u64)| PartitionQueue::split(&self.consumer, topic.name(), *number, *next);
        let queues = match turns {
            None => PartitionQueue::start(&self.consumer, topic.name(), &own)?,
            Some(_) => own.iter().map(split).collect::<Result<_>>()?,
        };
        Ok(queues.into_iter().map(partition).collect())
    }

    /// How far each partition is known to reach now.
    pub fn seen_ends(&self) -> Result<Vec<u64>> {
        let name = CString::new(self.topic.name())?;
        let seen = |(number, shared): (u32, &Arc<Shared>)| {
            queries::fetched_end(&self.consumer, &name, number).max(shared.known_end.lock().end)
        };
        Ok((0..).zip(&self.partitions).map(seen).collect())
    }

    pub fn is_missing(&self) -> bool {
        self.missing_since.is_some()
    }

    /// Takes what a broker has just said of the topic, and says whether there are new partitions to read.
    pub fn has_grown(&mut self, found: Option<Description>) -> Result<bool> {
        self.missing_since = self.missing_since.or(Some(Instant::now())).filter(|_| found.is_none());
        ensure!(
            self.missing_since.is_none_or(|since| since.elapsed() < DELETED_AFTER),
            "the topic {} of the input `{}` has been deleted",
            self.topic.name(),
            self.topic.input
        );
        let Some(found) = found else { return Ok(false) };
        self.topic.check_same(found.id)?;
        let has_grown = found.partitions as usize > self.partitions.len() && !self.topic.origin.stop_at_end;
        if has_grown {
            self.topic.description = found;
        }
        Ok(has_grown)
    }

    /// The job never reads these back, so a commit that fails costs only a stale figure of lag.
    pub fn commit_group_offsets(&self) {
        let mut offsets = TopicPartitionList::new();
        for (number, shared) in (0..).zip(&self.partitions) {
            if let Some(offset) = shared.committed.lock().take() {
                offsets.add_partition(self.topic.name(), number).set_offset(Offset::Offset(offset as i64)).ok();
            }
        }
        if offsets.count() > 0 {
            self.consumer.commit(&offsets, CommitMode::Async).ok();
        }
    }
}
