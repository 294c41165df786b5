//! The links of one process. A stage gets a round of reading once every earlier stage has finished that round,
//! with its rows in watermark order. So its watermark is the job's less a fixed lag, and what it sees does not
//! depend on which worker was faster.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::Result;

use super::{Delivery, LinkRows, Round, StageItems};
use crate::graph::{GENERATION_LEAP, Graph, held_back};
use crate::model::wire::{self, Damaged};
use crate::model::{Batch, Millis, ShardId, Timestamp, split_items};
use crate::shard::{Inbox, ShardProgress};
use crate::state::{StageRows, Store};

/// Past this, a stage gets the rows of a round that has not ended. One change can cause any number of rows.
const MAX_HELD_BYTES: usize = 4 << 20;

pub struct RoundMerger {
    graph: Arc<Graph>,
    stages: Vec<StageQueue>,
    /// How many rounds have been read.
    rounds_read: usize,
}

struct StageQueue {
    /// The number of the first of `rounds`, which is how many have been delivered.
    delivered: usize,
    rounds: VecDeque<HeldRound>,
    bytes: usize,
    /// How many rounds each of the stage's shards has finished.
    finished: Vec<usize>,
    /// For a materializer, the last generation that it was told of.
    watermark: Timestamp,
}

#[derive(Default)]
struct HeldRound {
    /// The job's.
    steps: Arc<[Timestamp]>,
    parts: Vec<Part>,
}

struct Part {
    /// The stage and shard that sent it. On a tie earlier stages go first, and the reader last.
    from: (usize, ShardId),
    /// How far its watermarks are ahead of the stage's.
    lead: Millis,
    items: Vec<Vec<u8>>,
}

/// The highest generation that a shard of a materializer has been given.
pub fn last_generation(store: &dyn Store, shard: ShardId) -> Result<Timestamp> {
    let steps = Inbox::load(store, shard)?.batches.into_iter().filter_map(|batch| batch.steps.last().copied());
    Ok(steps.fold(ShardProgress::load(store, shard)?.watermark, Timestamp::max))
}

impl RoundMerger {
    pub fn new(graph: &Arc<Graph>, store: &Arc<dyn Store>) -> Result<Self> {
        let (shards, mut stages) = (graph.plan.shards, Vec::new());
        for stage in &graph.stages {
            let mut watermark = Timestamp::MIN;
            for shard in ShardId::all(shards).filter(|_| stage.is_materializer()) {
                let last = last_generation(&*StageRows(&stage.name).within(store, shards), shard)?;
                // A cluster may have left generations open beyond a leap of its own.
                watermark = watermark.max(last + GENERATION_LEAP + GENERATION_LEAP);
            }
            let finished = vec![0; shards.into()];
            stages.push(StageQueue { delivered: 0, rounds: VecDeque::new(), bytes: 0, finished, watermark });
        }
        Ok(Self { graph: graph.clone(), stages, rounds_read: 0 })
    }

    pub fn add_round(&mut self, Round { items, steps }: Round) {
        for queue in &mut self.stages {
            queue.round(self.rounds_read).steps = steps.clone();
        }
        for StageItems { stage, items } in items {
            let part = Part { from: (usize::MAX, ShardId(0)), lead: self.graph.stages[stage].lag, items };
            self.stages[stage].hold(self.rounds_read, part);
        }
        self.rounds_read += 1;
    }

    pub fn add_rows(&mut self, LinkRows { from, items, ends_round }: LinkRows) {
        let round = self.stages[from.0].finished[from.1.index()];
        for StageItems { stage, items } in items {
            self.stages[stage].hold(round, Part { from, lead: Millis::ZERO, items });
        }
        self.stages[from.0].finished[from.1.index()] += usize::from(ends_round);
    }

    pub fn holds_rows(&self) -> bool {
        self.stages.iter().any(|queue| queue.bytes > 0)
    }

    pub fn deliveries(&mut self, flushed: Option<usize>) -> Result<Vec<Delivery>> {
        let mut deliveries = Vec::new();
        for (index, stage) in self.graph.stages.iter().enumerate() {
            let finished = stage.upstream.iter().flat_map(|from| &self.stages[*from].finished);
            let (complete, queue) = (finished.copied().fold(self.rounds_read, usize::min), &mut self.stages[index]);
            let counts_generations = stage.is_materializer();
            while queue.delivered < complete {
                let HeldRound { steps, parts } = queue.rounds.pop_front().unwrap_or_default();
                let steps: Arc<[Timestamp]> = match stage.lag {
                    _ if counts_generations => [queue.watermark + Millis::ONE].into(),
                    Millis::ZERO => steps,
                    lag => steps.iter().map(|step| held_back(*step, lag)).collect(),
                };
                queue.watermark = steps.last().map_or(queue.watermark, |last| queue.watermark.max(*last));
                queue.delivered += 1;
                let batches = queue.merge(parts, steps, stage.upstream.is_empty())?;
                deliveries.push(Delivery { stage: index, batches, ends_round: true });
            }
            if queue.bytes > if flushed == Some(index) { 0 } else { MAX_HELD_BYTES } {
                let parts = queue.rounds.iter_mut().flat_map(|round| std::mem::take(&mut round.parts)).collect();
                let batches = queue.merge(parts, Arc::default(), false)?;
                deliveries.push(Delivery { stage: index, batches, ends_round: false });
            }
        }
        Ok(deliveries)
    }
}

impl Part {
    fn bytes(&self) -> usize {
        self.items.iter().map(Vec::len).sum()
    }
}

impl StageQueue {
    fn round(&mut self, number: usize) -> &mut HeldRound {
        let index = number - self.delivered;
        if index >= self.rounds.len() {
            self.rounds.resize_with(index + 1, HeldRound::default);
        }
        &mut self.rounds[index]
    }

    fn hold(&mut self, round: usize, part: Part) {
        self.bytes += part.bytes();
        self.round(round).parts.push(part);
    }

    /// A batch for each shard. A stage that only the reader feeds takes its part as it is.
    fn merge(&mut self, mut parts: Vec<Part>, steps: Arc<[Timestamp]>, is_first: bool) -> Result<Vec<Batch>, Damaged> {
        self.bytes -= parts.iter().map(Part::bytes).sum::<usize>();
        if let Some(Part { items, .. }) = parts.pop_if(|_| is_first) {
            return Ok(items.into_iter().map(|items| Batch { items, steps: steps.clone() }).collect());
        }
        parts.sort_by_key(|part| part.from);
        let mut sorted = Vec::new();
        let batch = |shard: usize| {
            sorted.clear();
            for Part { lead, items, .. } in &parts {
                for item in split_items(&items[shard]) {
                    sorted.push(item.map(|(watermark, rest)| (held_back(watermark, *lead), rest))?);
                }
            }
            // Stable, and no sender's watermarks go back, so each sender's rows keep their order.
            sorted.sort_by_key(|(watermark, _)| *watermark);
            let mut items = Vec::with_capacity(parts.iter().map(|part| part.items[shard].len()).sum());
            for (watermark, rest) in &sorted {
                wire::put_time(&mut items, self.watermark.min(*watermark));
                items.extend_from_slice(rest);
            }
            Ok(Batch { items, steps: steps.clone() })
        };
        (0..self.finished.len()).map(batch).collect()
    }
}
