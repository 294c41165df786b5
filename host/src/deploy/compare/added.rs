//! Reads, for a shadow, the inputs that only the new shape has. It joins no group and commits nothing.

use std::sync::Arc;

use anyhow::Result;

use crate::graph::Graph;
use crate::job::{Input, OnEnd, Origin, Plan};
use crate::kafka::SourceOptions;
use crate::model::{Log, Timestamp};
use crate::runtime::{SourceProgress, SourceReader, steps};
use crate::state::{MemoryStore, Store};

const ROUND_MESSAGES: usize = 1024;

pub(super) struct AddedInputs(SourceReader);

impl AddedInputs {
    /// The plans are those of one stage. Gives nothing if the new one reads no more than the old.
    pub fn open([old, new]: &[Arc<Plan>; 2], log: &Log) -> Result<Option<Self>> {
        let is_read = |input: &Input| matches!(input.origin.source(), Origin::Topic(_) | Origin::File(_));
        let mut plan = new.reading_only(|id| id.index() >= old.inputs.len() && is_read(&new.inputs[id.index()]));
        if plan.inputs.iter().all(Input::is_removed) {
            return Ok(None);
        }
        plan.inputs.iter_mut().for_each(|input| input.origin = input.origin.source().clone());
        let (graph, store) =
            (Graph::alone(&Plan { on_end: OnEnd::Suspend, ..plan }.into()), Arc::new(MemoryStore::default()));
        let (progress, options, store) = (SourceProgress::default(), SourceOptions::default(), store as Arc<dyn Store>);
        Ok(Some(Self(SourceReader::open(&graph.into(), progress, options, steps::before_shuffle, &store, log)?)))
    }

    /// The next records, encoded, by shard.
    pub fn read(&mut self) -> Result<Vec<Vec<u8>>> {
        let (round, _) = self.0.read_round(ROUND_MESSAGES, Timestamp::now())?;
        self.0.take_dead_letters();
        Ok(round.and_then(|mut round| round.items.pop()).map_or_else(Vec::new, |stage| stage.items))
    }
}
