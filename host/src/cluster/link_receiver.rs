//! Where the rows of earlier stages meet, for one shard of a cluster. It does no IO.
//!
//! A stage's watermark is the lowest that the shards before it have sent, less its lag. A materializer's
//! generation passes once those shards have sent all that the records behind its rows cause.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::receiver::UNKNOWN_INPUT;
use crate::graph::{Graph, held_back};
use crate::job::Input;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Batch, Item, Millis, Record, Timestamp, Transient, restamp_items};
use crate::runtime::{Frontier, LinkMessage, LinkProgress, LinkSection, StageProgress};

pub struct LinkReceiver {
    graph: Arc<Graph>,
    pub progress: LinkProgress,
    stages: Vec<Inlet>,
}

#[derive(Clone)]
struct Inlet {
    items: Vec<u8>,
    watermark: Timestamp,
    /// Of a materializer: the generations that have not passed, each with the records that may have caused its rows.
    open: VecDeque<(Timestamp, Frontier)>,
}

impl LinkReceiver {
    pub fn new(graph: Arc<Graph>, mut progress: LinkProgress) -> Self {
        forget_removed(&graph, &mut progress.caused_before);
        let open = [(progress.generation, progress.caused_before.clone())].into();
        let stages = vec![Inlet { items: Vec::new(), watermark: Timestamp::MIN, open }; graph.stages.len()];
        Self { graph, progress, stages }
    }

    pub fn take(&mut self, LinkMessage { mut caused_before, sections, progress }: LinkMessage) -> Result<()> {
        forget_removed(&self.graph, &mut caused_before);
        for LinkSection { from, sequence, to_stage, items } in sections {
            self.progress.received.insert(from, sequence);
            let Some(to) = self.graph.find(&to_stage)? else { continue };
            self.progress.caused_before.raise_to(&caused_before);
            if self.graph.stages[to].is_materializer() {
                self.progress.generation = self.progress.generation + Millis::ONE;
                self.stages[to].open.push_back((self.progress.generation, caused_before.clone()));
                give_generation(&items, self.progress.generation, &mut self.stages[to].items)?;
            } else {
                check_inputs(&self.graph, to, &items)?;
                restamp_items(&items, Timestamp::MIN, &mut self.stages[to].items)?;
            }
        }
        for new in progress {
            let known = &mut self.progress.stages;
            if known.contains(&new) {
                continue;
            }
            for old in known.iter_mut().filter(|old| old.stage == new.stage) {
                old.shards.retain(|shard| !new.shards.contains(shard));
            }
            known.retain(|old| !old.shards.is_empty());
            known.push(new);
        }
        Ok(())
    }

    /// The word of each sender, once every shard of the stage has been heard of.
    fn heard_of(&self, stage: usize) -> Option<Vec<&StageProgress>> {
        let heard: Vec<_> =
            self.progress.stages.iter().filter(|one| one.stage == self.graph.stages[stage].name).collect();
        (heard.iter().map(|one| one.shards.len()).sum::<usize>() == usize::from(self.graph.plan.shards))
            .then_some(heard)
    }

    /// The records, among those `read`, all of whose rows for this stage have been taken.
    pub fn complete_before(&self, stage: usize, read: &Frontier) -> Frontier {
        let mut complete = read.clone();
        for from in &self.graph.stages[stage].upstream {
            let Some(heard) = self.heard_of(*from) else { return Frontier::default() };
            heard.iter().for_each(|one| complete.lower_to(&one.complete_before));
        }
        complete
    }

    /// Adds the links' rows to a stage's batch from the shuffle, where the job's watermark is `job`.
    pub fn complete(&mut self, stage: usize, batch: &mut Batch, job: Timestamp, read: &Frontier) {
        let own = &self.graph.stages[stage];
        if own.upstream.is_empty() {
            return;
        }
        let target = if own.is_materializer() {
            let (complete, open) = (self.complete_before(stage, read), &mut self.stages[stage].open);
            let passed = std::iter::from_fn(|| open.pop_front_if(|(_, causes)| complete.covers(causes)));
            passed.last().map_or(Timestamp::MIN, |(generation, _)| generation)
        } else {
            let sent = |from: &usize| {
                let lowest = self.heard_of(*from).and_then(|heard| heard.iter().map(|one| one.watermark).min());
                held_back(lowest.unwrap_or(Timestamp::MIN), self.graph.lag_between(*from, stage))
            };
            own.upstream.iter().map(sent).fold(held_back(job, own.lag), Timestamp::min)
        };
        let inlet = &mut self.stages[stage];
        batch.items = [take(&mut inlet.items), take(&mut batch.items)].concat();
        batch.steps = Some(target).filter(|target| *target > inlet.watermark).into_iter().collect();
        inlet.watermark = inlet.watermark.max(target);
    }
}

/// Shards stop reading a removed input at different offsets, so none may wait for another's.
fn forget_removed(graph: &Graph, causes: &mut Frontier) {
    causes.0.retain(|id, _| !graph.plan.inputs.get(id.input.index()).is_some_and(Input::is_removed));
}

/// A node that has a later shape may send rows for an input that this one does not have yet.
fn check_inputs(graph: &Graph, stage: usize, items: &[u8]) -> Result<()> {
    let (mut items, inputs) = (Cursor(items), graph.stages[stage].plan.inputs.len());
    while !items.is_empty() {
        let is_known = matches!(Item::decode(&mut items)?.1, Item::Record(record) if record.input.index() < inputs);
        ensure!(is_known, Transient(UNKNOWN_INPUT.into()));
    }
    Ok(())
}

fn give_generation(items: &[u8], generation: Timestamp, out: &mut Vec<u8>) -> Result<(), Damaged> {
    let mut items = Cursor(items);
    while !items.is_empty() {
        let (_, Item::Record(record)) = Item::decode(&mut items)? else { return Err(Damaged) };
        Item::Record(Record { at: generation, ..record }).encode(Timestamp::MIN, out);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{self, Trust};
    use crate::model::{InputId, PartitionId, ShardId};

    /// The stages are a join, and the materializer of its output. Or else they are a rule, and a rule after it.
    fn receiver(keyed: bool) -> LinkReceiver {
        let inputs = "shards = 2\n[[input]]\nname = 'a'\nfile = 'a.jsonl'\nkey = 'k'\ntimestamp = 't'\n[[input]]\nname = 'b'\nfile = 'b.jsonl'\nkey = 'k'\ntimestamp = 't'\n";
        let first = "[[stage]]\nname = 'first'\ninput = [{ from = 'a' }, { from = 'b' }]\n";
        let rest = match keyed {
            true => "join = { kind = 'regular', type = 'left' }\n[[output]]\nname = 'main'\nkey = 'a.id'",
            false => "plugin = {}\n[[stage]]\nname = 'second'\nplugin = {}\ninput = [{ from = 'first', key = 'j' }]",
        };
        let context = job::Context { file: "job.toml".into(), trust: Trust::Operator };
        let plan = job::parse(&[inputs, first, rest].concat(), &context).unwrap();
        LinkReceiver::new(Arc::new(Graph::new(&Arc::new(plan), true)), LinkProgress::new(0, Timestamp(100)))
    }

    fn before(offset: u64) -> Frontier {
        Frontier([(PartitionId { input: InputId(0), number: 0 }, offset)].into())
    }

    fn progress(shard: u16, watermark: i64, complete: u64) -> LinkMessage {
        let (shards, watermark) = (vec![ShardId(shard)], Timestamp(watermark));
        let progress =
            vec![StageProgress { stage: "first".into(), shards, watermark, complete_before: before(complete) }];
        LinkMessage { progress, ..LinkMessage::default() }
    }

    fn steps_after(receiver: &mut LinkReceiver, message: LinkMessage) -> Vec<i64> {
        let mut batch = Batch::default();
        receiver.take(message).unwrap();
        receiver.complete(1, &mut batch, Timestamp(50), &before(99));
        batch.steps.iter().map(|step| step.0).collect()
    }

    #[test]
    fn time_waits_for_the_slowest_sender_and_for_the_job_and_never_goes_back() {
        let receiver = &mut receiver(false);
        let messages =
            [progress(0, 30, 0), progress(1, 20, 0), progress(1, 10, 0), progress(1, 90, 0), progress(0, 90, 0)];
        assert_eq!(
            messages.map(|message| steps_after(receiver, message)),
            [vec![], vec![19], vec![], vec![29], vec![49]]
        );
    }

    #[test]
    fn a_generation_passes_once_every_sender_has_finished_the_records_that_caused_it() {
        let receiver = &mut receiver(true);
        let section =
            LinkSection { from: ShardId(0), sequence: 1, to_stage: "first.main.key".into(), items: Vec::new() };
        let rows = LinkMessage { caused_before: before(7), sections: vec![section], ..progress(0, 0, 7) };
        let messages = [rows, progress(1, 0, 6), progress(1, 0, 7)];
        assert_eq!(messages.map(|message| steps_after(receiver, message)), [vec![100], vec![], vec![101]]);
    }
}
