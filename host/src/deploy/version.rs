//! One version of a rule: a component with its config.

use std::sync::Arc;

use anyhow::Result;

use crate::encode::Fitted;
use crate::job::Plan;
use crate::model::{DEAD_LETTER, InputId, LATE, Log, MAIN};
use crate::plugin::{self, Component, Declarations, Instance, Plugin, Setup};
use crate::shard::{Keeping, Merge, Rule};
use crate::state::legend::{Legend, PluginState};
use crate::{join, select, toolchain};

const NO_CONFIG: &str = "{}";

/// Turns a component's bytes into code.
pub type Compile = Arc<dyn Fn(&[u8]) -> Result<Component> + Send + Sync>;

/// A version that has not been checked yet.
#[derive(Clone)]
pub struct Candidate {
    /// Absent for a join that has no plugin.
    pub component: Option<Arc<[u8]>>,
    /// A JSON object.
    pub config: String,
    /// The paths in it that `--set` has put over the job file's.
    pub set: Vec<String>,
}

impl Candidate {
    /// The component with the job file's config. `plan` is that of one stage.
    pub fn of(plan: &Plan, component: Option<Arc<[u8]>>) -> Self {
        let config = plan.plugin.as_ref().map_or(NO_CONFIG, |plugin| &plugin.config).to_owned();
        Self { component, config, set: Vec::new() }
    }
}

/// A version that has compiled and opened.
pub struct Version {
    /// The start of the component's origin or digest, and of the config's digest. Empty with no plugin, as is the digest.
    pub label: String,
    pub digest: String,
    pub config: String,
    pub plugin: Option<Arc<Plugin>>,
}

impl Version {
    pub fn load(candidate: &Candidate, plan: &Plan, compile: &Compile, log: &Log) -> Result<Arc<Self>> {
        let version = Self::open(candidate, plan, compile, log)?;
        let outputs = version.outputs();
        for unused in plan.outputs.keys().filter(|routed| !outputs.contains(routed)) {
            log.warn(format!("the job routes `{unused}`, but its rule has only these outputs: {}", outputs.join(", ")));
        }
        if let Some(unknown) = plan.linked_outputs.iter().find(|linked| !outputs.contains(linked)) {
            anyhow::bail!(
                "the job reads the rule's output `{unknown}`, but it has only these: {}; declare it, or correct the name",
                outputs.join(", ")
            );
        }
        Ok(version)
    }

    fn open(candidate: &Candidate, plan: &Plan, compile: &Compile, log: &Log) -> Result<Arc<Self>> {
        let config = candidate.config.clone();
        let Some(bytes) = &candidate.component else {
            anyhow::ensure!(
                plan.join.is_some() || plan.select.as_ref().is_some_and(|select| select.function.is_none()),
                "the job has no rule: set `plugin.path`, pass --plugin, or add a `[join]`"
            );
            return Ok(Arc::new(Self { label: String::new(), digest: String::new(), config, plugin: None }));
        };
        anyhow::ensure!(
            plan.select.as_ref().is_none_or(|select| select.function.is_some()),
            "the job's `[select]` does the work of a plugin; remove it to use one"
        );
        let digest = plugin::digest(bytes);
        let origin = toolchain::origin(bytes).unwrap_or_else(|| digest.clone());
        let label = format!("{}-{}", &origin[..12], &plugin::digest(config.as_bytes())[..4]);
        let mut setup = Setup::of(plan, &config, &label, log.clone());
        if plan.select.is_some() {
            setup = Setup {
                inputs: vec![select::ARGUMENTS.to_owned()],
                listed: vec![InputId(0)],
                join_kind: Some(plugin::FUNCTION),
                lookups: Vec::new(),
                ..setup
            };
        }
        let plugin = Plugin::open(compile(bytes)?, setup)?;
        Ok(Arc::new(Self { label, digest, config, plugin: Some(plugin) }))
    }

    pub fn declarations(&self) -> Option<&Declarations> {
        self.plugin.as_ref().map(|plugin| plugin.declarations())
    }

    /// The rule's own outputs, and the host's.
    pub fn outputs(&self) -> Vec<String> {
        let mut outputs =
            self.declarations().map_or_else(|| vec![MAIN.to_owned()], |declared| declared.outputs.clone());
        outputs.retain(|output| output != LATE);
        outputs.extend([LATE, DEAD_LETTER].map(str::to_owned));
        outputs
    }

    /// The job's names for the outputs that leave it, with this version as the stage at `position`.
    pub fn published(&self, job: &Plan, position: usize) -> Vec<String> {
        let stage = job.stage(position);
        let own = self.outputs().into_iter().filter(|output| output != DEAD_LETTER && stage.publishes(output));
        own.map(|output| job.output_name(position, &output)).collect()
    }

    /// The state versions that it can read. It writes the last.
    pub fn readable(&self) -> std::ops::RangeInclusive<u32> {
        self.declarations().map_or(1..=1, |declared| declared.oldest_state_version..=declared.state_version)
    }

    /// Refuses a stage whose keys a revisit would leave as they are.
    pub fn check_revisits(&self, plan: &Plan) -> Result<()> {
        if plan.runs_own_rule() {
            anyhow::ensure!(
                self.declarations().is_some_and(|declared| declared.revisits),
                "the rule has no `revisit` hook; add one, as the order-timeout template has"
            );
        } else {
            anyhow::ensure!(
                plan.retracts() && plan.keeps_rows(),
                "only a rule with a `revisit` hook, a `latest` join, a `regular` join of change streams, or an \
                 aggregate without windows can be revisited; this stage's rows stand as they were emitted"
            );
        }
        Ok(())
    }

    pub fn instance(&self) -> Option<Instance> {
        self.plugin.as_ref().map(Plugin::instance)
    }

    pub fn rule(&self, plan: &Plan) -> Box<dyn Rule> {
        rule_around(plan, self.instance())
    }
}

/// The job's rule: its join or its `[select]` around the guest, or else the guest itself.
pub fn rule_around(plan: &Plan, guest: Option<impl Rule + Merge + 'static>) -> Box<dyn Rule> {
    Keeping::around(rule_of_whole_records(plan, guest), plan)
}

fn rule_of_whole_records(plan: &Plan, guest: Option<impl Rule + Merge + 'static>) -> Box<dyn Rule> {
    if plan.join.is_none() && plan.select.is_some() {
        let rule = select::rule(plan, guest.map(|guest| Box::new(guest) as _));
        return Fitted::rule(rule.expect("it has a select"), plan);
    }
    match guest {
        Some(guest) if plan.join.is_none() => Fitted::rule(Box::new(guest), plan),
        Some(guest) => join::rule(plan, Some(Fitted::merge(Box::new(guest), plan))),
        None => match select::merge(plan) {
            Some(merge) => join::rule(plan, Some(Fitted::merge(merge, plan))),
            None => Fitted::rule(join::rule(plan, None), plan),
        },
    }
}

/// How the state of this stage's rule is shown.
pub fn legend(plan: &Plan) -> Arc<dyn Legend> {
    if plan.join.is_some() { Arc::new(join::JoinState::of(plan)) } else { Arc::new(PluginState) }
}
