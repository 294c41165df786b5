//! Joins a node's link receivers and its link sender to the links topic.

use std::sync::Arc;

use anyhow::Result;

use super::link_receiver::LinkReceiver;
use super::link_sender::LinkSender;
use super::member::Member;
use super::receiver::ShuffleReceiver;
use crate::graph::{GENERATION_LEAP, Graph};
use crate::kafka::cluster::{Inbound, Queue};
use crate::model::{Batch, ShardId, Timestamp};
use crate::runtime::{Frontier, LinkMessage, LinkProgress, ReaderCheckpoint, StageAck, last_generation};
use crate::state::StageRows;

/// Messages that change nothing are worth a commit once there are this many, so that they can be deleted.
const MAX_UNCOMMITTED: u64 = 256;

pub(super) struct Links {
    graph: Arc<Graph>,
    term: u64,
    pub inbound: Inbound,
    /// In the order of the inbound's partitions, each with its progress at the last commit.
    receivers: Vec<(ShardId, LinkReceiver, Option<LinkProgress>)>,
    pub sender: LinkSender,
    /// The furthest that any of these shards has had the inputs' records.
    read: Frontier,
}

impl Links {
    pub fn open(member: &Member, shards: &[ShardId]) -> Result<Self> {
        let (graph, store) = (&member.graph, &member.node.spec().store);
        let saved = shards.iter().map(|shard| LinkProgress::load(&**store, *shard)).collect::<Result<Vec<_>>>()?;
        let starts: Vec<_> = shards
            .iter()
            .zip(&saved)
            .map(|(shard, saved)| (*shard, saved.as_ref().map(|saved| saved.offset)))
            .collect();
        let inbound = member.node.brokers.inbound(Queue::Links, &starts)?;
        let mut receivers = Vec::new();
        for (index, (shard, saved)) in shards.iter().zip(saved).enumerate() {
            let mut generation = Timestamp::MIN;
            for stage in graph.stages.iter().filter(|stage| stage.is_materializer()) {
                generation =
                    generation.max(last_generation(&*StageRows(&stage.name).within(store, graph.plan.shards), *shard)?);
            }
            let progress =
                saved.clone().unwrap_or(LinkProgress::new(inbound.position(index), generation + GENERATION_LEAP));
            receivers.push((*shard, LinkReceiver::new(graph.clone(), progress), saved));
        }
        let sender = LinkSender::new(graph.clone(), shards.into());
        Ok(Self { graph: graph.clone(), term: member.term, inbound, receivers, sender, read: Frontier::default() })
    }

    /// Takes messages for each shard, up to its share of `max_bytes`. Gives how many bytes, and whether more may wait.
    pub fn fill(&mut self, max_bytes: usize) -> Result<(usize, bool)> {
        let (share, mut all, mut more) = (max_bytes / self.receivers.len().max(1), 0, false);
        for (index, (_, receiver, _)) in self.receivers.iter_mut().enumerate() {
            let mut bytes = 0;
            while bytes < share
                && let Some(messages) = self.inbound.take_messages(index)?
            {
                for message in messages {
                    LinkMessage::decode(&message, self.term)?.map(|message| receiver.take(message)).transpose()?;
                    bytes += message.len();
                }
            }
            (all, more) = (all + bytes, more || bytes >= share);
        }
        Ok((all, more))
    }

    /// Adds the links' rows and times to one round's batches from the shuffle, which are by shard and then by stage.
    pub fn complete<'a>(&mut self, batches: &mut [Vec<Batch>], shuffle: impl Iterator<Item = &'a ShuffleReceiver>) {
        // Only materializers ask what has been caused.
        let is_asked = self.graph.stages.iter().any(|stage| stage.is_materializer());
        let mut complete: Vec<Option<Frontier>> = vec![None; self.graph.stages.len()];
        for (((_, receiver, _), batches), shuffle) in self.receivers.iter_mut().zip(batches).zip(shuffle) {
            let reading = shuffle.reading();
            let read = Frontier(
                reading.positions().filter(|_| is_asked).map(|(id, position)| (id, position.offset)).collect(),
            );
            self.read.raise_to(&read);
            for (stage, batch) in batches.iter_mut().enumerate() {
                receiver.complete(stage, batch, reading.watermark, &read);
                let own = receiver.complete_before(stage, &read);
                complete[stage].get_or_insert_with(|| own.clone()).lower_to(&own);
            }
        }
        complete
            .into_iter()
            .enumerate()
            .for_each(|(stage, complete)| self.sender.round_given(stage, complete.unwrap_or_default()));
    }

    pub fn has_moved(&self) -> bool {
        let has_moved = |(index, (_, receiver, saved)): (usize, &(_, LinkReceiver, Option<LinkProgress>))| {
            saved.as_ref().is_none_or(|saved| {
                *saved != receiver.progress || self.inbound.position(index) >= saved.offset + MAX_UNCOMMITTED
            })
        };
        self.sender.has_rows() || self.receivers.iter().enumerate().any(has_moved)
    }

    pub fn seal(&mut self, checkpoint: &mut ReaderCheckpoint, acks: &[StageAck]) -> Result<()> {
        if self.receivers.is_empty() {
            return Ok(());
        }
        let mut caused_before = self.read.clone();
        for (index, (shard, LinkReceiver { progress, .. }, saved)) in self.receivers.iter_mut().enumerate() {
            (progress.offset, progress.sent) = (self.inbound.position(index), progress.sent + 1);
            caused_before.raise_to(&progress.caused_before);
            saved.insert(progress.clone()).save(*shard, &mut checkpoint.link_changes);
        }
        let sequence =
            |from| self.receivers[self.receivers.partition_point(|(shard, ..)| *shard < from)].1.progress.sent;
        let messages = self.sender.messages(acks, &caused_before, sequence)?;
        checkpoint.link_messages = messages.into_iter().map(|(to, message)| (to, message.encode(self.term))).collect();
        Ok(())
    }
}
