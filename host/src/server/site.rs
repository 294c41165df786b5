//! What the routes need from the process behind them.

use std::sync::Arc;

use anyhow::Result;

use super::{Caller, Hosted, JobFile};
use crate::job::Plan;

pub trait Site: Send + Sync {
    fn authenticate(&self, token: &str) -> Option<Caller>;

    /// Every job, whoever's it is, in order of name.
    fn all_jobs(&self) -> Vec<Arc<Hosted>>;

    /// Whether requests are worth sending.
    fn is_ready(&self) -> bool;

    fn largest_component_bytes(&self) -> usize;

    /// Checks a new job file for a job, with the trust that the job has.
    fn plan(&self, job: &Hosted, file: &JobFile) -> Result<Plan>;

    fn set_paused(&self, job: &Hosted, paused: bool) -> Result<()>;
}

impl dyn Site {
    /// The only way in which a request reaches a job.
    pub fn jobs_of(&self, caller: &Caller) -> Vec<Arc<Hosted>> {
        let mut jobs = self.all_jobs();
        jobs.retain(|job| caller.tenant.is_none() || caller.tenant == job.tenant);
        jobs
    }
}
