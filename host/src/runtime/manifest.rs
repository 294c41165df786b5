//! The row that says what a job is, as far as its stored state depends on that.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::graph::{Graph, Role, Stage};
use crate::job::{Aggregate, Format, Input, Join, Origin, Plan, ScriptIdentity, Selector};
use crate::join::RowDirectory;
use crate::model::ShardId;
use crate::model::wire::Damaged;
use crate::shard::ShardProgress;
use crate::state::layout::{self, FORMAT_VERSION, STAGED_FORMAT_VERSION, Table};
use crate::state::{Changes, StageRows, Store, Totals};

/// What stored state depends on. Stored as JSON, so that any release can read its version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub shards: u16,
    pub inputs: Vec<InputManifest>,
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
    /// By name. With any, the format is 2.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageManifest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputManifest {
    pub name: String,
    /// Absent for a file, which is known by its content and may move.
    pub topic: Option<String>,
    key: String,
    id: Option<String>,
    raw: bool,
    /// For an input of a stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    /// Of a link that retracts, since a row must be withdrawn wherever it once went.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter: Option<String>,
}

/// A stage that has state of its own, besides the one without a name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageManifest {
    pub name: String,
    inputs: Vec<InputManifest>,
    join: Option<Join>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    aggregate: Option<String>,
    /// The fields of the output that it writes by key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

impl StageManifest {
    fn of(stage: &Stage) -> Self {
        let (name, plan) = (stage.name.clone(), &stage.plan);
        match &stage.role {
            Role::Rule => Self {
                name,
                inputs: plan.inputs.iter().map(InputManifest::of).collect(),
                join: plan.join.clone(),
                aggregate: aggregate_of(plan),
                key: None,
            },
            Role::Directory => Self { name, inputs: Vec::new(), join: None, aggregate: None, key: None },
            Role::Materializer { output, .. } => {
                let key = Some(Selector::Fields(plan.output_keys[output].clone()).to_string());
                Self { name, inputs: Vec::new(), join: None, aggregate: None, key }
            }
        }
    }

    /// Whether the job file has it, as against implying it.
    pub fn is_rule(&self) -> bool {
        !self.name.contains('.')
    }

    fn difference(&self, new: Option<&Self>) -> Option<String> {
        let name = &self.name;
        let output = name.trim_start_matches('.').trim_end_matches(".key");
        match (new, &self.key) {
            (None, Some(key)) => Some(format!("output `{output}` was keyed by `{key}` and now has no key")),
            (Some(Self { key: Some(new), .. }), Some(old)) if old != new => {
                Some(format!("output `{output}` was keyed by `{old}` and now by `{new}`"))
            }
            (None, None) => Some(format!("it had a stage `{name}`, which is gone")),
            (Some(new), _) => {
                let difference = rule_difference(
                    (&self.inputs, &self.join, &self.aggregate),
                    (&new.inputs, &new.join, &new.aggregate),
                )?;
                Some(format!("in stage `{name}`, {difference}"))
            }
        }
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

type RuleManifest<'a> = (&'a Vec<InputManifest>, &'a Option<Join>, &'a Option<String>);

fn rule_difference(
    (inputs, join, aggregate): RuleManifest<'_>,
    (new_inputs, new_join, new_aggregate): RuleManifest<'_>,
) -> Option<String> {
    let names = |of: &[InputManifest]| of.iter().map(|input| input.name.as_str()).collect::<Vec<_>>().join(", ");
    if names(inputs) != names(new_inputs) {
        Some(format!("the inputs were `{}` and are now `{}`", names(inputs), names(new_inputs)))
    } else if join != new_join {
        let [old, new] = [join, new_join].map(|own| own.as_ref().map_or("absent".to_owned(), Join::to_string));
        Some(format!("`[join]` was {old} and is now {new}"))
    } else if aggregate != new_aggregate {
        let [old, new] = [aggregate, new_aggregate].map(|own| own.as_deref().unwrap_or("none"));
        Some(format!("the aggregates were {old} and are now {new}"))
    } else {
        inputs.iter().zip(new_inputs).find_map(|(old, new)| old.difference(new))
    }
}

impl InputManifest {
    fn of(input: &Input) -> Self {
        let topic = if let Origin::Topic(topic) = &input.origin { Some(topic.topics.to_string()) } else { None };
        let (key, id) = (input.key.to_string(), input.id.as_ref().map(Selector::to_string));
        let (from, filter) = match &input.origin {
            Origin::Source(id, _) => (Some(format!("input {}", id.0 + 1)), None),
            Origin::Link(link) => {
                let filter = input.expressions.iter().find_map(|own| own.filter_text.clone());
                (Some(format!("{}.{}", link.stage, link.output)), filter.filter(|_| link.retracts))
            }
            _ => (None, None),
        };
        Self { name: input.name.clone(), topic, key, id, raw: input.format == Format::Raw, from, filter }
    }

    fn difference(&self, new: &Self) -> Option<String> {
        let or = |value: &Option<String>, absent: &str| value.clone().unwrap_or_else(|| absent.to_owned());
        let format = |raw| if raw { "raw" } else { "not raw" }.to_owned();
        let options = [
            ("topic", or(&self.topic, "a file"), or(&new.topic, "a file")),
            ("key", self.key.clone(), new.key.clone()),
            ("id", or(&self.id, "none"), or(&new.id, "none")),
            ("from", or(&self.from, "none"), or(&new.from, "none")),
            ("where", or(&self.filter, "none"), or(&new.filter, "none")),
            ("format", format(self.raw), format(new.raw)),
        ];
        let (option, old, new) = options.into_iter().find(|(_, old, new)| old != new)?;
        Some(format!("`{option}` of input `{}` was `{old}` and is now `{new}`", self.name))
    }
}

impl Manifest {
    /// The job's graph on the `stored` state. A job without stages keeps its row directory where it began:
    /// in the reader, or as a stage if that was in a cluster.
    pub fn graph(plan: &Arc<Plan>, stored: Option<&Self>) -> Graph {
        let has_directory = |stored: &Self| stored.stages.iter().any(|stage| stage.name == ".directory");
        let mut plan = plan.clone();
        if stored.is_some_and(|stored| !stored.decoded_keys) {
            let Plan { inputs, stages, .. } = Arc::make_mut(&mut plan);
            let all = inputs.iter_mut().chain(stages.iter_mut().flat_map(|stage| &mut stage.inputs));
            all.filter(|input| may_carry_types(input)).for_each(|input| input.decoding.raw_keys = true);
        }
        Graph::new(&plan, !plan.stages.is_empty() || stored.map_or(plan.cluster, has_directory))
    }

    /// What the job's manifest is from now on, where it was `stored`.
    pub fn of(plan: &Plan, stored: Option<&Self>) -> Self {
        let graph = Self::graph(&Arc::new(plan.clone()), stored);
        let mut stages: Vec<_> =
            graph.stages.iter().filter(|stage| !stage.name.is_empty()).map(StageManifest::of).collect();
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
        }
    }

    /// Checks the job against the store, and gives the manifest's row if that is new or has changed.
    pub fn update(plan: &Plan, store: &dyn Store) -> Result<Changes> {
        let (stored, mut changes) = (Self::load(store)?, Changes::default());
        stored.as_ref().map(|stored| stored.admit(plan)).transpose()?;
        let new = Self::of(plan, stored.as_ref());
        if stored.as_ref() != Some(&new) {
            new.save(&mut changes);
        }
        Ok(changes)
    }

    /// All that the store holds.
    pub fn totals(&self, store: &Arc<dyn Store>) -> Result<Totals> {
        let mut all = Totals::default();
        for (name, is_rule) in
            [("", true)].into_iter().chain(self.stages.iter().map(|stage| (&*stage.name, stage.is_rule())))
        {
            all.add_stage(
                &stage_totals(&*StageRows(name).within(store, self.shards), ShardId::all(self.shards))?,
                is_rule,
            );
        }
        Ok(all)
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
            *format == FORMAT_VERSION || *format == STAGED_FORMAT_VERSION,
            "the stored state has format {format}, and this release reads up to format {STAGED_FORMAT_VERSION}; \
             use a later release"
        );
        Ok(serde_json::from_value(row).map_err(|_| Damaged)?)
    }

    pub fn save(&self, changes: &mut Changes) {
        changes.put(&Self::key(), &serde_json::to_vec(self).expect("plain data always serialises"));
    }

    /// Refuses a job that the state stored under this manifest does not fit.
    pub fn admit(&self, plan: &Plan) -> Result<()> {
        if let Some(clash) =
            plan.script.as_ref().zip(self.script.as_ref()).and_then(|(new, old)| new.clash(old, &plan.name))
        {
            bail!(clash);
        }
        let keeps_directory_in_reader = !self.stages.iter().any(|stage| stage.name == ".directory");
        let moving = plan.inputs.iter().find(|input| plan.stages.is_empty() && RowDirectory::lists(plan, input));
        if let Some(input) = moving.filter(|_| plan.cluster && keeps_directory_in_reader) {
            bail!(
                "the job's state was begun without `cluster`, where one process tracks which key each row of `{}` is \
                 under. Remove `cluster`, or start afresh with `mortise reset`",
                input.name
            );
        }
        let Some(difference) = self.difference(&Self::of(plan, Some(self))) else { return Ok(()) };
        let other_script = match plan.script.is_some() && self.script.is_none() {
            true => ". If that state is another script's, give this one its own job with SET 'pipeline.name' = 'NAME'",
            false => "",
        };
        bail!(
            "the job does not fit its stored state: {difference}. Change it back, or start afresh with `mortise reset`{other_script}"
        )
    }

    /// A keyed output may be added, since its stage learns each row at that row's next change.
    fn difference(&self, new: &Self) -> Option<String> {
        let namesake =
            |among: &'_ Self, of: &StageManifest| among.stages.iter().position(|stage| stage.name == of.name);
        let added = new.stages.iter().find(|stage| stage.key.is_none() && namesake(self, stage).is_none());
        if let Some(added) = added {
            return Some(format!("it had no stage `{}`", added.name));
        }
        let of_stage = |old: &StageManifest| old.difference(namesake(new, old).map(|at| &new.stages[at]));
        let shards = (self.shards != new.shards).then(|| {
            format!("`shards` was {} and is now {} (only a savepoint can change it)", self.shards, new.shards)
        });
        rule_difference((&self.inputs, &self.join, &self.aggregate), (&new.inputs, &new.join, &new.aggregate))
            .or(shards)
            .or_else(|| self.stages.iter().find_map(of_stage))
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
