//! Everything about a consumer that waits for a broker, on a thread beside the reader's: asking where
//! partitions end, finding new ones and committing the group's offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use parking_lot::Mutex;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::{Offset, TopicPartitionList};

use super::partition::{KnownEnd, Shared, TopicPartition};
use super::start::InputTopic;
use super::{SourceOptions, WatcherEvent};
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::partition_queue::PartitionQueue;
use crate::kafka::queries::{self, Bound};
use crate::model::{InputId, Log, PartitionId, Position, Transient};

const ROUND: Duration = Duration::from_millis(400);
const DESCRIBE_EVERY: Duration = Duration::from_secs(2);

struct WatchedTopic {
    topic: InputTopic,
    /// The offset of [`SourceOptions::stop_at`] in each partition.
    cuts: Option<Vec<u64>>,
    partitions: Vec<Arc<Shared>>,
    /// One broker may be slow to learn of a topic, so only a second miss counts.
    missed: bool,
}

pub struct Watcher {
    consumer: Consumer,
    topics: Vec<WatchedTopic>,
    options: SourceOptions,
    log: Log,
    /// Last, so that it closes only after the consumer has been let go.
    report: Sender<WatcherEvent>,
}

impl Watcher {
    /// Starts to fetch every partition of the topics, and reports each.
    pub fn open(
        consumer: Consumer,
        topics: Vec<InputTopic>,
        positions: &BTreeMap<PartitionId, Position>,
        options: SourceOptions,
        report: Sender<WatcherEvent>,
        log: Log,
    ) -> Result<Self> {
        // All questions come before any fetch, whose waiting would delay their answers.
        let ask = |topic: &InputTopic| {
            let cuts = options.stop_at.map(|time| topic.offsets(&consumer, Bound::At(time.0))).transpose()?;
            Ok((topic.starts(&consumer, positions)?, known_end(&consumer, topic)?, cuts))
        };
        let answers = topics.iter().map(ask).collect::<Result<Vec<_>>>()?;
        let mut watcher = Self { consumer, topics: Vec::new(), options, log, report };
        for (topic, (starts, known_end, cuts)) in topics.into_iter().zip(answers) {
            watcher.topics.push(WatchedTopic { topic, cuts, partitions: Vec::new(), missed: false });
            watcher.start_new_partitions(watcher.topics.len() - 1, &starts, &known_end)?;
        }
        Ok(watcher)
    }

    /// `known` are the topics that each input reads, through any watcher.
    pub fn spawn(mut self, known: Arc<BTreeSet<(InputId, String)>>, stopped: Receiver<()>) -> Result<()> {
        thread::Builder::new().name("kafka-watcher".into()).spawn(move || {
            if let Err(error) = self.watch(&known, &stopped) {
                self.report.send(Err(error)).ok();
            }
            self.commit_group_offsets();
        })?;
        Ok(())
    }

    fn watch(&mut self, known: &BTreeSet<(InputId, String)>, stopped: &Receiver<()>) -> Result<()> {
        let (mut described_at, mut away) = (Instant::now(), false);
        while stopped.recv_timeout(ROUND) == Err(RecvTimeoutError::Timeout) {
            self.consumer.serve();
            self.commit_group_offsets();
            let mut outcome = Ok(());
            if away || described_at.elapsed() >= DESCRIBE_EVERY {
                described_at = Instant::now();
                outcome = (0..self.topics.len()).try_for_each(|index| self.look_again(index));
                // The job recovers, and then reads the new topic from its start.
                if let Ok(Some(new)) = self.new_match(known) {
                    bail!(Transient(new));
                }
            }
            match outcome.and_then(|()| self.renew_evidence()) {
                Ok(()) if std::mem::take(&mut away) => self.log.info("Kafka answers again"),
                Ok(()) => {}
                Err(error) if !Transient::explains(&error) => return Err(error),
                Err(_) if std::mem::replace(&mut away, true) => {}
                Err(error) => self.log.warn(format!("{error:#}; meanwhile no input counts as idle")),
            }
        }
        Ok(())
    }

    fn new_match(&self, known: &BTreeSet<(InputId, String)>) -> Result<Option<String>> {
        let patterns = self
            .topics
            .iter()
            .map(|watched| &watched.topic)
            .filter(|topic| topic.origin.topics.is_pattern() && !topic.origin.stop_at_end);
        for topic in BTreeMap::from_iter(patterns.map(|topic| (topic.id, topic))).into_values() {
            let mut names = super::matching(&self.consumer, &topic.origin.topics)?.into_iter();
            if let Some(name) = names.find(|name| !known.contains(&(topic.id, name.clone()))) {
                return Ok(Some(format!("the input `{}` has a new topic, {name}", topic.input)));
            }
        }
        Ok(None)
    }

    fn renew_evidence(&self) -> Result<()> {
        let (mut names, mut partitions) = (Vec::new(), Vec::new());
        for watched in self.topics.iter().filter(|watched| !watched.missed) {
            names.extend((0..watched.partitions.len() as u32).map(|number| (watched.topic.name(), number)));
            partitions.extend(&watched.partitions);
        }
        let asked_at = Instant::now();
        let ends = queries::offsets(&self.consumer, &names, Bound::End(Isolation::Uncommitted))?;
        let mut stable_ends: Vec<_> = partitions.iter().map(|shared| shared.known_end.lock().stable_end).collect();
        if stable_ends != ends {
            stable_ends = queries::offsets(&self.consumer, &names, Bound::End(Isolation::Committed))?;
        }
        for ((shared, end), stable_end) in partitions.iter().zip(ends).zip(stable_ends) {
            *shared.known_end.lock() = KnownEnd { asked_at, stable_end, end };
        }
        Ok(())
    }

    fn look_again(&mut self, index: usize) -> Result<()> {
        let WatchedTopic { topic, partitions, missed, .. } = &mut self.topics[index];
        let found = queries::describe(&self.consumer, topic.name())?;
        if std::mem::replace(missed, found.is_none()) && found.is_none() {
            bail!("the topic {} of the input `{}` has been deleted", topic.name(), topic.input);
        }
        let Some(found) = found else { return Ok(()) };
        topic.check_same(found.id)?;
        if found.partitions as usize <= partitions.len() || topic.origin.stop_at_end {
            return Ok(());
        }
        topic.description = found;
        queries::locate(&self.consumer, topic.name());
        let (starts, known_end) = (topic.offsets(&self.consumer, Bound::Earliest)?, known_end(&self.consumer, topic)?);
        self.log.info(format!("the topic {} now has {} partitions", topic.name(), found.partitions));
        self.start_new_partitions(index, &starts, &known_end)
    }

    /// Both slices cover all of the topic's partitions.
    fn start_new_partitions(&mut self, index: usize, starts: &[u64], known_end: &[KnownEnd]) -> Result<()> {
        let WatchedTopic { topic, cuts, partitions, .. } = &mut self.topics[index];
        let mut starts: Vec<_> = (0..).zip(starts.iter().copied()).skip(partitions.len()).collect();
        let share = |known_end: &KnownEnd| Shared { known_end: Mutex::new(*known_end), committed: Mutex::default() };
        partitions.extend(known_end.iter().skip(partitions.len()).map(share).map(Arc::new));
        let id = |number| topic.partition(number);
        starts.retain(|(number, _)| self.options.only.as_ref().is_none_or(|only| only.contains(&id(*number))));
        for queue in PartitionQueue::start(&self.consumer, topic.name(), &starts)? {
            let (id, index) = (id(queue.number()), queue.number() as usize);
            let (known_end, shared) = (known_end[index], partitions[index].clone());
            let cut = cuts.as_ref().and_then(|cuts| cuts.get(index));
            let stop = topic.origin.stop_at_end.then(|| cut.map_or(known_end.end, |cut| known_end.end.min(*cut)));
            let name = (id.number != queue.number()).then(|| topic.name().to_owned());
            self.report
                .send(Ok(Box::new(TopicPartition::new(id, (topic.description.id, name), queue, stop, shared))))
                .ok();
        }
        Ok(())
    }

    /// The job never reads these back, so a commit that fails costs only a stale figure of lag.
    fn commit_group_offsets(&self) {
        let mut offsets = TopicPartitionList::new();
        // A transaction commits them only for the topics that the job names.
        let is_left =
            |watched: &&WatchedTopic| self.options.commit_group_offsets || watched.topic.origin.topics.is_pattern();
        for watched in self.topics.iter().filter(is_left) {
            for (number, shared) in (0..).zip(&watched.partitions) {
                if let Some(offset) = shared.committed.lock().take() {
                    offsets.add_partition(watched.topic.name(), number).set_offset(Offset::Offset(offset as i64)).ok();
                }
            }
        }
        if offsets.count() > 0 {
            self.consumer.commit(&offsets, CommitMode::Async).ok();
        }
    }
}

fn known_end(consumer: &Consumer, topic: &InputTopic) -> Result<Vec<KnownEnd>> {
    let asked_at = Instant::now();
    let ends = topic.offsets(consumer, Bound::End(Isolation::Uncommitted))?;
    let stable_ends = topic.offsets(consumer, Bound::End(Isolation::Committed))?;
    Ok(ends.into_iter().zip(stable_ends).map(|(end, stable_end)| KnownEnd { asked_at, stable_end, end }).collect())
}
