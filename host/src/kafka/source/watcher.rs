//! Everything about a source that waits for a broker, on a thread beside the reader's: asking where
//! partitions end, finding new ones and committing the group's offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use crossbeam_channel::{Receiver, Sender, TryRecvError};
use rdkafka::consumer::Consumer as _;

use super::inquiry::Inquiry;
use super::meter::Meter;
use super::start::InputTopic;
use super::turns::Turns;
use super::watched::{Extent, WatchedTopic};
use super::{PartitionsAdded, SourceOptions, WatcherEvent};
use crate::job::Plan;
use crate::kafka::client::{Connection, Consumer, Producer};
use crate::kafka::queries::{self, Bound};
use crate::model::{Log, PartitionId, Position, Transient};

const ROUND: Duration = Duration::from_millis(400);
const MIN_CENSUS_SPACING: Duration = Duration::from_millis(10);
const MAX_CENSUS_SPACING: Duration = Duration::from_secs(2);

pub struct Watcher {
    scout: Arc<Producer>,
    inquiry: Option<Inquiry>,
    topics: Vec<WatchedTopic>,
    meter: Option<Meter>,
    turns: Option<Turns>,
    /// The least time between two counts of the partitions. Records wait for a count, and their rows for a commit.
    spacing: Duration,
    next_census: Instant,
    nudges: (Sender<()>, Receiver<()>),
    options: SourceOptions,
    log: Log,
    /// Last, so that it closes only after the consumers have been let go.
    report: Sender<WatcherEvent>,
}

impl Watcher {
    pub fn new(
        plan: &Plan,
        scout: Producer,
        meter: Option<Meter>,
        (options, log): (SourceOptions, Log),
        report: Sender<WatcherEvent>,
    ) -> Self {
        let spacing = (plan.commit_interval.to_duration() / 5).clamp(MIN_CENSUS_SPACING, ROUND);
        let turns = options.memory.ration().map(Turns::new);
        let (nudges, next_census) = (crossbeam_channel::bounded(1), Instant::now());
        Self {
            scout: Arc::new(scout),
            inquiry: None,
            topics: Vec::new(),
            meter,
            turns,
            spacing,
            next_census,
            nudges,
            options,
            log,
            report,
        }
    }

    /// Starts to fetch every partition of the topics, and reports each.
    pub fn open(
        &mut self,
        topics: Vec<(InputTopic, Consumer)>,
        positions: &BTreeMap<PartitionId, Position>,
    ) -> Result<()> {
        self.topics.extend(topics.into_iter().map(|(topic, consumer)| WatchedTopic::new(topic, consumer)));
        // Nothing is fetched until all is asked, since nothing would count the bytes meanwhile.
        let ask = |own: &WatchedTopic| {
            own.extent(&*self.scout, own.topic.starts(&*self.scout, &own.consumer, positions)?, &self.options)
        };
        let extents = self.topics.iter().map(ask).collect::<Result<Vec<_>>>()?;
        extents.into_iter().enumerate().try_for_each(|(index, extent)| {
            self.start(index, extent)?;
            self.serve()
        })
    }

    /// Whether records must wait for a count of the partitions that comes after them.
    fn withholds_records(&self) -> bool {
        self.options.keeps_time && self.topics.iter().any(|own| !own.topic.origin.stop_at_end)
    }

    fn start(&mut self, index: usize, extent: Extent) -> Result<()> {
        let confirmed_end = if self.withholds_records() { 0 } else { u64::MAX };
        for partition in
            self.topics[index].start(extent, &self.options, (confirmed_end, &self.nudges.0), self.turns.as_ref())?
        {
            self.report.send(Ok(Box::new(partition))).ok();
        }
        Ok(())
    }

    pub fn spawn(mut self, stopped: Receiver<()>) -> Result<()> {
        thread::Builder::new().name("kafka-watcher".into()).spawn(move || {
            let outcome = self.watch(&stopped);
            self.commit_group_offsets();
            if let Err(error) = outcome {
                // The reader may be slow to hear of it, and nothing more must be fetched meanwhile.
                self.topics.iter().for_each(|own| drop(own.consumer.unassign()));
                self.report.send(Err(error)).ok();
            }
            self.inquiry.take().map(Inquiry::outcome);
        })?;
        Ok(())
    }

    fn watch(&mut self, stopped: &Receiver<()>) -> Result<()> {
        let (mut next_round, mut is_asked, mut away) = (Instant::now() + ROUND, false, false);
        loop {
            let next_count = self.meter.as_ref().map(|meter| Instant::now() + meter.interval);
            let due = next_count.into_iter().chain(is_asked.then_some(self.next_census)).fold(next_round, Instant::min);
            let mut wakers = crossbeam_channel::Select::new();
            [stopped, &self.nudges.1]
                .into_iter()
                .take(if is_asked { 1 } else { 2 })
                .for_each(|own| _ = wakers.recv(own));
            wakers.ready_deadline(due).ok();
            if stopped.try_recv() == Err(TryRecvError::Disconnected) {
                return Ok(());
            }
            self.serve()?;
            let (now, mut outcome) = (Instant::now(), Ok(()));
            let is_round = now >= next_round;
            is_asked |= self.nudges.1.try_recv().is_ok();
            if (is_asked || is_round) && now >= self.next_census || is_round && away {
                (outcome, is_asked) = (self.take_census(), false);
            }
            let mut has_answer = false;
            if is_round {
                self.commit_group_offsets();
                let evidence = self.renew_evidence();
                (has_answer, outcome) = (evidence.is_some(), outcome.and(evidence.unwrap_or(Ok(()))));
                next_round = Instant::now() + ROUND;
            }
            match outcome {
                Ok(()) if has_answer && std::mem::take(&mut away) => self.log.info("Kafka answers again"),
                Ok(()) => {}
                Err(error) if !Transient::explains(&error) || error.is::<NewTopic>() => return Err(error),
                Err(_) if std::mem::replace(&mut away, true) => {}
                Err(error) => self.log.warn(format!("{error:#}; meanwhile no input counts as idle")),
            }
        }
    }

    fn serve(&mut self) -> Result<()> {
        self.scout.serve();
        self.topics.iter().for_each(|own| own.consumer.serve());
        // Topics may share a consumer.
        let contexts = self.topics.iter().map(|own| own.consumer.context());
        let distinct = BTreeMap::from_iter(contexts.map(|context| (std::ptr::from_ref(context), context)));
        let bytes = distinct.values().map(|context| context.statistics.fetched_bytes()).sum();
        self.meter.iter_mut().try_for_each(|meter| meter.count_fetched(bytes))
    }

    /// Looks for new partitions and topics. If the reader knows them all, it may have all that was seen before this.
    fn take_census(&mut self) -> Result<()> {
        let (began, seen) =
            (Instant::now(), self.topics.iter().map(WatchedTopic::seen_ends).collect::<Result<Vec<_>>>()?);
        let names = Vec::from_iter(BTreeSet::from_iter(self.topics.iter().map(|own| own.topic.name())));
        let found = queries::describe_all(&*self.scout, &names)?;
        let found =
            Vec::from_iter(self.topics.iter().map(|own| found[names.partition_point(|name| *name < own.topic.name())]));
        for (index, found) in found.into_iter().enumerate() {
            if self.topics[index].has_grown(found)? {
                self.start_new_partitions(index)?;
            }
        }
        self.refuse_new_topics()?;
        // A slow count, as of a cluster's every topic, is made less often.
        let spacing = if self.withholds_records() { self.spacing.max(3 * began.elapsed()) } else { MAX_CENSUS_SPACING };
        self.next_census = began + spacing.min(MAX_CENSUS_SPACING);
        if self.report.is_empty() && !self.topics.iter().any(WatchedTopic::is_missing) {
            for (shared, end) in self.topics.iter().zip(seen).flat_map(|(own, seen)| own.partitions.iter().zip(seen)) {
                shared.confirmed_end.fetch_max(end, Ordering::Release);
            }
        }
        Ok(())
    }

    fn start_new_partitions(&mut self, index: usize) -> Result<()> {
        ensure!(self.options.only.is_none(), PartitionsAdded);
        let all = self.topics.iter().map(|own| own.topic.description.partitions as usize).sum();
        self.meter.iter_mut().try_for_each(|meter| meter.count_partitions(all))?;
        let own @ WatchedTopic { topic, .. } = &self.topics[index];
        queries::locate(&*self.scout, topic.name());
        let extent = own.extent(&*self.scout, topic.offsets(&*self.scout, Bound::Earliest)?, &self.options)?;
        self.log.info(format!("the topic {} now has {} partitions", topic.name(), topic.description.partitions));
        self.start(index, extent)
    }

    /// The job recovers, and then reads the new topic from its start.
    fn refuse_new_topics(&self) -> Result<()> {
        let known = || self.topics.iter().map(|own| &own.topic);
        let patterns = known().filter(|topic| topic.origin.topics.is_pattern() && !topic.origin.stop_at_end);
        for topic in BTreeMap::from_iter(patterns.map(|topic| (topic.id, topic))).into_values() {
            let mut names = super::matching(&*self.scout, &topic.origin.topics)?.into_iter();
            if let Some(name) = names.find(|name| known().all(|own| (own.id, own.name()) != (topic.id, name))) {
                bail!(NewTopic(Transient(format!("the input `{}` has a new topic, {name}", topic.input))));
            }
        }
        Ok(())
    }

    /// Begins another inquiry once the last has ended, and gives that one's outcome.
    fn renew_evidence(&mut self) -> Option<Result<()>> {
        let outcome = self.inquiry.take_if(|inquiry| inquiry.has_ended()).map(Inquiry::outcome);
        if self.inquiry.is_none() {
            match Inquiry::begin(self.scout.clone(), &self.topics) {
                Ok(inquiry) => self.inquiry = Some(inquiry),
                Err(error) => return Some(Err(error)),
            }
        }
        outcome
    }

    fn commit_group_offsets(&self) {
        // A transaction commits them only for the topics that the job names.
        let is_left = |own: &&WatchedTopic| self.options.commit_group_offsets || own.topic.origin.topics.is_pattern();
        self.topics.iter().filter(is_left).for_each(WatchedTopic::commit_group_offsets);
    }
}

/// An outage to the job, which the watcher does not wait out.
#[derive(Debug, thiserror::Error)]
#[error("the inputs are opened again")]
struct NewTopic(#[source] Transient);
