//! A shadow in a cluster. It is ordered through the control topic, each node runs it on its own shards, and their
//! reports add up.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Candidate, Comparison, LastingJob, LiveJob, LiveStage, Proposal};
use crate::cluster::Node;
use crate::model::ShardId;
use crate::model::wire::Damaged;
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction, Store};

const KIND: u8 = 2;
const CHUNK_BYTES: usize = 512 * 1024;
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// For every other node to compile the shadow, or to stop it.
const PATIENCE: Duration = Duration::from_secs(60);

/// Chunk 0 of a stage's order. The others hold the [`StoredProposal`].
#[derive(Serialize, Deserialize)]
struct Heading {
    id: String,
    /// The id of the deployment that the shadow is compared with. It ends with that.
    base: u32,
}

#[derive(Serialize, Deserialize)]
struct StoredProposal {
    shape: Option<String>,
    candidates: Vec<StoredCandidate>,
}

#[derive(Serialize, Deserialize)]
struct StoredCandidate {
    stage: usize,
    component: Option<Arc<[u8]>>,
    config: String,
    set: Vec<String>,
}

fn chunk_key(stage: usize, number: u32) -> Vec<u8> {
    let rest = [&[KIND][..], &(stage as u16).to_be_bytes(), &number.to_be_bytes()].concat();
    layout::row_key(ShardId::CONTROL, Table::ClusterOrder, &rest)
}

/// Deletes the stage's order, if it has one.
pub(super) fn withdraw(store: &dyn Store, stage: usize, changes: &mut Changes) -> Result<()> {
    store.scan(&chunk_key(stage, 0), &chunk_key(stage, u32::MAX), Direction::Ascending, &mut |key, _| {
        changes.delete(key);
        true
    })
}

/// Returns once every other node that is heard of runs the shadow, or once none does.
fn await_others(node: &Node, id: &str, runs: bool) {
    let began = Instant::now();
    while began.elapsed() < PATIENCE && node.others_shadows(id).iter().any(|report| report.is_some() != runs) {
        thread::sleep(LOOK_EVERY / 5);
    }
}

impl LiveStage<'_> {
    /// Has the other nodes start the shadow that runs here.
    pub(super) fn order_shadow(&self, id: &str, Proposal { plan, candidates }: Proposal) -> Result<()> {
        let Some(node) = &self.live.node else { return Ok(()) };
        let stored = |(stage, Candidate { component, config, set })| StoredCandidate { stage, component, config, set };
        let (shape, candidates) =
            (plan.map(|plan| plan.definition.text()), candidates.into_iter().map(stored).collect());
        let (proposal, mut rows) = (postcard::to_stdvec(&StoredProposal { shape, candidates })?, Changes::default());
        withdraw(&*self.live.job.spec.store, self.position(), &mut rows)?;
        let heading = postcard::to_stdvec(&Heading { id: id.to_owned(), base: self.current()?.id })?;
        for (number, chunk) in (0..).zip([&heading[..]].into_iter().chain(proposal.chunks(CHUNK_BYTES))) {
            rows.put(&chunk_key(self.position(), number), chunk);
        }
        node.commit_control_rows(&rows).map(|()| await_others(node, id, true))
    }

    pub(super) fn withdraw_shadow(&self, id: &str) -> Result<()> {
        let (Some(node), mut rows) = (&self.live.node, Changes::default()) else { return Ok(()) };
        withdraw(&*self.live.job.spec.store, self.position(), &mut rows)?;
        node.commit_control_rows(&rows).map(|()| await_others(node, id, false))
    }

    /// Adds what the other nodes have found.
    pub(super) fn complete_comparison(&self, id: &str, own: &mut Comparison) {
        let others = self.live.node.iter().flat_map(|node| node.others_shadows(id)).flatten();
        others.filter_map(|report| serde_json::from_value(report).ok()).for_each(|other| own.add(other));
    }

    fn ordered_shadow(&self) -> Result<Option<String>> {
        let row = self.live.job.spec.store.get(&chunk_key(self.position(), 0))?;
        let heading = row.map(|row| postcard::from_bytes::<Heading>(&row)).transpose().map_err(|_| Damaged)?;
        let Some(Heading { id, base }) = heading else { return Ok(None) };
        Ok((self.current()?.id == base).then_some(id))
    }
}

impl LastingJob {
    /// Until the job is dropped.
    pub(super) fn follow_shadow_orders(this: &Weak<Self>) {
        let mut failed = BTreeMap::new();
        while let Some(job) = this.upgrade() {
            // One that cannot be read now is looked for again.
            job.obey_shadow_orders(&job.current(), &mut failed).ok();
            drop(job);
            thread::sleep(LOOK_EVERY);
        }
    }

    /// `failed` has a report for each shadow that could not be started here.
    fn obey_shadow_orders(&self, live: &LiveJob, failed: &mut BTreeMap<String, Comparison>) -> Result<()> {
        let (Some(node), Some(_turn)) = (&live.node, live.shadow_turn.try_lock()) else { return Ok(()) };
        let mut reports = BTreeMap::new();
        for stage in (0..live.plan().stage_names().len()).map(|position| live.stage(position)) {
            let Some(id) = stage.ordered_shadow()? else {
                live.shadowing.lock().remove(&stage.position());
                continue;
            };
            if stage.own_comparison(&id).is_none() && !failed.contains_key(&id) {
                live.shadowing.lock().remove(&stage.position());
                let started = self.ordered_proposal(&stage).and_then(|proposal| self.run_shadow(&stage, proposal, &id));
                if let Err(error) = started {
                    let stopped = Some(format!("a node cannot run it: {error:#}"));
                    failed.insert(id.clone(), Comparison { stopped, ..Comparison::default() });
                }
            }
            let report = stage.own_comparison(&id).or_else(|| failed.get(&id).cloned());
            reports.insert(id, serde_json::to_value(report)?);
        }
        failed.retain(|id, _| reports.contains_key(id));
        node.share_shadows(reports);
        Ok(())
    }

    fn ordered_proposal(&self, stage: &LiveStage<'_>) -> Result<Proposal> {
        let ([first, end], mut bytes) = ([1, u32::MAX].map(|number| chunk_key(stage.position(), number)), Vec::new());
        stage.live.job.spec.store.scan(&first, &end, Direction::Ascending, &mut |_, chunk| {
            bytes.extend_from_slice(chunk);
            true
        })?;
        let StoredProposal { shape, candidates } = postcard::from_bytes(&bytes).map_err(|_| Damaged)?;
        let candidate =
            |StoredCandidate { stage, component, config, set }| (stage, Candidate { component, config, set });
        let plan = shape.map(|text| self.with_shape(&text).map(Arc::new)).transpose()?;
        Ok(Proposal { plan, candidates: candidates.into_iter().map(candidate).collect() })
    }
}
