//! What can be done with a job file whose job need not be on the server.

use anyhow::{Context, Result};

use super::JobManager;
use crate::deploy::{Findings, Version, in_stage};
use crate::job::Plan;
use crate::model::Log;
use crate::server::{Caller, Change, Checked, JobFile};
use crate::{encode, kafka, sql};

impl JobManager {
    /// The tenant whose job it would be, and its plan as theirs.
    fn plan_of_file(&self, caller: &Caller, file: &JobFile) -> Result<(Option<String>, Plan)> {
        let tenant = self.owner(caller, &sql::outline_job(&file.text, &file.path)?.name)?;
        self.plan_for(tenant.as_deref(), file).map(|plan| (tenant, plan))
    }

    /// Checks the job file and opens its plugins, as a start would.
    pub fn check_job(&self, caller: &Caller, mut change: Change) -> Result<Checked> {
        let (tenant, plan) = self.plan_of_file(caller, &change.job_file.take().context("a check takes a job file")?)?;
        let (compile, mut versions) = (self.compile_for(tenant), Vec::new());
        for (position, candidate) in change.first_versions(&plan, self)?.iter().enumerate() {
            let stage = plan.stage(position);
            let version =
                encode::encoders(&stage).and_then(|_| Version::load(candidate, &stage, &compile, &Log::default()));
            versions.push(in_stage(plan.stage_names()[position], version)?.label.clone());
        }
        Ok(Checked::new(
            plan.version_of(&versions),
            Findings { warnings: plan.warnings.clone(), ..Findings::default() },
        ))
    }

    /// Deletes all the state of the file's job, and the job if the server has it. Gives what that is.
    pub fn reset_job(&self, caller: &Caller, file: &JobFile, dry_run: bool) -> Result<Vec<String>> {
        let (tenant, plan) = self.plan_of_file(caller, file)?;
        let hosted = self.jobs.lock().get(&plan.name).map(|slot| slot.hosted.clone());
        let hosted = hosted.filter(|job| caller.tenant.is_none() || job.tenant == tenant);
        let in_kafka = if plan.kafka.is_some() { kafka::owned_by(&plan)? } else { Vec::new() };
        if !dry_run {
            hosted.as_ref().map(|job| self.delete_job(job, true)).transpose()?;
            (!in_kafka.is_empty()).then(|| kafka::reset(&plan)).transpose()?;
        }
        let on_server = hosted.map(|_| "the job on the server, with the savepoints in its folder".to_owned());
        Ok(on_server.into_iter().chain(in_kafka).collect())
    }
}
