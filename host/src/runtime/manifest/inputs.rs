//! Gives each input an id that it keeps, whatever is added, removed or moved around it.

use serde::{Deserialize, Serialize};

use crate::job::{Format, Input, Origin, Selector};
use crate::model::{InputId, Timestamp};

/// Those that were removed count too.
const MAX_IDS: usize = u128::BITS as usize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputManifest {
    pub name: String,
    /// Absent for a file, which is known by its content and may move.
    pub topic: Option<String>,
    key: String,
    pub id: Option<String>,
    raw: bool,
    /// For an input of a stage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Of a link that retracts, since a row must be withdrawn wherever it once went.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    filter: Option<String>,
    /// Since format 3, as are the rest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refiltered: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removed: Option<Removal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Removal {
    /// If it is added again, it goes on where it stopped.
    Resumable,
    /// What it had brought is gone, so it would have to begin again.
    ForGood,
}

/// The inputs by id, and the ids of those that a change concerns.
#[derive(Default)]
pub struct Numbered {
    pub inputs: Vec<InputManifest>,
    /// In the job file's order.
    pub listed: Vec<usize>,
    pub added: Vec<usize>,
    pub resumed: Vec<usize>,
    pub removed: Vec<usize>,
}

impl Numbered {
    pub fn has_changed(&self) -> bool {
        !(self.added.is_empty() && self.resumed.is_empty() && self.removed.is_empty())
    }
}

impl InputManifest {
    pub fn of(input: &Input) -> Self {
        let topic = if let Origin::Topic(topic) = &input.origin { Some(topic.topics.to_string()) } else { None };
        let (key, id) = (input.key.to_string(), input.id.as_ref().map(Selector::to_string));
        let (from, filter) = match &input.origin {
            Origin::Source(id, _) => (Some(source_name(id.index())), None),
            Origin::Link(link) => {
                let filter = input.expressions.iter().find_map(|own| own.filter_text.clone());
                (Some(format!("{}.{}", link.stage, link.output)), filter.filter(|_| link.retracts))
            }
            _ => (None, None),
        };
        let (name, raw) = (input.name.clone(), input.format == Format::Raw);
        Self { name, topic, key, id, raw, from, filter, refiltered: false, added_at: None, removed: None }
    }

    pub fn is_live(&self) -> bool {
        self.removed.is_none()
    }

    pub fn is_as_it_began(&self) -> bool {
        self.is_live() && self.added_at.is_none() && !self.refiltered
    }

    /// The job's input that this input of a stage reads.
    pub fn source(&self) -> Option<InputId> {
        Some(InputId(self.from.as_ref()?.strip_prefix("input ")?.parse::<u16>().ok()? - 1))
    }

    /// This input of the job, which has this id, as a stage's.
    pub fn read_by_stage(&self, id: usize) -> Self {
        Self { topic: None, ..self.clone() }.reading(id)
    }

    pub fn reading(self, source: usize) -> Self {
        Self { from: Some(source_name(source)), ..self }
    }

    /// This input of a stage, in place of the job's input that it reads.
    pub fn in_place_of(&self, source: &Self) -> Self {
        Self { topic: source.topic.clone(), from: None, ..self.clone() }
    }

    pub fn dropped(&self) -> Self {
        Self { removed: Some(Removal::ForGood), ..self.clone() }
    }

    /// In a job with stages, keys and ids are each stage's own affair.
    pub fn with_keys_of(&self, other: &Self) -> Self {
        Self { key: other.key.clone(), id: other.id.clone(), ..self.clone() }
    }

    fn difference(&self, new: &Self) -> Option<String> {
        let or = |value: &Option<String>, absent: &str| value.clone().unwrap_or_else(|| absent.to_owned());
        let format = |raw| if raw { "raw" } else { "not raw" }.to_owned();
        let options = [
            ("topic", or(&self.topic, "a file"), or(&new.topic, "a file")),
            ("key", self.key.clone(), new.key.clone()),
            ("id", or(&self.id, "none"), or(&new.id, "none")),
            ("from", or(&self.from, "none"), or(&new.from, "none")),
            ("format", format(self.raw), format(new.raw)),
        ];
        let (option, old, new) = options.into_iter().find(|(_, old, new)| old != new)?;
        Some(format!("`{option}` of input `{}` was `{old}` and is now `{new}`", self.name))
    }
}

fn source_name(id: usize) -> String {
    format!("input {}", id + 1)
}

/// Gives each of the `new` inputs the id of its namesake among the `old`, or else the next. Fails with what differs.
pub fn number(
    old: &[InputManifest],
    new: &[InputManifest],
    removal: impl Fn(usize) -> Removal,
    now: Timestamp,
) -> Result<Numbered, String> {
    let mut all = Numbered { inputs: old.to_vec(), ..Numbered::default() };
    for input in new {
        let can_resume =
            |known: &InputManifest| known.removed == Some(Removal::Resumable) && known.difference(input).is_none();
        let namesake = |test: &dyn Fn(&InputManifest) -> bool| {
            old.iter().rposition(|known| known.name == input.name && test(known))
        };
        let Some(id) = namesake(&InputManifest::is_live).or(namesake(&can_resume)) else {
            all.added.push(all.inputs.len());
            all.listed.push(all.inputs.len());
            all.inputs.push(InputManifest { added_at: Some(now), ..input.clone() });
            continue;
        };
        let known = &old[id];
        known.difference(input).map_or(Ok(()), Err)?;
        let added_at = if known.is_live() { known.added_at } else { Some(now) };
        let refiltered = known.refiltered || known.filter != input.filter;
        all.inputs[id] = InputManifest { added_at, refiltered, ..input.clone() };
        all.resumed.extend((!known.is_live()).then_some(id));
        all.listed.push(id);
    }
    for id in (0..old.len()).filter(|id| old[*id].is_live() && !all.listed.contains(id)) {
        all.inputs[id].removed = Some(removal(id));
        all.removed.push(id);
    }
    match all.inputs.len() {
        ..=MAX_IDS => Ok(all),
        _ => Err(format!("it would have had more than {MAX_IDS} inputs since its state began")),
    }
}
