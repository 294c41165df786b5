//! The rows that say what a job is and how far it has read.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::job::{Format, Input, Join, Origin, Plan, Selector};
use crate::model::wire::Damaged;
use crate::model::{PartitionId, Position, ShardId, Timestamp};
use crate::state::layout::{self, FORMAT_VERSION, Table};
use crate::state::{Changes, Store, Totals};

/// What stored state depends on. Stored as JSON, so that any release can read its version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    pub shards: u16,
    pub inputs: Vec<InputManifest>,
    join: Option<Join>,
    /// The savepoint that `--from-savepoint` loaded, so that the same command can restart the job.
    pub started_from: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputManifest {
    pub name: String,
    /// Absent for a file, which is known by its content and may move.
    pub topic: Option<String>,
    key: String,
    id: Option<String>,
    raw: bool,
}

fn encode(selector: &Selector) -> String {
    match selector {
        Selector::Fields(fields) => fields.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(", "),
        Selector::MessageKey => "@key".to_owned(),
        Selector::WholeRow => "@row".to_owned(),
    }
}

impl InputManifest {
    fn of(input: &Input) -> Self {
        let topic = if let Origin::Topic(topic) = &input.origin { Some(topic.topic.clone()) } else { None };
        let (key, id) = (encode(&input.key), input.id.as_ref().map(encode));
        Self { name: input.name.clone(), topic, key, id, raw: input.format == Format::Raw }
    }

    fn difference(&self, new: &Self) -> Option<String> {
        let or = |value: &Option<String>, absent: &str| value.clone().unwrap_or_else(|| absent.to_owned());
        let format = |raw| if raw { "raw" } else { "not raw" }.to_owned();
        let options = [
            ("topic", or(&self.topic, "a file"), or(&new.topic, "a file")),
            ("key", self.key.clone(), new.key.clone()),
            ("id", or(&self.id, "none"), or(&new.id, "none")),
            ("format", format(self.raw), format(new.raw)),
        ];
        let (option, old, new) = options.into_iter().find(|(_, old, new)| old != new)?;
        Some(format!("`{option}` of input `{}` was `{old}` and is now `{new}`", self.name))
    }
}

impl Manifest {
    pub fn of(plan: &Plan) -> Self {
        let inputs = plan.inputs.iter().map(InputManifest::of).collect();
        Self { format: FORMAT_VERSION, shards: plan.shards, inputs, join: plan.join.clone(), started_from: None }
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
            *format == FORMAT_VERSION,
            "the stored state has format {format}, and this release reads format {FORMAT_VERSION}; use a later release"
        );
        Ok(serde_json::from_value(row).map_err(|_| Damaged)?)
    }

    pub fn save(&self, changes: &mut Changes) {
        changes.put(&Self::key(), &serde_json::to_vec(self).expect("plain data always serialises"));
    }

    /// Refuses a job that the state stored under this manifest does not fit.
    pub fn admit(&self, plan: &Plan) -> Result<()> {
        let Some(difference) = self.difference(&Self::of(plan)) else { return Ok(()) };
        bail!(
            "the job does not fit its stored state: {difference}. Change it back, or start afresh with `mortise reset`"
        )
    }

    fn difference(&self, new: &Self) -> Option<String> {
        let names = |of: &Self| of.inputs.iter().map(|input| input.name.as_str()).collect::<Vec<_>>().join(", ");
        let join = |of: &Self| serde_json::json!(of.join);
        if names(self) != names(new) {
            Some(format!("the inputs were `{}` and are now `{}`", names(self), names(new)))
        } else if self.join != new.join {
            Some(format!("`[join]` was {} and is now {}", join(self), join(new)))
        } else if self.shards != new.shards {
            Some(format!("`shards` was {} and is now {} (only a savepoint can change it)", self.shards, new.shards))
        } else {
            self.inputs.iter().zip(&new.inputs).find_map(|(old, new)| old.difference(new))
        }
    }
}

/// How far the reader has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceProgress {
    pub watermark: Timestamp,
    pub partitions: Vec<PartitionProgress>,
    /// Of the rows that remember each change-stream row's join key.
    pub directory: Totals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionProgress {
    pub id: PartitionId,
    pub position: Position,
    pub largest: Timestamp,
}

impl Default for SourceProgress {
    fn default() -> Self {
        Self { watermark: Timestamp::MIN, partitions: Vec::new(), directory: Totals::default() }
    }
}

impl SourceProgress {
    pub fn key() -> [u8; 3] {
        layout::table_prefix(ShardId::CONTROL, Table::Progress)
    }

    pub fn load(store: &dyn Store) -> Result<Self> {
        Ok(store.get(&Self::key())?.map(|row| Self::decode(&row)).transpose()?.unwrap_or_default())
    }

    pub fn decode(row: &[u8]) -> Result<Self, Damaged> {
        postcard::from_bytes(row).map_err(|_| Damaged)
    }

    pub fn save(&self, changes: &mut Changes) {
        changes.put(&Self::key(), &postcard::to_stdvec(self).expect("plain data always serialises"));
    }

    pub fn positions(&self) -> impl Iterator<Item = (PartitionId, Position)> {
        self.partitions.iter().map(|partition| (partition.id, partition.position))
    }
}
