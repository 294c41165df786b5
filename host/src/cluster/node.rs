//! One process's part in a cluster, as the runtime sees it.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use parking_lot::Mutex;

use super::committer::NodeCommitter;
use super::holdings::shards_in;
use super::intake::Shuffled;
use super::member::Member;
use crate::commit::{Committer, Routes};
use crate::job::{Destination, Input, Origin, Plan};
use crate::join::RowDirectory;
use crate::kafka::cluster::{Brokers, Seats};
use crate::model::{Log, PartitionId, ShardId};
use crate::runtime::{Draft, Intake, JobSpec, Local, Peers, Phase, Programs, Share, Status};
use crate::state::Store;

pub struct Node(pub(super) Arc<Context>);

/// What a node has before it joins.
pub(super) struct Context {
    pub name: String,
    pub plan: Arc<Plan>,
    pub routes: Routes,
    pub store: Arc<dyn Store>,
    pub programs: Arc<dyn Programs>,
    pub share: Share,
    pub log: Log,
    pub brokers: Brokers,
    /// The inputs' topics, each once.
    pub topics: Vec<String>,
    pub member: Mutex<Weak<Member>>,
    local: OnceLock<Local>,
}

fn topic_of(input: &Input) -> Option<&String> {
    if let Origin::Topic(origin) = &input.origin { Some(&origin.topic) } else { None }
}

impl Node {
    /// Refuses a job that a cluster would not run rightly.
    pub fn check(plan: &Plan) -> Result<()> {
        for input in &plan.inputs {
            let name = &input.name;
            if matches!(&input.origin, Origin::Topic(origin) if origin.stop_at_end) {
                bail!(
                    "`stop-at-end` of input `{name}` needs one process that knows every end; remove it, or `cluster`"
                );
            }
            ensure!(
                plan.join.is_some() || input.version.is_none(),
                "`cluster` cannot drop the stale changes of input `{name}` for a rule; remove its `version`, and \
                 compare versions in the rule"
            );
            ensure!(
                !RowDirectory::is_needed(plan, input),
                "`cluster` cannot run a change stream whose `id` does not include its `key`, as input `{name}` needs: \
                 a row that changes its key is tracked by one process. Add the key's fields to `id` if rows never \
                 change them, or remove `cluster`"
            );
        }
        Ok(())
    }

    pub fn new(JobSpec { plan, routes, store, programs, share, log, .. }: &JobSpec) -> Result<Self> {
        Self::check(plan)?;
        ensure!(
            matches!(routes.of(""), Destination::Topic(_)),
            "`--out` would leave a part of the outputs on each node; remove it, or `cluster`"
        );
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "node".to_owned());
        let topics: BTreeSet<_> = plan.inputs.iter().filter_map(topic_of).cloned().collect();
        Ok(Self(Arc::new(Context {
            name: format!("{host}-{}-{:04x}", std::process::id(), fastrand::u16(..)),
            plan: plan.clone(),
            routes: routes.clone(),
            store: store.clone(),
            programs: programs.clone(),
            share: share.clone(),
            log: log.clone(),
            brokers: Brokers::of(plan)?,
            topics: topics.into_iter().collect(),
            member: Mutex::default(),
            local: OnceLock::new(),
        })))
    }

    pub(super) fn member(&self) -> Result<Arc<Member>> {
        self.0.member.lock().upgrade().context("this node is not in its cluster now; ask another")
    }
}

impl Context {
    pub fn local(&self) -> &Local {
        self.local.get().expect("the job attaches itself before it starts")
    }

    /// Every input that reads one of these seats' topics has that partition here.
    pub fn partitions_in(&self, seats: &Seats) -> BTreeSet<PartitionId> {
        let of_seat = |&(topic, number): &(usize, u32)| {
            let readers = self.plan.inputs_by_id().filter(move |(_, input)| topic_of(input) == self.topics.get(topic));
            readers.map(move |(input, _)| PartitionId { input, number })
        };
        seats.keys().flat_map(of_seat).collect()
    }
}

impl Peers for Node {
    fn attach(&self, local: Local) {
        self.0.local.get_or_init(|| local);
    }

    fn open_committer(&self) -> Result<Box<dyn Committer>> {
        Ok(Box::new(NodeCommitter::new(self.0.clone())?))
    }

    fn open_intake(&self) -> Result<(Vec<ShardId>, Box<dyn Intake>)> {
        let member = self.member()?;
        let seats = member.holdings.lock().in_use.clone();
        Ok((shards_in(&seats), Box::new(Shuffled::open(member, seats)?)))
    }

    fn amend(&self, mut draft: Draft) -> Result<()> {
        while self.member().is_err() && self.0.local().status().phase == Phase::Starting {
            thread::sleep(Duration::from_millis(50));
        }
        let member = self.member()?;
        member.adopt()?;
        member.settle(&mut draft)?;
        member.adopt()
    }

    fn complete(&self, status: &mut Status) {
        if let Ok(member) = self.member() {
            member.gossip.roster.lock().complete(&self.0.name, status);
        }
    }

    fn store(&self) -> &dyn Store {
        self
    }
}
