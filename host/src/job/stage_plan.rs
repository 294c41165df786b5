//! Each stage as a job of its own, which is all that its shards and its rule know of.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::{FieldPath, JoinKind, JoinType, Origin, Plan, Serialization, StageSpec, suggest};
use crate::model::MAIN;

impl Plan {
    /// In the order of the job file. A job without stages has one, whose name is empty.
    pub fn stage_names(&self) -> Vec<&str> {
        if self.stages.is_empty() { vec![""] } else { self.stages.iter().map(|stage| stage.name.as_str()).collect() }
    }

    /// The position of the stage that a user names. No name is needed where there is no choice.
    pub fn find_stage(&self, name: Option<&str>) -> Result<usize> {
        let names = self.stage_names();
        match name {
            None if names.len() == 1 => Ok(0),
            None => bail!("the job has several stages; name one of `{}` (--stage)", names.join("`, `")),
            Some(name) => match names.iter().position(|known| *known == name) {
                Some(position) => Ok(position),
                None if self.stages.is_empty() => bail!("the job has no stage {name:?}, nor any other; leave it out"),
                None => bail!("the job has no stage {name:?}; {}", suggest(name, &names)),
            },
        }
    }

    /// As [`Self::find_stage`], for what concerns plugins: a job's only stage with a plugin needs no name.
    pub fn find_plugin_stage(&self, name: Option<&str>) -> Result<usize> {
        let mut with_plugin = (0..).zip(&self.stages).filter(|(_, stage)| stage.plugin.is_some());
        match (name, with_plugin.next(), with_plugin.next()) {
            (None, Some((only, _)), None) => Ok(only),
            _ => self.find_stage(name),
        }
    }

    /// The stage at this position, as if no other read its rows.
    pub fn stage_alone(&self, position: usize) -> Self {
        self.stages.get(position).map_or_else(|| self.clone(), |stage| self.of_stage(stage))
    }

    pub(super) fn of_stage(&self, stage: &StageSpec) -> Self {
        let StageSpec { delivery, inputs, plugin, join, select, aggregate, lookups, row_time, arrangement, .. } =
            stage.clone();
        let (stages, outputs, output_keys, output_formats) = Default::default();
        Self {
            delivery,
            inputs,
            plugin,
            join,
            select,
            aggregate,
            lookups,
            row_time,
            arrangement,
            stages,
            outputs,
            output_keys,
            output_formats,
            ..self.clone()
        }
    }

    /// The stage at this position, as it runs within the job. Outputs have the stage's own names.
    pub fn stage(&self, position: usize) -> Self {
        let (mut stage, name) = (self.stage_alone(position), self.stage_names()[position]);
        stage.outputs = self.outputs_of(position, &self.outputs);
        stage.output_keys = self.outputs_of(position, &self.output_keys);
        stage.output_formats = self.outputs_of(position, &self.output_formats);
        let links = self.stages.iter().flat_map(|later| &later.inputs).filter_map(|input| match &input.origin {
            Origin::Link(link) if link.stage == name => Some(link.output.clone()),
            _ => None,
        });
        stage.linked_outputs = links.collect();
        if stage.retracts() {
            // Rows keep their identities until the stage that writes each key.
            if let Some(select) = stage.select.as_mut().filter(|select| !select.key.is_empty()) {
                let fields: Vec<FieldPath> =
                    select.key.drain(..).map(|at| vec![select.columns[at].0.clone()]).collect();
                if stage.publishes(MAIN) {
                    stage.output_keys.entry(MAIN.to_owned()).or_insert(fields);
                }
            }
            // A before-image is a row that was withdrawn by its value.
            let with_images = stage.output_formats.iter().filter(|(_, format)| format.value == Serialization::Debezium);
            stage.linked_outputs.extend(stage.output_keys.keys().chain(with_images.map(|(name, _)| name)).cloned());
        }
        stage
    }

    /// One name for the versions of all stages.
    pub fn version_of(&self, versions: &[String]) -> String {
        let named = self.stages.iter().zip(versions).filter(|(_, version)| !version.is_empty());
        match versions {
            [only] => only.clone(),
            _ => Vec::from_iter(named.map(|(stage, version)| format!("{}={version}", stage.name))).join(","),
        }
    }

    /// What an output of a stage is called in the job. The last stage's keep their names.
    pub fn output_name(&self, position: usize, output: &str) -> String {
        match self.stages.get(position).filter(|_| position + 1 < self.stages.len()) {
            Some(stage) if output != crate::model::LATE => format!("{}.{output}", stage.name),
            _ => output.to_owned(),
        }
    }

    fn outputs_of<T: Clone>(&self, position: usize, by_output: &BTreeMap<String, T>) -> BTreeMap<String, T> {
        let own = by_output.iter().filter_map(|(name, value)| {
            let own_name = name.rsplit('.').next()?;
            (self.output_name(position, own_name) == *name).then(|| (own_name.to_owned(), value.clone()))
        });
        own.collect()
    }

    /// Whether this stage's output leaves the job. One that later stages read does so only if `[[output]]` names it.
    pub fn publishes(&self, output: &str) -> bool {
        let is_linked = self.linked_outputs.iter().any(|linked| linked == output);
        !is_linked
            || self.outputs.contains_key(output)
            || self.output_keys.contains_key(output)
            || self.output_formats.contains_key(output)
    }

    /// Whether the stage's state has all that its rows were made from.
    pub fn keeps_rows(&self) -> bool {
        let changes = self.inputs.iter().any(|input| input.format.is_change_stream() || input.id.is_some());
        match self.join.as_ref().map(|join| join.kind) {
            Some(JoinKind::Regular { .. }) => changes || self.listed_inputs().len() > 2,
            Some(kind) => matches!(kind, JoinKind::Latest { .. }),
            None => self.aggregate.as_ref().is_some_and(|own| own.window.is_none()),
        }
    }

    /// An outer join of events retracts its outer rows, and keeps no note of its matches.
    pub fn forgets_its_matches(&self) -> bool {
        self.join.is_some() && self.retracts() && !self.keeps_rows()
    }

    /// Whether a key's rows stay in the outputs when the key is deleted. A rule's rows are its own affair.
    pub fn leaves_deleted_rows(&self) -> bool {
        !self.runs_own_rule() && (!self.retracts() || self.arrangement.is_reselected)
    }

    /// Whether this is a join or a `[select]` that withdraws rows.
    pub fn retracts(&self) -> bool {
        if self.join.is_none() && self.select.is_some() {
            let revises = self.aggregate.as_ref().is_some_and(|own| own.window.is_none() && !own.is_settled_at_once());
            return revises || self.inputs.iter().any(|input| input.format.is_change_stream());
        }
        let changes = self.inputs.iter().any(|input| input.format.is_change_stream() || input.id.is_some());
        self.join.as_ref().is_some_and(|join| match join.kind {
            JoinKind::Regular { .. } => changes || !matches!(join.sides, JoinType::Inner | JoinType::Semi),
            JoinKind::Latest { .. } => true,
            JoinKind::Interval { .. } | JoinKind::Window { .. } | JoinKind::Temporal => false,
        })
    }
}
