//! A source that stalls at random, a store whose next write can be made to fail, and a clock and a
//! scheduler that move only when told to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;

use super::Workload;
use crate::model::{Message, Partition, PartitionId, Poll, Position, Source, Timestamp};
use crate::runtime::{Clock, Committed, Peek, Recovered, RuleProvider, Scheduler, SourceProgress, Task};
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
    pub fn new(workload: &Workload, reading: &SourceProgress, random: &mut fastrand::Rng) -> Self {
        let stalls: &[Poll] =
            if workload.may_overtake { &[Poll::Behind, Poll::Blocked, Poll::CaughtUp] } else { &[Poll::Behind] };
        let partitions = workload.partitions.iter().map(|(id, lines)| {
            let lines = lines.clone();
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

pub struct FakeClock {
    start: Instant,
    millis: AtomicU64,
}

impl Default for FakeClock {
    fn default() -> Self {
        Self { start: Instant::now(), millis: AtomicU64::new(0) }
    }
}

impl FakeClock {
    pub fn advance(&self, millis: u64) {
        self.millis.fetch_add(millis, Relaxed);
    }
}

impl Clock for FakeClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.millis.load(Relaxed) as i64)
    }

    fn instant(&self) -> Instant {
        self.start + Duration::from_millis(self.millis.load(Relaxed))
    }
}

#[derive(Default)]
pub struct FakeScheduler {
    pub waiting: Mutex<Vec<Arc<dyn Task>>>,
}

impl FakeScheduler {
    pub fn take_any(&self, random: &mut fastrand::Rng) -> Option<Arc<dyn Task>> {
        let mut waiting = self.waiting.lock();
        random.choice(0..waiting.len()).map(|index| waiting.swap_remove(index))
    }
}

impl Scheduler for FakeScheduler {
    fn submit(&self, task: Arc<dyn Task>) {
        self.waiting.lock().push(task);
    }
}

/// The simulation hands the coordinator its rule, so nothing asks for one.
pub struct NoVersions;

impl RuleProvider for NoVersions {
    fn outputs(&self) -> Vec<String> {
        Vec::new()
    }

    fn vet(&self, _: Peek<'_>) -> Result<()> {
        Ok(())
    }

    fn recover(&self, _: &Committed<'_>) -> Result<Recovered> {
        bail!("a simulation has no history")
    }

    fn state_versions(&self, _: usize, _: &Arc<dyn Store>) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }

    fn mends(&self, _: &anyhow::Error) -> bool {
        false
    }
}
