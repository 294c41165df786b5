//! A node that has joined: what its threads share, and what becomes of their failures.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;

use super::bounds::Bounds;
use super::gossip::{self, Gossip};
use super::node::Context;
use super::owned_shards::{self, OwnedShards};
use super::pausing::PauseOrder;
use super::report::{Drained, Routing};
use super::router;
use super::ticker::Ticker;
use super::versions::{self, StoredRow};
use crate::graph::Graph;
use crate::kafka::cluster::{Assignment, ControlLog, Group, ShardLog, TermEnded};
use crate::model::{Fenced, StoreDamaged, Transient};
use crate::runtime::{Manifest, Reassigned, StoredShape, Superseded};

const RETRY_AFTER: Duration = Duration::from_millis(250);
const REMINDER: Duration = Duration::from_secs(60);

pub(super) struct Member {
    pub node: Arc<Context>,
    pub term: u64,
    pub graph: Arc<Graph>,
    /// Keeps the gossip of nodes apart while they run different shapes. The first shape has none.
    pub shape_tag: String,
    pub control_log: Mutex<ControlLog>,
    pub shard_log: ShardLog,
    pub shards: Group,
    pub routers: Group,
    pub owned_shards: Mutex<OwnedShards>,
    pub routing: Mutex<Routing>,
    pub gossip: Gossip,
    /// The histories whose versions this node's shards were last told to run.
    pub adopted: Mutex<Vec<StoredRow>>,
    pub obeyed: Mutex<Option<PauseOrder>>,
    /// If any input stops.
    pub bounds: Option<Bounds>,
    pub drained: Mutex<Option<Drained>>,
    pub has_finished: AtomicBool,
    /// Held while dead letters are being retried here.
    pub retrying: Mutex<()>,
    /// What has stopped one of the threads. It tries again when this is taken.
    pub failure: Mutex<Option<String>>,
    successor: OnceLock<String>,
    leaving: AtomicBool,
    has_term_ended: AtomicBool,
}

/// The member's threads, which end when this is dropped.
pub(super) struct Membership {
    pub member: Arc<Member>,
    threads: Vec<JoinHandle<()>>,
}

type BackgroundTask = fn(&Member) -> Result<()>;

impl Membership {
    pub fn begin(node: Arc<Context>, mut control_log: ControlLog, shard_log: ShardLog) -> Result<Self> {
        let stored = StoredShape::load(&*node.spec().store)?;
        let member = Arc::new(Member {
            shape_tag: if stored.began_as(&node.plan) { String::new() } else { node.plan.definition.digest.clone() },
            term: control_log.term,
            bounds: Bounds::agree(&node, &mut control_log)?,
            graph: Arc::new(Manifest::graph(&node.plan, stored.manifest.as_ref())),
            control_log: Mutex::new(control_log),
            shard_log,
            shards: node.brokers.shards_group()?,
            routers: node.brokers.routers_group(node.topics.clone())?,
            owned_shards: Mutex::default(),
            routing: Mutex::default(),
            gossip: Gossip::default(),
            adopted: Mutex::default(),
            obeyed: Mutex::default(),
            drained: Mutex::default(),
            has_finished: AtomicBool::new(false),
            retrying: Mutex::default(),
            failure: Mutex::default(),
            has_term_ended: AtomicBool::new(false),
            successor: OnceLock::new(),
            leaving: AtomicBool::new(false),
            node,
        });
        member.obey_pause()?;
        member.routers.enter();
        let tasks: [(&str, BackgroundTask); 5] = [
            ("router", router::route),
            ("restorer", owned_shards::restore),
            ("trimmer", owned_shards::trim),
            ("follower", versions::follow),
            ("gossip", gossip::converse),
        ];
        let mut membership = Self { member, threads: Vec::new() };
        for (name, task) in tasks {
            let member = membership.member.clone();
            membership.threads.push(thread::Builder::new().name(name.into()).spawn(move || member.keep_at(task))?);
        }
        Ok(membership)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.member.leaving.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Member {
    pub fn goes_on(&self) -> bool {
        !self.leaving.load(Relaxed) && !self.has_term_ended.load(Relaxed) && self.successor.get().is_none()
    }

    /// Whether the node has to join anew: the job's state was replaced, or its own copy is damaged.
    pub fn must_rejoin(&self) -> bool {
        if self.control_log.lock().follow().is_err_and(|error| error.is::<TermEnded>()) {
            self.has_term_ended.store(true, Relaxed);
        }
        self.has_term_ended.load(Relaxed) || self.is_damaged()
    }

    fn is_damaged(&self) -> bool {
        self.node.spec().store.check().is_err_and(|error| StoreDamaged::explains(&error))
    }

    fn keep_at(&self, task: BackgroundTask) {
        let mut mention = Ticker::every(REMINDER);
        while self.goes_on() {
            let attempt = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| task(self)));
            let Err(error) = attempt.unwrap_or_else(|_| bail!("a thread panicked, which is a fault in Mortise")) else {
                continue;
            };
            let error = match error.downcast::<Superseded>() {
                Ok(superseded) => return drop(self.node.spec().superseded.send(superseded)),
                Err(error) => error,
            };
            if let Some(Fenced { owner }) = error.downcast_ref() {
                self.successor.get_or_init(|| owner.clone());
            } else if self.must_rejoin() {
                return;
            } else if !Transient::explains(&error) {
                *self.failure.lock() = Some(format!("{error:#}"));
            } else if mention.is_due() && self.goes_on() {
                self.node.spec().log.warn(format!("{error:#}; this node will try again"));
            }
            thread::sleep(RETRY_AFTER);
            while self.goes_on() && self.failure.lock().is_some() && !Transient::explains(&error) {
                thread::sleep(RETRY_AFTER);
            }
        }
    }

    /// Passes on what has ended the term or stopped a thread.
    pub fn check(&self) -> Result<()> {
        if let Some(owner) = self.successor.get() {
            bail!(Fenced { owner: owner.clone() });
        }
        ensure!(!self.has_term_ended.load(Relaxed) && !self.is_damaged(), Reassigned);
        self.failure.lock().clone().map_or(Ok(()), |failure| bail!(failure))
    }

    /// The shards that are this node's, and restored.
    pub fn ready(&self) -> Result<Assignment> {
        Ok(self.owned_shards.lock().sort(self.shards.assignment()?.unwrap_or_default()).0)
    }

    pub fn check_holds(&self, assignment: &Assignment) -> Result<()> {
        self.check()?;
        ensure!(self.ready()? == *assignment, Reassigned);
        Ok(())
    }
}
