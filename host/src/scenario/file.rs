//! Reads a scenario file, and the job that it is about.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use serde_json::value::RawValue;

use super::given::Given;
use super::outcome::Outcome;
use super::values::{content, each, json, members, timer};
use crate::job::{self, Context, Document, Plan, Section, Setting, Trust};
use crate::model::{Header, InputId, LookupResult, Millis, Timestamp};
use crate::sql;
use crate::state::inspect::readable;

const MAX_STEPS: usize = 10_000;
const ACTIONS: [&str; 9] = ["record", "records", "tombstone", "watermark", "clock", "wait", "deploy", "revisit", "end"];
const DETAILS: [&str; 6] = ["input", "key", "at", "headers", "lookups", "lookup-errors"];
pub(super) const EXPECTATIONS: [&str; 4] = ["out", "fails", "state", "timers"];

pub struct Scenario {
    pub(super) file: PathBuf,
    pub(super) text: String,
    /// The job, or one of its stages, as one shard, with the scenario's config.
    pub plan: Arc<Plan>,
    pub(super) full_rows: bool,
    pub(super) given: Given,
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    pub line: usize,
    pub action: Action,
    pub expected: Outcome,
}

pub(super) enum Action {
    Send(Messages),
    Watermark(Timestamp),
    Clock(Timestamp),
    Wait(Millis),
    Deploy(Swap),
    /// Of the keys with this prefix.
    Revisit(String),
}

/// The version that a step changes to.
pub(super) struct Swap {
    /// Without one, the component stays.
    pub plugin: Option<PathBuf>,
    pub config: String,
}

pub(super) struct Messages {
    pub input: InputId,
    /// None for a tombstone.
    pub payloads: Vec<Option<String>>,
    pub key: Option<String>,
    pub at: Option<Timestamp>,
    pub headers: Vec<Header>,
    pub lookups: Vec<(u16, LookupResult)>,
}

impl Scenario {
    /// Unless the file names another, its job is `script`, or else the one beside its folder.
    pub fn load(file: &Path, script: Option<&Path>) -> Result<Self> {
        let (text, context) = (job::read_text(file)?, Context { file: file.to_owned(), trust: Trust::Operator });
        let document = Document::parse(&text, &context)?.about("the scenario");
        let root = document.root().allow(&["job", "stage", "config", "full-rows", "given", "step"])?;
        let job = sql::load_job_as(&job_file(root, file, script)?, Trust::Offline)?;
        let position = match root.get("stage") {
            Some(stage) => stage.blame(job.find_stage(Some(stage.text()?)))?,
            None => job
                .find_plugin_stage(None)
                .or_else(|_| root.require("stage", &format!("{:?}", job.stage_names()[0])).map(|_| 0))?,
        };
        let mut plan = Plan { shards: 1, ..job.stage_alone(position) };
        if let Some(config) = root.get("config") {
            let plugin = plan.plugin.get_or_insert_with(|| job::PluginSpec { path: None, config: "{}".into() });
            plugin.config = amended(&plugin.config, config)?;
        }
        let mut config = plan.plugin.as_ref().map_or("{}", |plugin| &plugin.config).to_owned();
        let given = root.read("given", |given| Given::read(given.section()?, job.stage_names()[position]))?;
        let (mut steps, mut ended, mut counted) = (Vec::new(), false, (0, 1));
        for section in root.list("step", MAX_STEPS)? {
            if ended {
                return Err(section.error("no step can follow `end`"));
            }
            counted = (section.at, counted.1 + text[counted.0..section.at].matches('\n').count());
            let step = read_step(section, counted.1, &plan, &mut config)?;
            ended = matches!(step.action, Action::Watermark(Timestamp::MAX));
            steps.push(step);
        }
        ensure!(!steps.is_empty(), root.error("the scenario has no steps; write [[step]] above each"));
        let full_rows = root.flag("full-rows")?;
        drop(document);
        Ok(Self {
            file: file.to_owned(),
            text,
            plan: Arc::new(plan),
            full_rows,
            given: given.unwrap_or_default(),
            steps,
        })
    }

    /// The components or projects that its steps deploy.
    pub fn later_plugins(&self) -> impl Iterator<Item = &Path> {
        self.steps
            .iter()
            .filter_map(|step| if let Action::Deploy(swap) = &step.action { swap.plugin.as_deref() } else { None })
    }
}

fn job_file(root: Section<'_>, file: &Path, script: Option<&Path>) -> Result<PathBuf> {
    if let Some(named) = root.read("job", Setting::path)?.or(script.map(Path::to_owned)) {
        return Ok(named);
    }
    // Not through `..`, which leads elsewhere if the folder is a link.
    let usual = std::path::absolute(file)?.ancestors().nth(2).and_then(job::in_folder);
    usual.with_context(|| {
        format!("{} has no job.toml beside its folder; name its job, as in job = \"job.toml\"", file.display())
    })
}

fn amended(config: &str, changes: Setting<'_>) -> Result<String> {
    let mut all: BTreeMap<String, Box<RawValue>> = serde_json::from_str(config)?;
    all.extend(members::<_, Vec<_>>(changes, |member| Ok(RawValue::from_string(json(member)?)?))?);
    Ok(serde_json::to_string(&all)?)
}

/// `config` is the one that runs before the step, and then the one after it.
fn read_step(step: Section<'_>, line: usize, plan: &Plan, config: &mut String) -> Result<Step> {
    let given = step.allow(&[&ACTIONS[..], &DETAILS, &EXPECTATIONS].concat())?.one_of(&ACTIONS)?;
    let send = |payloads| read_messages(step, payloads, plan).map(Action::Send);
    let action = match given.name {
        "record" => send(vec![Some(content(given)?)])?,
        "records" => send(each(given, |record| content(record).map(Some))?)?,
        "watermark" => Action::Watermark(given.time()?),
        "clock" => Action::Clock(given.time()?),
        "wait" => Action::Wait(given.duration()?),
        "deploy" => {
            let swap = given.section()?.allow(&["plugin", "config"])?;
            if let Some(changes) = swap.get("config") {
                *config = amended(config, changes)?;
            }
            Action::Deploy(Swap { plugin: swap.read("plugin", Setting::path)?, config: config.clone() })
        }
        "revisit" if given.value.is_str() => Action::Revisit(given.text()?.to_owned()),
        "revisit" if !given.flag()? => return Err(given.error("is true, or the text that the keys start with")),
        _ if !given.flag()? => return Err(given.error("can only be true")),
        "revisit" => Action::Revisit(String::new()),
        "tombstone" => send(vec![None])?,
        _ => Action::Watermark(Timestamp::MAX),
    };
    if !matches!(action, Action::Send(_)) {
        step.refuse(&DETAILS, "belongs to a step with a record")?;
    }
    Ok(Step { line, action, expected: read_expectations(step)? })
}

fn read_messages(step: Section<'_>, payloads: Vec<Option<String>>, plan: &Plan) -> Result<Messages> {
    let inputs: Vec<_> = plan.inputs_by_id().map(|(id, input)| (input.name.as_str(), id)).collect();
    let input = match inputs[..] {
        [(_, only)] if step.get("input").is_none() => only,
        _ => step.require("input", &format!("{:?}", inputs[0].0))?.choice(&inputs)?,
    };
    let mut lookups = Vec::new();
    for table in ["lookups", "lookup-errors"].into_iter().filter_map(|name| step.get(name)) {
        let own: Vec<_> = (0..).zip(&plan.lookups).filter(|(_, lookup)| lookup.input == input).collect();
        let section = table.section()?.allow(&Vec::from_iter(own.iter().map(|(_, lookup)| lookup.name.as_str())))?;
        for (id, result) in own.iter().filter_map(|(id, lookup)| Some((*id, section.get(&lookup.name)?))) {
            let text = content(result)?;
            lookups.push((id, if table.name == "lookups" { Ok(Some(as_json(&text).into())) } else { Err(text) }));
        }
    }
    let headers = step.read("headers", |headers| members(headers, |value| Ok(Some(content(value)?.into_bytes()))))?;
    let (key, at) = (step.read("key", content)?, step.read("at", Setting::time)?);
    Ok(Messages { input, payloads, key, at, headers: headers.unwrap_or_default(), lookups })
}

fn as_json(text: &str) -> String {
    readable(text.as_bytes()).get().to_owned()
}

fn read_expectations(step: Section<'_>) -> Result<Outcome> {
    fn value(setting: Setting<'_>) -> Result<String> {
        Ok(as_json(&content(setting)?))
    }
    Ok(Outcome {
        out: step.read("out", |out| members(out, |rows| each(rows, value)))?.unwrap_or_default(),
        fails: step.read("fails", |fails| each(fails, |cause| Ok(cause.text()?.to_owned())))?.unwrap_or_default(),
        state: step.read("state", |state| members(state, |key| members(key, value)))?,
        timers: step.read("timers", |timers| members(timers, |key| each(key, timer)))?,
        ..Outcome::default()
    })
}
