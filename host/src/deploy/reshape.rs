//! Deploys and rollbacks that change more than plugins.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::versions::{Given, News, Order};
use super::{
    Candidate, Deployed, Deployment, Expected, Findings, History, LastingJob, LiveJob, ShapePlan, Terms, Version,
    components, in_stage, revisit,
};
use crate::encode;
use crate::job::{Origin, Plan};
use crate::kafka::SourceOptions;
use crate::model::ShardId;
use crate::runtime::{Command, Phase, StoredShape, open_source};
use crate::state::layout::{self, Table};
use crate::state::{Direction, StageRows};

/// How long the answer waits to see a committed shape run or fail.
const STARTING: Duration = Duration::from_secs(30);

/// What is to be deployed.
#[derive(Clone)]
pub struct Proposal {
    /// The job file, if it is the source.
    pub plan: Option<Arc<Plan>>,
    /// By their stages' positions. If the plan has another shape, they are its stages, and all of them.
    pub candidates: Vec<(usize, Candidate)>,
}

/// Another shape that has been checked against the running job.
pub(super) struct Reshape {
    /// Arranged for the state.
    pub plan: Arc<Plan>,
    /// Of each stage.
    pub versions: Vec<Arc<Version>>,
    pub findings: Findings,
    discards_state: bool,
    revisited: Vec<usize>,
}

impl LiveJob {
    pub fn is_reshaped_by(&self, plan: &Plan) -> bool {
        !plan.definition.differs_only_in_plugins(&self.plan().definition)
    }

    /// Of a stage that runs or has run, by what it is stored under.
    fn history_of(&self, stage: &str) -> Result<History> {
        History::load(&*StageRows(stage).within(&self.job.store, self.plan().shards))
    }

    fn check_switchable(&self, plan: &Plan) -> Result<()> {
        let (running, routes) = (self.plan(), &self.job.spec.routes);
        ensure!(
            running.inputs.iter().chain(&plan.inputs).all(|input| input.origin != Origin::Stdin),
            "a job that reads standard input can only change its plugins while it runs; stop it first"
        );
        ensure!(
            routes.with_outputs_of(plan).reach_a_topic() == routes.reach_a_topic(),
            "the job's state is in a changelog only while an output is a topic, and this would change that; take a \
             savepoint, and start the changed job from it"
        );
        let secrets = running.definition.secrets();
        if let Some((option, _)) =
            plan.definition.secrets().iter().find(|(option, own)| plan.cluster && secrets.get(*option) != Some(own))
        {
            bail!(
                "{option} holds a secret, which would not reach the other nodes; write it as ${{NAME}}, and set that on each"
            );
        }
        // Only its owner can delete a shard's rows, and it may not have got that far.
        for stage in running.retired_stages.iter().filter(|stage| plan.cluster && !plan.retired_stages.contains(stage))
        {
            let (mut has_rows, end) = (false, layout::table_prefix(ShardId::CONTROL, Table::Progress));
            let own = StageRows(stage).within(&self.job.store, plan.shards);
            own.scan(&[], &end, Direction::Ascending, &mut |key, _| {
                has_rows = layout::RowKey::parse(key).is_ok_and(|key| !key.is_local());
                !has_rows
            })?;
            ensure!(
                !has_rows,
                "the state that stage `{stage}` had is still being deleted; try again when the job runs"
            );
        }
        let new = plan.reading_only(|id| running.inputs.get(id.index()).is_none());
        open_source(&new, &Default::default(), SourceOptions::fetching_nothing(), &self.job.spec.log).map(drop)
    }
}

impl LastingJob {
    /// The proposal's plan as it would run here, if that has another shape.
    pub(super) fn other_shape(&self, live: &LiveJob, proposal: &Proposal) -> Result<Option<Plan>> {
        let Some(plan) = proposal.plan.as_ref().map(|plan| self.as_run_here(Plan::clone(plan))) else {
            return Ok(None);
        };
        plan.check_deployable_over(live.plan())?;
        Ok(live.is_reshaped_by(&plan).then_some(plan))
    }

    /// Says what a deploy would do, and gives the version of the whole job. Nothing changes.
    pub fn check(&self, proposal: &Proposal, revisit: bool) -> Result<(String, Findings)> {
        let live = self.current();
        let (plan, versions, findings) = match self.other_shape(&live, proposal)? {
            Some(plan) => {
                let Reshape { plan, versions, findings, .. } =
                    self.check_shape(&live, &plan, proposal, (revisit, false))?;
                (plan, versions, findings)
            }
            None => {
                live.check(&proposal.candidates, revisit).map(|(all, findings)| (live.plan().clone(), all, findings))?
            }
        };
        let mut labels = vec![String::new(); plan.stage_names().len()];
        proposal
            .candidates
            .iter()
            .zip(versions)
            .for_each(|((position, _), own)| labels[*position].clone_from(&own.label));
        Ok((plan.version_of(&labels), findings))
    }

    /// Returns once the change is committed.
    pub fn deploy(&self, proposal: Proposal, terms: Terms<'_>) -> Result<Deployed> {
        let (_turn, live) = (self.turn.lock(), self.current());
        live.check_expected(terms.expected)?;
        let Some(plan) = self.other_shape(&live, &proposal)? else { return live.deploy(proposal.candidates, terms) };
        let reshape = self.check_shape(&live, &plan, &proposal, (terms.revisit, terms.from_job_file))?;
        let savepoint = live.save_for_deploy((reshape.findings.migrates || reshape.discards_state) && !terms.force)?;
        let deployment = |position: usize, current: Option<&Deployment>| {
            let (set, savepoint) = (proposal.candidates[position].1.set.clone(), savepoint.clone());
            let new = Deployment { set, savepoint, ..Deployment::new(&reshape.versions[position], terms.by) };
            let Some(current) = current else { return new };
            let mut next = current.followed_by(new);
            if reshape.revisited.contains(&position) {
                next.revisit = Some(current.next_revisit(""));
            }
            next
        };
        live.check_expected(terms.expected)?;
        self.file.lock().secrets.extend(plan.definition.secrets());
        let _switching = self.switching.write();
        let done =
            self.switch_shape(&live, &reshape, &proposal, &deployment).or_else(|error| self.undo(&plan, error))?;
        Ok(Deployed::new(done, reshape.findings))
    }

    pub(super) fn check_shape(
        &self,
        live: &LiveJob,
        plan: &Plan,
        proposal: &Proposal,
        (revisit, from_job_file): (bool, bool),
    ) -> Result<Reshape> {
        live.job.ask(Command::Flush)?;
        let stored = StoredShape::load(live.store())?;
        let (plan, consequences) = stored.fit(&stored.claimed_by(plan, from_job_file))?;
        live.check_switchable(&plan)?;
        let (discards_state, mut versions) = (consequences.discards_state, Vec::new());
        let mut findings = Findings { warnings: plan.warnings.clone(), ..Findings::default() };
        for (position, candidate) in &proposal.candidates {
            let check = || {
                encode::encoders(&plan.stage(*position))?;
                let version = self.load(&plan, *position, candidate)?;
                let own = live.stage_like(&plan, *position).map(|stage| stage.check_against_state(&version, candidate));
                Ok((own.transpose()?.unwrap_or_default(), version))
            };
            let (own, version) = in_stage(plan.stage_names()[*position], check())?;
            findings.add(plan.stage_names()[*position], own);
            versions.push(version);
        }
        let all = || versions.iter().map(|version| &**version).enumerate();
        let (revisited, shape) =
            (revisit::choose(revisit, &plan, all())?, ShapePlan::new(&plan, &stored, consequences)?);
        let keeps_rows = |(position, version): (usize, &Version)| {
            !plan.stage(position).runs_own_rule() && version.check_revisits(&plan.stage(position)).is_ok()
        };
        let changes_rows = |change: &String| {
            change.contains("select.") || change.ends_with(" is added") || change.ends_with(" is removed")
        };
        if !revisit && all().any(keeps_rows) && shape.changes.iter().any(changes_rows) {
            findings
                .warnings
                .push("rows that stand are emitted anew only when they next change; `--revisit` emits them all".into());
        }
        Ok(Reshape { plan, versions, findings: Findings { shape: Some(shape), ..findings }, discards_state, revisited })
    }

    /// `deployment` makes a stage's, given the one that it last had. Gives each stage's, once the shape runs.
    fn switch_shape(
        &self,
        live: &LiveJob,
        Reshape { plan, versions, findings, discards_state, .. }: &Reshape,
        proposal: &Proposal,
        deployment: &dyn Fn(usize, Option<&Deployment>) -> Deployment,
    ) -> Result<Vec<(String, Deployment)>> {
        let (shape, mut given, mut ids) = (findings.shape.clone().unwrap_or_default(), Vec::new(), Vec::new());
        for ((position, candidate), version) in proposal.candidates.iter().cloned().zip(versions.iter().cloned()) {
            let deployment = Deployment {
                shape: Some(plan.definition.digest.clone()),
                shape_changes: shape.summary(),
                discards_state: *discards_state,
                ..deployment(position, live.history_of(plan.stored_name(position))?.current())
            };
            ids.push(deployment.id);
            let (by, order) =
                (deployment.by.clone(), Some(Order { deployment, from_job_file: plan.claim.from_job_file }));
            given.push(Some(Given { candidate, version, by, order }));
        }
        shape.tell(&self.host.log);
        let new = self.relaunch(plan.clone(), given, News::default())?;
        let flushed = new.job.ask(Command::Flush);
        let status = new.job.status_after(Phase::Starting, if flushed.is_ok() { STARTING } else { Duration::ZERO });
        ensure!(status.phase != Phase::Failed, "{}", status.cause.unwrap_or_default());
        let committed = |(position, id): (usize, u32)| {
            let own = new.history_of(plan.stored_name(position))?.deployments.into_iter().find(|known| known.id == id);
            let missing =
                || flushed.as_ref().err().map_or("the job changed meanwhile".to_owned(), |error| format!("{error:#}"));
            Ok((plan.stage_names()[position].to_owned(), own.with_context(missing)?))
        };
        ids.into_iter().enumerate().map(committed).collect()
    }

    /// Has the job go on as it was before the change to this `plan` failed.
    fn undo<T>(&self, plan: &Plan, error: anyhow::Error) -> Result<T> {
        let live = self.current();
        let undone = StoredShape::load(live.store()).and_then(|stored| match stored.digest() {
            Some(digest) if digest == plan.definition.digest && !live.job.has_ended() => {
                let earlier = self.earlier_shape(&live, None)?.context("the job has had no other shape")?;
                self.return_to(&live, &earlier, "mortise", &format!("rolled back, because {error:#}")).map(drop)
            }
            _ => self.go_on_from(&stored),
        });
        match undone {
            Ok(()) => Err(error.context("the change was undone, and the job runs on as it was")),
            Err(again) => Err(anyhow!("{error:#}. The job could not go back either: {again:#}")),
        }
    }

    /// The digest of the shape that a rollback returns to, if that is another: for the stage of this name, or else
    /// for the job's last change.
    pub(super) fn earlier_shape(&self, live: &LiveJob, stage: Option<&str>) -> Result<Option<String>> {
        live.job.ask(Command::Flush)?;
        let positions = match stage {
            Some(_) => vec![live.plan().find_stage(stage)?],
            None => (0..live.plan().stage_names().len()).collect(),
        };
        let histories = positions.into_iter().map(|at| live.stage(at).history()).collect::<Result<Vec<_>>>()?;
        // A stage that the change added has nothing before it.
        let changed = histories.iter().filter(|history| history.previous().is_some());
        let shapes = changed.map(History::previous_shape).collect::<Option<Vec<_>>>();
        Ok(shapes.and_then(|shapes| Some((*shapes.first()?).to_owned())))
    }

    /// Every stage goes back to the version that it last had in that shape. The caller is switching.
    fn return_to(&self, live: &LiveJob, digest: &str, by: &str, note: &str) -> Result<Vec<(String, Deployment)>> {
        let plan = self.with_shape(&StoredShape::text_of(digest, &mut |key| live.store().get(key))?)?;
        let stored = StoredShape::load(live.store())?;
        let (arranged, mut earlier, mut candidates) =
            (stored.fit(&stored.claimed_by(&plan, false))?.0, Vec::new(), Vec::new());
        for (position, name) in plan.stage_names().into_iter().enumerate() {
            let (stored_as, shards) = (arranged.stored_name(position), plan.shards);
            let history = live.history_of(stored_as)?;
            let Some(last) = history.line().find(|own| own.shape.as_deref() == Some(digest)) else {
                bail!("the history of stage `{name}` no longer reaches that shape; deploy its job file");
            };
            candidates
                .push((position, components::load(&*StageRows(stored_as).within(&live.job.store, shards), last)?));
            earlier.push(last.clone());
        }
        let proposal = Proposal { plan: None, candidates };
        let reshape = self.check_shape(live, &plan, &proposal, (false, false))?;
        if reshape.discards_state {
            live.save_for_deploy(false)?;
        }
        self.switch_shape(live, &reshape, &proposal, &|position, _| earlier[position].repeated(by, note.to_owned()))
    }

    /// Switches back to the version, or the shape, before. State stays as it is.
    pub fn roll_back(&self, expected: Expected<'_>, by: &str) -> Result<Deployment> {
        let (_turn, live, stage) = (self.turn.lock(), self.current(), expected.stage);
        let Some(digest) = self.earlier_shape(&live, stage)? else {
            return live.plugin_stage(stage)?.roll_back(expected, by);
        };
        live.check_expected(expected)?;
        let _switching = self.switching.write();
        let mut done = self.return_to(&live, &digest, by, "rolled back to the shape before")?;
        Ok(done.swap_remove(done.iter().position(|(name, _)| Some(name.as_str()) == stage).unwrap_or(0)).1)
    }
}
