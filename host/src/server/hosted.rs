//! A job as the API sees it.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::LogBook;
use crate::deploy::LiveJob;
use crate::model::Transient;
use crate::runtime::{Phase, Status};

pub struct Hosted {
    pub name: String,
    /// Absent for the operator's own jobs.
    pub tenant: Option<String>,
    pub logs: LogBook,
    /// Or why the job could not be started.
    live: Result<Arc<LiveJob>, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct JobView {
    pub name: String,
    pub tenant: Option<String>,
    pub status: Status,
}

impl Hosted {
    pub fn new(name: String, tenant: Option<String>, logs: LogBook, live: Result<Arc<LiveJob>, String>) -> Self {
        Self { name, tenant, logs, live }
    }

    pub fn live(&self) -> Result<&Arc<LiveJob>> {
        self.live.as_ref().map_err(|cause| anyhow!("the job is not running: {cause}"))
    }

    /// The job, once its store holds a whole commit.
    pub fn restored(&self) -> Result<&Arc<LiveJob>> {
        let status = self.status();
        if status.phase == Phase::Starting || status.restored.is_some() {
            return Err(Transient("the job is still restoring its state; try again when it runs".to_owned()).into());
        }
        self.live()
    }

    pub fn status(&self) -> Status {
        match &self.live {
            Ok(live) => live.job.status(),
            Err(cause) => Status { phase: Phase::Failed, cause: Some(cause.clone()), ..Status::default() },
        }
    }

    pub fn view(&self) -> JobView {
        JobView { name: self.name.clone(), tenant: self.tenant.clone(), status: self.status() }
    }

    pub(super) fn set_paused(&self, paused: bool) -> Result<()> {
        let job = &self.live()?.job;
        if paused { job.pause() } else { job.resume() }
    }
}
