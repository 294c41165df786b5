//! Feeds this node's shards from the shuffle.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::confluence::{Confluence, Remainder};
use super::holdings::shards_in;
use super::member::Member;
use super::parcel::Assembly;
use super::ticker::Ticker;
use crate::job::Origin;
use crate::kafka::cluster::{Inbound, Seats};
use crate::model::{Batch, DeadLetter, InputId, PartitionId, Position, ShardId, Timestamp};
use crate::runtime::{Flow, HotKey, Intake, Place, ReaderCheckpoint, Reading, Supply, TimeStatus};
use crate::shard::Progress;
use crate::state::{Changes, Epoch};

const ROUND_BYTES: usize = 2 * 1024 * 1024;
/// Parcels that change nothing are worth a commit once there are this many, so that they can be deleted.
const MOST_UNCOMMITTED: u64 = 256;
const TEND_EVERY: Duration = Duration::from_secs(1);
const MENTION_GAPS_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Shuffled {
    member: Arc<Member>,
    seats: Seats,
    /// In the order of the inbound's partitions.
    lanes: Vec<Lane>,
    inbound: Inbound,
    rest: Remainder,
    tend: Ticker,
    mention_gaps: Ticker,
}

struct Lane {
    shard: ShardId,
    assembly: Assembly,
    confluence: Confluence,
    saved: Place,
}

impl Shuffled {
    pub fn open(member: Arc<Member>, seats: Seats) -> Result<Self> {
        let (node, shards) = (&member.node, shards_in(&seats));
        let places = shards.iter().map(|shard| Place::load(&*node.store, *shard)).collect::<Result<Vec<_>>>()?;
        let offsets = places.iter().map(|place| place.as_ref().map(|place| place.offset));
        let inbound = node.brokers.inbound(&shards.iter().copied().zip(offsets).collect::<Vec<_>>())?;
        let (start, partitions) = (Reading::load(&*node.store)?, all_partitions(&member)?);
        let lane = |(index, (shard, place)): (usize, (ShardId, Option<Place>))| {
            // A shard may be past the job's watermark, as an earlier cluster left it.
            let watermark = start.watermark.max(Progress::load(&*node.store, shard)?.watermark);
            let first = || Place { offset: inbound.position(index), reading: Reading { watermark, ..start.clone() } };
            let saved = place.unwrap_or_else(first);
            let mut confluence = Confluence::new(node.plan.clone(), &saved.reading);
            partitions.iter().for_each(|id| _ = confluence.expect(*id));
            Ok(Lane { shard, assembly: Assembly::default(), confluence, saved })
        };
        let lanes = shards.into_iter().zip(places).enumerate().map(lane).collect::<Result<_>>()?;
        let [tend, mention_gaps] = [TEND_EVERY, MENTION_GAPS_EVERY].map(Ticker::every);
        Ok(Self { member, seats, lanes, inbound, rest: Remainder::default(), tend, mention_gaps })
    }

    /// Takes parcels until they hold `most` messages or a share of the round's bytes. Says if more may wait.
    fn fill(&mut self, index: usize, most: u64) -> Result<bool> {
        let (most_bytes, enough, mut bytes) = (ROUND_BYTES / self.lanes.len(), self.rest.messages + most, 0);
        let Lane { assembly, confluence, .. } = &mut self.lanes[index];
        while self.rest.messages < enough && bytes < most_bytes {
            let taken = self.inbound.take(index, |offset, key, value| {
                assembly
                    .add(self.member.term, (offset, key, value), |parcel| confluence.take(parcel, &mut self.rest))?;
                Ok(value.len())
            })?;
            let Some(size) = taken else { return Ok(false) };
            bytes += size;
        }
        Ok(true)
    }

    fn place(&mut self, index: usize) -> Place {
        let Lane { assembly, confluence, .. } = &mut self.lanes[index];
        let offset = assembly.first_needed(|mark| confluence.is_new(mark)).unwrap_or(self.inbound.position(index));
        Place { offset, reading: confluence.reading() }
    }
}

/// Time must wait also for a partition that was added while the cluster was down.
fn all_partitions(member: &Member) -> Result<Vec<PartitionId>> {
    let mut all = Vec::new();
    for (input, of) in member.node.plan.inputs_by_id() {
        let Origin::Topic(origin) = &of.origin else { continue };
        let count = member.charter.lock().partitions_of(&origin.topic)?;
        let count =
            count.with_context(|| format!("the topic {} of the input `{}` does not exist", origin.topic, of.name))?;
        all.extend((0..count).map(|number| PartitionId { input, number }));
    }
    Ok(all)
}

impl Intake for Shuffled {
    fn read_round(&mut self, most: usize, _: Timestamp) -> Result<(Vec<Batch>, Supply)> {
        self.member.check_holds(&self.seats)?;
        if self.tend.is_due() {
            self.inbound.tend();
        }
        let mut supply = Supply::Exhausted;
        for index in 0..self.lanes.len() {
            if self.fill(index, most.div_ceil(self.lanes.len()) as u64)? {
                supply = Supply::Plenty;
            }
        }
        if std::mem::take(&mut self.rest.gaps) > 0 && self.mention_gaps.is_due() {
            self.member.node.log.warn(
                "the shuffle lacks records, and shards wait until they are sent again; if this lasts, start the job \
                 once without `cluster`",
            );
        }
        let batches: Vec<_> = self.lanes.iter_mut().map(|lane| lane.confluence.batch()).collect();
        let any = batches.iter().any(|batch| !(batch.items.is_empty() && batch.steps.is_empty()));
        Ok((if any { batches } else { Vec::new() }, supply))
    }

    fn retry(&mut self, letters: &[DeadLetter]) -> Result<Vec<Batch>> {
        ensure!(letters.is_empty(), "dead letters cannot be fed back in a cluster");
        Ok(Vec::new())
    }

    fn pending_bytes(&self) -> usize {
        self.rest.late.size() + self.rest.letter_bytes
    }

    fn has_moved(&mut self) -> Result<bool> {
        Ok((0..self.lanes.len()).any(|index| {
            let (place, saved) = (self.place(index), &self.lanes[index].saved);
            place.reading != saved.reading || place.offset >= saved.offset + MOST_UNCOMMITTED
        }))
    }

    /// Its positions are those of the shuffle, as the only input.
    fn checkpoint(&mut self) -> Result<ReaderCheckpoint> {
        let (mut changes, mut positions) = (Changes::default(), Vec::new());
        for index in 0..self.lanes.len() {
            let (place, lane) = (self.place(index), &mut self.lanes[index]);
            let partition = PartitionId { input: InputId(0), number: lane.shard.0.into() };
            positions.push((partition, Position { offset: place.offset, ..Position::default() }));
            place.save(lane.shard, &mut changes);
            lane.saved = place;
        }
        let Remainder { late, letters, messages, .. } = std::mem::take(&mut self.rest);
        Ok(ReaderCheckpoint { epoch: Epoch::default(), changes, positions, late, unreadable: letters, messages })
    }

    fn committed(&mut self, _: Epoch, _: usize) {}

    /// A node sees too few keys to tell that a join matches nothing.
    fn flows(&self) -> &[Flow] {
        &[]
    }

    fn hot_keys(&self) -> Vec<HotKey> {
        self.member.gossip.roster.lock().hot_keys()
    }

    fn time_status(&self) -> TimeStatus {
        let lowest = self.lanes.iter().map(|lane| lane.confluence.watermark()).min();
        TimeStatus { watermark: lowest.filter(|at| *at != Timestamp::MIN), ..self.member.gossip.roster.lock().time() }
    }
}
