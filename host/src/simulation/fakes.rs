//! A source that stalls at random, and a store whose next write can be made to fail.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};

use super::scenario::Scenario;
use crate::model::{Message, Partition, PartitionId, Poll, Position, Source};
use crate::runtime::Reading;
use crate::state::{Changes, Direction, MemoryStore, Store, Visit};

pub struct FakeSource(Vec<Box<dyn Partition>>);

struct FakePartition {
    id: PartitionId,
    lines: Vec<String>,
    position: Position,
    stalls: &'static [Poll],
    random: fastrand::Rng,
}

impl FakeSource {
    pub fn new(scenario: &Scenario, reading: &Reading, random: &mut fastrand::Rng) -> Self {
        // Only under event-time delivery may partitions overtake each other without changing the result.
        let stalls: &[Poll] =
            if scenario.event_time_delivery { &[Poll::Behind, Poll::Blocked, Poll::CaughtUp] } else { &[Poll::Behind] };
        let partitions = scenario.partitions.iter().map(|(id, events)| {
            let lines = events.iter().map(|event| serde_json::to_string(event).unwrap()).collect();
            let position = reading.positions().find(|(known, _)| known == id).unwrap_or((*id, Position::default())).1;
            Box::new(FakePartition { id: *id, lines, position, stalls, random: random.fork() }) as _
        });
        Self(partitions.collect())
    }
}

impl Source for FakeSource {
    fn discover(&mut self) -> Result<Vec<Box<dyn Partition>>> {
        Ok(std::mem::take(&mut self.0))
    }
}

impl Partition for FakePartition {
    fn id(&self) -> PartitionId {
        self.id
    }

    fn poll(&mut self, deliver: &mut dyn FnMut(Message<'_>)) -> Result<Poll> {
        if self.random.u8(..8) == 0 {
            return Ok(*self.random.choice(self.stalls).unwrap());
        }
        let (partition, offset) = (self.id.number, self.position.offset);
        let Some(line) = self.lines.get(offset as usize) else { return Ok(Poll::Ended) };
        deliver(Message { partition, offset, payload: Some(line.as_bytes()), ..Message::default() });
        self.position.offset += 1;
        Ok(Poll::Delivered)
    }

    fn position(&mut self) -> Result<Position> {
        Ok(self.position)
    }

    fn lag(&self) -> Option<u64> {
        None
    }
}

#[derive(Default)]
pub struct FlakyStore {
    rows: MemoryStore,
    pub fail_next_write: AtomicBool,
}

impl Store for FlakyStore {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.rows.get(key)
    }

    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        self.rows.scan(lower, upper, direction, visit)
    }

    fn write(&self, changes: &[&Changes], sync: bool) -> Result<()> {
        ensure!(!self.fail_next_write.swap(false, Relaxed), "the power went");
        self.rows.write(changes, sync)
    }

    fn clear(&self) -> Result<()> {
        self.rows.clear()
    }
}
