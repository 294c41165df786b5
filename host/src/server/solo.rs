//! The site of `mortise run`: one job, and one token that may do anything to it.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::caller::hash_token;
use super::{Caller, Hosted, JobFile, Site};
use crate::job::{self, Context, Plan, Trust};
use crate::runtime::Phase;

pub struct Solo {
    job: Arc<Hosted>,
    job_file: PathBuf,
    token_hash: String,
    user: String,
}

impl Solo {
    pub const LARGEST_COMPONENT_BYTES: usize = 256 << 20;

    /// `job_file` is spelt as it was when the job was read, so that the paths in it come out the same.
    pub fn new(job: Hosted, job_file: PathBuf, token: &str, user: String) -> Self {
        Self { job: Arc::new(job), job_file, token_hash: hash_token(token), user }
    }
}

impl Site for Solo {
    fn authenticate(&self, token: &str) -> Option<Caller> {
        (hash_token(token) == self.token_hash).then(|| Caller::operator(&self.user))
    }

    fn all_jobs(&self) -> Vec<Arc<Hosted>> {
        vec![self.job.clone()]
    }

    fn is_ready(&self) -> bool {
        !matches!(self.job.status().phase, Phase::Starting | Phase::Failed | Phase::Stopped)
    }

    fn largest_component_bytes(&self) -> usize {
        Self::LARGEST_COMPONENT_BYTES
    }

    fn plan(&self, _: &Hosted, file: &JobFile) -> Result<Plan> {
        job::parse(&file.text, &Context { file: self.job_file.clone(), trust: Trust::Operator })
    }

    fn set_paused(&self, job: &Hosted, paused: bool) -> Result<()> {
        job.set_paused(paused)
    }
}
