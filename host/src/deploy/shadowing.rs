//! Trying a version, or a stage in another shape, on a live job before it is deployed.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::compare::{Shadow, Shadowed};
use super::{
    Comparison, ConfigChange, Conflict, Findings, LastingJob, LiveStage, Proposal, ShapePlan, Version, components,
};
use crate::model::Log;
use crate::runtime::Command;

const NO_SHADOW: &str = "the job has no shadow; start one with `mortise deploy --shadow`";

/// A stage has at most one. It ends with the process, but a node of a cluster starts it again.
pub(super) struct Shadowing {
    shadow: Shadow,
    /// What a promotion deploys.
    proposal: Proposal,
    findings: Findings,
    id: String,
}

/// A shadow's report, and what promoting it would do.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ShadowView {
    #[serde(flatten)]
    pub report: Comparison,
    /// Tells it from any other shadow, also one of the same version in another shape.
    #[serde(default)]
    pub id: String,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub config_changes: Vec<ConfigChange>,
    /// It raises a state version, so a plain rollback will be refused.
    #[serde(default)]
    pub migrates: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<ShapePlan>,
}

impl Shadowing {
    fn view(&self) -> ShadowView {
        let Findings { warnings, config_changes, migrates, shape } = self.findings.clone();
        ShadowView { report: self.shadow.report(), id: self.id.clone(), warnings, config_changes, migrates, shape }
    }
}

/// `expected` is a shadow's version or id.
fn choose<'a>(found: Option<&'a Shadowing>, expected: Option<&str>) -> Result<&'a Shadowing> {
    let Some(expected) = expected else { return found.context(NO_SHADOW) };
    let conflict =
        |what: String| Conflict(format!("{what}, so nothing was changed; look at the job, and decide again"));
    let found = found.ok_or_else(|| conflict(format!("the shadow {expected:?} has ended")))?;
    let version = found.shadow.report().new.version;
    ensure!(
        expected == version || expected == found.id,
        conflict(format!("the shadow is now another, of version {version:?}, and the change expected {expected:?}"))
    );
    Ok(found)
}

impl LastingJob {
    /// Checks the proposal as a deploy would, and runs its part for the stage of this name as that stage's shadow, in
    /// place of any other. Gives what its deploy will find.
    pub fn start_shadow(&self, stage: Option<&str>, proposal: Proposal) -> Result<Findings> {
        let (live, id) = (self.current(), format!("{:016x}", fastrand::u64(..)));
        let (stage, _turn) = (live.plugin_stage(stage)?, live.shadow_turn.lock());
        let findings = self.run_shadow(&stage, proposal.clone(), &id)?;
        stage.order_shadow(&id, proposal).map(|()| findings)
    }

    /// On this process's shards.
    pub(super) fn run_shadow(&self, stage: &LiveStage<'_>, mut proposal: Proposal, id: &str) -> Result<Findings> {
        let (live, _turn) = (stage.live, stage.live.changing.lock());
        let (plan, new, findings) = match self.other_shape(live, &proposal)? {
            Some(plan) => {
                let mut reshape = self.check_shape(live, &plan, &proposal, (false, false))?;
                let is_own =
                    |at: &usize| live.stage_like(&plan, *at).is_some_and(|own| own.position() == stage.position());
                let position =
                    (0..reshape.versions.len()).find(is_own).context("the change removes that stage; name another")?;
                reshape.findings.warnings.push(
                    "the shadow runs one stage, on the records that reach it now and on those of its new inputs. It does \
                     not show another `where`, time or lookup of an input, nor other stages"
                        .to_owned(),
                );
                (reshape.plan.stage(position).into(), reshape.versions.swap_remove(position), reshape.findings)
            }
            None => {
                proposal.candidates.retain(|(position, _)| *position == stage.position());
                let (_, candidate) =
                    proposal.candidates.first().context("the change is not for that stage; name its stage")?;
                stage.check(candidate).map(|(new, findings)| (stage.plan().clone(), new, findings))?
            }
        };
        let running = components::load(&*stage.store, &stage.settled_history()?.1)?;
        // The live job already logs all that its version has to say.
        let old = Version::load(&running, stage.plan(), &self.host.compile, &Log::default())?;
        let (spec, observers) = (&live.job.spec, stage.observers().clone());
        let (store, group, log) = (stage.versions.store(&spec.store), spec.group.clone(), stage.versions.log.clone());
        let shadow =
            Shadow::start(Shadowed { plans: [stage.plan().clone(), plan], store, observers, group, log }, &old, &new)?;
        let id = id.to_owned();
        live.shadowing.lock().insert(stage.position(), Shadowing { shadow, proposal, findings: findings.clone(), id });
        // A shard takes its tap when it next runs, which in a quiet job could be never.
        live.job.ask(Command::Flush)?;
        stage.versions.log.info(match old.label.is_empty() {
            true => "the change is now a shadow of the running job".to_owned(),
            false => format!("version {} is now a shadow of version {}", new.label, old.label),
        });
        Ok(findings)
    }
}

impl LiveStage<'_> {
    /// What the shadow has found so far. A shadow ends when the job leaves the version that it was
    /// compared with.
    pub fn shadow_report(&self) -> Result<Option<ShadowView>> {
        let (mut all, history) = (self.live.shadowing.lock(), self.history()?);
        let report = all.get(&self.position()).map(Shadowing::view);
        let outdated =
            report.as_ref().zip(history.current()).is_some_and(|(view, live)| view.report.old.version != live.version);
        all.retain(|stage, _| !(outdated && *stage == self.position()));
        let mut report = report.filter(|_| !outdated);
        report.iter_mut().for_each(|view| self.complete_comparison(&view.id, &mut view.report));
        Ok(report)
    }

    /// What the shadow of this id has found in this process.
    pub(super) fn own_comparison(&self, id: &str) -> Option<Comparison> {
        self.live.shadowing.lock().get(&self.position()).filter(|own| own.id == id).map(|own| own.shadow.report())
    }

    /// What promoting the shadow deploys, and the number of the deployment that it has been compared with. A deploy
    /// of its stage ends it, and one that is refused does not.
    pub fn shadow_proposal(&self, expected: Option<&str>) -> Result<(Proposal, u32)> {
        let live = self.history()?.current().map_or(0, |current| current.number);
        self.shadow_report()?;
        Ok((choose(self.live.shadowing.lock().get(&self.position()), expected)?.proposal.clone(), live))
    }

    /// Stops the shadow, and gives its last report.
    pub fn discard_shadow(&self, expected: Option<&str>) -> Result<Comparison> {
        let _turn = self.live.shadow_turn.lock();
        let ShadowView { mut report, id, .. } =
            choose(self.live.shadowing.lock().get(&self.position()), expected)?.view();
        self.complete_comparison(&id, &mut report);
        self.withdraw_shadow(&id)?;
        self.live.shadowing.lock().remove(&self.position());
        Ok(report)
    }
}
