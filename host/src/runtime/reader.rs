//! Reads all partitions in event-time step: always the one whose watermark is lowest.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::control::{PartitionProgress, SourceProgress};
use super::exchange::{InputSample, ReadStatus, ReaderCheckpoint, ShardInput};
use super::handover::Handover;
use super::status::{HotKey, InputStatus, PartitionStatus, TimeStatus};
use super::steps::{OpenSteps, Pipeline, Refusal, RoundEnd};
use super::{advice, edges};
use crate::format::{DecodeError, Decoder};
use crate::job::{OnEnd, Plan, TimeSource};
use crate::kafka::SourceOptions;
use crate::model::{Batch, DeadLetter, Log, Message, Partition, Poll, Record, ShardId, Source, Subject, Timestamp};
use crate::state::{Epoch, Store};
use crate::time::{Activity, Disorder, PartitionClock, TimeRules, Valve};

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
    pipeline: Pipeline,
    handover: Handover,
    disorder: Vec<Disorder>,
    saved: SourceProgress,
    /// How the reading of a round ended that a step still holds.
    held: Option<ReadStatus>,
    /// Partitions whose watermarks are above this wait.
    pub ceiling: Timestamp,
    messages: u64,
}

struct Split {
    partition: Box<dyn Partition>,
    decoder: Decoder,
    /// It had nothing when asked in this round.
    resting: bool,
    ended: bool,
}

impl SourceReader {
    /// Opens the job's inputs at the positions of `saved`.
    pub fn open(
        plan: &Arc<Plan>,
        saved: SourceProgress,
        options: SourceOptions,
        steps: OpenSteps,
        store: &Arc<dyn Store>,
        log: &Log,
    ) -> Result<Self> {
        let source = edges::open_source(plan, &saved.positions().collect(), options, log)?;
        Self::new(plan, saved, source, steps, store, log)
    }

    /// `source` must stand at the positions of `saved`.
    pub fn new(
        plan: &Arc<Plan>,
        saved: SourceProgress,
        source: Box<dyn Source>,
        steps: OpenSteps,
        store: &Arc<dyn Store>,
        log: &Log,
    ) -> Result<Self> {
        let handover = Handover::load(&**store)?.ahead_of(&saved);
        Ok(Self {
            plan: plan.clone(),
            log: log.clone(),
            splits: Vec::new(),
            source,
            valve: Valve::new(plan.advance_when_idle),
            pipeline: Pipeline::new(plan, steps(plan, &handover, log)?, &saved, store.clone()),
            handover,
            disorder: vec![Disorder::default(); plan.inputs.len()],
            saved,
            held: None,
            ceiling: Timestamp::MAX,
            messages: 0,
        })
    }

    pub fn clocks(&self) -> &[PartitionClock] {
        &self.valve.clocks
    }

    /// The messages that reached no shard, each with the shard that answers for it in a cluster.
    pub fn take_dead_letters(&mut self) -> Vec<(ShardId, DeadLetter)> {
        self.pipeline.context.take_dead_letters()
    }

    fn watermark(&self) -> Timestamp {
        self.pipeline.context.gate.watermark()
    }

    fn discover(&mut self) -> Result<()> {
        for partition in self.source.discover()? {
            let id = partition.id();
            let input = &self.plan.inputs[id.input.index()];
            let saved = self.saved.partitions.iter().find(|saved| saved.id == id);
            let largest = saved.map_or(Timestamp::MIN, |saved| saved.largest);
            let decoder = Decoder::new(id.input, input, &self.plan.limits)?;
            let index = self.valve.add(PartitionClock::new(id, TimeRules::of(input), largest));
            self.splits.insert(index, Split { partition, decoder, resting: false, ended: false });
        }
        Ok(())
    }

    fn fill(&mut self, max: usize, now: Timestamp) -> Result<ReadStatus> {
        // Time passes an idle partition by, so each must first show that it still has nothing.
        for index in 0..self.splits.len() {
            self.splits[index].resting = false;
            if self.valve.clocks[index].activity == Activity::Idle {
                self.poll(index, now)?;
            }
        }
        for _ in 0..max {
            let awake = (0..self.splits.len()).filter(|index| !self.splits[*index].resting);
            let Some(lowest) = awake.min_by_key(|index| self.valve.clocks[*index].watermark()) else {
                self.pipeline.context.gate.advance_to(self.valve.target(now));
                let ended = self.splits.iter().all(|split| split.ended);
                return Ok(if ended { ReadStatus::EndOfInput } else { ReadStatus::NothingAvailable });
            };
            if self.valve.clocks[lowest].watermark() > self.ceiling || self.poll(lowest, now)? == Poll::Behind {
                return Ok(ReadStatus::Awaited);
            }
            let context = &mut self.pipeline.context;
            context.gate.advance_to(self.valve.target(now));
            if context.round_bytes() + context.pending_bytes() / 16 > ROUND_BYTES {
                break;
            }
        }
        Ok(ReadStatus::MoreAvailable)
    }

    #[inline]
    fn poll(&mut self, index: usize, now: Timestamp) -> Result<Poll> {
        let (Split { partition, decoder, resting, ended }, clock) =
            (&mut self.splits[index], &mut self.valve.clocks[index]);
        let (input, mut outcome) = (clock.id.input, Ok(()));
        let mut deliver = |message: Message<'_>| {
            let (own, mut seen, mut refusal) = (clock.watermark(), false, None);
            let decoded = decoder.decode(&message, now, &mut |decoded| {
                seen = true;
                match self.pipeline.process(&decoded, own) {
                    Ok(()) if shows_progress(&decoded.record, &self.plan) => {
                        self.disorder[input.index()].note(clock.largest.since(decoded.record.at));
                        clock.largest = clock.largest.max(decoded.record.at);
                    }
                    Ok(()) | Err(Refusal::Ignored) => {}
                    Err(Refusal::Unreadable(cause)) => refusal = Some(cause),
                    Err(Refusal::Failed(error)) => outcome = Err(error),
                }
            });
            let decoded = refusal.map_or(decoded, |cause| Err(cause.into()));
            self.messages += u64::from(seen || decoded.is_err());
            match decoded {
                Ok(()) => {}
                Err(DecodeError::Unavailable(error)) => outcome = Err(error),
                Err(DecodeError::Unreadable(_)) if self.handover.admits(NO_KEY, clock.id, message.offset).is_none() => {
                }
                Err(DecodeError::Unreadable(cause)) => {
                    self.pipeline.context.reject(NO_KEY, DeadLetter::new(&cause, Subject::unreadable(input, &message)));
                }
            }
        };
        let poll = if *ended { Poll::Ended } else { partition.poll(&mut deliver)? };
        outcome?;
        if self.saved.watermark == Timestamp::MAX && self.messages > 0 {
            bail!(
                "input `{}` has new records, but this job has finished and fired all its timers. Start afresh with \
                 `mortise reset`, and set `on-end = \"suspend\"` for a job that is to go on with more input",
                self.plan.inputs[input.index()].name
            );
        }
        match poll {
            Poll::Delivered | Poll::Behind => clock.activity = Activity::Flowing,
            Poll::Blocked => clock.activity = Activity::Blocked,
            Poll::Ended if self.plan.on_end == OnEnd::Flush => clock.activity = Activity::Flushed,
            Poll::CaughtUp | Poll::Ended => clock.caught_up(now),
        }
        (*resting, *ended) = (!matches!(poll, Poll::Delivered | Poll::Behind), poll == Poll::Ended);
        Ok(poll)
    }

    fn progress(&mut self) -> Result<SourceProgress> {
        let stand = |(split, clock): (&mut Split, &PartitionClock)| {
            Ok(PartitionProgress { id: clock.id, position: split.partition.position()?, largest: clock.largest })
        };
        let mut partitions = self.splits.iter_mut().zip(&self.valve.clocks).map(stand).collect::<Result<Vec<_>>>()?;
        let undiscovered = |saved: &&PartitionProgress| self.valve.clocks.iter().all(|clock| clock.id != saved.id);
        partitions.extend(self.saved.partitions.iter().filter(undiscovered));
        let directory = self.pipeline.context.state.totals().clone();
        Ok(SourceProgress { watermark: self.watermark(), partitions, directory })
    }
}

impl ShardInput for SourceReader {
    fn read_round(&mut self, max: usize, now: Timestamp) -> Result<(Vec<Batch>, ReadStatus)> {
        let status = match self.held.take() {
            Some(status) => status,
            None => {
                let limit = self.pipeline.round_limit(now)?;
                if limit == 0 {
                    return Ok((Vec::new(), ReadStatus::Awaited));
                }
                self.discover()?;
                self.fill(max.min(limit), now)?
            }
        };
        for warning in self.splits.iter_mut().filter_map(|split| split.decoder.take_warning()) {
            self.log.warn(warning);
        }
        Ok(match self.pipeline.end_round(now)? {
            RoundEnd::Done => (self.pipeline.context.take_batches(), status),
            RoundEnd::MoreDue => (self.pipeline.context.take_batches(), ReadStatus::MoreAvailable),
            RoundEnd::Held => {
                self.held = Some(status);
                (Vec::new(), ReadStatus::MoreAvailable)
            }
        })
    }

    fn retry(&mut self, letters: &[DeadLetter]) -> Result<Vec<Batch>> {
        let (watermark, context) = (self.watermark(), &mut self.pipeline.context);
        for letter in letters {
            letter.retry()?.inspect(|item| context.partitioner.push(item, watermark));
        }
        Ok(context.take_batches())
    }

    fn pending_bytes(&self) -> usize {
        self.pipeline.context.pending_bytes()
    }

    fn has_moved(&mut self) -> Result<bool> {
        Ok(self.progress()? != self.saved)
    }

    fn checkpoint(&mut self) -> Result<ReaderCheckpoint> {
        let (epoch, mut changes) = self.pipeline.context.state.end_epoch();
        self.saved = self.progress()?;
        self.saved.save(&mut changes);
        Ok(ReaderCheckpoint {
            epoch,
            changes,
            positions: self.saved.positions().collect(),
            late: std::mem::take(&mut self.pipeline.context.late),
            unreadable: self.take_dead_letters().into_iter().map(|(_, letter)| letter).collect(),
            messages: std::mem::take(&mut self.messages),
        })
    }

    fn committed(&mut self, epoch: Epoch, memory_bytes: usize) {
        self.pipeline.context.state.written(epoch);
        self.pipeline.context.state.shrink_to(memory_bytes);
        for saved in &self.saved.partitions {
            if let Ok(index) = self.valve.clocks.binary_search_by_key(&saved.id, |clock| clock.id) {
                self.splits[index].partition.committed(saved.position);
            }
        }
    }

    fn samples(&self) -> &[InputSample] {
        &self.pipeline.context.samples
    }

    fn hot_keys(&self) -> Vec<HotKey> {
        self.pipeline.context.partitioner.hot_keys()
    }

    fn time_status(&self) -> TimeStatus {
        let known = |at: Timestamp| (at != Timestamp::MIN).then_some(at);
        let holder = self.valve.holder().map(|clock| clock.id);
        let partition = |(split, clock): (&Split, &PartitionClock)| PartitionStatus {
            number: clock.id.number,
            activity: clock.activity,
            watermark: known(clock.watermark()),
            holds_watermark: holder == Some(clock.id),
            lag: split.partition.lag(),
        };
        let inputs = self.plan.inputs_by_id().map(|(id, input)| {
            let own = self.splits.iter().zip(&self.valve.clocks).filter(|(_, clock)| clock.id.input == id);
            let disorder_p99_ms = self.disorder[id.index()].p99().map(|span| span.0);
            InputStatus { name: input.name.clone(), disorder_p99_ms, partitions: own.map(partition).collect() }
        });
        let held_because = advice::why_time_stands(&self.plan, &self.valve, self.watermark());
        TimeStatus { watermark: known(self.watermark()), held_because, inputs: inputs.collect() }
    }

    fn holds_round(&self) -> bool {
        self.held.is_some()
    }

    fn outage(&self) -> Option<String> {
        self.pipeline.outage()
    }
}

/// Whether the record's time says how far its stream has come. A snapshot row's says when the row last
/// changed, and a delete's comes from another clock than the rows' `timestamp` field.
#[inline]
fn shows_progress(record: &Record<'_>, plan: &Plan) -> bool {
    !record.snapshot
        && (record.value.is_some() || !matches!(plan.inputs[record.input.index()].time, TimeSource::Field(_)))
}
