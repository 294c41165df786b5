//! What the routes need from the process behind them.

use std::sync::Arc;

use anyhow::Result;
use axum::http::StatusCode;

use super::manager::{Audit, JobManager};
use super::{Caller, HostedJob, JobFile, Problem};
use crate::job::Plan;

pub trait ApiBackend: Send + Sync {
    fn authenticate(&self, token: &str) -> Option<Caller>;

    /// Every job, whoever's it is, in order of name.
    fn all_jobs(&self) -> Vec<Arc<HostedJob>>;

    /// Whether requests are worth sending.
    fn is_ready(&self) -> bool;

    fn max_component_bytes(&self) -> usize;

    /// Checks a new job file for a job, with the trust that the job has.
    fn plan(&self, job: &HostedJob, file: &JobFile) -> Result<Plan>;

    fn set_paused(&self, job: &HostedJob, paused: bool) -> Result<()>;

    /// Keeps the secrets of a shape that is about to be deployed, which the job's state will lack.
    fn keep_secrets(&self, _job: &HostedJob, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    fn audit(&self) -> Option<&Audit> {
        self.manager().map(|manager| &manager.audit)
    }

    /// Present under `mortise serve`.
    fn manager(&self) -> Option<&JobManager> {
        None
    }
}

impl dyn ApiBackend {
    pub(super) fn served(&self) -> Result<&JobManager, Problem> {
        let message = "this is a `mortise run`, which has one job and one token; that needs a `mortise serve`";
        self.manager().ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, message))
    }

    /// The only way in which a request reaches a job.
    pub fn jobs_of(&self, caller: &Caller) -> Vec<Arc<HostedJob>> {
        let mut jobs = self.all_jobs();
        jobs.retain(|job| caller.tenant.is_none() || caller.tenant == job.tenant);
        jobs
    }
}
