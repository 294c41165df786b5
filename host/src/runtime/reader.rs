//! Reads all partitions in event-time step: always the one whose watermark is lowest.

use std::sync::Arc;

use anyhow::Result;

use super::exchange::{InputGate, InputSample, ReadStatus, ReaderCheckpoint, Round};
use super::handover::Handover;
use super::progress::{PartitionProgress, ProgressWriter, SourceProgress};
use super::status::{HotKey, InputStatus, PartitionStatus, TimeStatus};
use super::steps::{OpenSteps, Pipeline, Refusal, RoundEnd, Target};
use super::{advice, edges};
use crate::format::{DecodeError, Decoder};
use crate::graph::Graph;
use crate::job::{OnEnd, Plan, TimeSource};
use crate::kafka::SourceOptions;
use crate::model::{
    DeadLetter, InputId, Log, MemoryAccount, Message, Partition, PartitionId, Poll, Record, ShardId, Source, Subject,
    Timestamp,
};
use crate::state::{Epoch, Store};
use crate::time::{Activity, Disorder, PartitionClock, TimeRules, Tournament, Valve};

const ROUND_BYTES: usize = 2 * 1024 * 1024;
/// A message that cannot be read belongs to the shard of this key.
const NO_KEY: &[u8] = &[];

pub struct SourceReader {
    plan: Arc<Plan>,
    log: Log,
    /// In the order of the valve's clocks. Declared before their source, to be dropped before it.
    splits: Vec<Split>,
    source: Box<dyn Source>,
    valve: Valve,
    /// Among the splits that have not run dry in this round.
    awake: Tournament,
    /// One for each stage that reads an input of the job.
    pipelines: Vec<Pipeline>,
    graph: Arc<Graph>,
    handover: Handover,
    disorder: Vec<Disorder>,
    saved: SourceProgress,
    writer: ProgressWriter,
    /// How the reading of a round ended that a step still holds.
    held: Option<ReadStatus>,
    /// Partitions whose watermarks are above this wait.
    pub ceiling: Timestamp,
    messages: u64,
    standstill: advice::Standstill,
}

struct Split {
    partition: Box<dyn Partition>,
    /// For each stage input that reads this one, its pipeline and its decoder.
    consumers: Vec<(usize, Decoder)>,
    ended: bool,
}

impl SourceReader {
    /// Opens the job's inputs at the positions of `saved`.
    pub fn open(
        graph: &Arc<Graph>,
        saved: SourceProgress,
        options: SourceOptions,
        steps: OpenSteps,
        store: &Arc<dyn Store>,
        log: &Log,
    ) -> Result<Self> {
        let (memory, options) = (options.memory.clone(), SourceOptions { keeps_time: true, ..options });
        let source = edges::open_source(&graph.plan, &saved.positions().collect(), options, log)?;
        Self::new(graph, saved, source, steps, store, (log, &memory))
    }

    /// `source` must stand at the positions of `saved`.
    pub fn new(
        graph: &Arc<Graph>,
        saved: SourceProgress,
        source: Box<dyn Source>,
        steps: OpenSteps,
        store: &Arc<dyn Store>,
        (log, memory): (&Log, &MemoryAccount),
    ) -> Result<Self> {
        let handover = Handover::load(&**store)?.ahead_of(&saved);
        let (plan, reading) = (&graph.plan, graph.rules().filter(|(_, stage)| stage.sources().next().is_some()));
        let pipeline = |(index, _)| {
            Pipeline::new(Target { graph, index, handover: &handover, log, memory }, steps, &saved, store.clone())
        };
        Ok(Self {
            plan: plan.clone(),
            log: log.clone(),
            splits: Vec::new(),
            source,
            valve: Valve::new(plan.advance_when_idle),
            awake: Tournament::default(),
            pipelines: reading.map(pipeline).collect::<Result<_>>()?,
            graph: graph.clone(),
            handover,
            disorder: vec![Disorder::default(); plan.inputs.len()],
            saved,
            writer: ProgressWriter::default(),
            held: None,
            ceiling: Timestamp::MAX,
            messages: 0,
            standstill: advice::Standstill::default(),
        })
    }

    pub fn clocks(&self) -> &[PartitionClock] {
        self.valve.clocks()
    }

    /// The messages that reached no shard, each with the shard that answers for it in a cluster.
    pub fn take_dead_letters(&mut self) -> Vec<(ShardId, DeadLetter)> {
        self.pipelines.iter_mut().flat_map(|pipeline| pipeline.context.take_dead_letters()).collect()
    }

    pub fn watermark(&self) -> Timestamp {
        self.pipelines[0].context.gate.watermark()
    }

    /// Moves every stage's gate, and gives the size of the round so far.
    #[inline]
    fn advance(&mut self, now: Timestamp) -> usize {
        let target = self.valve.target(now);
        let advance = |Pipeline { context, .. }: &mut Pipeline| {
            context.gate.advance_to(target);
            context.round_bytes() + context.pending_bytes() / 16
        };
        self.pipelines.iter_mut().map(advance).sum()
    }

    fn consumers_of(&self, source: InputId) -> Result<Vec<(usize, Decoder)>> {
        let mut consumers = Vec::new();
        for (index, pipeline) in self.pipelines.iter().enumerate() {
            let stage = &self.graph.stages[pipeline.context.stage()];
            for (_, own) in stage.sources().filter(|(read, _)| *read == source) {
                consumers.push((index, Decoder::new(own, &stage.plan.inputs[own.index()], &self.plan.limits)?));
            }
        }
        Ok(consumers)
    }

    /// Takes on the partitions that have appeared.
    pub fn discover(&mut self) -> Result<()> {
        for partition in self.source.discover()? {
            let id = partition.id();
            let input = &self.plan.inputs[id.input.index()];
            let saved = self.saved.partitions.iter().find(|saved| saved.id == id);
            let largest = saved.map_or(Timestamp::MIN, |saved| saved.largest);
            let consumers = self.consumers_of(id.input)?;
            let index = self.valve.add(PartitionClock::new(id, TimeRules::of(input), largest));
            self.splits.insert(index, Split { partition, consumers, ended: false });
        }
        Ok(())
    }

    fn fill(&mut self, max: usize, now: Timestamp) -> Result<ReadStatus> {
        // Time passes an idle partition by, so each must first show that it still has nothing.
        self.awake = Tournament::of(self.valve.clocks().iter().map(|clock| Some(clock.watermark())));
        for index in 0..self.splits.len() {
            if self.valve.clocks()[index].activity == Activity::Idle {
                self.poll(index, now)?;
            }
        }
        // A split that has nothing takes a turn too, and must not use up the round.
        let (mut delivered, mut run_dry) = (0, ReadStatus::NothingAvailable);
        while delivered < max {
            let Some(lowest) = self.awake.lowest() else {
                self.advance(now);
                let ended = self.splits.iter().all(|split| split.ended);
                return Ok(if ended { ReadStatus::EndOfInput } else { run_dry });
            };
            if self.valve.clocks()[lowest].watermark() > self.ceiling {
                return Ok(ReadStatus::Awaited);
            }
            match self.poll(lowest, now)? {
                Poll::Behind => return Ok(ReadStatus::Awaited),
                Poll::Unconfirmed => run_dry = ReadStatus::Awaited,
                poll => delivered += usize::from(poll == Poll::Delivered),
            }
            if self.advance(now) > ROUND_BYTES {
                break;
            }
        }
        Ok(ReadStatus::MoreAvailable)
    }

    #[inline]
    fn poll(&mut self, index: usize, now: Timestamp) -> Result<Poll> {
        let (Split { partition, consumers, ended }, mut clock) = (&mut self.splits[index], self.valve.clocks()[index]);
        let (input, mut outcome) = (clock.id.input, Ok(()));
        let time = &self.plan.inputs[input.index()].time;
        let mut deliver = |message: Message<'_>| {
            let (own, mut seen, mut reported) = (clock.watermark(), false, None);
            for (pipeline, decoder) in consumers.iter_mut() {
                let (pipeline, mut refusal) = (&mut self.pipelines[*pipeline], None);
                let decoded = decoder.decode(&message, now, &mut |decoded| {
                    seen = true;
                    match pipeline.process(&decoded, own) {
                        Ok(()) if shows_progress(&decoded.record, time) => {
                            self.disorder[input.index()].note(clock.largest.since(decoded.record.at));
                            clock.largest = clock.largest.max(decoded.record.at);
                        }
                        Ok(()) | Err(Refusal::Ignored) => {}
                        Err(Refusal::Unreadable(cause)) => refusal = Some(cause),
                        Err(Refusal::Failed(error)) => outcome = Err(error),
                    }
                });
                if let Some(at) = decoder.take_skipped_time() {
                    clock.largest = clock.largest.max(at);
                }
                let decoded = refusal.map_or(decoded, |cause| Err(cause.into()));
                seen |= decoded.is_err();
                match decoded {
                    Err(DecodeError::Unavailable(error)) => outcome = Err(error),
                    Err(DecodeError::Unreadable(cause))
                        if reported.as_ref() != Some(&cause)
                            && self.handover.admits(NO_KEY, clock.id, message.offset).is_some() =>
                    {
                        pipeline.context.reject(NO_KEY, DeadLetter::new(&cause, Subject::unreadable(input, &message)));
                        reported = Some(cause);
                    }
                    _ => {}
                }
            }
            self.messages += u64::from(seen);
        };
        let poll = if *ended { Poll::Ended } else { partition.poll(&mut deliver)? };
        outcome?;
        if self.saved.watermark == Timestamp::MAX && self.messages > 0 {
            return Err(InputGate::refusal_after_the_end(&self.plan.inputs[input.index()].name));
        }
        match poll {
            Poll::Delivered | Poll::Behind | Poll::Unconfirmed => clock.activity = Activity::Flowing,
            Poll::Blocked => clock.activity = Activity::Blocked,
            Poll::Ended if self.plan.on_end == OnEnd::Flush => clock.activity = Activity::Flushed,
            Poll::CaughtUp | Poll::Ended => clock.caught_up(now),
        }
        *ended = poll == Poll::Ended;
        self.valve.update(index, |old| *old = clock);
        self.awake.set(index, matches!(poll, Poll::Delivered | Poll::Behind).then(|| clock.watermark()));
        Ok(poll)
    }

    fn progress(&mut self) -> Result<SourceProgress> {
        let stand = |(split, clock): (&mut Split, &PartitionClock)| {
            Ok(PartitionProgress { id: clock.id, position: split.partition.position()?, largest: clock.largest })
        };
        let mut partitions = self.splits.iter_mut().zip(self.valve.clocks()).map(stand).collect::<Result<Vec<_>>>()?;
        let undiscovered =
            |saved: &&PartitionProgress| self.valve.clocks().binary_search_by_key(&saved.id, |clock| clock.id).is_err();
        partitions.extend(self.saved.partitions.iter().filter(undiscovered));
        let directory = self.pipelines[0].context.state.totals().clone();
        Ok(SourceProgress { watermark: self.watermark(), partitions, directory })
    }

    /// Reads up to `max` messages. Gives no round if nothing happened, or while a step holds it.
    pub fn read_round(&mut self, max: usize, now: Timestamp) -> Result<(Option<Round>, ReadStatus)> {
        let status = match self.held.take() {
            Some(status) => status,
            None => {
                let limit = self
                    .pipelines
                    .iter_mut()
                    .try_fold(max, |limit, own| own.round_limit(now).map(|own| own.min(limit)))?;
                if limit == 0 {
                    return Ok((None, ReadStatus::Awaited));
                }
                self.discover()?;
                self.fill(limit, now)?
            }
        };
        let decoders = self.splits.iter_mut().flat_map(|split| &mut split.consumers);
        decoders.filter_map(|(_, decoder)| decoder.take_warning()).for_each(|warning| self.log.warn(warning));
        let end = self
            .pipelines
            .iter_mut()
            .try_fold(RoundEnd::Done, |end, own| own.end_round(now).map(|own| own.max(end)))?;
        if end == RoundEnd::Held {
            self.held = Some(status);
            return Ok((None, ReadStatus::MoreAvailable));
        }
        let mut round = Round::default();
        for Pipeline { context, .. } in &mut self.pipelines {
            round.steps = context.gate.take_steps();
            round.items.extend(context.take_items());
        }
        let status = if end == RoundEnd::MoreDue { ReadStatus::MoreAvailable } else { status };
        Ok((Some(round).filter(|round| !(round.items.is_empty() && round.steps.is_empty())), status))
    }

    pub fn pending_bytes(&self) -> usize {
        self.pipelines.iter().map(|pipeline| pipeline.context.pending_bytes()).sum()
    }

    /// Time alone does not count: whatever it makes due brings a commit about.
    pub fn has_moved(&mut self) -> Result<bool> {
        Ok(SourceProgress { watermark: self.saved.watermark, ..self.progress()? } != self.saved)
    }

    pub fn checkpoint(&mut self) -> Result<ReaderCheckpoint> {
        let (epoch, mut changes) = self.pipelines[0].context.state.end_epoch();
        self.saved = self.progress()?;
        self.writer.save(&self.saved, &mut changes);
        let mut late = std::mem::take(&mut self.pipelines[0].context.late);
        for pipeline in &mut self.pipelines[1..] {
            std::mem::take(&mut pipeline.context.late).iter().for_each(|row| late.push(row));
        }
        Ok(ReaderCheckpoint {
            epoch,
            changes,
            positions: self.saved.positions().collect(),
            late,
            unreadable: self.take_dead_letters().into_iter().map(|(_, letter)| letter).collect(),
            messages: std::mem::take(&mut self.messages),
            counters: std::mem::take(&mut self.pipelines[0].context.counters),
            ..ReaderCheckpoint::default()
        })
    }

    pub fn committed(&mut self, epoch: Epoch, memory_bytes: usize) {
        self.pipelines[0].context.state.written(epoch);
        self.pipelines[0].context.state.shrink_to(memory_bytes);
        for saved in &self.saved.partitions {
            if let Ok(index) = self.valve.clocks().binary_search_by_key(&saved.id, |clock| clock.id) {
                self.splits[index].partition.committed(saved.position);
            }
        }
    }

    pub fn samples(&self, stage: usize) -> &[InputSample] {
        self.pipelines.iter().find(|own| own.context.stage() == stage).map_or(&[], |own| &own.context.samples)
    }

    pub fn hot_keys(&self) -> Vec<HotKey> {
        let mut hot: Vec<_> = self.pipelines.iter().flat_map(|own| own.context.partitioner.hot_keys()).collect();
        hot.sort_by(|a, b| b.share.total_cmp(&a.share));
        hot
    }

    pub fn time_status(&self) -> TimeStatus {
        let known = |at: Timestamp| (at != Timestamp::MIN).then_some(at);
        let holder = self.valve.holder().map(|clock| clock.id);
        let partition = |(split, clock): (&Split, &PartitionClock)| PartitionStatus {
            topic: split.partition.topic().map(str::to_owned),
            number: PartitionId::within_topic(clock.id.number),
            activity: clock.activity,
            watermark: known(clock.watermark()),
            holds_watermark: holder == Some(clock.id),
            lag: split.partition.lag(),
        };
        let inputs = self.plan.listed_inputs().into_iter().map(|id| {
            let input = &self.plan.inputs[id.index()];
            let own = self.splits.iter().zip(self.valve.clocks()).filter(|(_, clock)| clock.id.input == id);
            let disorder_p99_ms = self.disorder[id.index()].p99().map(|span| span.0);
            InputStatus { name: input.name.clone(), disorder_p99_ms, partitions: own.map(partition).collect() }
        });
        let held_because = self.standstill.explain(&self.plan, &self.valve, self.watermark(), Timestamp::now());
        TimeStatus { watermark: known(self.watermark()), held_because, inputs: inputs.collect() }
    }

    pub fn holds_round(&self) -> bool {
        self.held.is_some()
    }

    pub fn outage(&self) -> Option<String> {
        self.pipelines.iter().find_map(Pipeline::outage)
    }
}

/// Whether the record's time says how far its stream has come. A snapshot row's says when the row last
/// changed, and a delete's comes from another clock than the rows' `timestamp` field.
#[inline]
fn shows_progress(record: &Record<'_>, time: &TimeSource) -> bool {
    !record.snapshot && (record.value.is_some() || !matches!(time, TimeSource::Field(_) | TimeSource::Computed(_)))
}
