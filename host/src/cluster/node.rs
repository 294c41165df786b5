//! One process's part in a cluster, as the runtime sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use crossbeam_channel::Receiver;
use parking_lot::Mutex;

use super::committer::NodeCommitter;
use super::export::export;
use super::input::ShuffleInput;
use super::member::Member;
use super::owned_shards::shards_in;
use super::report::{NodeReports, Report};
use crate::commit::{Committer, Routes};
use crate::graph::Graph;
use crate::job::{Destination, Plan};
use crate::kafka::cluster::{Assignment, Brokers};
use crate::model::{Log, LogLine, MemoryAccount, PartitionId};
use crate::runtime::{Command, Exchange, JobSpec, LocalJob, LocalShards, Phase, Snapshot, Status};
use crate::state::{Changes, Store};

const MAX_UNSENT_LINES: usize = 1024;
const REJOINING_TAKES: Duration = Duration::from_secs(30);

pub struct Node(pub(super) Arc<Context>);

/// What a node has before it joins.
pub(super) struct Context {
    pub name: String,
    pub plan: Arc<Plan>,
    pub routes: Routes,
    pub brokers: Brokers,
    /// The inputs' topics, each once.
    pub topics: Vec<String>,
    pub member: Mutex<Weak<Member>>,
    /// This node's log lines, for the others.
    pub logged: Receiver<LogLine>,
    /// What this node's reports pass on for its shadows, by their ids.
    pub shadows: Mutex<BTreeMap<String, serde_json::Value>>,
    pub memory: MemoryAccount,
    local: OnceLock<LocalJob>,
}

impl Node {
    pub fn new(plan: &Arc<Plan>, routes: &Routes, log: &Log) -> Result<Self> {
        ensure!(
            matches!(routes.of(""), Destination::Topic(_)),
            "`--out` would leave a part of the outputs on each node; remove it, or `cluster`"
        );
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "node".to_owned());
        let topics: BTreeSet<_> = plan.named_topics().map(|(_, topic)| topic.clone()).collect();
        Ok(Self(Arc::new(Context {
            name: format!("{host}-{}-{:04x}", std::process::id(), fastrand::u16(..)),
            plan: plan.clone(),
            routes: routes.clone(),
            brokers: Brokers::of(plan)?,
            topics: topics.into_iter().collect(),
            member: Mutex::default(),
            logged: log.tap(MAX_UNSENT_LINES),
            shadows: Mutex::default(),
            memory: MemoryAccount::default(),
            local: OnceLock::new(),
        })))
    }

    pub(super) fn member(&self) -> Result<Arc<Member>> {
        self.0.member.lock().upgrade().context("this node is not in its cluster now; ask another")
    }

    /// Commits rows of the control shard, which every node then has.
    pub fn commit_control_rows(&self, rows: &Changes) -> Result<()> {
        self.in_step(|member| member.commit_on(&[], rows))
    }

    pub fn share_shadows(&self, reports: BTreeMap<String, serde_json::Value>) {
        *self.0.shadows.lock() = reports;
    }

    /// For each other node that is heard of, what it says of this shadow.
    pub fn others_shadows(&self, id: &str) -> Vec<Option<serde_json::Value>> {
        self.member().map(|member| member.gossip.reports.lock().shadows(&self.0.name, id)).unwrap_or_default()
    }

    /// Runs `change` once this node has joined. Before and after it, its shards switch to the current version.
    fn in_step<T>(&self, change: impl FnOnce(&Member) -> Result<T>) -> Result<T> {
        let (local, began) = (self.0.local(), Instant::now());
        let is_joining = || match local.status().phase {
            Phase::Starting => true,
            phase => phase != Phase::Failed && began.elapsed() < REJOINING_TAKES,
        };
        while self.member().map_or(true, |member| member.must_rejoin()) && is_joining() && !local.has_ended() {
            thread::sleep(Duration::from_millis(50));
        }
        let member = self.member()?;
        member.adopt()?;
        member.control_log.lock().catch_up()?;
        let outcome = change(&member)?;
        member.adopt().map(|()| outcome)
    }
}

impl Context {
    pub fn local(&self) -> &LocalJob {
        self.local.get().expect("the job attaches itself before it starts")
    }

    pub fn spec(&self) -> &JobSpec {
        &self.local().spec
    }

    /// Every input that reads one of these partitions' topics has that partition here.
    pub fn partitions_in(&self, assignment: &Assignment) -> BTreeSet<PartitionId> {
        let of_partition = |&(topic, number): &(usize, u32)| {
            let readers = self.plan.named_topics().filter(move |(_, name)| Some(*name) == self.topics.get(topic));
            readers.map(move |(first, _)| PartitionId { number: first.number + number, ..first })
        };
        assignment.keys().flat_map(of_partition).collect()
    }
}

impl Exchange for Node {
    fn attach(&self, job: &LocalJob) {
        self.0.local.get_or_init(|| job.clone());
    }

    fn open_committer(&self, _: &JobSpec) -> Result<Box<dyn Committer>> {
        Ok(Box::new(NodeCommitter::new(self.0.clone())?))
    }

    /// The node that begins a term has fixed where reading starts.
    fn take_over(&self, _: &JobSpec) -> Result<Changes> {
        Ok(Changes::default())
    }

    fn open_input(&self, spec: &JobSpec, _: &Arc<Graph>) -> Result<LocalShards> {
        let member = self.member()?;
        let assignment = member.owned_shards.lock().in_use.clone();
        let (ids, tenures) = (shards_in(&assignment), assignment.values().copied().collect());
        Ok(LocalShards {
            ids,
            tenures,
            input: Box::new(ShuffleInput::open(member, assignment)?),
            dead_letter_stride: spec.plan.shards,
        })
    }

    fn execute(&self, job: &LocalJob, command: Command) {
        match command {
            Command::Flush(reply) => drop(reply.send(self.in_step(|_| Ok(())))),
            Command::Switch(switches, reply) => {
                drop(reply.send(self.in_step(|member| member.commit_switch(&switches))))
            }
            Command::Edit(edits, reply) => drop(reply.send(self.in_step(|member| member.edit_everywhere(edits)))),
            Command::Snapshot(reply) => drop(reply.send(Ok(None))),
            Command::RetryDeadLetters(retry, reply) => {
                drop(reply.send(self.in_step(|member| member.retry_everywhere(retry))))
            }
            Command::Pause(reply) => {
                drop(reply.send(self.in_step(|member| member.set_paused(true)).and_then(|()| job.ask(Command::Pause))))
            }
            Command::Resume(reply) => {
                // First here, since a node that has failed may not be in its cluster.
                drop(
                    reply.send(job.ask(Command::Resume).and_then(|()| self.in_step(|member| member.set_paused(false)))),
                )
            }
            Command::SetWatermark(_, reply) => {
                let fix = "each shard of a cluster has its own watermark; stop every node, and then pass --stopped";
                reply.send(Err(anyhow!(fix))).ok();
            }
            Command::ReplaceState(..) | Command::Stop => job.send(command),
        }
    }

    fn export(&self, job: &LocalJob) -> Result<Snapshot> {
        export(&job.spec.plan)
    }

    fn job_file_may_lag(&self) -> bool {
        true
    }

    fn complete(&self, status: &mut Status) {
        if let Ok(member) = self.member() {
            member.gossip.reports.lock().complete(&self.0.name, status);
        }
    }

    fn narrow(&self, status: &mut Status) {
        let (mut own, mut reports) = (self.0.local().status(), NodeReports::default());
        self.member().and_then(|member| Report::of(&member)).into_iter().for_each(|report| reports.add(report));
        own.shards.iter_mut().for_each(|shard| shard.keys = 0);
        reports.complete(&self.0.name, &mut own);
        // Dead letters belong to no shard, so one node counts them.
        let counts_letters = own.nodes.iter().any(|node| node.shards.contains(&0));
        own.dead_letters_waiting = status.dead_letters_waiting.map(|count| if counts_letters { count } else { 0 });
        *status = Status { phase: status.phase, ..own };
    }

    fn store(self: Arc<Self>, _: &JobSpec) -> Arc<dyn Store> {
        self
    }
}
