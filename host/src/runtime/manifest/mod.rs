//! The row that says what a job is, as far as its stored state depends on that.

mod arrange;
mod inputs;
mod selections;
mod shapes;
mod transition;

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

pub use shapes::{StoredShape, Superseded};
pub use transition::Consequences;

use crate::graph::{Graph, Role, Stage};
use crate::job::{Aggregate, Inheritance, Input, Join, Plan, ScriptIdentity, Selector};
use crate::join::RowDirectory;
use crate::model::wire::Damaged;
use crate::model::{Millis, ShardId};
use crate::shard::ShardProgress;
use crate::state::layout::{self, FORMAT_VERSION, RESHAPED_FORMAT_VERSION, STAGED_FORMAT_VERSION, Table};
use crate::state::{Changes, StageRows, Store, Totals};
use inputs::InputManifest;

/// The row directory of the stage that has no name, where that is a stage of its own.
const DIRECTORY: &str = ".directory";

/// What stored state depends on. Stored as JSON, so that any release can read its version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub shards: u16,
    /// By id.
    inputs: Vec<InputManifest>,
    join: Option<Join>,
    /// The savepoint that `--from-savepoint` loaded, so that the same command can restart the job.
    pub started_from: Option<String>,
    /// Keys and ids are made of decoded values. State that began before they were has those of the raw ones.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    decoded_keys: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    aggregate: Option<String>,
    /// The script that the job belongs to, if it has its name by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    script: Option<ScriptIdentity>,
    /// By name. With any, the format is 2 or more.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageManifest>,
    #[serde(flatten)]
    past: Past,
    /// The names of stages that were removed, whose rows are deleted wherever they are found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired_stages: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inheritances: Vec<Inheritance>,
}

/// A stage that has state of its own, unless it is the rule of a job without stages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageManifest {
    /// What its state is stored under.
    pub name: String,
    /// By id.
    inputs: Vec<InputManifest>,
    join: Option<Join>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    aggregate: Option<String>,
    /// The fields of the output that it writes by key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// Its name in the job file, if it is stored under none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(flatten)]
    past: Past,
}

/// What a rule's stored rows may still show of its earlier shapes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Past {
    /// Every lookup that it has had, by id.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    lookups: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    aggregate_ttl: Option<Millis>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    earlier_ttls: Vec<Option<Millis>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reselected: bool,
}

impl Past {
    fn of(plan: &Plan) -> Self {
        let lookups = plan.lookups.iter().map(|lookup| lookup.name.clone()).collect();
        Self { lookups, aggregate_ttl: plan.aggregate.as_ref().and_then(|own| own.ttl), ..Self::default() }
    }
}

impl StageManifest {
    fn of(graph: &Graph, stage: &Stage) -> Self {
        let (name, plan) = (stage.name.clone(), &stage.plan);
        match &stage.role {
            Role::Rule => Self {
                title: name.is_empty().then(|| graph.title(stage)),
                name,
                inputs: plan.inputs.iter().map(InputManifest::of).collect(),
                join: plan.join.clone(),
                aggregate: aggregate_of(plan),
                key: None,
                past: Past::of(plan),
            },
            Role::Directory => Self { name, ..Self::default() },
            Role::Materializer { output, .. } => {
                let key = Some(Selector::Fields(plan.output_keys[output].clone()).to_string());
                Self { name, key, ..Self::default() }
            }
        }
    }

    /// Whether the job file has it, as against implying it.
    pub fn is_rule(&self) -> bool {
        !self.name.contains('.')
    }

    fn title(&self) -> &str {
        self.title.as_deref().unwrap_or(&self.name)
    }
}

/// Whether a release before logical types were decoded could have read this input's keys in their encoded form.
fn may_carry_types(input: &Input) -> bool {
    input.format.is_change_stream() || input.schemas.is_some()
}

/// What the stored groups mean.
fn aggregate_of(plan: &Plan) -> Option<String> {
    let (Aggregate { signature, window, .. }, from) = (plan.aggregate.as_ref()?, &plan.select.as_ref()?.from[0]);
    let offset = plan.time_zone.to_fixed_offset().ok().map(|offset| offset.to_string());
    let zone = offset.or(plan.time_zone.iana_name().map(str::to_owned)).filter(|_| from.local_windows);
    let parts = [
        Some(format!("`{signature}`")),
        window.map(|window| format!("per {window}")),
        zone.map(|zone| format!("in the zone {zone}")),
        plan.inputs[0].format.is_change_stream().then(|| "over a change stream".to_owned()),
    ];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(" "))
}

impl Manifest {
    /// The job's graph on the `stored` state.
    pub fn graph(plan: &Arc<Plan>, stored: Option<&Self>) -> Graph {
        let mut plan = plan.clone();
        if stored.is_some_and(|stored| !stored.decoded_keys) {
            let Plan { inputs, stages, .. } = Arc::make_mut(&mut plan);
            let all = inputs.iter_mut().chain(stages.iter_mut().flat_map(|stage| &mut stage.inputs));
            all.filter(|input| may_carry_types(input)).for_each(|input| input.decoding.raw_keys = true);
        }
        // A row directory stays where it began: in the reader, or as a stage if that was in a cluster.
        let in_reader =
            |stored: &Self| stored.listed_by_reader(&plan).is_some() || !plan.cluster && !stored.has(DIRECTORY);
        Graph::new(&plan, stored.map_or(plan.cluster, |stored| !in_reader(stored)))
    }

    /// An input whose rows the reader's own directory has been listing.
    fn listed_by_reader(&self, plan: &Plan) -> Option<String> {
        let unnamed = self.rules().into_iter().find(|rule| rule.name.is_empty() && !self.has(DIRECTORY))?;
        let is_old = |input: &&Input| unnamed.inputs.iter().any(|old| old.is_live() && old.name == input.name);
        let first = plan.stage_alone(0);
        first.inputs.iter().filter(is_old).find(|input| RowDirectory::lists(&first, input)).map(|own| own.name.clone())
    }

    fn has(&self, stage: &str) -> bool {
        self.stages.iter().any(|own| own.name == stage)
    }

    fn past_of(&mut self, stage: &str) -> &mut Past {
        self.stages.iter_mut().find(|own| own.name == stage).map_or(&mut self.past, |own| &mut own.past)
    }

    fn has_stages(&self) -> bool {
        self.stages.iter().any(StageManifest::is_rule)
    }

    /// The stages of the job file. A job that has none is shown as one that reads each of its inputs.
    fn rules(&self) -> Vec<StageManifest> {
        if self.has_stages() {
            return self.stages.iter().filter(|stage| stage.is_rule()).cloned().collect();
        }
        let inputs = self.inputs.iter().enumerate().map(|(id, input)| input.read_by_stage(id)).collect();
        let (join, aggregate, past) = (self.join.clone(), self.aggregate.clone(), self.past.clone());
        vec![StageManifest { inputs, join, aggregate, past, ..StageManifest::default() }]
    }

    /// What the stage of this name in the job file is stored under.
    pub fn stored_name<'a>(&'a self, stage: &'a str) -> Option<&'a str> {
        let own = self.stages.iter().find(|own| own.is_rule() && own.title() == stage);
        own.map(|own| own.name.as_str()).or(stage.is_empty().then_some(""))
    }

    /// The job as if its state began now, but for what it takes from the `stored` manifest whatever its shape.
    pub fn of(plan: &Plan, stored: Option<&Self>) -> Self {
        let graph = Self::graph(&Arc::new(plan.clone()), stored);
        let listed = graph.stages.iter().filter(|stage| !stage.name.is_empty() || !plan.stages.is_empty());
        let mut stages: Vec<_> = listed.map(|stage| StageManifest::of(&graph, stage)).collect();
        stages.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            format: if stages.is_empty() && plan.aggregate.is_none() { FORMAT_VERSION } else { STAGED_FORMAT_VERSION },
            shards: plan.shards,
            inputs: plan.inputs.iter().map(InputManifest::of).collect(),
            join: plan.join.clone(),
            aggregate: aggregate_of(plan),
            script: plan.script.clone().or_else(|| stored?.script.clone()),
            started_from: stored.and_then(|stored| stored.started_from.clone()),
            decoded_keys: stored.map_or(plan.inputs.iter().any(may_carry_types), |stored| stored.decoded_keys),
            stages,
            past: Past::of(plan),
            retired_stages: Vec::new(),
            inheritances: Vec::new(),
        }
    }

    /// All that the store holds.
    pub fn totals(&self, store: &Arc<dyn Store>) -> Result<Totals> {
        let mut all = Totals::default();
        for (name, is_rule) in self.stored_stages() {
            all.add_stage(
                &stage_totals(&*StageRows(name).within(store, self.shards), ShardId::all(self.shards))?,
                is_rule,
            );
        }
        Ok(all)
    }

    /// Each name under which rows are stored, and whether that stage is one of the job file's.
    pub fn stored_stages(&self) -> impl Iterator<Item = (&str, bool)> {
        let listed = self.stages.iter().map(|stage| (&*stage.name, stage.is_rule()));
        listed.chain((!self.has_stages()).then_some(("", true)))
    }

    pub fn key() -> [u8; 3] {
        layout::table_prefix(ShardId::CONTROL, Table::Manifest)
    }

    pub fn load(store: &dyn Store) -> Result<Option<Self>> {
        store.get(&Self::key())?.map(|row| Self::decode(&row)).transpose()
    }

    pub fn decode(row: &[u8]) -> Result<Self> {
        let row: serde_json::Value = serde_json::from_slice(row).map_err(|_| Damaged)?;
        let format = &row["format"];
        ensure!(
            (FORMAT_VERSION..=RESHAPED_FORMAT_VERSION).any(|known| *format == known),
            "the stored state has format {format}, and this release reads up to format {RESHAPED_FORMAT_VERSION}; \
             use a later release"
        );
        Ok(serde_json::from_value(row).map_err(|_| Damaged)?)
    }

    pub fn save(&self, changes: &mut Changes) {
        changes.put(&Self::key(), &serde_json::to_vec(self).expect("plain data always serialises"));
    }
}

/// What these shards of one stage hold.
pub fn stage_totals(store: &dyn Store, shards: impl Iterator<Item = ShardId>) -> Result<Totals> {
    let mut totals = Totals::default();
    for shard in shards {
        totals.add(&ShardProgress::load(store, shard)?.totals);
    }
    Ok(totals)
}
