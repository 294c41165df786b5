//! Collects the rows that a node's shards emit for later stages, and makes each commit's messages. It does no IO.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use anyhow::Result;

use crate::graph::Graph;
use crate::model::{ShardId, Timestamp, split_items};
use crate::runtime::{Frontier, LinkMessage, LinkRows, LinkSection, StageAck, StageItems, StageProgress};

const MESSAGE_BYTES: usize = 900 * 1024;

pub struct LinkSender {
    graph: Arc<Graph>,
    shards: Vec<ShardId>,
    /// By the shard that gets them, the one that sent them, and their stage.
    rows: BTreeMap<(ShardId, ShardId, usize), Vec<u8>>,
    stages: Vec<Rounds>,
    told: Vec<StageProgress>,
}

/// How far one stage's shards have come through the rounds that they were given.
#[derive(Clone, Default)]
struct Rounds {
    /// For each round that some shard has yet to finish, the records whose every effect was in it or before it.
    unfinished: VecDeque<Frontier>,
    /// How many of those each shard has finished.
    ahead: Vec<usize>,
    complete_before: Frontier,
}

impl LinkSender {
    pub fn new(graph: Arc<Graph>, shards: Vec<ShardId>) -> Self {
        let stages = vec![Rounds { ahead: vec![0; shards.len()], ..Rounds::default() }; graph.stages.len()];
        Self { graph, shards, rows: BTreeMap::new(), stages, told: Vec::new() }
    }

    pub fn round_given(&mut self, stage: usize, complete_before: Frontier) {
        if !self.graph.stages[stage].links.is_empty() {
            self.stages[stage].unfinished.push_back(complete_before);
        }
    }

    pub fn add(&mut self, LinkRows { from: (stage, from), items, ends_round }: LinkRows) {
        for StageItems { stage, items } in items {
            for (to, items) in (0..).map(ShardId).zip(items).filter(|(_, items)| !items.is_empty()) {
                self.rows.entry((to, from, stage)).or_default().extend(items);
            }
        }
        let rounds = &mut self.stages[stage];
        rounds.ahead[self.shards.partition_point(|shard| *shard < from)] += usize::from(ends_round);
        if !rounds.ahead.contains(&0) {
            rounds.ahead.iter_mut().for_each(|ahead| *ahead -= 1);
            rounds.complete_before = rounds.unfinished.pop_front().unwrap_or_default();
        }
    }

    pub fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Each with the shard that it is for. `sequence` numbers this commit among those of a sending shard.
    pub fn messages(
        &mut self,
        acks: &[StageAck],
        caused_before: &Frontier,
        sequence: impl Fn(ShardId) -> u64,
    ) -> Result<Vec<(ShardId, LinkMessage)>> {
        let sending =
            self.graph.stages.iter().zip(&self.stages).zip(acks).filter(|((stage, _), _)| !stage.links.is_empty());
        let mut progress = Vec::from_iter(sending.map(|((stage, rounds), ack)| StageProgress {
            stage: stage.name.clone(),
            shards: self.shards.clone(),
            // Only materializers follow it, and time means nothing to them.
            watermark: if stage.links.iter().all(|link| self.graph.stages[link.to].is_materializer()) {
                Timestamp::MIN
            } else {
                ack.settled
            },
            complete_before: rounds.complete_before.clone(),
        }));
        let told = std::mem::replace(&mut self.told, progress.clone());
        progress.retain(|new| !told.contains(new));

        let (mut messages, mut rows) = (Vec::new(), std::mem::take(&mut self.rows).into_iter().peekable());
        let empty = LinkMessage { caused_before: caused_before.clone(), ..LinkMessage::default() };
        for to in ShardId::all(self.graph.plan.shards) {
            let (mut message, mut bytes) = (empty.clone(), 0);
            while let Some(((_, from, stage), items)) = rows.next_if(|((shard, ..), _)| *shard == to) {
                for piece in pieces(&items)? {
                    if bytes > 0 && bytes + piece.len() > MESSAGE_BYTES {
                        messages.push((to, std::mem::replace(&mut message, empty.clone())));
                        bytes = 0;
                    }
                    bytes += piece.len();
                    let to_stage = self.graph.stages[stage].name.clone();
                    message.sections.push(LinkSection {
                        from,
                        sequence: sequence(from),
                        to_stage,
                        items: piece.into(),
                    });
                }
            }
            message.progress.clone_from(&progress);
            messages.extend((message != empty).then_some((to, message)));
        }
        Ok(messages)
    }
}

/// Cuts encoded items into runs that fit a message, unless a single one is larger.
fn pieces(items: &[u8]) -> Result<Vec<&[u8]>> {
    let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
    for item in split_items(items).filter(|_| items.len() > MESSAGE_BYTES) {
        let size = size_of::<Timestamp>() + item?.1.len();
        if end > start && end + size - start > MESSAGE_BYTES {
            pieces.push(&items[std::mem::replace(&mut start, end)..end]);
        }
        end += size;
    }
    pieces.push(&items[start..]);
    Ok(pieces)
}
