//! The seam between a job and whatever makes its work durable.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::job::{Destination, Plan};
use crate::model::{Outputs, PartitionId, Position, ShardId};
use crate::state::Changes;

/// All that a job did between two barriers. It takes effect whole or not at all.
#[derive(Default)]
pub struct Commit {
    /// Rows of any shard, local ones included.
    pub changes: Vec<Changes>,
    /// Each part keeps its order.
    pub outputs: Vec<Outputs>,
    /// Rows for later stages that run elsewhere, each message with the shard that it is for.
    pub links: Vec<(ShardId, Vec<u8>)>,
    /// Where reading goes on. `changes` hold this too: it is here for consumer-group offsets.
    pub positions: Vec<(PartitionId, Position)>,
}

/// Takes how much has been restored, and of how much. Says whether to go on.
pub type Restoring<'a> = &'a mut dyn FnMut(u64, u64) -> bool;

/// The only writer of a job's store. After a [`crate::model::Transient`] error from any function,
/// the job calls [`Self::recover`] again.
pub trait Committer: Send {
    /// A row of the control shard as last committed by any process. This disturbs none of them.
    fn peek(&mut self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Takes the job over, and brings the store and the outputs to its last commit. Being told not
    /// to go on is a transient error.
    fn recover(&mut self, restoring: Restoring<'_>) -> Result<()>;

    /// Makes the commit durable, then writes it to the store.
    fn commit(&mut self, commit: Commit) -> Result<()>;

    /// Called about once a second in place of commits that would change nothing, so that a quiet
    /// process also learns that it was fenced.
    fn idle(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the brokers have lately held this job's writes back under a quota.
    fn is_throttled(&self) -> bool {
        false
    }

    /// Takes the job over, and makes these rows its whole state. They include no local rows, and
    /// count only once the last is written. [`Self::recover`] comes next.
    fn replace(&mut self, rows: &mut dyn Iterator<Item = Result<Changes>>) -> Result<()>;
}

/// Where each output goes. A rule may name new outputs at any swap, so names are not listed ahead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routes {
    named: BTreeMap<String, Destination>,
    others: Others,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Others {
    Folder(PathBuf),
    TopicsOf(String),
    Terminal,
}

impl Routes {
    /// `folder` is `--out`.
    pub fn new(plan: &Plan, folder: Option<PathBuf>) -> Self {
        let others = match folder {
            Some(folder) => Others::Folder(folder),
            None if plan.reads_topics() => Others::TopicsOf(plan.name.clone()),
            None => Others::Terminal,
        };
        Self { named: plan.outputs.clone(), others }
    }

    /// For the same job in another shape.
    pub fn with_outputs_of(&self, plan: &Plan) -> Self {
        Self { named: plan.outputs.clone(), others: self.others.clone() }
    }

    pub fn to_terminal() -> Self {
        Self { named: BTreeMap::new(), others: Others::Terminal }
    }

    /// Whether the job file says where it goes.
    pub fn is_named(&self, output: &str) -> bool {
        self.named.contains_key(output)
    }

    pub fn of(&self, output: &str) -> Destination {
        self.named.get(output).cloned().unwrap_or_else(|| match &self.others {
            Others::Folder(folder) => Destination::File(folder.join(format!("{output}.jsonl"))),
            Others::TopicsOf(job) => Destination::Topic(format!("{job}.{output}")),
            Others::Terminal => Destination::Terminal,
        })
    }

    /// A run that only shows rows must not move the place where the job goes on.
    pub fn only_show(&self) -> bool {
        *self == Self::to_terminal()
    }

    pub fn reach_a_topic(&self) -> bool {
        matches!(self.others, Others::TopicsOf(_))
            || self.named.values().any(|destination| matches!(destination, Destination::Topic(_)))
    }
}
