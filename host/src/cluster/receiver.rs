//! Where the batches of all routers meet, for one shard. It takes each offset of each partition once
//! and in order, and passes it through the shard's input gate. It does no IO.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::batch::{OffsetRange, ShuffleBatch};
use super::bounds::is_bounded;
use crate::graph::{Graph, Role};
use crate::job::{Input, OnEnd};
use crate::join::DirectoryRule;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{
    Batch, DeadLetter, Item, Message, Millis, Outputs, PartitionId, Position, Record, Subject, Timestamp, Transient,
};
use crate::runtime::{Admission, InputGate, PartitionProgress, SourceProgress, is_backlog};
use crate::shard::Settings;
use crate::time::{Activity, PartitionClock, TimeRules, Valve};

/// A batch that was read this much earlier than one before it is from a router that stood still.
const IDLENESS_LASTS: Millis = Millis(5000);

pub(super) const UNKNOWN_INPUT: &str = "another node has an input that this one has yet to hear of";

pub struct ShuffleReceiver {
    graph: Arc<Graph>,
    gate: InputGate,
    valve: Valve,
    /// In the order of the valve's clocks.
    sources: Vec<Source>,
    /// Of the inputs that stop. A partition that came later has none, and is not read.
    ends: BTreeMap<PartitionId, u64>,
    latest_reading: Timestamp,
    /// By stage.
    items: Vec<Vec<u8>>,
}

#[derive(Clone, Copy)]
struct Source {
    position: Position,
    /// The batch in hand goes on from `position`, or from before it.
    admitted: bool,
    /// Time passes an idle partition only as far as it could when the partition last showed that it had
    /// nothing. So time waits for the partitions of a router that has died.
    passable_to: Timestamp,
}

/// What batches have brought besides work for the shard.
#[derive(Default)]
pub struct SideOutputs {
    pub late: Outputs,
    pub letters: Vec<DeadLetter>,
    pub letter_bytes: usize,
    pub messages: u64,
    /// Batches that were ignored because an earlier one is missing. Their router sends both again.
    pub gaps: u64,
}

impl SideOutputs {
    fn add_letter(&mut self, letter: DeadLetter) {
        self.letter_bytes += letter.size();
        self.letters.push(letter);
    }
}

impl ShuffleReceiver {
    pub fn new(graph: Arc<Graph>, reading: &SourceProgress) -> Self {
        let mut receiver = Self {
            gate: InputGate::new(Settings::of(&graph.plan), reading.watermark),
            valve: Valve::new(graph.plan.advance_when_idle),
            sources: Vec::new(),
            ends: BTreeMap::new(),
            latest_reading: Timestamp::MIN,
            items: vec![Vec::new(); graph.stages.len()],
            graph,
        };
        for partition in &reading.partitions {
            let index = receiver.expect(partition.id);
            receiver.sources[index].position = partition.position;
            receiver.valve.update(index, |clock| clock.largest = partition.largest);
        }
        receiver
    }

    /// Once every partition is expected.
    pub fn end_at(&mut self, ends: BTreeMap<PartitionId, u64>) {
        self.ends = ends;
        (0..self.sources.len()).for_each(|index| self.flush_if_ended(index));
    }

    fn is_at_end(&self, index: usize) -> bool {
        let id = self.valve.clocks()[index].id;
        is_bounded(&self.graph.plan, id.input)
            && self.sources[index].position.offset >= self.ends.get(&id).copied().unwrap_or(0)
    }

    fn flush_if_ended(&mut self, index: usize) {
        if self.graph.plan.on_end == OnEnd::Flush && self.is_at_end(index) {
            self.valve.update(index, |clock| clock.activity = Activity::Flushed);
        }
    }

    /// Whether every input stops, and the shard has had all of each.
    pub fn has_ended(&self) -> bool {
        (0..self.sources.len()).all(|index| self.is_at_end(index))
    }

    fn find(&self, id: PartitionId) -> Option<usize> {
        self.valve.clocks().binary_search_by_key(&id, |clock| clock.id).ok()
    }

    /// Has time wait for this partition too. Gives its index.
    pub fn expect(&mut self, id: PartitionId) -> usize {
        self.find(id).unwrap_or_else(|| {
            let rules = TimeRules::of(&self.graph.plan.inputs[id.input.index()]);
            let index = self.valve.add(PartitionClock::new(id, rules, Timestamp::MIN));
            let source = Source { position: Position::default(), admitted: false, passable_to: Timestamp::MIN };
            self.sources.insert(index, source);
            index
        })
    }

    pub fn is_new(&self, range: &OffsetRange) -> bool {
        self.find(range.to.id).is_none_or(|index| range.to.position.offset > self.sources[index].position.offset)
    }

    pub fn take(
        &mut self,
        ShuffleBatch { header, letters, items }: ShuffleBatch<'_>,
        rest: &mut SideOutputs,
    ) -> Result<()> {
        for range in &header.ranges {
            ensure!(range.to.id.input.index() < self.graph.plan.inputs.len(), Transient(UNKNOWN_INPUT.into()));
            let index = self.expect(range.to.id);
            let (source, next) = (&mut self.sources[index], range.to.position.offset);
            source.admitted =
                (range.from..=next).contains(&source.position.offset) && *range != OffsetRange::announcing(range.to.id);
            rest.gaps += u64::from(range.from > source.position.offset);
            if source.admitted {
                self.valve.update(index, |clock| clock.activity = Activity::Flowing);
            }
        }
        // Time can move from record to record only if they are all in one sequence.
        let now = Some(header.read_at).filter(|_| items.len() == 1);
        for (stage, items) in items {
            self.graph.find(stage)?.map(|to| self.take_items(to, items, now, rest)).transpose()?;
        }
        for letter in letters {
            let Subject::Unreadable { input, partition, offset, .. } = letter.subject else { continue };
            if self.admitting(PartitionId { input, number: partition }, offset).is_some() {
                rest.messages += 1;
                rest.add_letter(letter);
            }
        }
        self.close(&header.ranges, header.read_at);
        Ok(())
    }

    /// The partition's index, unless the message is a repeat or follows a gap.
    #[inline]
    fn admitting(&self, id: PartitionId, offset: u64) -> Option<usize> {
        self.find(id).filter(|index| self.sources[*index].admitted && offset >= self.sources[*index].position.offset)
    }

    fn take_items(&mut self, to: usize, items: &[u8], now: Option<Timestamp>, rest: &mut SideOutputs) -> Result<()> {
        let (graph, mut items) = (self.graph.clone(), Cursor(items));
        let (stage, sources) = (&graph.stages[to], graph.sources_through(to));
        let gate = InputGate::new(Settings::of(&stage.plan), Timestamp::MIN);
        while !items.is_empty() {
            let (own, Item::Record(mut record)) = Item::decode(&mut items)? else { return Err(Damaged.into()) };
            let Some(&(input, is_first_reader)) = sources.get(&record.input) else {
                // It was on its way to the row directory when its input was removed.
                ensure!(
                    stage.plan.inputs.get(record.input.index()).is_some_and(Input::is_removed),
                    Transient(UNKNOWN_INPUT.into())
                );
                continue;
            };
            let id = PartitionId { input, number: record.partition };
            let Some(index) = self.admitting(id, record.offset) else { continue };
            if self.watermark() == Timestamp::MAX {
                return Err(InputGate::refusal_after_the_end(&graph.plan.inputs[input.index()].name));
            }
            let clock = &self.valve.clocks()[index];
            if let Some(now) = now.filter(|_| own > clock.watermark()) {
                let held_time = clock.watermark() <= self.gate.watermark();
                self.valve.update(index, |clock| clock.largest = own + clock.rules.out_of_order + Millis::ONE);
                if held_time {
                    self.advance(now);
                }
            }
            rest.messages += u64::from(is_first_reader);
            record.snapshot |= is_backlog(graph.plan.inputs[input.index()].added_at, &record, own, self.watermark());
            let as_read = if stage.role == Role::Directory { DirectoryRule::unwrap(&record)?.0 } else { record };
            // A stage that also has links learns the time after them.
            let watermark = if stage.upstream.is_empty() { self.watermark() } else { Timestamp::MIN };
            match gate.admit(&as_read, own.max(self.watermark()), &mut rest.late)? {
                Admission::InTime => Item::Record(record).encode(watermark, &mut self.items[to]),
                Admission::Late => {}
                Admission::Refused(cause) => {
                    let Record { partition, offset, value: payload, .. } = as_read;
                    let message = Message { partition, offset, payload, ..Message::default() };
                    rest.add_letter(DeadLetter::new(&cause, Subject::unreadable(input, &message)));
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, ranges: &[OffsetRange], now: Timestamp) {
        self.latest_reading = self.latest_reading.max(now);
        // Time stays where it is once all has been read.
        let (mut idle, may_idle) = (Vec::new(), !self.has_ended());
        for range in ranges {
            let index = self.expect(range.to.id);
            let source = &mut self.sources[index];
            if std::mem::take(&mut source.admitted) {
                source.position = range.to.position;
                self.valve.update(index, |clock| clock.largest = clock.largest.max(range.to.largest));
                if range.idle && may_idle && self.latest_reading.since(now) <= IDLENESS_LASTS {
                    self.valve.update(index, |clock| clock.activity = Activity::Idle);
                    idle.push(index);
                }
            }
            self.flush_if_ended(index);
        }
        let target = self.valve.target(now);
        idle.into_iter().for_each(|index| self.sources[index].passable_to = target);
        self.advance(now);
    }

    fn advance(&mut self, now: Timestamp) {
        if !self.valve.has_idle() {
            return self.gate.advance_to(self.valve.target(now));
        }
        let idle = self.valve.clocks().iter().zip(&self.sources).filter(|(clock, _)| clock.activity == Activity::Idle);
        let limits = idle.map(|(clock, source)| source.passable_to.max(clock.watermark()));
        self.gate.advance_to(limits.fold(self.valve.target(now), Timestamp::min));
    }

    /// Each stage's work since the last call, with the steps of the job's watermark.
    pub fn batches(&mut self) -> Vec<Batch> {
        let steps = self.gate.take_steps();
        self.items.iter_mut().map(|items| Batch { items: std::mem::take(items), steps: steps.clone() }).collect()
    }

    pub fn watermark(&self) -> Timestamp {
        self.gate.watermark()
    }

    /// Leaves out the partitions that no batch has named yet.
    pub fn reading(&self) -> SourceProgress {
        let heard =
            self.valve.clocks().iter().zip(&self.sources).filter(|(_, from)| from.position != Position::default());
        let partitions = heard.map(|(clock, source)| PartitionProgress {
            id: clock.id,
            position: source.position,
            largest: clock.largest,
        });
        SourceProgress { watermark: self.watermark(), partitions: partitions.collect(), ..SourceProgress::default() }
    }
}

#[cfg(test)]
mod tests;
