//! Reads this node's partitions of the inputs, and sends every shard its part of each round.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::alignment::Alignment;
use super::batch::{BatchHeader, OffsetRange, ShuffleBatch};
use super::input::all_partitions;
use super::member::Member;
use super::report::Routing;
use super::ticker::Ticker;
use crate::kafka::cluster::{Assignment, Outbound};
use crate::kafka::{PartitionsAdded, SourceOptions};
use crate::model::wire::Damaged;
use crate::model::{PartitionId, ShardId, Timestamp};
use crate::runtime::{CpuMeter, PartitionProgress, ReadStatus, Round, SourceProgress, SourceReader, StageItems, steps};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction};
use crate::time::{Activity, PartitionClock};

const ROUND: usize = 8192;
/// Each round costs a record for every shard, so rounds that are not full are spaced out.
const REST: Duration = Duration::from_millis(10);
/// How often idle partitions are shown to be so still. Time passes them in steps of this size.
const HEARTBEAT: Duration = Duration::from_millis(200);
/// The same, while the cluster is quiet.
const QUIET_HEARTBEAT: Duration = Duration::from_secs(2);
/// A partition's next router sends again what came after the last record of progress.
const RECORD_EVERY: Duration = Duration::from_secs(1);
const SHARE_EVERY: Duration = Duration::from_millis(25);

struct Router<'a> {
    member: &'a Member,
    outbound: &'a Outbound,
    reader: SourceReader,
    alignment: Alignment,
    /// Where each partition stood when this router was given it, and then when it last recorded that.
    recorded: BTreeMap<PartitionId, PartitionProgress>,
    sent: BTreeMap<PartitionId, OffsetRange>,
    /// Other routers' partitions. One may be new, and time must wait for it before it moves with these records.
    unannounced: Vec<PartitionId>,
    read_at: Timestamp,
    heartbeat: Ticker,
    quiet_heartbeat: Ticker,
}

/// Routes until the node stops.
pub(super) fn route(member: &Member) -> Result<()> {
    let outbound = member.node.brokers.outbound()?;
    while member.goes_on() {
        *member.routing.lock() = Routing::default();
        match member.routers.assignment()?.filter(|assignment| !assignment.is_empty()) {
            Some(assignment) => {
                let outcome = Router::open(member, &outbound, member.node.partitions_in(&assignment))?.run(&assignment);
                outcome.or_else(|error| error.downcast::<PartitionsAdded>().map(drop))?;
            }
            None => thread::sleep(SHARE_EVERY),
        }
        outbound.maintain();
    }
    Ok(())
}

fn progress_key(id: PartitionId) -> Vec<u8> {
    let rest = [&id.input.0.to_be_bytes()[..], &id.number.to_be_bytes()].concat();
    layout::row_key(ShardId::CONTROL, Table::Term, &rest)
}

fn save_progress(term: u64, partition: &PartitionProgress, rows: &mut Changes) -> Result<()> {
    rows.put(&progress_key(partition.id), &postcard::to_stdvec(&(term, partition))?);
    Ok(())
}

/// Everything before these positions is in the shuffle. That stays true, so any router may write them.
fn load_progress(member: &Member) -> Result<SourceProgress> {
    member.control_log.lock().catch_up()?;
    let store = &*member.node.spec().store;
    let (start, mut rows) = (SourceProgress::load(store)?, Vec::new());
    let (term, end) = layout::table_range(ShardId::CONTROL, Table::Term);
    store.scan(&[&term[..], &[0]].concat(), &end, Direction::Ascending, &mut |_, row| {
        rows.push(postcard::from_bytes::<(u64, PartitionProgress)>(row).map_err(|_| Damaged));
        true
    })?;
    let routed = rows.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter();
    let routed = routed.filter(|(term, _)| *term == member.term).map(|(_, partition)| partition);
    let latest: BTreeMap<_, _> = start.partitions.iter().copied().chain(routed).map(|one| (one.id, one)).collect();
    Ok(SourceProgress { partitions: latest.into_values().collect(), ..start })
}

impl<'a> Router<'a> {
    fn open(member: &'a Member, outbound: &'a Outbound, own: BTreeSet<PartitionId>) -> Result<Self> {
        let (node, reading) = (&member.node, load_progress(member)?);
        let (only, ends) = (Some(own.clone()), member.bounds.as_ref().map(|bounds| bounds.ends.clone()));
        let memory = node.memory.clone();
        let options = SourceOptions { commit_group_offsets: true, only, ends, memory, ..SourceOptions::default() };
        Ok(Self {
            member,
            outbound,
            recorded: reading.partitions.iter().map(|partition| (partition.id, *partition)).collect(),
            reader: SourceReader::open(
                &member.graph,
                reading,
                options,
                steps::before_shuffle,
                &node.spec().store,
                &node.spec().log,
            )?,
            unannounced: all_partitions(member)?.into_iter().filter(|id| !own.contains(id)).collect(),
            alignment: Alignment::new(node.plan.memory_bytes / 16),
            sent: BTreeMap::new(),
            read_at: Timestamp::MIN,
            heartbeat: Ticker::every(HEARTBEAT),
            quiet_heartbeat: Ticker::every(QUIET_HEARTBEAT),
        })
    }

    fn run(&mut self, assignment: &Assignment) -> Result<()> {
        let [mut record, mut share, mut report] = [RECORD_EVERY, SHARE_EVERY, HEARTBEAT].map(Ticker::every);
        let (member, own, mut meter) = (self.member, self.member.node.partitions_in(assignment), CpuMeter::start());
        while member.goes_on() && member.routers.assignment()?.as_ref() == Some(assignment) {
            if !self.reader.holds_round() {
                self.read_at = Timestamp::now();
            }
            self.reader.ceiling = self.alignment.ceiling(member.gossip.lowest_watermark_but(&own));
            // Asked once: clocks from before a pause must not be sent as if they had just been read.
            let is_paused = member.is_paused();
            let (round, status) = match is_paused {
                true => self.reader.discover().map(|()| (None, ReadStatus::NothingAvailable))?,
                false => self.reader.read_round(ROUND, self.read_at)?,
            };
            if !self.reader.holds_round() && (round.is_some() || !is_paused) {
                self.send(round.unwrap_or_default())?;
            }
            if share.is_due() {
                let unread_watermark =
                    |clock: &PartitionClock| (clock.activity == Activity::Flowing).then(|| clock.watermark());
                member
                    .gossip
                    .share_watermarks(self.reader.clocks().iter().map(|clock| (clock.id, unread_watermark(clock))));
            }
            if report.is_due() {
                *member.routing.lock() = Routing::of(&self.reader);
                meter.charge(&member.node.spec().group);
            }
            if record.is_due() {
                self.record()?;
            }
            match status {
                ReadStatus::MoreAvailable => {}
                ReadStatus::Awaited => thread::sleep(REST / 4),
                ReadStatus::NothingAvailable | ReadStatus::EndOfInput => thread::sleep(REST),
            }
        }
        self.record()?;
        self.outbound.drain()
    }

    /// For the partitions that have changed, and now and then for the idle ones.
    fn ranges(&mut self) -> Result<Vec<OffsetRange>> {
        let positions: BTreeMap<_, _> = self.reader.checkpoint()?.positions.into_iter().collect();
        let is_quiet = self.member.gossip.reports.lock().is_quiet();
        let beat = if is_quiet { self.quiet_heartbeat.is_due() } else { self.heartbeat.is_due() };
        let mut ranges = Vec::new();
        for clock in self.reader.clocks() {
            let to = PartitionProgress { id: clock.id, position: positions[&clock.id], largest: clock.largest };
            let (last, idle) = (self.sent.get(&clock.id), clock.activity == Activity::Idle);
            if idle && beat || last.is_none_or(|last| (last.to, last.idle) != (to, idle)) {
                let from = last.map(|last| &last.to).or(self.recorded.get(&clock.id));
                ranges.push(OffsetRange { from: from.map_or(0, |from| from.position.offset), to, idle });
            }
        }
        self.sent.extend(ranges.iter().map(|range| (range.to.id, *range)));
        ranges.extend(self.unannounced.drain(..).map(OffsetRange::announcing));
        Ok(ranges)
    }

    fn send(&mut self, round: Round) -> Result<()> {
        let mut letters = self.reader.take_dead_letters();
        let header = BatchHeader { ranges: self.ranges()?, read_at: self.read_at };
        if header.ranges.is_empty() {
            return Ok(());
        }
        let was_read = |clock: &&PartitionClock| {
            header.ranges.iter().any(|range| range.to.id == clock.id && range.from < range.to.position.offset)
        };
        let highest = self.reader.clocks().iter().filter(was_read).map(PartitionClock::watermark).max();
        self.alignment.sent(
            highest.unwrap_or(Timestamp::MIN),
            round.items.iter().flat_map(|stage| &stage.items).map(Vec::len).sum(),
        );
        for shard in (0..self.member.node.plan.shards).map(ShardId) {
            let letters = letters.extract_if(.., |(home, _)| *home == shard).map(|(_, letter)| letter).collect();
            let of_stage = round.items.iter().map(|StageItems { stage, items }| {
                (&*self.member.graph.stages[*stage].name, &items[shard.index()][..])
            });
            let items = of_stage.filter(|(_, items)| !items.is_empty()).collect();
            let batch = ShuffleBatch { header: header.clone(), letters, items };
            batch.pack(self.member.term, |key, value| self.outbound.send(shard, key, value))?;
        }
        Ok(())
    }

    fn record(&mut self) -> Result<()> {
        let mut rows = Changes::default();
        for OffsetRange { to, .. } in self.sent.values() {
            if self.recorded.insert(to.id, *to) != Some(*to) {
                save_progress(self.member.term, to, &mut rows)?;
            }
        }
        self.outbound.record(&rows)?;
        self.reader.committed(Default::default(), 0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::model::wire::unhex;
    use crate::model::{InputId, Position};

    #[test]
    fn format_1_is_pinned() {
        let (id, position) =
            (PartitionId { input: InputId(1), number: 2 }, Position { offset: 5, bytes: 6, fingerprint: 7 });
        let mut rows = Changes::default();
        save_progress(3, &PartitionProgress { id, position, largest: Timestamp(9) }, &mut rows).unwrap();
        let (key, row) = (unhex("ffff 08 0001 00000002"), unhex("03 0102 050607 12"));
        assert_eq!(Vec::from_iter(rows.iter()), [(&key[..], Some(&row[..]))]);
    }
}
