//! What each node says of itself, and the job's status that those reports add up to.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::owned_shards::shards_in;
use super::pausing::PauseOrder;
use crate::graph::Role;
use crate::kafka::cluster::Assignment;
use crate::runtime::{HotKey, InputStatus, NodeStatus, PartitionStatus, Phase, SourceReader, Status, TimeStatus};
use crate::shard::ShardProgress;
use crate::state::{StageRows, Totals};

/// A node that has said nothing for this long is no longer shown.
const REPORT_LASTS: Duration = Duration::from_secs(3);
const QUIET_AFTER: Duration = Duration::from_secs(10);
const HOT_KEYS_SHOWN: usize = 10;

/// What a router knows of its own partitions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Routing {
    time: TimeStatus,
    hot_keys: Vec<HotKey>,
    outage: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    node: NodeStatus,
    status: Status,
    routing: Routing,
    totals: BTreeMap<u16, Totals>,
    /// By shard and then by stage, if there are several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    stage_totals: BTreeMap<u16, Vec<Totals>>,
    /// The id of the last pause or resume that it has heard of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    obeyed: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    drained: Option<Drained>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    shadows: BTreeMap<String, serde_json::Value>,
}

/// Says that a node's shards have committed all that they were given, up to the ends of a run's inputs.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Drained {
    pub run: u64,
    /// How far each has read the links.
    pub positions: BTreeMap<u16, u64>,
}

#[derive(Default)]
pub(super) struct NodeReports {
    /// The latest of each node, in the order of their coming.
    reports: Vec<(Instant, Report)>,
    /// What each shard held when last heard of.
    totals: BTreeMap<u16, Totals>,
    stage_totals: BTreeMap<u16, Vec<Totals>>,
    /// When a node last came, or had read more.
    busy_at: Option<Instant>,
}

impl Routing {
    pub fn of(reader: &SourceReader) -> Self {
        Self { time: reader.time_status(), hot_keys: reader.hot_keys(), outage: reader.outage() }
    }

    fn partitions(&self) -> impl Iterator<Item = &PartitionStatus> {
        self.time.inputs.iter().flat_map(|input| &input.partitions)
    }
}

impl Report {
    pub fn of(member: &Member) -> Result<Self> {
        let (ready, coming) = member.owned_shards.lock().sort(member.shards.assignment()?.unwrap_or_default());
        let (obeyed, drained) = (member.obeyed.lock().map(|order| order.id), member.drained.lock().clone());
        let (mut status, routing) = (member.node.local().status(), member.routing.lock().clone());
        (status.time.inputs, status.hot_keys) = Default::default();
        let numbers = |assignment: &Assignment| shards_in(assignment).iter().map(|shard| shard.0).collect();
        let node = NodeStatus {
            name: member.node.name.clone(),
            phase: status.phase,
            cause: status.cause.clone().or(routing.outage.clone()),
            version: status.version.clone(),
            shards: numbers(&ready),
            restoring: numbers(&coming),
            standby: member.owned_shards.lock().warm.iter().map(|shard| shard.0).collect(),
            partitions: routing.partitions().count(),
        };
        let (mut totals, mut stage_totals) = (BTreeMap::<_, Totals>::new(), BTreeMap::<_, Vec<_>>::new());
        for stage in &member.graph.stages {
            let store = StageRows(&stage.name).within(&member.node.spec().store, member.node.plan.shards);
            for id in shards_in(&ready) {
                let own = ShardProgress::load(&*store, id)?.totals;
                totals.entry(id.0).or_default().add_stage(&own, stage.role == Role::Rule);
                if member.graph.has_links() {
                    stage_totals.entry(id.0).or_default().push(own);
                }
            }
        }
        Ok(Self {
            node,
            status,
            routing,
            totals,
            stage_totals,
            obeyed,
            drained,
            shadows: member.node.shadows.lock().clone(),
        })
    }

    /// What the others should hear of at once. It leaves out the watermarks, which may follow the clock.
    pub fn gist(&self) -> Result<String> {
        let Status { records_in, commits, .. } = self.status;
        Ok(serde_json::to_string(&(&self.node, self.obeyed, &self.drained, &self.shadows, records_in, commits))?)
    }
}

impl NodeReports {
    pub fn add(&mut self, mut report: Report) {
        if !self
            .fresh()
            .any(|old| old.node.name == report.node.name && old.status.records_in == report.status.records_in)
        {
            self.busy_at = Some(Instant::now());
        }
        self.totals.append(&mut report.totals);
        self.stage_totals.append(&mut report.stage_totals);
        self.reports.retain(|(at, old)| at.elapsed() < REPORT_LASTS && old.node.name != report.node.name);
        self.reports.push((Instant::now(), report));
    }

    /// Whether it is long since any node came, or read a record.
    pub fn is_quiet(&self) -> bool {
        self.busy_at.is_some_and(|at| at.elapsed() > QUIET_AFTER)
    }

    fn fresh(&self) -> impl Iterator<Item = &Report> {
        self.reports.iter().filter(|(at, _)| at.elapsed() < REPORT_LASTS).map(|(_, report)| report)
    }

    /// Of one stage, or else of the job. Also says how many shards have been heard of.
    pub fn totals(&self, stage: Option<usize>) -> (Totals, usize) {
        let heard: Vec<_> = match stage {
            Some(index) => self.stage_totals.values().filter_map(|stages| stages.get(index)).collect(),
            None => self.totals.values().collect(),
        };
        let mut all = Totals::default();
        heard.iter().for_each(|totals| all.add(totals));
        (all, heard.len())
    }

    /// Counts each router's records as equally many.
    pub fn hot_keys(&self) -> Vec<HotKey> {
        let routers = self.fresh().filter(|report| report.node.partitions > 0).count() as f64;
        let mut shares = BTreeMap::<&str, f64>::new();
        for hot in self.fresh().flat_map(|report| &report.routing.hot_keys) {
            *shares.entry(&hot.key).or_default() += hot.share / routers.max(1.0);
        }
        let mut hot: Vec<_> = shares.into_iter().map(|(key, share)| HotKey { key: key.to_owned(), share }).collect();
        hot.sort_by(|a, b| b.share.total_cmp(&a.share));
        hot.truncate(HOT_KEYS_SHOWN);
        hot
    }

    /// The partitions as their routers see them, and the watermark of the shard that is furthest behind.
    pub fn time(&self) -> TimeStatus {
        let routers = || self.fresh().map(|report| &report.routing).filter(|routing| routing.partitions().count() > 0);
        let holder = |routing: &Routing| routing.partitions().find(|one| one.holds_watermark).map(|one| one.watermark);
        let lowest = routers().min_by_key(|routing| (holder(routing).is_none(), holder(routing)));
        let mut inputs: Vec<InputStatus> = Vec::new();
        for routing in routers() {
            let holds = lowest.is_some_and(|lowest| std::ptr::eq(lowest, routing));
            for (index, own) in routing.time.inputs.iter().enumerate() {
                inputs.extend((index == inputs.len()).then(|| InputStatus { partitions: Vec::new(), ..own.clone() }));
                let all = &mut inputs[index];
                all.disorder_p99_ms = all.disorder_p99_ms.max(own.disorder_p99_ms);
                all.partitions.retain(|old| {
                    own.partitions.iter().all(|new| (&new.topic, new.number) != (&old.topic, old.number))
                });
                let shown = |one: &PartitionStatus| PartitionStatus {
                    holds_watermark: holds && one.holds_watermark,
                    ..one.clone()
                };
                all.partitions.extend(own.partitions.iter().map(shown));
                all.partitions.sort_by_key(|partition| (partition.topic.clone(), partition.number));
            }
        }
        let owners = self.fresh().filter(|report| !report.node.shards.is_empty());
        let watermark = owners.map(|report| report.status.time.watermark).min().flatten();
        TimeStatus { watermark, held_because: lowest.and_then(|routing| routing.time.held_because.clone()), inputs }
    }

    /// What each node but the one of this name says of a shadow.
    pub fn shadows(&self, name: &str, id: &str) -> Vec<Option<serde_json::Value>> {
        self.fresh().filter(|report| report.node.name != name).map(|report| report.shadows.get(id).cloned()).collect()
    }

    pub fn any_runs_shards(&self) -> bool {
        self.fresh().any(|report| !report.node.shards.is_empty())
    }

    pub fn all_have_obeyed(&self, order: &PauseOrder) -> bool {
        let disobeys = if order.paused { Phase::Running } else { Phase::Paused };
        self.fresh().all(|report| report.obeyed == Some(order.id) && report.node.phase != disobeys)
    }

    /// See [`Drained::positions`].
    pub fn drained(&self, run: u64) -> BTreeMap<u16, u64> {
        let of_run = self.fresh().filter_map(|report| report.drained.as_ref()).filter(|drained| drained.run == run);
        of_run.flat_map(|drained| drained.positions.clone()).collect()
    }

    pub fn any_is_revisiting(&self) -> bool {
        self.fresh().any(|report| report.status.revisits.iter().any(|own| own.shards_done < report.node.shards.len()))
    }

    /// Adds the other nodes' work to the status of the node of this name. Its phase stays its own.
    pub fn complete(&self, name: &str, status: &mut Status) {
        for other in self.fresh().filter(|report| report.node.name != name) {
            status.add_counts(&other.status);
        }
        status.set_totals(&self.totals(None).0);
        status.stages.iter_mut().enumerate().for_each(|(index, stage)| stage.set_totals(&self.totals(Some(index)).0));
        for (shard, totals) in &self.totals {
            status.shards.get_mut(usize::from(*shard)).into_iter().for_each(|load| load.keys = totals.keys);
        }
        status.nodes = self.fresh().map(|report| report.node.clone()).collect();
        status.nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let troubled = status.nodes.iter().find(|node| node.cause.is_some() && node.phase != Phase::Starting);
        status.warning = troubled.and_then(|node| Some(format!("on node {}: {}", node.name, node.cause.as_ref()?)));
        (status.time, status.hot_keys) = (self.time(), self.hot_keys());
    }
}
