//! Reads all partitions in event-time step: always the one whose watermark is lowest.

use std::sync::Arc;

use anyhow::{Result, bail};

use super::advice;
use super::control::{PartitionReading, Reading};
use super::handover::Handover;
use super::router::{Flow, Router};
use super::status::{HotKey, InputStatus, PartitionStatus, TimeStatus};
use crate::format::{DecodeError, Decoded, Decoder};
use crate::job::{OnEnd, Plan, TimeSource};
use crate::model::{
    Batch, DeadLetter, Log, Message, Outputs, Partition, PartitionId, Poll, Position, Record, ShardId, Source, Subject,
    Timestamp,
};
use crate::select::Admission;
use crate::state::{Changes, Epoch, KeyedState, Store};
use crate::time::{Activity, Disorder, PartitionClock, TimeRules, Valve};

const ROUND_BYTES: usize = 2 * 1024 * 1024;
/// A message that cannot be read belongs to the shard of this key.
const NO_KEY: &[u8] = &[];

pub struct Reader {
    plan: Arc<Plan>,
    log: Log,
    /// In the order of the valve's clocks. Declared before their source, to be dropped before it.
    lanes: Vec<Lane>,
    source: Box<dyn Source>,
    valve: Valve,
    router: Router,
    disorder: Vec<Disorder>,
    saved: Reading,
    /// Each with the shard that answers for it in a cluster.
    unreadable: Vec<(ShardId, DeadLetter)>,
    unreadable_bytes: usize,
    ceiling: Timestamp,
    messages: u64,
}

struct Lane {
    partition: Box<dyn Partition>,
    decoder: Decoder,
    admission: Option<Admission>,
    /// It had nothing when asked in this round.
    resting: bool,
    ended: bool,
}

/// Why a round of reading ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    Plenty,
    /// Records are on their way.
    Awaited,
    Exhausted,
    Ended,
}

/// The reader's part in one commit.
pub struct ReaderCheckpoint {
    pub epoch: Epoch,
    pub changes: Changes,
    pub positions: Vec<(PartitionId, Position)>,
    pub late: Outputs,
    pub unreadable: Vec<DeadLetter>,
    pub messages: u64,
}

impl Reader {
    /// `source` must stand at the positions of `saved`.
    pub fn new(plan: Arc<Plan>, saved: Reading, source: Box<dyn Source>, store: Arc<dyn Store>, log: Log) -> Self {
        Self {
            log,
            lanes: Vec::new(),
            source,
            valve: Valve::new(saved.watermark, plan.advance_when_idle),
            router: Router::new(plan.clone(), KeyedState::new(ShardId::CONTROL, store, saved.directory.clone())),
            disorder: vec![Disorder::default(); plan.inputs.len()],
            saved,
            unreadable: Vec::new(),
            unreadable_bytes: 0,
            ceiling: Timestamp::MAX,
            messages: 0,
            plan,
        }
    }

    pub(super) fn take_over(&mut self, handover: Handover) {
        self.router.handover = handover;
    }

    /// From now on no record is late here, and each carries its own partition's watermark in place of
    /// the job's. Partitions whose watermarks are above `ceiling` wait.
    pub fn relay_up_to(&mut self, ceiling: Timestamp) {
        (self.router.relaying, self.ceiling) = (true, ceiling);
    }

    pub fn clocks(&self) -> &[PartitionClock] {
        &self.valve.clocks
    }

    /// Reads up to `most` messages, and gives a batch per shard unless nothing happened.
    pub fn read_round(&mut self, most: usize, now: Timestamp) -> Result<(Vec<Batch>, Supply)> {
        self.discover()?;
        let mut supply = self.fill(most, now)?;
        if self.router.tend_directory(self.valve.watermark(), now)? {
            supply = Supply::Plenty;
        }
        for warning in self.lanes.iter_mut().filter_map(|lane| lane.decoder.take_warning()) {
            self.log.warn(warning);
        }
        Ok((self.router.round.take(), supply))
    }

    fn discover(&mut self) -> Result<()> {
        for partition in self.source.discover()? {
            let id = partition.id();
            let input = &self.plan.inputs[id.input.index()];
            let saved = self.saved.partitions.iter().find(|saved| saved.id == id);
            let largest = saved.map_or(Timestamp::MIN, |saved| saved.largest);
            let decoder = Decoder::new(id.input, input, &self.plan.limits)?;
            let admission = Admission::of(&self.plan, id.input);
            let index = self.valve.add(PartitionClock::new(id, TimeRules::of(input), largest));
            self.lanes.insert(index, Lane { partition, decoder, admission, resting: false, ended: false });
        }
        Ok(())
    }

    fn fill(&mut self, most: usize, now: Timestamp) -> Result<Supply> {
        // Time passes an idle partition by, so each must first show that it still has nothing.
        for index in 0..self.lanes.len() {
            self.lanes[index].resting = false;
            if self.valve.clocks[index].activity == Activity::Idle {
                self.poll(index, now)?;
            }
        }
        for _ in 0..most {
            let awake = (0..self.lanes.len()).filter(|index| !self.lanes[*index].resting);
            let Some(lowest) = awake.min_by_key(|index| self.valve.clocks[*index].watermark()) else {
                self.advance(now);
                return Ok(if self.lanes.iter().all(|lane| lane.ended) { Supply::Ended } else { Supply::Exhausted });
            };
            if self.valve.clocks[lowest].watermark() > self.ceiling || self.poll(lowest, now)? == Poll::Behind {
                return Ok(Supply::Awaited);
            }
            self.advance(now);
            if self.router.round.bytes + self.pending_bytes() / 16 > ROUND_BYTES {
                break;
            }
        }
        Ok(Supply::Plenty)
    }

    #[inline]
    fn advance(&mut self, now: Timestamp) {
        if self.valve.advance(now) {
            self.router.round.steps.push(self.valve.watermark());
        }
    }

    #[inline]
    fn poll(&mut self, index: usize, now: Timestamp) -> Result<Poll> {
        let watermark = self.valve.watermark();
        let (Lane { partition, decoder, admission, resting, ended }, clock) =
            (&mut self.lanes[index], &mut self.valve.clocks[index]);
        let (input, mut outcome) = (clock.id.input, Ok(()));
        let mut deliver = |message: Message<'_>| {
            let (own, mut seen, mut refusal) = (clock.watermark(), false, None);
            let decoded = decoder.decode(&message, now, &mut |decoded| {
                seen = true;
                // Without the row directory, rows that have no key would all meet under the empty one.
                if !decoded.keyed && !self.router.needs_directory[input.index()] {
                    if decoded.record.value.is_some() {
                        refusal = Some("no key: the row's key is null or missing".to_owned());
                    }
                    return;
                }
                let routed = match admission.as_mut().map(|admission| admission.key_of(&decoded)) {
                    None => self.router.route(&decoded, watermark, own),
                    Some(Ok(key)) => {
                        let record = Record { key: &key, ..decoded.record };
                        self.router.route(&Decoded { record, ..decoded }, watermark, own)
                    }
                    Some(Err(cause)) => return refusal = Some(cause),
                };
                if outcome.is_ok() {
                    outcome = routed;
                }
                if shows_progress(&decoded.record, &self.plan) {
                    self.disorder[input.index()].note(clock.largest.since(decoded.record.at));
                    clock.largest = clock.largest.max(decoded.record.at);
                }
            });
            let decoded = refusal.map_or(decoded, |cause| Err(cause.into()));
            self.messages += u64::from(seen || decoded.is_err());
            match decoded {
                Ok(()) => {}
                Err(DecodeError::Unavailable(error)) => outcome = Err(error),
                Err(DecodeError::Unreadable(_))
                    if self.router.handover.admits(NO_KEY, clock.id, message.offset).is_none() => {}
                Err(DecodeError::Unreadable(cause)) => {
                    let letter = DeadLetter::new(&cause, Subject::unreadable(input, &message));
                    self.unreadable_bytes += letter.size();
                    self.unreadable.push((ShardId::of(NO_KEY, self.plan.shards), letter));
                }
            }
        };
        let poll = if *ended { Poll::Ended } else { partition.poll(&mut deliver)? };
        outcome?;
        if watermark == Timestamp::MAX && self.messages > 0 && self.saved.watermark == Timestamp::MAX {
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

    /// Makes a dead letter of a record that was read, and will reach no shard.
    pub fn reject(&mut self, home: ShardId, letter: DeadLetter) {
        self.unreadable_bytes += letter.size();
        self.unreadable.push((home, letter));
    }

    pub fn take_rejected(&mut self) -> Vec<(ShardId, DeadLetter)> {
        self.unreadable_bytes = 0;
        std::mem::take(&mut self.unreadable)
    }

    /// Gives the batches that hand dead letters to the rule again.
    pub fn retry(&mut self, letters: &[DeadLetter]) -> Result<Vec<Batch>> {
        for letter in letters {
            letter.retry()?.inspect(|item| self.router.round.push(item, self.valve.watermark()));
        }
        Ok(self.router.round.take())
    }

    /// Roughly the size of what the next checkpoint would give.
    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.unreadable_bytes + self.router.late.size() + self.router.directory.changed_bytes()
    }

    fn reading(&mut self) -> Result<Reading> {
        let stand = |(lane, clock): (&mut Lane, &PartitionClock)| {
            Ok(PartitionReading { id: clock.id, position: lane.partition.position()?, largest: clock.largest })
        };
        let mut partitions = self.lanes.iter_mut().zip(&self.valve.clocks).map(stand).collect::<Result<Vec<_>>>()?;
        let undiscovered = |saved: &&PartitionReading| self.valve.clocks.iter().all(|clock| clock.id != saved.id);
        partitions.extend(self.saved.partitions.iter().filter(undiscovered));
        Ok(Reading { watermark: self.valve.watermark(), partitions, directory: self.router.directory.totals().clone() })
    }

    /// Whether there is anything to commit.
    pub fn has_moved(&mut self) -> Result<bool> {
        Ok(self.reading()? != self.saved)
    }

    /// Every batch so far must be part of the same commit.
    pub fn checkpoint(&mut self) -> Result<ReaderCheckpoint> {
        let (epoch, mut changes) = self.router.directory.end_epoch();
        self.saved = self.reading()?;
        self.saved.save(&mut changes);
        Ok(ReaderCheckpoint {
            epoch,
            changes,
            positions: self.saved.positions().collect(),
            late: std::mem::take(&mut self.router.late),
            unreadable: self.take_rejected().into_iter().map(|(_, letter)| letter).collect(),
            messages: std::mem::take(&mut self.messages),
        })
    }

    /// Notes that the last checkpoint, of this epoch, is committed.
    pub fn committed(&mut self, epoch: Epoch, memory_bytes: usize) {
        self.router.directory.written(epoch);
        self.router.directory.shrink_to(memory_bytes);
        for saved in &self.saved.partitions {
            if let Ok(index) = self.valve.clocks.binary_search_by_key(&saved.id, |clock| clock.id) {
                self.lanes[index].partition.committed(saved.position);
            }
        }
    }

    pub fn flows(&self) -> &[Flow] {
        &self.router.flows
    }

    pub fn hot_keys(&self) -> Vec<HotKey> {
        self.router.round.hot_keys.heaviest()
    }

    pub fn time_status(&self) -> TimeStatus {
        let known = |at: Timestamp| (at != Timestamp::MIN).then_some(at);
        let holder = self.valve.holder().map(|clock| clock.id);
        let partition = |(lane, clock): (&Lane, &PartitionClock)| PartitionStatus {
            number: clock.id.number,
            activity: clock.activity,
            watermark: known(clock.watermark()),
            holds_watermark: holder == Some(clock.id),
            lag: lane.partition.lag(),
        };
        let inputs = self.plan.inputs_by_id().map(|(id, input)| {
            let own = self.lanes.iter().zip(&self.valve.clocks).filter(|(_, clock)| clock.id.input == id);
            let disorder_p99_ms = self.disorder[id.index()].p99().map(|span| span.0);
            InputStatus { name: input.name.clone(), disorder_p99_ms, partitions: own.map(partition).collect() }
        });
        let held_because = advice::why_time_stands(&self.plan, &self.valve);
        TimeStatus { watermark: known(self.valve.watermark()), held_because, inputs: inputs.collect() }
    }
}

/// Whether the record's time says how far its stream has come. A snapshot row's says when the row last
/// changed, and a delete's comes from another clock than the rows' `timestamp` field.
#[inline]
fn shows_progress(record: &Record<'_>, plan: &Plan) -> bool {
    !record.snapshot
        && (record.value.is_some() || !matches!(plan.inputs[record.input.index()].time, TimeSource::Field(_)))
}
