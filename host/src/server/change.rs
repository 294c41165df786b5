//! What a deploy asks for, and the version that it comes to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use axum::body::to_bytes;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::HumanBytes;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::fault::blocking;
use super::{ApiBackend, HostedJob, Problem};
use crate::deploy::{Candidate, Proposal, config_changes};
use crate::job::{MAX_FILE_BYTES, Plan};

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobFile {
    pub text: String,
    /// One that ends in `.sql` is a script's. Errors name it, and the paths in an operator's job are relative to its folder.
    #[serde(default = "usual_name")]
    #[schema(value_type = String)]
    pub path: PathBuf,
}

fn usual_name() -> PathBuf {
    "job.toml".into()
}

/// Whatever is left out stays as it is running.
#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    /// Gives the config and the job's shape.
    pub job_file: Option<JobFile>,
    /// A WebAssembly component, in Base64.
    pub component: Option<String>,
    /// The components of several stages, in Base64, by the stages' names. All switch in one commit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub components: BTreeMap<String, String>,
    /// The stage that `component` and `set` are for, if it is not the only one with a plugin. Other stages
    /// of a running job then stay as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    /// A JSON object, as text, to replace the whole config with. `set` applies after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
    /// Values to put into the config, each under a name or a dotted path. Null removes one.
    #[schema(value_type = Object)]
    #[serde(deserialize_with = "bounded")]
    pub set: Map<String, Value>,
    /// The version is the one that the job file calls for, so a restart of `mortise run` has nothing to deploy.
    pub as_in_job_file: bool,
    /// Switch to a new state version without waiting for the savepoint that is the way back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub force: bool,
    /// Then revisit the keys that wait, in each of the change's stages that can.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub revisit: bool,
    /// Refuse the change unless this runs: a version, or a deployment's number in the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<String>,
}

/// Small values take many times their length in memory, so the text is measured first.
fn bounded<'de, D: Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    let text = <&RawValue>::deserialize(from)?.get();
    if text.len() > MAX_FILE_BYTES {
        return Err(D::Error::custom("`set` is over the limit of 1MiB"));
    }
    serde_json::from_str(text).map_err(D::Error::custom)
}

fn too_large(max_bytes: usize) -> Problem {
    let max = HumanBytes(max_bytes as u64);
    let message = format!("the upload is over this server's limit of {max} for a component; send a smaller one");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// The only body that may be large.
impl FromRequest<Arc<dyn ApiBackend>> for Change {
    type Rejection = Problem;

    async fn from_request(request: Request, backend: &Arc<dyn ApiBackend>) -> Result<Self, Problem> {
        let max = backend.max_component_bytes();
        let body = to_bytes(request.into_body(), max.div_ceil(3) * 4 + 4 * MAX_FILE_BYTES).await;
        let body = body.map_err(|_| too_large(max))?;
        let read =
            move || serde_json::from_slice(&body).context("the body is not as /api/v1/openapi.json describes it");
        Ok(blocking(read).await?.0)
    }
}

impl Change {
    pub fn attach(&mut self, component: &[u8]) {
        self.component = Some(BASE64_STANDARD.encode(component));
    }

    pub fn attach_to(&mut self, stage: String, component: &[u8]) {
        self.components.insert(stage, BASE64_STANDARD.encode(component));
    }

    /// What a running job is to change to.
    pub(super) fn resolve(mut self, backend: &dyn ApiBackend, job: &HostedJob) -> Result<Proposal> {
        let live = job.live()?;
        let plan = self.job_file.as_ref().map(|file| backend.plan(job, file).map(Arc::new)).transpose()?;
        if let Some(Err(refusal)) = plan.as_ref().map(|plan| plan.check_deployable_over(live.plan())) {
            bail!("{refusal}{}", backend.manager().map_or("", |_| ", as `mortise deploy --restart` does"));
        }
        let (reshapes, target) =
            (plan.as_ref().is_some_and(|plan| live.is_reshaped_by(plan)), plan.as_ref().unwrap_or(live.plan()));
        let mut edits = self.take_edits(target, backend)?;
        let from_file =
            Vec::from_iter((0..target.stage_names().len()).filter(|at| self.stage.is_none() || edits.contains_key(at)));
        if reshapes || self.stage.is_none() && plan.is_some() {
            (0..target.stage_names().len()).for_each(|position| _ = edits.entry(position).or_default());
        } else if edits.is_empty() {
            edits.insert(target.find_plugin_stage(None)?, Edit::default());
        }
        let candidate = |(position, edit): (usize, Edit)| {
            let (stage, running) = (target.stage_alone(position), live.stage_like(target, position));
            let base = match running {
                Some(running) if plan.is_none() || !from_file.contains(&position) => running.running()?,
                Some(running) if edit.component.is_none() && (stage.plugin.is_some() || stage.runs_own_rule()) => {
                    Candidate::of(&stage, running.running()?.component)
                }
                _ => Candidate::of(&stage, None),
            };
            Ok((position, edit.apply_to(base)?))
        };
        let candidates = edits.into_iter().map(candidate).collect::<Result<_>>()?;
        Ok(Proposal { plan, candidates })
    }

    /// The version of every stage, for a job that starts from this plan.
    pub(super) fn first_versions(mut self, plan: &Plan, backend: &dyn ApiBackend) -> Result<Vec<Candidate>> {
        let mut edits = self.take_edits(plan, backend)?;
        let candidate = |position| {
            edits.remove(&position).unwrap_or_default().apply_to(Candidate::of(&plan.stage_alone(position), None))
        };
        (0..plan.stage_names().len()).map(candidate).collect()
    }

    fn take_edits(&mut self, plan: &Plan, backend: &dyn ApiBackend) -> Result<BTreeMap<usize, Edit>> {
        let (mut edits, max_bytes) = (BTreeMap::<_, Edit>::new(), backend.max_component_bytes());
        for (stage, text) in std::mem::take(&mut self.components) {
            edits.entry(plan.find_stage(Some(&stage))?).or_default().component = Some(decode(&text, max_bytes)?);
        }
        if self.stage.is_some() || self.component.is_some() || self.config.is_some() || !self.set.is_empty() {
            let edit = edits.entry(plan.find_plugin_stage(self.stage.as_deref())?).or_default();
            let uploaded = self.component.take().map(|text| decode(&text, max_bytes)).transpose()?;
            let (config, set) = (self.config.take(), std::mem::take(&mut self.set));
            *edit = Edit { component: uploaded.or(edit.component.take()), config, set };
        }
        Ok(edits)
    }
}

/// What a change says of one stage.
#[derive(Default)]
struct Edit {
    component: Option<Arc<[u8]>>,
    config: Option<String>,
    set: Map<String, Value>,
}

impl Edit {
    fn apply_to(self, mut base: Candidate) -> Result<Candidate> {
        if let Some(text) = self.config {
            ensure!(text.len() <= MAX_FILE_BYTES, "the config is over the limit of 1MiB");
            let config = amend(&text, Map::new()).context("the config must be a JSON object")?;
            let changes = config_changes(&base.config, &config);
            if !changes.is_empty() {
                base.config = config;
            }
            base.set.extend(changes.into_iter().map(|change| change.name));
        }
        let set = BTreeSet::from_iter(base.set.into_iter().chain(self.set.keys().cloned())).into_iter().collect();
        let config = if self.set.is_empty() { base.config } else { amend(&base.config, self.set)? };
        Ok(Candidate { component: self.component.or(base.component), config, set })
    }
}

fn decode(text: &str, max_bytes: usize) -> Result<Arc<[u8]>> {
    let bytes = BASE64_STANDARD.decode(text).context("`component` must be in Base64, with no line breaks")?;
    ensure!(bytes.len() <= max_bytes, too_large(max_bytes));
    Ok(bytes.into())
}

fn amend(config: &str, set: Map<String, Value>) -> Result<String> {
    const MAX_DEPTH: usize = 32;
    let mut config: Map<String, Value> = serde_json::from_str(config)?;
    for (path, value) in set {
        let mut names: Vec<_> = path.split('.').collect();
        ensure!(names.len() <= MAX_DEPTH && !names.contains(&""), "cannot set {path:?}; write a name or a dotted path");
        let (last, mut table) = (names.pop().unwrap_or_default(), &mut config);
        for name in names {
            let member = table.entry(name).or_insert_with(|| Map::new().into());
            table = member.as_object_mut().with_context(|| format!("cannot set {path:?}, as `{name}` is no table"))?;
        }
        if value.is_null() {
            table.shift_remove(last);
        } else {
            table.insert(last.to_owned(), value);
        }
    }
    let config = Value::from(config).to_string();
    ensure!(config.len() <= MAX_FILE_BYTES, "the config is over the limit of 1MiB");
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amended(config: &str, set: &str) -> Result<String> {
        amend(config, serde_json::from_str(set)?)
    }

    #[test]
    fn a_setting_replaces_adds_or_removes_and_leaves_the_order() {
        let config = r#"{"z":1,"gone":2,"a":{"b":3}}"#;
        let set = r#"{"z":"5m","gone":null,"a.c.d":true}"#;
        assert_eq!(amended(config, set).unwrap(), r#"{"z":"5m","a":{"b":3,"c":{"d":true}}}"#);
        assert!(amended(config, r#"{"z.y":1}"#).unwrap_err().to_string().contains("`z` is no table"));
        assert!(amended(config, r#"{"a..b":1}"#).is_err());
    }
}
