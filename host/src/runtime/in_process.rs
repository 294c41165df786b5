//! The exchange of a job that one process runs alone: the reader hands its batches straight to every shard.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::commands::Command;
use super::control::{Manifest, SourceProgress};
use super::edges;
use super::exchange::{Exchange, LocalShards};
use super::handle::{JobSpec, LocalJob};
use super::handover::Handover;
use super::reader::SourceReader;
use super::snapshot::Snapshot;
use super::status::Status;
use super::steps;
use crate::commit::Committer;
use crate::kafka::SourceOptions;
use crate::model::ShardId;
use crate::state::{Changes, Store};

const NO_STATE: &str = "the job has no state to save";

pub struct InProcess;

impl Exchange for InProcess {
    fn attach(&self, _: &LocalJob) {}

    fn open_committer(&self, spec: &JobSpec) -> Result<Box<dyn Committer>> {
        edges::open_committer(spec)
    }

    fn take_over(&self, spec: &JobSpec) -> Result<Changes> {
        let handover = Handover::from_cluster(&*spec.store, spec.plan.shards)?;
        ensure!(
            handover.is_empty() || spec.routes.reach_a_topic(),
            "the state folder holds only one node's part of a cluster's state; run the job once without `--out`"
        );
        Ok(handover)
    }

    fn open_input(&self, JobSpec { plan, routes, store, log, .. }: &JobSpec) -> Result<LocalShards> {
        let options = SourceOptions { commit_group_offsets: !routes.reach_a_topic(), ..SourceOptions::default() };
        let reader = SourceReader::open(plan, SourceProgress::load(&**store)?, options, steps::in_process, store, log)?;
        Ok(LocalShards { ids: (0..plan.shards).map(ShardId).collect(), input: Box::new(reader), dead_letter_stride: 1 })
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

    fn check_replaceable(&self) -> Result<()> {
        Ok(())
    }

    fn job_file_may_lag(&self) -> bool {
        false
    }

    fn complete(&self, _: &mut Status) {}

    fn store(self: Arc<Self>, spec: &JobSpec) -> Arc<dyn Store> {
        spec.store.clone()
    }
}
