//! Runs a candidate on a live job's records, on a thread of its own, and publishes nothing.
//!
//! The running version is run again beside it. Both then see the same clock and the same sample,
//! their costs are measured alike, and the live workers have only to copy.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, unbounded};
use parking_lot::Mutex;

use super::Comparison;
use super::added::AddedInputs;
use super::matcher::RowMatcher;
use super::pair::{ComparedRule, ShardPair};
use super::tap::{MAX_KEY_BYTES, Sample, SampledBatch, Tap, is_sampled};
use crate::deploy::Version;
use crate::job::Plan;
use crate::model::wire::Cursor;
use crate::model::{Batch, Item, Log, Millis, Record, ShardId, Timestamp};
use crate::runtime::{Attachment, CpuMeter, Observers, SchedulingGroup, lower_own_priority};
use crate::shard::ShardProgress;
use crate::state::{Changes, MemoryStore, Store, inspect};

/// A shadow's state may take this part of the job's `memory`, and so may its queue.
const MEMORY_PARTS: usize = 8;
/// A quiet job sends nothing, so after this long the shadow looks at the clock itself.
const QUIET: Duration = Duration::from_millis(250);
/// Its clock then trails the real one, so as not to overtake records that are on their way.
const CLOCK_MARGIN: Millis = Millis(1000);
/// More than a live shard can have used since its last commit.
const SEQUENCE_MARGIN: u64 = 1 << 32;
const MAX_COPIED_ENTRIES: usize = 4096;

/// The stage of a live job that a shadow follows.
#[derive(Clone)]
pub struct Shadowed {
    /// As it runs, and as it would.
    pub plans: [Arc<Plan>; 2],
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
        let rules = [ComparedRule::new(&job.plans[0], old)?, ComparedRule::new(&job.plans[1], new)?];
        let sample = Arc::new(Sample::new(job.plans[0].memory_bytes / MEMORY_PARTS));
        let matcher = Mutex::new(RowMatcher::new(&old.label, &new.label));
        let shared =
            Arc::new(Shared { matcher, sample: sample.clone(), failure: Mutex::default(), dropped: false.into() });
        let (sender, batches) = unbounded();
        let mut follower = Follower {
            job: job.clone(),
            shared: shared.clone(),
            rules,
            mirrors: BTreeMap::new(),
            level: 0,
            added: None,
        };
        std::thread::Builder::new().name("shadow".into()).spawn(move || {
            lower_own_priority();
            if let Err(error) = follower.follow(&batches) {
                follower.job.log.warn(format!("the shadow has stopped: {error:#}"));
                *follower.shared.failure.lock() = Some(format!("{error:#}"));
            }
        })?;
        let shards = job.plans[0].shards;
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
    /// It starts again whenever a mirror does.
    added: Option<AddedInputs>,
}

/// Both versions' copy of one live shard.
struct Mirror {
    pair: ShardPair,
    now: Timestamp,
    state_bytes: usize,
    /// Its live shard has sent something.
    is_tapped: bool,
}

impl Follower {
    fn follow(&mut self, batches: &Receiver<SampledBatch>) -> Result<()> {
        let mut meter = CpuMeter::start();
        self.added = AddedInputs::open(&self.job.plans, &self.job.log)?;
        while !self.shared.dropped.load(Relaxed) {
            // The live records come first, so that their queue stays short.
            let is_reading = batches.is_empty() && self.read_added()?;
            let next = batches.recv_timeout(if is_reading { Duration::ZERO } else { QUIET });
            if self.level != self.shared.sample.level() {
                self.level = self.shared.sample.level();
                self.mirrors.clear();
                self.added = AddedInputs::open(&self.job.plans, &self.job.log)?;
                self.shared.matcher.lock().settle_waiting(|_| true);
            }
            match next {
                Ok(sampled) if sampled.level == self.level => self.replay(sampled)?,
                Ok(_) => {}
                Err(RecvTimeoutError::Timeout) if is_reading => {}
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

    fn mirror(&mut self, shard: ShardId) -> Result<&mut Mirror> {
        Ok(match self.mirrors.entry(shard) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Mirror::new(&self.job.plans, shard, &*self.job.store)?),
        })
    }

    /// Hands the new version its own inputs' next records, and says whether there were any. A key that the live job
    /// has not touched yet starts from its last commit.
    fn read_added(&mut self) -> Result<bool> {
        let local = self.shared.sample.shards.lock().clone();
        let Some(added) = self.added.as_mut().filter(|_| !local.is_empty()) else { return Ok(false) };
        let (round, store, shards, level) =
            (added.read()?, self.job.store.clone(), self.job.plans[0].shards, self.level);
        for (shard, read) in
            ShardId::all(shards).zip(&round).filter(|(shard, read)| local.contains(shard) && !read.is_empty())
        {
            let (mirror, mut read, mut items) = (self.mirror(shard)?, Cursor(read), Vec::new());
            while !read.is_empty() {
                let (_, Item::Record(record)) = Item::decode(&mut read)? else { continue };
                if record.key.is_empty() || !is_sampled(record.key, level) {
                    continue;
                }
                let copy = inspect::key(&*store, shards, record.key, MAX_COPIED_ENTRIES)?;
                if copy.as_ref().is_none_or(|copy| copy.is_whole() && copy.size() <= MAX_KEY_BYTES) {
                    copy.map(|copy| mirror.pair.adopt(record.key, &copy)).transpose()?;
                    // As in a deploy, no record of a backlog is late.
                    Item::Record(Record { snapshot: true, ..record }).encode(Timestamp::MIN, &mut items);
                }
            }
            mirror.pair.push_to_new(Batch { items, steps: Arc::default() });
            self.run(shard, Batch::default(), Timestamp::now() - CLOCK_MARGIN)?;
        }
        Ok(!round.is_empty())
    }

    fn replay(&mut self, mut sampled: SampledBatch) -> Result<()> {
        let (shard, shards) = (sampled.shard, self.job.plans[0].shards);
        if sampled.is_first {
            if self.mirrors.get(&shard).is_some_and(|mirror| mirror.is_tapped) {
                self.mirrors.remove(&shard);
                self.shared.matcher.lock().settle_waiting(|key| ShardId::of(key, shards) == shard);
                self.added = AddedInputs::open(&self.job.plans, &self.job.log)?;
            }
            self.mirror(shard)?.is_tapped = true;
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
        mirror.pair.push(batch)?;
        while !give_up() {
            let turn = mirror.pair.take_turns(&mut self.rules, mirror.now, &give_up)?;
            // One version has then come further than the other, which is no difference between them.
            let cut_short = give_up();
            shared.matcher.lock().add(turn.works.map(|work| if cut_short { work.without_rows() } else { work }));
            mirror.state_bytes = mirror.pair.state_bytes();
            if others + mirror.state_bytes > self.job.plans[0].memory_bytes / MEMORY_PARTS {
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
    fn new([plan, new]: &[Arc<Plan>; 2], shard: ShardId, live: &dyn Store) -> Result<Self> {
        // A join's copied rows are numbered, and new ones must follow them.
        let (sequence, mut start) = (ShardProgress::load(live, shard)?.sequence + SEQUENCE_MARGIN, Changes::default());
        ShardProgress { sequence, ..ShardProgress::default() }.save(shard, &mut start);
        let stores = [(); 2].map(|()| Arc::new(MemoryStore::default()) as Arc<dyn Store>);
        stores.iter().try_for_each(|store| store.write(&[&start], false))?;
        let cache_bytes = plan.memory_bytes / MEMORY_PARTS / 4 / usize::from(plan.shards);
        Ok(Self {
            pair: ShardPair::new([plan, new], shard, stores, cache_bytes)?,
            now: Timestamp::MIN,
            state_bytes: 0,
            is_tapped: false,
        })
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
