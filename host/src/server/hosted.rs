//! A job as the API sees it.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::LogBook;
use super::timeline::Timeline;
use super::traces::Traces;
use crate::deploy::{LastingJob, LiveJob};
use crate::model::Transient;
use crate::runtime::{Command, Phase, Status};

pub struct HostedJob {
    pub name: String,
    /// Absent for the operator's own jobs.
    pub tenant: Option<String>,
    pub logs: LogBook,
    pub(super) traces: Traces,
    pub(super) timeline: Timeline,
    /// Or why the job does not run. Absent until it has been started.
    live: Mutex<Option<Result<Arc<LastingJob>, String>>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct JobView {
    pub name: String,
    pub tenant: Option<String>,
    pub status: Status,
}

impl HostedJob {
    pub fn new(name: String, tenant: Option<String>, logs: LogBook, live: Option<Arc<LastingJob>>) -> Self {
        Self {
            name,
            tenant,
            logs,
            traces: Traces::default(),
            timeline: Timeline::default(),
            live: Mutex::new(live.map(Ok)),
        }
    }

    /// Do not keep the result: a server may restart or delete the job.
    pub fn live(&self) -> Result<Arc<LiveJob>> {
        Ok(self.lasting()?.current())
    }

    pub fn lasting(&self) -> Result<Arc<LastingJob>> {
        let live = self.live.lock().clone();
        let live = live.ok_or_else(|| Transient("the job is starting; try again when it runs".to_owned()))?;
        live.map_err(|cause| anyhow!("the job is not running: {cause}"))
    }

    pub(super) fn set_live(&self, live: Result<Arc<LastingJob>, String>) {
        // Dropping the one before may wait for its savepoints, so that comes after the lock.
        let _before = self.live.lock().replace(live);
        self.traces.clear();
    }

    /// Commits and ends the job.
    pub(super) fn stop(&self, cause: &str) {
        self.lasting().iter().for_each(|job| job.stop());
        self.set_live(Err(cause.to_owned()));
    }

    /// The job, once its store holds a whole commit.
    pub fn restored(&self) -> Result<Arc<LiveJob>> {
        let status = self.status();
        if status.phase == Phase::Starting || status.restored.is_some() {
            return Err(Transient("the job is still restoring its state; try again when it runs".to_owned()).into());
        }
        self.live()
    }

    pub fn status(&self) -> Status {
        match &*self.live.lock() {
            Some(Ok(job)) => job.status(),
            Some(Err(cause)) => Status { phase: Phase::Failed, cause: Some(cause.clone()), ..Status::default() },
            None => Status::default(),
        }
    }

    /// It reads the store, so it is not for the threads that serve requests.
    pub fn view(&self) -> JobView {
        let mut status = self.status();
        self.live().iter().for_each(|live| live.survey(&mut status));
        JobView { name: self.name.clone(), tenant: self.tenant.clone(), status }
    }

    /// As [`Self::view`], with only this process's part of a cluster.
    pub fn own_view(&self) -> JobView {
        let mut view = self.view();
        self.live().iter().for_each(|live| live.job.exchange.narrow(&mut view.status));
        view
    }

    pub(super) fn set_paused(&self, paused: bool) -> Result<()> {
        let job = &self.live()?.job;
        job.ask(if paused { Command::Pause } else { Command::Resume })
    }
}
