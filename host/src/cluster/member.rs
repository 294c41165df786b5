//! A node that has joined: what its threads share, and what becomes of their failures.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;

use super::gossip::{self, Gossip};
use super::holdings::{self, Holdings};
use super::node::Context;
use super::report::Routing;
use super::router;
use super::ticker::Ticker;
use super::versions::{self, HistoryRow};
use crate::kafka::cluster::{Charter, Group, Seats, ShardLog};
use crate::model::{Fenced, Transient};
use crate::runtime::Reassigned;

const RETRY_AFTER: Duration = Duration::from_millis(250);
const REMINDER: Duration = Duration::from_secs(60);

pub(super) struct Member {
    pub node: Arc<Context>,
    pub term: u64,
    pub charter: Mutex<Charter>,
    pub shard_log: ShardLog,
    pub shards: Group,
    pub routers: Group,
    pub holdings: Mutex<Holdings>,
    pub routing: Mutex<Routing>,
    pub gossip: Gossip,
    /// The history whose version this node's shards were last told to run.
    pub adopted: Mutex<HistoryRow>,
    /// What has stopped one of the threads. It tries again when this is taken.
    pub failure: Mutex<Option<String>>,
    successor: OnceLock<String>,
    leaving: AtomicBool,
}

/// The member's threads, which end when this is dropped.
pub(super) struct Membership {
    pub member: Arc<Member>,
    threads: Vec<JoinHandle<()>>,
}

type Duty = fn(&Member) -> Result<()>;

impl Membership {
    pub fn begin(node: Arc<Context>, charter: Charter, shard_log: ShardLog) -> Result<Self> {
        let member = Arc::new(Member {
            term: charter.term,
            charter: Mutex::new(charter),
            shard_log,
            shards: node.brokers.join_shards()?,
            routers: node.brokers.join_routers(node.topics.clone())?,
            holdings: Mutex::default(),
            routing: Mutex::default(),
            gossip: Gossip::default(),
            adopted: Mutex::default(),
            failure: Mutex::default(),
            successor: OnceLock::new(),
            leaving: AtomicBool::new(false),
            node,
        });
        let duties: [(&str, Duty); 5] = [
            ("router", router::route),
            ("restorer", holdings::restore),
            ("trimmer", holdings::trim),
            ("follower", versions::follow),
            ("gossip", gossip::converse),
        ];
        let mut membership = Self { member, threads: Vec::new() };
        for (name, duty) in duties {
            let member = membership.member.clone();
            membership.threads.push(thread::Builder::new().name(name.into()).spawn(move || member.keep_at(duty))?);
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
        !self.leaving.load(Relaxed) && self.successor.get().is_none()
    }

    fn keep_at(&self, duty: Duty) {
        let mut mention = Ticker::every(REMINDER);
        while self.goes_on() {
            let attempt = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| duty(self)));
            let Err(error) = attempt.unwrap_or_else(|_| bail!("a thread panicked, which is a fault in Mortise")) else {
                continue;
            };
            if let Some(Fenced { owner }) = error.downcast_ref() {
                self.successor.get_or_init(|| owner.clone());
            } else if !Transient::explains(&error) {
                *self.failure.lock() = Some(format!("{error:#}"));
            } else if mention.is_due() && self.goes_on() {
                self.node.log.warn(format!("{error:#}; this node will try again"));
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
        self.failure.lock().clone().map_or(Ok(()), |failure| bail!(failure))
    }

    /// The shards that are this node's, and restored.
    pub fn ready(&self) -> Result<Seats> {
        Ok(self.holdings.lock().sort(self.shards.seats()?.unwrap_or_default()).0)
    }

    pub fn check_holds(&self, seats: &Seats) -> Result<()> {
        self.check()?;
        ensure!(self.ready()? == *seats, Reassigned);
        Ok(())
    }
}
