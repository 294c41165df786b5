//! `--watch`: deploys the job file whenever one of its files changes.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::local;
use crate::deploy::{LastingJob, Proposal, Terms};
use crate::{sql, toolchain};

const POLL: Duration = Duration::from_millis(200);

type Stamps = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

pub struct Watch {
    job_file: PathBuf,
    plugin: Option<PathBuf>,
    /// The one that `plugin` is for.
    stage: Option<String>,
    deployed: Stamps,
}

impl Watch {
    /// Call it before the files are first read, so that no change is missed.
    pub fn begin(job_file: &Path, plugin: Option<&Path>, stage: Option<String>) -> Self {
        let watch =
            Self { job_file: job_file.to_owned(), plugin: plugin.map(Path::to_owned), stage, deployed: Vec::new() };
        Self { deployed: watch.stamps(), ..watch }
    }

    fn stamps(&self) -> Stamps {
        let mut plugins = Vec::from_iter(self.plugin.clone());
        if let Ok(plan) = sql::load_job(&self.job_file) {
            let replaced = plan.find_plugin_stage(self.stage.as_deref()).ok().filter(|_| self.plugin.is_some());
            let others = (0..plan.stage_names().len()).filter(|position| Some(*position) != replaced);
            plugins.extend(others.filter_map(|position| plan.stage_alone(position).plugin?.path));
        }
        let sources = |plugin: PathBuf| {
            if plugin.is_dir() { toolchain::sources(&plugin).unwrap_or_default() } else { vec![plugin] }
        };
        let mut files: Vec<_> = plugins.into_iter().flat_map(sources).collect();
        files.push(self.job_file.clone());
        let stamp = |file: &Path| file.metadata().and_then(|found| Ok((found.modified()?, found.len()))).ok();
        files.into_iter().map(|file| (file.clone(), stamp(&file))).collect()
    }

    /// Watches in the background for as long as the job exists.
    pub fn deploy_changes_to(mut self, live: &Arc<LastingJob>) -> Result<()> {
        let (live, mut seen) = (Arc::downgrade(live), self.deployed.clone());
        let watch = move || {
            loop {
                thread::sleep(POLL);
                let Some(live) = live.upgrade() else { return };
                // Files that are the same twice running are no longer being written.
                let before = std::mem::replace(&mut seen, self.stamps());
                if seen == before && seen != self.deployed {
                    self.deployed = before;
                    if let Err(error) = self.deploy(&live) {
                        live.current()
                            .job
                            .spec
                            .log
                            .error(format!("the change was refused, and the old version runs on: {error:#}"));
                    }
                }
            }
        };
        Ok(thread::Builder::new().name("watch".to_owned()).spawn(watch).map(drop)?)
    }

    fn deploy(&self, live: &LastingJob) -> Result<()> {
        let plan = sql::load_job(&self.job_file)?;
        let candidates = local::candidates(&plan, self.plugin.as_deref(), self.stage.as_deref())?;
        let (user, candidates) = (local::user(), candidates.into_iter().enumerate().collect());
        let terms = Terms { probation: plan.probation, from_job_file: true, ..Terms::by(&user) };
        live.deploy(Proposal { plan: Some(plan.into()), candidates }, terms).map(drop)
    }
}
