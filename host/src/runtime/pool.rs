//! The process's workers. They run every job's shards in short slices, fairly among scheduling groups.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::process::Pid;
use rustix::time::{ClockId, Timespec, clock_gettime};

/// How long a task may keep a worker, unless one call takes longer.
const SLICE: Duration = Duration::from_millis(10);
/// A group that had no work may then run this far ahead of the others.
const REST_CREDIT: Duration = Duration::from_millis(200);
/// A slice this long is stuck in a call. Its worker is replaced, and finishes at a low priority.
const STUCK_AFTER: Duration = Duration::from_millis(100);
const LOW_PRIORITY: i32 = 10;

pub trait Task: Send + Sync {
    /// Works until it is `preempted`, and says whether it has more to do.
    fn run_slice(&self, preempted: &mut dyn FnMut() -> bool) -> bool;
}

pub trait Scheduler: Send + Sync {
    /// Runs the task, a slice at a time, until it has no more to do.
    fn submit(&self, task: Arc<dyn Task>);
}

/// It is read after every call, so it uses the clock that costs least.
struct SliceTimer(Timespec);

impl SliceTimer {
    #[cfg(target_os = "linux")]
    const CLOCK: ClockId = ClockId::MonotonicCoarse;
    #[cfg(not(target_os = "linux"))]
    const CLOCK: ClockId = ClockId::Monotonic;

    fn start() -> Self {
        Self(clock_gettime(Self::CLOCK) + Timespec { tv_sec: 0, tv_nsec: SLICE.subsec_nanos().into() })
    }

    #[inline]
    fn has_run_out(&self) -> bool {
        clock_gettime(Self::CLOCK) >= self.0
    }
}

#[derive(Clone)]
pub struct Pool(Arc<Inner>);

struct Inner {
    workers: usize,
    state: Mutex<State>,
    work_arrived: Condvar,
}

#[derive(Default)]
struct State {
    groups: BTreeMap<u64, Account>,
    next_group: u64,
    /// The weighted time of the group that was picked last.
    clock: Duration,
    /// The slices in progress, by their worker's number.
    slices: BTreeMap<u64, (Instant, Option<Pid>)>,
    next_worker: u64,
}

struct Account {
    weight: u32,
    /// Time used, divided by the weight.
    used: Duration,
    running: usize,
    waiting: VecDeque<Arc<dyn Task>>,
}

impl Pool {
    /// The workers live as long as the process.
    pub fn new(workers: usize) -> Self {
        let pool = Self(Arc::new(Inner { workers, state: Mutex::default(), work_arrived: Condvar::new() }));
        (0..workers).for_each(|_| pool.0.add_worker(&mut pool.0.state.lock()));
        pool
    }

    /// A pool in which one group's endless calls cannot keep the workers from the others.
    pub fn with_isolation(workers: usize) -> Self {
        let pool = Self::new(workers);
        let inner = pool.0.clone();
        spawn("pool-watch", move || {
            loop {
                thread::sleep(STUCK_AFTER / 4);
                inner.replace_stuck_workers();
            }
        });
        pool
    }

    /// When groups compete, each gets time in proportion to its weight.
    pub fn group(&self, weight: u32) -> SchedulingGroup {
        let mut state = self.0.state.lock();
        state.next_group += 1;
        let (id, used) = (state.next_group, state.clock);
        state.groups.insert(id, Account { weight: weight.max(1), used, running: 0, waiting: VecDeque::new() });
        SchedulingGroup(Arc::new(Membership { pool: self.clone(), id }))
    }
}

pub(super) fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> thread::JoinHandle<T> {
    thread::Builder::new().name(name.to_owned()).spawn(work).expect("the system has a thread to give")
}

impl Inner {
    fn add_worker(self: &Arc<Self>, state: &mut State) {
        state.next_worker += 1;
        let (inner, number) = (self.clone(), state.next_worker);
        spawn("worker", move || inner.work(number));
    }

    fn work(&self, number: u64) {
        let thread = own_thread_id();
        let mut state = self.state.lock();
        loop {
            let Some((group, task)) = state.pick(self.workers) else {
                self.work_arrived.wait(&mut state);
                continue;
            };
            let started = Instant::now();
            state.slices.insert(number, (started, thread));
            drop(state);
            let timer = SliceTimer::start();
            let unfinished = task.run_slice(&mut || timer.has_run_out()).then_some(task);
            state = self.state.lock();
            if let Some(account) = state.groups.get_mut(&group) {
                account.running -= 1;
                account.used += started.elapsed() / account.weight;
                account.waiting.extend(unfinished);
            }
            if state.slices.remove(&number).is_none() {
                self.work_arrived.notify_one();
                return;
            }
        }
    }

    fn replace_stuck_workers(self: &Arc<Self>) {
        let mut state = self.state.lock();
        let stuck: Vec<_> = state.slices.extract_if(.., |_, (started, _)| started.elapsed() > STUCK_AFTER).collect();
        for (_, (_, thread)) in stuck {
            // A priority cannot be raised again without privileges, so that thread ends with its slice.
            lower_priority(thread);
            self.add_worker(&mut state);
        }
    }
}

/// For a thread whose work should give way to records.
pub fn lower_own_priority() {
    lower_priority(own_thread_id());
}

fn lower_priority(thread: Option<Pid>) {
    if thread.is_some() {
        rustix::process::setpriority_process(thread, LOW_PRIORITY).ok();
    }
}

/// Only Linux gives a thread a priority of its own.
fn own_thread_id() -> Option<Pid> {
    Pid::from_raw(std::fs::read_link("/proc/thread-self").ok()?.file_name()?.to_str()?.parse().ok()?)
}

impl State {
    fn pick(&mut self, workers: usize) -> Option<(u64, Arc<dyn Task>)> {
        let ready =
            self.groups.iter_mut().filter(|(_, account)| !account.waiting.is_empty() && account.running < workers);
        let (id, account) = ready.min_by_key(|(_, account)| account.used)?;
        account.running += 1;
        self.clock = self.clock.max(account.used);
        Some((*id, account.waiting.pop_front()?))
    }
}

/// One tenant's claim on the workers. Its jobs each hold a clone.
#[derive(Clone)]
pub struct SchedulingGroup(Arc<Membership>);

struct Membership {
    pool: Pool,
    id: u64,
}

impl SchedulingGroup {
    pub fn set_weight(&self, weight: u32) {
        self.with_account(|account| account.weight = weight.max(1));
    }

    fn with_account(&self, change: impl FnOnce(&mut Account)) {
        let mut state = self.0.pool.0.state.lock();
        let earliest = state.clock.saturating_sub(REST_CREDIT);
        let account = state.groups.get_mut(&self.0.id).expect("an account lives as long as its group");
        account.used = account.used.max(earliest);
        change(account);
    }
}

impl Scheduler for SchedulingGroup {
    fn submit(&self, task: Arc<dyn Task>) {
        self.with_account(|account| account.waiting.push_back(task));
        self.0.pool.0.work_arrived.notify_one();
    }
}

/// Counts against a group what a thread outside the pool spends for it.
pub struct CpuMeter(Duration);

impl CpuMeter {
    pub fn start() -> Self {
        Self(clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default())
    }

    pub fn charge(&mut self, group: &SchedulingGroup) {
        let Self(before) = std::mem::replace(self, Self::start());
        group.with_account(|account| account.used += self.0.saturating_sub(before) / account.weight);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        let account = self.pool.0.state.lock().groups.remove(&self.id);
        drop(account);
    }
}
