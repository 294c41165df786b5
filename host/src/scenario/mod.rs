//! Scenario files: records and steps of time, with what a rule should make of them.

mod file;
mod harness;
mod outcome;
mod recording;
mod values;

use std::sync::Arc;

use anyhow::{Context, Result};

pub use file::Scenario;

use crate::deploy::{Candidate, Compile, Version, rule_around};
use crate::model::{Log, Record, Timer};
use crate::plugin::{Instance, Plugin};
use crate::shard::{Call, CallResult, Match, Merge, Merged, Rule};
use harness::Harness;
use outcome::Outcome;

const KEEPS_MEMORY: &str = "The rule depends on a global variable, on chance or on the system's clock. \
    The host may replace an instance between any two calls, so keep what must last in declared state.";

pub enum Verdict {
    Passed,
    /// The file now expects what the rule did.
    Recorded,
    /// A paragraph for each step that went otherwise.
    Failed(Vec<String>),
}

impl Scenario {
    /// Runs the scenario, and then again with a fresh instance for every call. If `record`, a file
    /// that expects something else is rewritten, unless those two runs differ.
    pub fn check(&self, component: Option<Arc<[u8]>>, compile: &Compile, log: &Log, record: bool) -> Result<Verdict> {
        let candidate = Candidate::of(&self.plan, component);
        let version = Version::load(&candidate, &self.plan, compile, log)?;
        let found = self.play(version.rule(&self.plan))?;
        let unmet = self.differences(self.steps.iter().map(|step| &step.expected), &found, "- expected, + found");
        if !unmet.is_empty() && !record {
            return Ok(Verdict::Failed(unmet));
        }
        if let Some(plugin) = &Version::load(&candidate, &self.plan, compile, &Log::default())?.plugin {
            let fresh = self.play(rule_around(&self.plan, Some(Forgetful::new(plugin))))?;
            let mut unsteady =
                self.differences(&found, &fresh, "- with one instance, + with a fresh one for each call");
            if !unsteady.is_empty() {
                unsteady.push(KEEPS_MEMORY.to_owned());
                return Ok(Verdict::Failed(unsteady));
            }
        }
        if unmet.is_empty() {
            return Ok(Verdict::Passed);
        }
        recording::rewrite(self, &found).with_context(|| format!("cannot record into {}", self.file.display()))?;
        Ok(Verdict::Recorded)
    }

    /// The last step's outcome always has the state and timers, so that two runs can be compared.
    fn play(&self, rule: Box<dyn Rule>) -> Result<Vec<Outcome>> {
        let mut harness = Harness::new(&self.plan, rule, self.full_rows)?;
        let play = |(index, step): (usize, &file::Step)| {
            let inspect =
                step.expected.state.is_some() || step.expected.timers.is_some() || index + 1 == self.steps.len();
            harness.take(&step.action, inspect).with_context(|| self.place(index))
        };
        self.steps.iter().enumerate().map(play).collect()
    }

    fn differences<'a>(
        &self,
        expected: impl IntoIterator<Item = &'a Outcome>,
        found: &[Outcome],
        legend: &str,
    ) -> Vec<String> {
        let steps = expected.into_iter().zip(found).enumerate();
        let explain = |index, difference| format!("{} ({legend})\n{difference}", self.place(index));
        steps.filter_map(|(index, (expected, found))| Some(explain(index, expected.difference(found)?))).collect()
    }

    fn place(&self, index: usize) -> String {
        format!("{}:{}: step {}", self.file.display(), self.steps[index].line, index + 1)
    }
}

/// Gives every call an instance of its own.
struct Forgetful {
    plugin: Arc<Plugin>,
    instance: Instance,
}

impl Forgetful {
    fn new(plugin: &Arc<Plugin>) -> Self {
        Self { plugin: plugin.clone(), instance: plugin.instance() }
    }

    fn fresh(&mut self) -> &mut Instance {
        self.instance = self.plugin.instance();
        &mut self.instance
    }
}

impl Rule for Forgetful {
    fn on_record(&mut self, call: &mut Call<'_>, record: &Record<'_>) -> CallResult {
        self.fresh().on_record(call, record)
    }

    fn on_timer(&mut self, call: &mut Call<'_>, timer: &Timer) -> CallResult {
        self.fresh().on_timer(call, timer)
    }

    fn state_version(&self) -> u32 {
        self.instance.state_version()
    }
}

impl Merge for Forgetful {
    fn merge(&mut self, call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        self.fresh().merge(call, matched)
    }
}
