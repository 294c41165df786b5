//! Scenario files: records and steps of time, with what a rule should make of them.

mod file;
mod given;
mod harness;
mod outcome;
mod recording;
mod values;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

pub use file::Scenario;

use crate::deploy::{Candidate, Compile, Version, rule_around};
use crate::model::{Log, Record, Timer};
use crate::plugin::{Instance, Plugin};
use crate::shard::{Call, CallResult, Match, Merge, Merged, Rule};
use file::Action;
use harness::Harness;
use outcome::Outcome;

const KEEPS_MEMORY: &str = "The rule depends on a global variable, on chance or on the system's clock. \
    The host may replace an instance between any two calls, so keep what must last in declared state.";

/// Components, by the path that named them.
pub type Built = BTreeMap<PathBuf, Arc<[u8]>>;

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
    pub fn check(
        &self,
        component: Option<Arc<[u8]>>,
        later: &Built,
        (compile, log): (&Compile, &Log),
        record: bool,
    ) -> Result<Verdict> {
        let versions = |log: &Log| self.versions(component.clone(), later, compile, log);
        let found = self.play(&versions(log)?, |version| version.rule(&self.plan))?;
        let unmet = self.differences(self.steps.iter().map(|step| &step.expected), &found, "- expected, + found");
        if !unmet.is_empty() && !record {
            return Ok(Verdict::Failed(unmet));
        }
        let forgetful = |version: &Version| rule_around(&self.plan, version.plugin.as_ref().map(Forgetful::new));
        let fresh = self.play(&versions(&Log::default())?, forgetful)?;
        let mut unsteady = self.differences(&found, &fresh, "- with one instance, + with a fresh one for each call");
        if !unsteady.is_empty() && component.is_some() {
            unsteady.push(KEEPS_MEMORY.to_owned());
            return Ok(Verdict::Failed(unsteady));
        }
        if unmet.is_empty() {
            return Ok(Verdict::Passed);
        }
        recording::rewrite(self, &found).with_context(|| format!("cannot record into {}", self.file.display()))?;
        Ok(Verdict::Recorded)
    }

    /// The first version, and then that of each step that deploys.
    fn versions(
        &self,
        component: Option<Arc<[u8]>>,
        later: &Built,
        compile: &Compile,
        log: &Log,
    ) -> Result<Vec<Arc<Version>>> {
        let mut candidate = Candidate::of(&self.plan, component);
        let mut versions = vec![Version::load(&candidate, &self.plan, compile, log)?];
        for (index, step) in self.steps.iter().enumerate() {
            let Action::Deploy(swap) = &step.action else { continue };
            candidate.component = swap.plugin.as_ref().map(|path| later[path].clone()).or(candidate.component);
            candidate.config.clone_from(&swap.config);
            versions.push(Version::load(&candidate, &self.plan, compile, log).with_context(|| self.place(index))?);
        }
        Ok(versions)
    }

    /// The last step's outcome always has the state and timers, so that two runs can be compared.
    fn play(&self, versions: &[Arc<Version>], rule_of: impl Fn(&Version) -> Box<dyn Rule>) -> Result<Vec<Outcome>> {
        let (mut version, mut later) = (&versions[0], versions[1..].iter());
        let mut harness = Harness::new(&self.plan, rule_of(version), self.full_rows)?;
        let declared = version.declarations().filter(|_| self.plan.runs_own_rule());
        let started = harness.start_from(&self.given, declared).and_then(|()| check_reads(version, &mut harness));
        started.with_context(|| format!("{}: `given`", self.file.display()))?;
        let mut has_failed = false;
        let mut play = |index: usize, file::Step { action, expected, .. }: &file::Step| {
            if let Action::Deploy(_) = action {
                version = later.next().expect("each deploy has its version");
                check_reads(version, &mut harness)?;
                harness.swap(rule_of(version));
            }
            if let Action::Revisit(_) = action {
                version.check_revisits(&self.plan)?;
            }
            let mut found = Outcome { outputs: version.outputs(), ..harness.take(action)? };
            // Held records explain the first failure. Inspecting after every step would take long.
            let fails_first = !has_failed && expected.difference(&found).is_some();
            has_failed |= fails_first;
            if fails_first || expected.state.is_some() || expected.timers.is_some() || index + 1 == self.steps.len() {
                harness.inspect(&mut found)?;
                found.spell_as(expected);
            }
            anyhow::Ok(found)
        };
        self.steps
            .iter()
            .enumerate()
            .map(|(index, step)| play(index, step).with_context(|| self.place(index)))
            .collect()
    }

    fn differences<'a>(
        &self,
        expected: impl IntoIterator<Item = &'a Outcome>,
        found: &[Outcome],
        legend: &str,
    ) -> Vec<String> {
        let steps = expected.into_iter().zip(found).enumerate();
        let explain = |(index, (expected, found)): (usize, (&Outcome, &Outcome))| {
            let lines = [format!("{} ({legend})", self.place(index)), expected.difference(found)?];
            Some(Vec::from_iter(lines.into_iter().chain(expected.hints(found))).join("\n"))
        };
        steps.filter_map(explain).collect()
    }

    fn place(&self, index: usize) -> String {
        format!("{}:{}: step {}", self.file.display(), self.steps[index].line, index + 1)
    }
}

/// Refuses what a deploy would.
fn check_reads(version: &Version, harness: &mut Harness) -> Result<()> {
    let (oldest, newest) = version.readable().into_inner();
    harness.state_versions().into_iter().try_for_each(|stored| {
        ensure!(
            version.readable().contains(&stored),
            "a key has state of version {stored}, and the rule reads versions {oldest} to {newest}"
        );
        Ok(())
    })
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

    fn revisit(&mut self, call: &mut Call<'_>) -> CallResult {
        self.fresh().revisit(call)
    }

    fn state_version(&self) -> u32 {
        self.instance.state_version()
    }

    fn migrate(&mut self, call: &mut Call<'_>, stored: u32) -> CallResult {
        self.fresh().migrate(call, stored)
    }
}

impl Merge for Forgetful {
    fn merge(&mut self, call: &Call<'_>, matched: &Match<'_>) -> CallResult<Option<&Merged>> {
        self.fresh().merge(call, matched)
    }
}
