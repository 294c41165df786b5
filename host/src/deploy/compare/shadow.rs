//! Runs a candidate on a live job's records, on a thread of its own, and publishes nothing.
//!
//! The running version is run again beside it. Both then see the same clock and the same sample,
//! their costs are measured alike, and the live workers have only to copy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, unbounded};
use parking_lot::Mutex;

use super::Comparison;
use super::matcher::RowMatcher;
use super::pair::{ComparedRule, ShardPair};
use super::tap::{Sample, SampledBatch, Tap};
use crate::deploy::Version;
use crate::job::Plan;
use crate::model::wire::Cursor;
use crate::model::{Batch, Item, Log, Millis, ShardId, Timestamp};
use crate::runtime::{Attachment, CpuMeter, Observers, SchedulingGroup, lower_own_priority};
use crate::shard::ShardProgress;
use crate::state::{Changes, MemoryStore, Store};

/// A shadow's state may take this part of the job's `memory`, and so may its queue.
const MEMORY_PARTS: usize = 8;
/// A quiet job sends nothing, so after this long the shadow looks at the clock itself.
const QUIET: Duration = Duration::from_millis(250);
/// Its clock then trails the real one, so as not to overtake records that are on their way.
const CLOCK_MARGIN: Millis = Millis(1000);
/// More than a live shard can have used since its last commit.
const SEQUENCE_MARGIN: u64 = 1 << 32;

/// The stage of a live job that a shadow follows.
#[derive(Clone)]
pub struct Shadowed {
    pub plan: Arc<Plan>,
    pub store: Arc<dyn Store>,
    pub observers: Observers,
    pub group: SchedulingGroup,
    pub log: Log,
}

/// Stops when dropped.
pub struct Shadow {
    shared: Arc<Shared>,
    _taps: Attachment,
}

struct Shared {
    matcher: Mutex<RowMatcher>,
    sample: Arc<Sample>,
    failure: Mutex<Option<String>>,
    dropped: AtomicBool,
}

impl Shadow {
    pub fn start(job: Shadowed, old: &Version, new: &Version) -> Result<Self> {
        let rules = [ComparedRule::new(&job.plan, old)?, ComparedRule::new(&job.plan, new)?];
        let sample = Arc::new(Sample::new(job.plan.memory_bytes / MEMORY_PARTS));
        let matcher = Mutex::new(RowMatcher::new(&old.label, &new.label));
        let shared =
            Arc::new(Shared { matcher, sample: sample.clone(), failure: Mutex::default(), dropped: false.into() });
        let (sender, batches) = unbounded();
        let mut follower =
            Follower { job: job.clone(), shared: shared.clone(), rules, mirrors: BTreeMap::new(), level: 0 };
        std::thread::Builder::new().name("shadow".into()).spawn(move || {
            lower_own_priority();
            if let Err(error) = follower.follow(&batches) {
                follower.job.log.warn(format!("the shadow has stopped: {error:#}"));
                *follower.shared.failure.lock() = Some(format!("{error:#}"));
            }
        })?;
        let shards = job.plan.shards;
        let tap = move |shard| Box::new(Tap::new(shard, shards, sample.clone(), sender.clone())) as _;
        Ok(Self { shared, _taps: job.observers.attach(Arc::new(tap)) })
    }

    pub fn report(&self) -> Comparison {
        let (sampled_one_in, stopped) = (self.shared.sample.one_in(), self.shared.failure.lock().clone());
        Comparison { sampled_one_in, stopped, ..self.shared.matcher.lock().report() }
    }
}

/// The thread is not waited for: it may be in a call that never returns before its limit.
impl Drop for Shadow {
    fn drop(&mut self) {
        self.shared.dropped.store(true, Relaxed);
    }
}

struct Follower {
    job: Shadowed,
    shared: Arc<Shared>,
    rules: [ComparedRule; 2],
    mirrors: BTreeMap<ShardId, Mirror>,
    /// Of the sample that the mirrors hold.
    level: u32,
}

/// Both versions' copy of one live shard.
struct Mirror {
    pair: ShardPair,
    now: Timestamp,
    state_bytes: usize,
}

impl Follower {
    fn follow(&mut self, batches: &Receiver<SampledBatch>) -> Result<()> {
        let mut meter = CpuMeter::start();
        while !self.shared.dropped.load(Relaxed) {
            let next = batches.recv_timeout(QUIET);
            if self.level != self.shared.sample.level() {
                self.level = self.shared.sample.level();
                self.mirrors.clear();
                self.shared.matcher.lock().settle_waiting(|_| true);
            }
            match next {
                Ok(sampled) if sampled.level == self.level => self.replay(sampled)?,
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) => {
                    for shard in Vec::from_iter(self.mirrors.keys().copied()) {
                        self.run(shard, Batch::default(), Timestamp::now() - CLOCK_MARGIN)?;
                    }
                }
                Err(RecvTimeoutError::Disconnected) => break,
            }
            meter.charge(&self.job.group);
        }
        Ok(())
    }

    fn replay(&mut self, mut sampled: SampledBatch) -> Result<()> {
        let (shard, shards) = (sampled.shard, self.job.plan.shards);
        if sampled.is_first
            && self.mirrors.insert(shard, Mirror::new(&self.job.plan, shard, &*self.job.store)?).is_some()
        {
            self.shared.matcher.lock().settle_waiting(|key| ShardId::of(key, shards) == shard);
        }
        if let Some(mirror) = self.mirrors.get_mut(&shard) {
            sampled.copies.iter().try_for_each(|(key, copy)| mirror.pair.adopt(key, copy))?;
        }
        let mut stretches = std::mem::take(&mut sampled.items);
        if stretches.last().is_none_or(|(now, _)| *now != sampled.now) {
            stretches.push((sampled.now, Vec::new()));
        }
        let mut stretches = stretches.into_iter().peekable();
        while let Some((now, items)) = stretches.next() {
            let steps = match stretches.peek() {
                Some(_) => steps_within(&sampled.steps, &items)?,
                None => sampled.steps.clone(),
            };
            self.run(shard, Batch { items, steps }, now)?;
        }
        Ok(())
    }

    fn run(&mut self, shard: ShardId, batch: Batch, now: Timestamp) -> Result<()> {
        let others: usize =
            self.mirrors.iter().filter(|(id, _)| **id != shard).map(|(_, other)| other.state_bytes).sum();
        let (Some(mirror), shared, level) = (self.mirrors.get_mut(&shard), &self.shared, self.level) else {
            return Ok(());
        };
        let give_up = || shared.sample.level() != level || shared.dropped.load(Relaxed);
        mirror.now = mirror.now.max(now);
        mirror.pair.push(batch);
        while !give_up() {
            let turn = mirror.pair.take_turns(&mut self.rules, mirror.now, &give_up)?;
            // One version has then come further than the other, which is no difference between them.
            let cut_short = give_up();
            shared.matcher.lock().add(turn.works.map(|work| if cut_short { work.without_rows() } else { work }));
            mirror.state_bytes = mirror.pair.state_bytes();
            if others + mirror.state_bytes > self.job.plan.memory_bytes / MEMORY_PARTS {
                shared.sample.thin(level);
            }
            if turn.finished {
                break;
            }
        }
        Ok(())
    }
}

impl Mirror {
    fn new(plan: &Plan, shard: ShardId, live: &dyn Store) -> Result<Self> {
        // A join's copied rows are numbered, and new ones must follow them.
        let (sequence, mut start) = (ShardProgress::load(live, shard)?.sequence + SEQUENCE_MARGIN, Changes::default());
        ShardProgress { sequence, ..ShardProgress::default() }.save(shard, &mut start);
        let stores = [(); 2].map(|()| Arc::new(MemoryStore::default()) as Arc<dyn Store>);
        stores.iter().try_for_each(|store| store.write(&[&start], false))?;
        let cache_bytes = plan.memory_bytes / MEMORY_PARTS / 4 / usize::from(plan.shards);
        Ok(Self { pair: ShardPair::new(plan, shard, stores, cache_bytes)?, now: Timestamp::MIN, state_bytes: 0 })
    }
}

/// The steps that the watermark had taken by the last of these items.
fn steps_within(steps: &[Timestamp], items: &[u8]) -> Result<Arc<[Timestamp]>> {
    let (mut items, mut last) = (Cursor(items), Timestamp::MIN);
    while !items.is_empty() {
        last = Item::decode(&mut items)?.0;
    }
    Ok(steps[..steps.partition_point(|step| *step <= last)].into())
}
