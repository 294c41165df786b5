//! Where a job's stored state has its stages and inputs, once their order in the job file has changed.
//!
//! An *arranged* plan has each input at the index that its stored records carry, which is its [`InputId`] for
//! good. One that was removed leaves a gap. Plugins and `[select]` still see the job file's order.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Format, Input, Origin, Plan, Secrets, Selector, input};
use crate::model::{InputId, Millis, Timestamp};

/// Of one stage, or of a job's own inputs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arrangement {
    /// The stage began as a job without stages, so its state is under no name.
    pub is_unnamed: bool,
    /// The inputs in the job file's order, unless that is the order of their ids.
    pub listed: Option<Vec<InputId>>,
    /// A join or an aggregate has a new state version whenever its stored rows need adjusting. Each earlier
    /// version had this `ttl`.
    pub earlier_ttls: Vec<Option<Millis>>,
    /// Its `[select]` has changed, so a row that it has not kept cannot be made again.
    pub is_reselected: bool,
}

/// A keyed output's rows that stand were written by another stage than the one that writes it now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inheritance {
    /// What the output's keys are stored under now, and what they were.
    pub heir: String,
    pub from: String,
    /// Once these stages have been revisited, every row that is to stay has been written again.
    pub sources: Vec<String>,
    pub at: Timestamp,
}

/// On what grounds a plan takes the job's state from the shape that ran before.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The revision of the stored shape that this one is to follow.
    pub replaces: Option<u32>,
    /// A restart with this job file will have nothing to change.
    pub from_job_file: bool,
    pub at: Timestamp,
}

impl Default for Claim {
    fn default() -> Self {
        Self { replaces: None, from_job_file: false, at: Timestamp::MIN }
    }
}

impl Input {
    /// The gap that an input leaves. `source` is the job's input that it read, if it was a stage's.
    pub fn removed(name: &str, source: Option<InputId>, id: Option<Selector>) -> Self {
        Self { id, has_watermark: false, ..input::bare(name, Origin::Removed(source), Format::Json) }
    }

    pub fn is_removed(&self) -> bool {
        matches!(self.origin, Origin::Removed(_))
    }
}

impl Plan {
    /// In the job file's order, without those that were removed.
    pub fn listed_inputs(&self) -> Vec<InputId> {
        self.arrangement.listed.clone().unwrap_or_else(|| self.inputs_by_id().map(|(id, _)| id).collect())
    }

    pub fn listed_names(&self) -> Vec<String> {
        self.listed_inputs().iter().map(|id| self.inputs[id.index()].name.clone()).collect()
    }

    /// By id, each input's position in the job file.
    pub fn input_positions(&self) -> Vec<Option<usize>> {
        let listed = self.listed_inputs();
        self.inputs_by_id().map(|(id, _)| listed.iter().position(|own| *own == id)).collect()
    }

    /// What the state of the stage at this position is stored under.
    pub fn stored_name(&self, position: usize) -> &str {
        self.stages.get(position).filter(|stage| !stage.arrangement.is_unnamed).map_or("", |stage| &stage.name)
    }

    /// Of a join's or an aggregate's keys.
    pub fn native_state_version(&self) -> u32 {
        self.arrangement.earlier_ttls.len() as u32 + 1
    }

    /// The `ttl` under which keys of this state version were written.
    pub fn ttl_of_version(&self, stored: u32) -> Option<Millis> {
        self.arrangement.earlier_ttls.get(stored as usize - 1).copied().unwrap_or(self.ttl())
    }

    /// The plan before it was arranged.
    pub fn as_written(&self) -> &Self {
        self.written.as_deref().unwrap_or(self)
    }

    /// This job with the shape that had this `text`. Its secrets are those that were `deployed`, or else this file's.
    pub fn with_shape(&self, text: &str, deployed: &Secrets) -> Result<Self> {
        let secrets = self.definition.secrets().into_iter().chain(deployed.clone()).collect();
        let plan = self.definition.plan_with_shape(text, &secrets)?;
        Ok(Self { shards: self.shards, cluster: self.cluster, script: self.script.clone(), ..plan })
    }

    /// Refuses what only a restart can change.
    pub fn check_deployable_over(&self, running: &Self) -> Result<()> {
        let clash = self.script.as_ref().zip(running.script.as_ref()).and_then(|(new, old)| new.clash(old, &self.name));
        clash.map_or(Ok(()), |clash| Err(anyhow::Error::msg(clash)))?;
        ensure!(
            self.shards == running.shards,
            "`shards` differs from the running job's; undo that edit, or take a savepoint, stop the job and start it from that"
        );
        let fixed = [
            ("`name`", self.name != running.name),
            ("`cluster`", self.cluster != running.cluster),
            ("`standby`", self.standby != running.standby),
            ("`memory`", self.memory_bytes != running.memory_bytes),
            ("[kafka]", self.kafka != running.kafka),
        ];
        for (option, differs) in fixed {
            ensure!(
                !differs,
                "{option} differs from the running job's, and belongs to its process; undo that edit or stop the job first"
            );
        }
        Ok(())
    }

    /// For opening some of the job's inputs alone.
    pub fn reading_only(&self, is_read: impl Fn(InputId) -> bool) -> Self {
        let input =
            |(id, own): (_, &Input)| if is_read(id) { own.clone() } else { Input::removed(&own.name, None, None) };
        Self { inputs: self.inputs_by_id().map(input).collect(), ..self.clone() }
    }

    pub fn claiming(&self, claim: Claim) -> Arc<Self> {
        Arc::new(Self { claim, ..self.as_written().clone() })
    }
}
