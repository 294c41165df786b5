//! Feeds this node's shards from the shuffle, and from the links if the job has any.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::batch::Reassembler;
use super::links::Links;
use super::member::Member;
use super::owned_shards::shards_in;
use super::receiver::{ShuffleReceiver, SideOutputs};
use super::report::Drained;
use super::ticker::Ticker;
use crate::kafka::cluster::{Assignment, Inbound, Queue};
use crate::model::{InputId, PartitionId, Position, ShardId, Timestamp};
use crate::runtime::{
    Delivery, HotKey, InputSample, LinkRows, ReadStatus, ReaderCheckpoint, ShardInput, ShuffleProgress, SourceProgress,
    StageAck, TimeStatus, warn_if_ahead,
};
use crate::shard::ShardProgress;
use crate::state::{Changes, Epoch, StageRows};

const ROUND_BYTES: usize = 2 * 1024 * 1024;
/// Batches that change nothing are worth a commit once there are this many, so that they can be deleted.
const MAX_UNCOMMITTED: u64 = 256;
/// Later stages learn the time only through commits. Once no record has come for so long, they learn it this often.
const QUIET_PACE: Duration = Duration::from_secs(2);
const MAINTAIN_EVERY: Duration = Duration::from_secs(1);
const MENTION_GAPS_EVERY: Duration = Duration::from_secs(60);

pub(super) struct ShuffleInput {
    member: Arc<Member>,
    assignment: Assignment,
    /// In the order of the inbound's partitions.
    channels: Vec<ShardChannel>,
    inbound: Inbound,
    links: Option<Links>,
    /// The last round, until it is fetched.
    ready: Vec<Delivery>,
    /// No round has been given yet, so no stage can say how far it has come.
    is_fresh: bool,
    rest: SideOutputs,
    /// When a commit last held records.
    busy_at: Instant,
    tell_time: Ticker,
    maintain: Ticker,
    mention_gaps: Ticker,
}

struct ShardChannel {
    shard: ShardId,
    reassembler: Reassembler,
    receiver: ShuffleReceiver,
    saved: ShuffleProgress,
}

impl ShuffleInput {
    pub fn open(member: Arc<Member>, assignment: Assignment) -> Result<Self> {
        let (node, shards) = (&member.node, shards_in(&assignment));
        let progresses = shards
            .iter()
            .map(|shard| ShuffleProgress::load(&*node.spec().store, *shard))
            .collect::<Result<Vec<_>>>()?;
        let offsets = progresses.iter().map(|progress| progress.as_ref().map(|progress| progress.offset));
        let inbound = node.brokers.inbound(Queue::Shuffle, &shards.iter().copied().zip(offsets).collect::<Vec<_>>())?;
        let (start, partitions) = (SourceProgress::load(&*node.spec().store)?, all_partitions(&member)?);
        let channel = |(index, (shard, progress)): (usize, (ShardId, Option<ShuffleProgress>))| {
            // A shard may be past the job's watermark, as an earlier cluster left it.
            let mut watermark = start.watermark;
            for stage in member.graph.stages.iter().filter(|stage| !stage.is_materializer()) {
                let store = StageRows(&stage.name).within(&node.spec().store, node.plan.shards);
                watermark = watermark.max(ShardProgress::load(&*store, shard)?.watermark);
            }
            let first = || ShuffleProgress {
                offset: inbound.position(index),
                reading: SourceProgress { watermark, ..start.clone() },
            };
            let saved = progress.unwrap_or_else(first);
            // An input may have been added since the shard's last commit.
            let (mut reading, known) = (saved.reading.clone(), &saved.reading.partitions);
            reading
                .partitions
                .extend(start.partitions.iter().filter(|new| known.iter().all(|own| own.id.input != new.id.input)));
            let mut receiver = ShuffleReceiver::new(member.graph.clone(), &reading);
            partitions.iter().for_each(|id| _ = receiver.expect(*id));
            member.bounds.iter().for_each(|bounds| receiver.end_at(bounds.ends.clone()));
            Ok(ShardChannel { shard, reassembler: Reassembler::default(), receiver, saved })
        };
        let links = member.graph.has_links().then(|| Links::open(&member, &shards)).transpose()?;
        let channels: Vec<_> = shards.into_iter().zip(progresses).enumerate().map(channel).collect::<Result<_>>()?;
        let furthest = channels.iter().map(|channel| channel.receiver.watermark()).max();
        furthest.inspect(|watermark| warn_if_ahead(&node.plan, *watermark, &node.spec().log));
        let [tell_time, maintain, mention_gaps] = [QUIET_PACE, MAINTAIN_EVERY, MENTION_GAPS_EVERY].map(Ticker::every);
        Ok(Self {
            member,
            assignment,
            channels,
            inbound,
            links,
            ready: Vec::new(),
            is_fresh: true,
            rest: SideOutputs::default(),
            busy_at: Instant::now(),
            tell_time,
            maintain,
            mention_gaps,
        })
    }

    /// Takes batches until they hold `max` messages or a share of the round's bytes. Gives how many bytes,
    /// and whether more may wait.
    fn fill(&mut self, index: usize, max: u64) -> Result<(usize, bool)> {
        let (max_bytes, enough, mut bytes) = (ROUND_BYTES / self.channels.len(), self.rest.messages + max, 0);
        let ShardChannel { reassembler, receiver, .. } = &mut self.channels[index];
        while self.rest.messages < enough && bytes < max_bytes {
            let taken = self.inbound.take(index, |offset, key, value| {
                reassembler
                    .add(self.member.term, (offset, key, value), |batch| receiver.take(batch, &mut self.rest))?;
                Ok(value.len())
            })?;
            let Some(size) = taken else { return Ok((bytes, false)) };
            bytes += size;
        }
        Ok((bytes, true))
    }

    fn make_round(&mut self) {
        let mut batches: Vec<_> = self.channels.iter_mut().map(|channel| channel.receiver.batches()).collect();
        match &mut self.links {
            Some(links) => links.complete(&mut batches, self.channels.iter().map(|channel| &channel.receiver)),
            None if batches.iter().flatten().all(|batch| batch.items.is_empty() && batch.steps.is_empty()) => return,
            None => {}
        }
        for stage in 0..self.member.graph.stages.len() {
            let batches = batches.iter_mut().map(|of_shard| std::mem::take(&mut of_shard[stage])).collect();
            self.ready.push(Delivery { stage, batches, ends_round: true });
        }
    }

    fn progress(&mut self, index: usize) -> ShuffleProgress {
        let ShardChannel { reassembler, receiver, .. } = &mut self.channels[index];
        let offset = reassembler.first_needed(|range| receiver.is_new(range)).unwrap_or(self.inbound.position(index));
        ShuffleProgress { offset, reading: receiver.reading() }
    }
}

/// Time must wait also for a partition that was added while the cluster was down.
pub(super) fn all_partitions(member: &Member) -> Result<Vec<PartitionId>> {
    let mut all = Vec::new();
    for (first, topic) in member.node.plan.named_topics() {
        let (count, input) =
            (member.control_log.lock().partitions_of(topic)?, &member.node.plan.inputs[first.input.index()].name);
        let count = count.with_context(|| format!("the topic {topic} of the input `{input}` does not exist"))?;
        all.extend((0..count).map(|number| PartitionId { number: first.number + number, ..first }));
    }
    Ok(all)
}

impl Drop for ShuffleInput {
    fn drop(&mut self) {
        self.member.drained.lock().take();
    }
}

impl ShardInput for ShuffleInput {
    fn others_are_revisiting(&self) -> bool {
        self.member.gossip.reports.lock().any_is_revisiting()
    }

    fn read_round(&mut self, max: usize, _: Timestamp) -> Result<ReadStatus> {
        if self.member.has_finished.load(Relaxed) {
            return Ok(ReadStatus::EndOfInput);
        }
        self.member.check_holds(&self.assignment)?;
        if self.maintain.is_due() {
            self.inbound.maintain();
            self.links.iter().for_each(|links| links.inbound.maintain());
        }
        let (mut bytes, mut more) = self.links.as_mut().map_or(Ok((0, false)), |links| links.fill(ROUND_BYTES))?;
        // New records wait while the links have a backlog, which bounds it.
        for index in 0..if more { 0 } else { self.channels.len() } {
            let (own_bytes, own_more) = self.fill(index, max.div_ceil(self.channels.len()) as u64)?;
            (bytes, more) = (bytes + own_bytes, more || own_more);
        }
        if std::mem::take(&mut self.rest.gaps) > 0 && self.mention_gaps.is_due() {
            self.member.node.spec().log.warn(
                "the shuffle lacks records, and shards wait until they are sent again; if this lasts, start the job \
                 once without `cluster`",
            );
        }
        if std::mem::take(&mut self.is_fresh) || bytes > 0 {
            self.make_round();
        }
        Ok(if more { ReadStatus::MoreAvailable } else { ReadStatus::NothingAvailable })
    }

    fn forward(&mut self, rows: LinkRows) {
        if let Some(links) = &mut self.links {
            links.sender.add(rows);
        }
    }

    fn deliveries(&mut self, _: Option<usize>) -> Result<Vec<Delivery>> {
        Ok(std::mem::take(&mut self.ready))
    }

    fn pending_bytes(&self) -> usize {
        self.rest.late.size() + self.rest.letter_bytes
    }

    /// Asked only when no shard has anything to commit, so this is also where a node finds that it has drained.
    fn has_moved(&mut self) -> Result<bool> {
        let (mut has_read, mut has_time_moved) = (false, self.links.as_ref().is_some_and(Links::has_moved));
        for index in 0..self.channels.len() {
            let (progress, saved) = (self.progress(index), &self.channels[index].saved);
            has_read |= progress.reading.partitions != saved.reading.partitions;
            has_read |= progress.offset >= saved.offset + MAX_UNCOMMITTED;
            has_time_moved |= progress.reading.watermark != saved.reading.watermark;
        }
        let run = self.member.bounds.as_ref().map(|bounds| bounds.run);
        let run = run.filter(|_| self.channels.iter().all(|channel| channel.receiver.has_ended()));
        let position = |(index, channel): (usize, &ShardChannel)| {
            (channel.shard.0, self.links.as_ref().map_or(0, |links| links.inbound.position(index)))
        };
        *self.member.drained.lock() = run
            .filter(|_| !has_read && !has_time_moved)
            .map(|run| Drained { run, positions: self.channels.iter().enumerate().map(position).collect() });
        let Some(links) = &self.links else { return Ok(has_read || has_time_moved && run.is_some()) };
        let is_urgent = run.is_some() || self.busy_at.elapsed() < QUIET_PACE;
        Ok(has_read || links.sender.has_rows() || has_time_moved && (is_urgent || self.tell_time.is_due()))
    }

    /// Its positions are those of the shuffle, as the only input.
    fn checkpoint(&mut self) -> Result<ReaderCheckpoint> {
        let (mut changes, mut positions) = (Changes::default(), Vec::new());
        for index in 0..self.channels.len() {
            let (progress, channel) = (self.progress(index), &mut self.channels[index]);
            let partition = PartitionId { input: InputId(0), number: channel.shard.0.into() };
            positions.push((partition, Position { offset: progress.offset, ..Position::default() }));
            progress.save(channel.shard, &mut changes);
            if progress.reading.partitions != channel.saved.reading.partitions {
                self.busy_at = Instant::now();
            }
            channel.saved = progress;
        }
        let SideOutputs { late, letters, messages, .. } = std::mem::take(&mut self.rest);
        Ok(ReaderCheckpoint {
            epoch: Epoch::default(),
            changes,
            positions,
            late,
            unreadable: letters,
            messages,
            ..ReaderCheckpoint::default()
        })
    }

    fn seal(&mut self, checkpoint: &mut ReaderCheckpoint, stages: &[StageAck]) -> Result<()> {
        self.member.drained.lock().take();
        self.links.as_mut().map_or(Ok(()), |links| links.seal(checkpoint, stages))
    }

    fn committed(&mut self, _: Epoch, _: usize) {}

    /// A node sees too few keys to tell that a join matches nothing.
    fn samples(&self, _: usize) -> Option<&[InputSample]> {
        None
    }

    fn hot_keys(&self) -> Vec<HotKey> {
        self.member.gossip.reports.lock().hot_keys()
    }

    fn time_status(&self) -> TimeStatus {
        let lowest = self.channels.iter().map(|channel| channel.receiver.watermark()).min();
        TimeStatus { watermark: lowest.filter(|at| *at != Timestamp::MIN), ..self.member.gossip.reports.lock().time() }
    }
}
