//! A running job in one shape, whose rules can be changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, unbounded};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::provider::JobVersions;
use super::shadowing::Shadowing;
use super::survey::LetterCount;
use super::unread::Unread;
use super::versions::{Given, News};
use super::{
    Candidate, Compile, ConfigChange, Deployment, DeploymentView, Expected, Findings, ShapePlan, Version, in_stage,
    revisit,
};
use crate::cluster::Node;
use crate::commit::Routes;
use crate::job::Plan;
use crate::model::{DEAD_LETTER, LATE, Log, Millis};
use crate::runtime::{Exchange, InProcess, Job, JobSpec, Observers, Quota, Replacement, SchedulingGroup, Superseded};
use crate::savepoint::{PendingSavepoint, SavepointStore};
use crate::state::Store;

/// What the process lends a job.
#[derive(Clone)]
pub struct Host {
    pub group: SchedulingGroup,
    pub workers: usize,
    pub compile: Compile,
    pub quota: Option<Arc<dyn Quota>>,
    pub log: Log,
}

/// What a job keeps through every change of its shape.
#[derive(Clone)]
pub struct Site {
    pub routes: Routes,
    pub store: Arc<dyn Store>,
    /// The store outlives the process.
    pub durable: bool,
    pub savepoint_store: SavepointStore,
}

/// One shape's start.
pub(super) struct Launch {
    /// Arranged for the state.
    pub plan: Arc<Plan>,
    /// By stage, as are the observers. One that is given nothing runs what its history says.
    pub given: Vec<Option<Given>>,
    pub observers: Vec<Observers>,
    pub news: News,
    pub first_state: Option<Replacement>,
    pub paused: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Deployed {
    /// Of the first stage that changed, if there are several.
    pub deployment: DeploymentView,
    /// False if this version was running already.
    pub changed: bool,
    pub warnings: Vec<String>,
    /// The stages that changed, if the job file has any.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stages: BTreeMap<String, DeploymentView>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_changes: Vec<ConfigChange>,
    /// It has raised a state version, so a plain rollback is refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub migrates: bool,
    /// If more than plugins have changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<ShapePlan>,
}

/// How a deploy is made.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub by: &'a str,
    pub probation: Millis,
    /// Otherwise the version outlasts a restart with the job file as it was.
    pub from_job_file: bool,
    /// A new state version does not wait for its savepoint.
    pub force: bool,
    /// The keys that wait are revisited under the new version.
    pub revisit: bool,
    pub expected: Expected<'a>,
}

impl<'a> Terms<'a> {
    /// With no probation, and nothing else asked for.
    pub fn by(by: &'a str) -> Self {
        Self {
            by,
            probation: Millis::ZERO,
            from_job_file: false,
            force: false,
            revisit: false,
            expected: Expected::default(),
        }
    }
}

pub struct LiveJob {
    pub job: Job,
    /// The job's exchange, if that is a cluster's.
    pub(super) node: Option<Arc<Node>>,
    pub savepoint_store: SavepointStore,
    pub(super) versions: Arc<JobVersions>,
    pub(super) workers: usize,
    /// Held for the whole of a change, so that changes take turns.
    pub(super) changing: Mutex<()>,
    /// By their stages' positions.
    pub(super) shadowing: Mutex<BTreeMap<usize, Shadowing>>,
    /// Held while a shadow is started or stopped, which in a cluster takes several steps.
    pub(super) shadow_turn: Mutex<()>,
    pub(super) savepoints: Mutex<Vec<PendingSavepoint>>,
    pub(super) unread: Unread,
    pub(super) letter_count: Mutex<Option<LetterCount>>,
}

/// A job with no `[[output]]` would otherwise seem to write nothing.
fn announce_outputs(JobSpec { rules, routes, log, .. }: &JobSpec) {
    let mut outputs = rules.outputs();
    outputs.push(DEAD_LETTER.into());
    outputs.sort_by_key(|output| ([LATE, DEAD_LETTER].iter().position(|last| last == output), output.clone()));
    outputs.dedup();
    let places = outputs.iter().map(|output| format!("`{output}` to {}", routes.of(output)));
    log.info(format!("writing {}", Vec::from_iter(places).join(", ")));
}

impl LiveJob {
    /// Starts the job in the background. Also gives where it says that it must make way for another plan.
    pub(super) fn start(host: Host, site: Site, launch: Launch) -> Result<(Self, Receiver<Superseded>)> {
        let (Site { routes, store, durable, savepoint_store }, (superseded, told)) = (site, unbounded());
        let Launch { plan, given, observers, news, first_state, paused } = launch;
        let node = plan.cluster.then(|| Node::new(&plan, &routes, &host.log).map(Arc::new)).transpose()?;
        let exchange = node.clone().map_or::<Arc<dyn Exchange>, _>(Arc::new(InProcess::default()), |node| node);
        let versions = Arc::new(JobVersions::new(&plan, (given, news), &host, &*exchange, &savepoint_store));
        let (Host { group, workers, quota, log, .. }, rules) = (host, versions.clone());
        let spec = JobSpec { plan, routes, store, durable, group, rules, observers, quota, log, superseded };
        announce_outputs(&spec);
        let job = Job::start(spec, exchange, first_state, paused);
        let (changing, shadowing, shadow_turn, savepoints, unread, letter_count) = Default::default();
        Ok((
            Self {
                job,
                node,
                savepoint_store,
                versions,
                workers,
                changing,
                shadowing,
                shadow_turn,
                savepoints,
                unread,
                letter_count,
            },
            told,
        ))
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.job.spec.plan
    }

    /// The last commit. It is incomplete while the job restores it.
    pub fn store(&self) -> &dyn Store {
        &*self.job.store
    }

    /// Compiles and opens the candidates for the stages at these positions, and checks them against the state.
    pub(super) fn check(
        &self,
        candidates: &[(usize, Candidate)],
        revisit: bool,
    ) -> Result<(Vec<Arc<Version>>, Findings)> {
        let (mut versions, mut findings) = (Vec::new(), Findings::default());
        for (position, candidate) in candidates {
            let stage = self.stage(*position);
            let (version, own) = in_stage(stage.name(), stage.check(candidate))?;
            findings.add(stage.name(), own);
            versions.push(version);
        }
        revisit::choose(revisit, self.plan(), candidates.iter().zip(&versions).map(|((at, _), own)| (*at, &**own)))?;
        Ok((versions, findings))
    }

    /// Switches stages, given by their positions, to these candidates in one commit, and returns once that is made.
    pub(super) fn deploy(&self, candidates: Vec<(usize, Candidate)>, terms: Terms<'_>) -> Result<Deployed> {
        let _turn = self.changing.lock();
        let first = candidates.iter().find(|(_, candidate)| candidate.component.is_some()).or(candidates.first());
        let first = self.stage(first.context("there is nothing to deploy")?.0);
        let ((versions, findings), mut changes) = (self.check(&candidates, terms.revisit)?, Vec::new());
        let checked = candidates.iter().zip(&versions).map(|((position, _), version)| (*position, &**version));
        let revisited = revisit::choose(terms.revisit, self.plan(), checked)?;
        for ((position, candidate), version) in candidates.into_iter().zip(&versions) {
            let stage = self.stage(position);
            changes.extend(in_stage(
                stage.name(),
                stage.prepare(version, candidate, terms, revisited.contains(&position)),
            )?);
        }
        self.check_expected(terms.expected)?;
        if changes.is_empty() {
            return Ok(Deployed { changed: false, ..Deployed::new(vec![(String::new(), first.current()?)], findings) });
        }
        findings.warnings.iter().for_each(|warning| self.job.spec.log.warn(warning));
        let mut new = changes.iter_mut().filter(|prepared| prepared.candidate.is_some()).peekable();
        if new.peek().is_some() {
            let savepoint = self.save_for_deploy(findings.migrates && !terms.force)?;
            new.for_each(|prepared| prepared.deployment.savepoint.clone_from(&savepoint));
        }
        let names: Vec<_> = changes.iter().map(|change| self.stage(change.stage).name().to_owned()).collect();
        Ok(Deployed::new(names.into_iter().zip(self.switch(changes, terms.from_job_file)?).collect(), findings))
    }
}

impl Deployed {
    /// `done` has each stage that has changed, of which there is at least one.
    pub(super) fn new(
        done: Vec<(String, Deployment)>,
        Findings { warnings, config_changes, migrates, shape }: Findings,
    ) -> Self {
        let done =
            Vec::from_iter(done.into_iter().map(|(stage, deployment)| (stage, DeploymentView::from(deployment))));
        let (deployment, stages) = (done[0].1.clone(), done.into_iter().filter(|(name, _)| !name.is_empty()).collect());
        Self { deployment, changed: true, warnings, stages, config_changes, migrates, shape }
    }
}

impl Drop for LiveJob {
    fn drop(&mut self) {
        self.job.stop();
        self.finish_savepoints();
    }
}
