//! The part of a job file that a plugin can see.

use super::host::{Frame, Host};
use super::{Harness, Json, MergeHarness};
use crate::call::Instance;
use crate::plugin::{Exports, Plugin, open_merge, open_rule};
use crate::{Input, Merge, Result, Rule, Setup};

/// Describes the job in which a test opens its plugin.
#[derive(Clone)]
pub struct Job {
    pub(super) config: Json,
    pub(super) in_event_time: bool,
    inputs: Vec<String>,
    lookups: Vec<String>,
    join_kind: Option<String>,
}

impl Job {
    /// A job with this `[plugin.config]`, one input named `input`, and arrival delivery.
    pub fn new(config: Json) -> Self {
        let inputs = vec!["input".to_owned()];
        Self { config, in_event_time: false, inputs, lookups: Vec::new(), join_kind: None }
    }

    /// Names the inputs.
    pub fn inputs(mut self, names: &[&str]) -> Self {
        self.inputs = names.iter().map(ToString::to_string).collect();
        self
    }

    /// Adds a lookup.
    pub fn lookup(mut self, name: &str) -> Self {
        self.lookups.push(name.to_owned());
        self
    }

    /// Acts as `delivery = "event-time"`: the watermark moves in step with the calls. Send records
    /// in timestamp order, since one at or below the watermark goes to `late`.
    pub fn event_time_delivery(mut self) -> Self {
        self.in_event_time = true;
        self
    }

    /// Opens a rule.
    pub fn rule<R: Rule>(self) -> Result<Harness> {
        let opened = self.open_rule::<R>()?;
        Ok(Harness::start(self, opened))
    }

    /// Opens a merge, in a join of this `kind`.
    pub fn merge<M: Merge>(mut self, kind: &str) -> Result<MergeHarness> {
        self.join_kind = Some(kind.to_owned());
        self.open(&Exports { rule: None, merge: Some(open_merge::<M>) }).map(MergeHarness)
    }

    pub(super) fn open_rule<R: Rule>(&self) -> Result<Opened> {
        self.open(&Exports { rule: Some(open_rule::<R>), merge: None })
    }

    fn open(&self, exports: &Exports) -> Result<Opened> {
        let host = Host::new(self.join_kind.clone(), self.lookups.clone());
        let setup = Setup { host: &host, inputs: &self.inputs };
        let (plugin, _) = host.transact(Frame::default(), || exports.open(&self.config.to_string(), &setup))?;
        Ok(Opened { plugin, instance: Instance::new(host, self.inputs.clone()) })
    }
}

pub(super) struct Opened {
    pub plugin: Plugin,
    pub instance: Instance,
}

impl Opened {
    pub fn input(&self, name: &str) -> Result<Input> {
        let Instance { host, inputs, .. } = &self.instance;
        Setup { host, inputs }.input(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::json;

    fn refusal(job: &Job) -> String {
        job.open(&Exports { rule: None, merge: None }).err().unwrap().to_string()
    }

    #[test]
    fn open_names_the_kind_of_plugin_that_the_job_needs() {
        let mut job = Job::new(json!({}));
        assert!(refusal(&job).contains("the job has no [join]"));
        job.join_kind = Some("latest".to_owned());
        assert!(refusal(&job).contains("a job with a [join] needs a merge"));
    }
}
