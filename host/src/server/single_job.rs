//! The backend of `mortise run`: one job, and one token that may do anything to it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::caller::hash_token;
use super::{ApiBackend, Audit, Caller, HostedJob, JobFile};
use crate::job::{Context, Plan, Trust};
use crate::runtime::Phase;
use crate::sql;

pub struct SingleJob {
    job: Arc<HostedJob>,
    job_file: PathBuf,
    token_hash: String,
    user: String,
    audit: Option<Audit>,
}

impl SingleJob {
    pub const MAX_COMPONENT_BYTES: usize = 256 << 20;

    /// `job_file` is spelt as it was when the job was read, so that the paths in it come out the same.
    pub fn new(job: HostedJob, job_file: PathBuf, token: &str, user: String) -> Self {
        Self { job: Arc::new(job), job_file, token_hash: hash_token(token), user, audit: None }
    }

    pub fn audited(self, audit: Option<Audit>) -> Self {
        Self { audit, ..self }
    }
}

impl ApiBackend for SingleJob {
    fn authenticate(&self, token: &str) -> Option<Caller> {
        (hash_token(token) == self.token_hash).then(|| Caller::operator(&self.user))
    }

    fn all_jobs(&self) -> Vec<Arc<HostedJob>> {
        vec![self.job.clone()]
    }

    fn audit(&self) -> Option<&Audit> {
        self.audit.as_ref()
    }

    fn is_ready(&self) -> bool {
        !matches!(self.job.status().phase, Phase::Starting | Phase::Failed | Phase::Stopped)
    }

    fn max_component_bytes(&self) -> usize {
        Self::MAX_COMPONENT_BYTES
    }

    fn plan(&self, _: &HostedJob, file: &JobFile) -> Result<Plan> {
        sql::parse_job(&file.text, &Context { file: self.job_file.clone(), trust: Trust::Operator })
    }

    fn set_paused(&self, job: &HostedJob, paused: bool) -> Result<()> {
        job.set_paused(paused)
    }
}
