//! The exchange of a job that one process runs alone: the reader hands its batches straight to every shard.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::commands::Command;
use super::edges;
use super::exchange::{
    Delivery, Exchange, InputSample, LinkRows, LocalShards, ReadStatus, ReaderCheckpoint, Round, RoundMerger,
    ShardInput, fold_links,
};
use super::handle::{JobSpec, LocalJob};
use super::handover::Handover;
use super::manifest::Manifest;
use super::progress::SourceProgress;
use super::reader::SourceReader;
use super::snapshot::Snapshot;
use super::status::{HotKey, Status, TimeStatus};
use super::steps;
use super::watermark::warn_if_ahead;
use crate::commit::Committer;
use crate::graph::Graph;
use crate::kafka::SourceOptions;
use crate::model::wire::Damaged;
use crate::model::{MemoryAccount, ShardId, Timestamp};
use crate::state::{Changes, Epoch, Store};

const NO_STATE: &str = "the job has no state to save";

#[derive(Default)]
pub struct InProcess(MemoryAccount);

impl InProcess {
    pub fn input(reader: SourceReader, graph: &Arc<Graph>, store: &Arc<dyn Store>) -> Result<LocalShards> {
        let input =
            Box::new(LocalInput { reader, merger: RoundMerger::new(graph, store)?, has_links: graph.has_links() });
        let ids = Vec::from_iter(ShardId::all(graph.plan.shards));
        Ok(LocalShards { tenures: vec![0; ids.len()], ids, input, dead_letter_stride: 1 })
    }
}

impl Exchange for InProcess {
    fn attach(&self, _: &LocalJob) {}

    fn open_committer(&self, spec: &JobSpec) -> Result<Box<dyn Committer>> {
        edges::open_committer(spec)
    }

    fn take_over(&self, spec: &JobSpec) -> Result<Changes> {
        let handover = Handover::from_cluster(&*spec.store, spec.plan.shards)?;
        if handover.is_empty() {
            return Ok(handover);
        }
        ensure!(
            spec.routes.reach_a_topic(),
            "the state folder holds only one node's part of a cluster's state; run the job once without `--out`"
        );
        let mut changes = fold_links(&spec.plan, &spec.store, spec.plan.shards)?.ok_or(Damaged)?;
        handover.iter().for_each(|(key, value)| changes.set(&[key], value));
        Ok(changes)
    }

    fn open_input(&self, JobSpec { routes, store, log, .. }: &JobSpec, graph: &Arc<Graph>) -> Result<LocalShards> {
        let commit_group_offsets = !routes.reach_a_topic() && !routes.only_show();
        let options = SourceOptions { commit_group_offsets, memory: self.0.clone(), ..SourceOptions::default() };
        let reader =
            SourceReader::open(graph, SourceProgress::load(&**store)?, options, steps::in_process, store, log)?;
        warn_if_ahead(&graph.plan, reader.watermark(), log);
        Self::input(reader, graph, store)
    }

    fn execute(&self, job: &LocalJob, command: Command) {
        job.send(command);
    }

    fn export(&self, job: &LocalJob) -> Result<Snapshot> {
        if job.has_ended() {
            Manifest::load(&*job.spec.store)?.context(NO_STATE)?;
            return Snapshot::begin(job.spec.store.clone());
        }
        job.ask(Command::Flush)?;
        job.ask(Command::Snapshot)?.context(NO_STATE)
    }

    fn job_file_may_lag(&self) -> bool {
        false
    }

    fn complete(&self, _: &mut Status) {}

    fn store(self: Arc<Self>, spec: &JobSpec) -> Arc<dyn Store> {
        spec.store.clone()
    }
}

struct LocalInput {
    reader: SourceReader,
    merger: RoundMerger,
    has_links: bool,
}

impl ShardInput for LocalInput {
    fn read_round(&mut self, max: usize, now: Timestamp) -> Result<ReadStatus> {
        let (round, status) = self.reader.read_round(max, now)?;
        round.into_iter().for_each(|round| self.merger.add_round(round));
        Ok(status)
    }

    fn forward(&mut self, rows: LinkRows) {
        self.merger.add_rows(rows);
    }

    fn deliveries(&mut self, flushed: Option<usize>) -> Result<Vec<Delivery>> {
        self.merger.deliveries(flushed)
    }

    fn pending_bytes(&self) -> usize {
        self.reader.pending_bytes()
    }

    fn has_moved(&mut self) -> Result<bool> {
        Ok(self.merger.holds_rows() || self.reader.has_moved()?)
    }

    fn checkpoint(&mut self) -> Result<ReaderCheckpoint> {
        if self.has_links {
            // Rows of the clock, of a retry or of a recovered backlog belong to the next round. This is it.
            self.merger.add_round(Round { items: Vec::new(), steps: [self.reader.watermark()].into() });
        }
        self.reader.checkpoint()
    }

    fn committed(&mut self, epoch: Epoch, memory_bytes: usize) {
        self.reader.committed(epoch, memory_bytes);
    }

    fn samples(&self, stage: usize) -> Option<&[InputSample]> {
        Some(self.reader.samples(stage))
    }

    fn hot_keys(&self) -> Vec<HotKey> {
        self.reader.hot_keys()
    }

    fn time_status(&self) -> TimeStatus {
        self.reader.time_status()
    }

    fn holds_round(&self) -> bool {
        self.reader.holds_round()
    }

    fn outage(&self) -> Option<String> {
        self.reader.outage()
    }
}
