//! Topics as a job's input. Partitions are assigned by hand, and each has its own queue, so the
//! reader keeps them in step just by choosing which to poll.

mod inquiry;
mod meter;
mod partition;
mod start;
mod turns;
mod watched;
mod watcher;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use crossbeam_channel::{Receiver, Sender};
use rdkafka::producer::BaseProducer;

use self::meter::Meter;
use self::start::InputTopic;
use self::watcher::Watcher;
use super::client::{Closing, Connection, Consumer, Isolation, Producer};
use super::settings::Settings;
use crate::job::{Input, Origin, Plan, Topics};
use crate::model::{InputId, Log, MemoryAccount, Partition, PartitionId, Position, Source, Timestamp};

/// How long a closing source waits for its last group offsets to be committed.
const CLOSING_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct SourceOptions {
    /// Commit the group's offsets in the background, for a job whose commits are not transactions.
    pub commit_group_offsets: bool,
    /// The partitions to read, where other processes read the rest.
    pub only: Option<BTreeSet<PartitionId>>,
    /// An input that stops does so at each partition's first record of this time or later.
    pub stop_at: Option<Timestamp>,
    /// Where an input that stops does so, if several processes must agree on that.
    pub ends: Option<BTreeMap<PartitionId, u64>>,
    /// Its records move a watermark, which must not pass the first records of a new partition.
    pub keeps_time: bool,
    /// Shared by all of a job's sources.
    pub memory: MemoryAccount,
}

impl SourceOptions {
    /// For a source that is only asked where its partitions stand.
    pub fn fetching_nothing() -> Self {
        let options = Self::default();
        options.memory.set_ration(0);
        options
    }
}

/// Ends a source that reads [`SourceOptions::only`] some partitions, since others must hear of the new ones first.
#[derive(Debug, thiserror::Error)]
#[error("an input has new partitions")]
pub struct PartitionsAdded;

/// A partition that is ready to be read, or why the job must stop.
type WatcherEvent = Result<Box<dyn Partition>>;

pub struct TopicSource {
    news: Receiver<WatcherEvent>,
    /// The watcher stops when this is dropped.
    running: Option<Sender<()>>,
}

impl TopicSource {
    /// Opens those of `inputs` that are topics. A partition without a position begins at its input's
    /// `start`, unless others of that input have one: then it is new, and is read whole.
    pub fn open(
        plan: &Plan,
        inputs: &[(InputId, &Input)],
        positions: &BTreeMap<PartitionId, Position>,
        options: SourceOptions,
        log: Log,
    ) -> Result<Self> {
        let settings = Settings::of(plan)?;
        // A consumer's questions would wait behind its fetches, and its queue sizes depend on the first answer.
        let scout: Producer = Closing::new(settings.create::<BaseProducer<_>>(&settings.plain())?, drop);
        let topics = look_up(&scout, inputs)?;
        let partitions = topics.iter().map(|topic| topic.description.partitions as usize).sum();
        let partitions = options.only.as_ref().map_or(partitions, BTreeSet::len);
        let consumers =
            topics.iter().map(|topic| topics.iter().filter(|other| other.name() == topic.name()).count()).max();
        let meter = plan.is_tenants.then(|| Meter::new(plan, &options.memory, partitions)).transpose()?;
        let settings =
            meter.as_ref().map_or(settings.clone(), |meter| settings.metered(consumers.unwrap_or(1), meter.interval));
        let consumer = || Ok(Consumer::new(settings.create(&settings.reading(partitions, Isolation::Committed))?));
        let topics = with_consumers(topics, consumer)?;
        let ((report, news), (running, stopped)) = (crossbeam_channel::unbounded(), crossbeam_channel::bounded(0));
        let mut watcher = Watcher::new(plan, scout, meter, (options, log), report);
        watcher.open(topics, positions)?;
        watcher.spawn(stopped)?;
        Ok(Self { news, running: Some(running) })
    }
}

fn look_up(scout: &Producer, inputs: &[(InputId, &Input)]) -> Result<Vec<InputTopic>> {
    let mut found: Vec<InputTopic> = Vec::new();
    for (id, input) in inputs {
        let Origin::Topic(origin) = &input.origin else { continue };
        let names =
            if origin.topics.is_pattern() { matching(scout, &origin.topics)? } else { origin.topics.named().to_vec() };
        ensure!(
            !names.is_empty(),
            "no topic matches the `topic-pattern` of the input `{}`; create one, or correct it",
            input.name
        );
        for name in names {
            let topic = InputTopic::look_up(scout, *id, &input.name, origin, &name)?;
            if let Some(twin) = found.iter().find(|other| other.partition(0) == topic.partition(0)) {
                bail!(
                    "the names {name} and {} have one hash, so one input cannot read both; give one an input of its own",
                    twin.name()
                );
            }
            found.push(topic);
        }
    }
    Ok(found)
}

fn matching(connection: &dyn Connection, topics: &Topics) -> Result<Vec<String>> {
    Ok(super::topics::starting_with(connection, "")?.into_iter().filter(|name| topics.includes(name)).collect())
}

/// A consumer can read a partition only once, so a topic's second input needs a second one.
fn with_consumers(topics: Vec<InputTopic>, make: impl Fn() -> Result<Consumer>) -> Result<Vec<(InputTopic, Consumer)>> {
    let (mut consumers, mut paired) = (Vec::new(), Vec::<(InputTopic, Consumer)>::new());
    for topic in topics {
        let repeats = paired.iter().filter(|(other, _)| other.name() == topic.name()).count();
        consumers.extend((repeats == consumers.len()).then(&make).transpose()?);
        paired.push((topic, consumers[repeats].clone()));
    }
    Ok(paired)
}

impl Source for TopicSource {
    fn discover(&mut self) -> Result<Vec<Box<dyn Partition>>> {
        self.news.try_iter().collect()
    }
}

impl Drop for TopicSource {
    fn drop(&mut self) {
        self.running = None;
        // The channel closes when the watcher has ended.
        while self.news.recv_timeout(CLOSING_TIME).is_ok() {}
    }
}
