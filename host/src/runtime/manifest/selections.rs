//! What each stage's `[select]` makes of its rows. Keys, groups and the rows that later stages hold were made by it,
//! so not every change of it is free.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Consequences, Manifest};
use crate::expression::Type;
use crate::job::{Input, Origin, Plan, SelectInput, Selector};

/// By the names that the stages are stored under.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Selections(BTreeMap<String, Selection>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Selection {
    /// All of it, as written.
    text: String,
    columns: BTreeMap<String, String>,
    /// The kinds of the values that it groups by.
    by: Vec<String>,
    /// How it tells its rows apart, if it retracts them and is neither a join nor an aggregate.
    rows_known_by: Option<String>,
    inputs: BTreeMap<String, Reading>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Reading {
    /// Of the declared columns.
    kinds: BTreeMap<String, String>,
    computed_key: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keep: Option<Vec<String>>,
}

const NUMBERS: [&str; 2] = ["INT", "DECIMAL"];

/// Types of one kind read the same JSON, and write the same keys.
fn kind_of(ty: &Type) -> String {
    match ty {
        Type::Integer { .. } => NUMBERS[0].to_owned(),
        Type::Decimal { .. } => NUMBERS[1].to_owned(),
        other => other.to_string(),
    }
}

impl Reading {
    fn of(input: &Input, selected: Option<&SelectInput>) -> Self {
        let declared = input.expressions.iter().map(|own| &own.row).chain(selected).flat_map(|row| &row.columns);
        Self {
            kinds: declared.map(|(name, ty)| (name.clone(), kind_of(ty))).collect(),
            computed_key: input.expressions.iter().flat_map(|own| &own.key).map(|part| kind_of(&part.ty)).collect(),
            keep: input.keep.clone(),
        }
    }

    /// What this keeps and `old` dropped, in words.
    fn newly_kept(&self, old: &Self) -> Option<String> {
        let old = old.keep.as_ref()?;
        let Some(keep) = &self.keep else { return Some(format!("all fields but `{}`", old.join("`, `"))) };
        let added = Vec::from_iter(keep.iter().filter(|name| !old.contains(name)).map(String::as_str));
        (!added.is_empty()).then(|| format!("`{}`", added.join("`, `")))
    }

    /// Numbers in a key are written in one way, and all else as it is spelled.
    fn respells(&self, field: &str) -> bool {
        self.kinds.get(field).is_some_and(|kind| NUMBERS.contains(&&**kind))
    }
}

impl Selection {
    fn of(job: &Plan, position: usize) -> Self {
        let (stage, (text, columns)) = (job.stage_alone(position), job.definition.select_of(position));
        let reading = |(at, input): (usize, &Input)| {
            (input.name.clone(), Reading::of(input, stage.select.as_ref().and_then(|select| select.from.get(at))))
        };
        let projection =
            stage.select.as_ref().filter(|_| stage.join.is_none() && stage.aggregate.is_none() && stage.retracts());
        Self {
            text,
            columns,
            by: stage.aggregate.iter().flat_map(|own| &own.grouping.by).map(|part| kind_of(&part.ty)).collect(),
            rows_known_by: projection.map(|select| if select.unnest.is_some() { "item" } else { "record" }.to_owned()),
            inputs: stage.inputs.iter().enumerate().map(reading).collect(),
        }
    }

    /// Fails with what differs. Gives what is lost.
    fn follow(&self, old: &Self, stage: &Plan) -> Result<Vec<String>, String> {
        if self.by != old.by {
            return Err(format!("`by` was of type {} and is now {}", old.by.join(", "), self.by.join(", ")));
        } else if self.rows_known_by != old.rows_known_by {
            return Err("`[select]` has gained or lost its `unnest` or its change streams, so it could not retract the rows that stand".into());
        }
        let mut losses = Vec::new();
        for input in &stage.inputs {
            let (name, new) = (&input.name, &self.inputs[&input.name]);
            let Some(old) = old.inputs.get(name) else { continue };
            let retyped =
                new.kinds.iter().find(|(column, kind)| old.kinds.get(*column).is_some_and(|old| old != *kind));
            if new.computed_key != old.computed_key {
                return Err(format!("the key of input `{name}` has another type"));
            } else if let Some((column, kind)) =
                retyped.filter(|_| matches!(&input.origin, Origin::Link(link) if link.retracts))
            {
                return Err(format!(
                    "column `{column}` of input `{name}` was {} and is now {kind}, so earlier rows could not be retracted \
                     (a column of another name can have any type)",
                    old.kinds[column]
                ));
            }
            if let Some(fields) = new.newly_kept(old).filter(|_| stage.join.is_some()) {
                losses.push(format!("{fields} in the rows of `{name}` that the join holds, which were stored without"));
            }
            let Selector::Fields(fields) = &input.key else { continue };
            if fields.iter().any(|path| new.respells(&path[0]) != old.respells(&path[0])) && stage.join.is_some() {
                losses.push(format!(
                    "matches with rows of `{name}` whose keys were not plain numbers, such as 007 or 1.50, as the key has another type"
                ));
            }
        }
        Ok(losses)
    }
}

impl Selections {
    pub fn of(plan: &Plan, manifest: &Manifest) -> Self {
        let named = plan.stage_names().into_iter().enumerate();
        Self(
            named
                .filter_map(|(at, name)| Some((manifest.stored_name(name)?.to_owned(), Selection::of(plan, at))))
                .collect(),
        )
    }

    /// Checks the `plan`, as written, that is to follow these. Fails with what differs.
    pub fn follow(&self, plan: &Plan, manifest: &mut Manifest, consequences: &mut Consequences) -> Result<(), String> {
        let (all, names) = (Self::of(plan, manifest), plan.stage_names());
        let stored = Vec::from_iter(names.iter().map(|name| manifest.stored_name(name).unwrap_or_default().to_owned()));
        let both = |position: usize| self.0.get(&stored[position]).zip(all.0.get(&stored[position]));
        for (position, name) in names.iter().enumerate() {
            let (Some((old, new)), stage) = (both(position), plan.stage_alone(position)) else { continue };
            let place = if name.is_empty() { String::new() } else { format!("in stage `{name}`, ") };
            let losses = new.follow(old, &stage).map_err(|difference| format!("{place}{difference}"))?;
            consequences.not_recovered.extend(losses.into_iter().map(|loss| format!("{place}{loss}")));
            if old.text != new.text && stage.forgets_its_matches() {
                manifest.past_of(&stored[position]).reselected = true;
            }
            let passes_on_once = stage.join.is_none() && stage.aggregate.is_none() && !stage.retracts();
            for input in stage.inputs.iter().filter(|_| !passes_on_once || position + 1 < names.len()) {
                let Origin::Link(link) = &input.origin else { continue };
                let from = names.iter().position(|own| *own == link.stage).expect("the job file was checked");
                let Some((before, after)) = both(from).filter(|_| old.inputs.contains_key(&input.name)) else {
                    continue;
                };
                let is_read =
                    |column: &String| stage.select.is_none() || new.inputs[&input.name].kinds.contains_key(column);
                let changed = after
                    .columns
                    .iter()
                    .filter(|(column, text)| is_read(column) && before.columns.get(*column) != Some(text));
                let changed = Vec::from_iter(changed.map(|(column, _)| column.as_str())).join("`, `");
                let (what, producer) = (
                    format!("{place}`{changed}` in the rows that came from `{}` before", link.stage),
                    plan.stage_alone(from),
                );
                match producer.retracts() && producer.keeps_rows() {
                    _ if changed.is_empty() => {}
                    true => consequences
                        .starts_empty
                        .push(format!("{what}. It is null or as it was until they change, or until `--revisit`")),
                    false => consequences.not_recovered.push(format!("{what}, where it is null or as it was")),
                }
            }
        }
        Ok(())
    }
}
