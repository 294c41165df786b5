//! Where the parcels of all routers meet, for one shard. It takes each offset of each partition once
//! and in order, keeps the shard's watermark, and decides what is late. It does no IO.

use std::sync::Arc;

use anyhow::Result;

use super::parcel::{Mark, Parcel};
use crate::job::Plan;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{
    Batch, DeadLetter, Extras, Item, LATE, Millis, Outputs, PartitionId, Position, Record, Subject, Timestamp,
};
use crate::runtime::{PartitionReading, Reading};
use crate::shard::{Settings, unchanged};
use crate::time::{Activity, PartitionClock, TimeRules, Valve};

/// A parcel that was read this much earlier than one before it is from a router that stood still.
const IDLENESS_LASTS: Millis = Millis(5000);

pub struct Confluence {
    plan: Arc<Plan>,
    settings: Settings,
    /// Only asked where time could be. Its own watermark is not used.
    valve: Valve,
    /// In the order of the valve's clocks.
    sources: Vec<Source>,
    watermark: Timestamp,
    latest_reading: Timestamp,
    items: Vec<u8>,
    steps: Vec<Timestamp>,
}

#[derive(Clone, Copy)]
struct Source {
    position: Position,
    /// The parcel in hand goes on from `position`, or from before it.
    admitted: bool,
    /// Time passes an idle partition only as far as it could when the partition last showed that it had
    /// nothing. So time waits for the partitions of a router that has died.
    passable_to: Timestamp,
}

/// What parcels have brought besides work for the shard.
#[derive(Default)]
pub struct Remainder {
    pub late: Outputs,
    pub letters: Vec<DeadLetter>,
    pub letter_bytes: usize,
    pub messages: u64,
    /// Parcels that were ignored because an earlier one is missing. Their router sends both again.
    pub gaps: u64,
}

impl Confluence {
    pub fn new(plan: Arc<Plan>, reading: &Reading) -> Self {
        let mut confluence = Self {
            settings: Settings::of(&plan),
            valve: Valve::new(reading.watermark, plan.advance_when_idle),
            sources: Vec::new(),
            watermark: reading.watermark,
            latest_reading: Timestamp::MIN,
            items: Vec::new(),
            steps: Vec::new(),
            plan,
        };
        for partition in &reading.partitions {
            let index = confluence.expect(partition.id);
            confluence.sources[index].position = partition.position;
            confluence.valve.clocks[index].largest = partition.largest;
        }
        confluence
    }

    fn find(&self, id: PartitionId) -> Option<usize> {
        self.valve.clocks.binary_search_by_key(&id, |clock| clock.id).ok()
    }

    /// Has time wait for this partition too. Gives its index.
    pub fn expect(&mut self, id: PartitionId) -> usize {
        self.find(id).unwrap_or_else(|| {
            let rules = TimeRules::of(&self.plan.inputs[id.input.index()]);
            let index = self.valve.add(PartitionClock::new(id, rules, Timestamp::MIN));
            let source = Source { position: Position::default(), admitted: false, passable_to: Timestamp::MIN };
            self.sources.insert(index, source);
            index
        })
    }

    pub fn is_new(&self, mark: &Mark) -> bool {
        self.find(mark.to.id).is_none_or(|index| mark.to.position.offset > self.sources[index].position.offset)
    }

    pub fn take(&mut self, Parcel { label, letters, items }: Parcel<'_>, rest: &mut Remainder) -> Result<()> {
        for mark in &label.marks {
            let index = self.expect(mark.to.id);
            let (source, next) = (&mut self.sources[index], mark.to.position.offset);
            source.admitted = (mark.from..=next).contains(&source.position.offset);
            rest.gaps += u64::from(mark.from > source.position.offset);
            if source.admitted {
                self.valve.clocks[index].activity = Activity::Flowing;
            }
        }
        self.take_items(items, label.read_at, rest)?;
        for letter in letters {
            let Subject::Unreadable { input, partition, offset, .. } = letter.subject else { continue };
            if self.admitting(PartitionId { input, number: partition }, offset).is_some() {
                (rest.letter_bytes, rest.messages) = (rest.letter_bytes + letter.size(), rest.messages + 1);
                rest.letters.push(letter);
            }
        }
        self.close(&label.marks, label.read_at);
        Ok(())
    }

    /// The partition's index, unless the message is a repeat or follows a gap.
    #[inline]
    fn admitting(&self, id: PartitionId, offset: u64) -> Option<usize> {
        self.find(id).filter(|index| self.sources[*index].admitted && offset >= self.sources[*index].position.offset)
    }

    fn take_items(&mut self, items: &[u8], now: Timestamp, rest: &mut Remainder) -> Result<()> {
        let mut items = Cursor(items);
        while !items.is_empty() {
            let (own, Item::Record(record)) = Item::decode(&mut items)? else { return Err(Damaged.into()) };
            let id = PartitionId { input: record.input, number: record.partition };
            let Some(index) = self.admitting(id, record.offset) else { continue };
            let clock = &mut self.valve.clocks[index];
            if own > clock.watermark() {
                let held_time = clock.watermark() <= self.watermark;
                clock.largest = own + clock.rules.out_of_order + Millis::ONE;
                if held_time {
                    self.advance(now);
                }
            }
            rest.messages += 1;
            self.deliver(record, own.max(self.watermark), rest)?;
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, record: Record<'_>, passed: Timestamp, rest: &mut Remainder) -> Result<()> {
        if !self.settings.is_late(&record, passed) {
            Item::Record(record).encode(self.watermark, &mut self.items);
        } else if self.settings.emits_at(passed) {
            rest.late.push(unchanged(LATE, &record, &Extras::decode(record.extras)?));
        }
        Ok(())
    }

    fn close(&mut self, marks: &[Mark], now: Timestamp) {
        self.latest_reading = self.latest_reading.max(now);
        let mut idle = Vec::new();
        for mark in marks {
            let index = self.expect(mark.to.id);
            let (source, clock) = (&mut self.sources[index], &mut self.valve.clocks[index]);
            if std::mem::take(&mut source.admitted) {
                (source.position, clock.largest) = (mark.to.position, clock.largest.max(mark.to.largest));
                if mark.idle && self.latest_reading.since(now) <= IDLENESS_LASTS {
                    clock.activity = Activity::Idle;
                    idle.push(index);
                }
            }
        }
        let target = self.valve.target(now);
        idle.into_iter().for_each(|index| self.sources[index].passable_to = target);
        self.advance(now);
    }

    fn advance(&mut self, now: Timestamp) {
        let idle = self.valve.clocks.iter().zip(&self.sources).filter(|(clock, _)| clock.activity == Activity::Idle);
        let limits = idle.map(|(clock, source)| source.passable_to.max(clock.watermark()));
        let target = limits.fold(self.valve.target(now), Timestamp::min);
        if target > self.watermark {
            self.watermark = target;
            self.steps.push(target);
        }
    }

    /// The work since the last call.
    pub fn batch(&mut self) -> Batch {
        Batch { items: std::mem::take(&mut self.items), steps: self.steps.drain(..).collect() }
    }

    pub fn watermark(&self) -> Timestamp {
        self.watermark
    }

    /// Leaves out the partitions that no parcel has named yet.
    pub fn reading(&self) -> Reading {
        let heard =
            self.valve.clocks.iter().zip(&self.sources).filter(|(_, from)| from.position != Position::default());
        let partitions = heard.map(|(clock, source)| PartitionReading {
            id: clock.id,
            position: source.position,
            largest: clock.largest,
        });
        Reading { watermark: self.watermark, partitions: partitions.collect(), ..Reading::default() }
    }
}

#[cfg(test)]
mod tests;
