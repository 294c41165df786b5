//! Reads this node's partitions of the inputs, and sends every shard its part of each round.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::alignment::Alignment;
use super::member::Member;
use super::parcel::{Label, Mark, Parcel};
use super::report::Routing;
use super::ticker::Ticker;
use crate::kafka::SourceOptions;
use crate::kafka::cluster::{Outbound, Seats};
use crate::model::wire::Damaged;
use crate::model::{Batch, PartitionId, ShardId, Timestamp};
use crate::runtime::{CpuMeter, Inputs, Intake, PartitionReading, Reading, Supply};
use crate::state::layout::{self, Table};
use crate::state::{Changes, Direction};
use crate::time::{Activity, PartitionClock};

const ROUND: usize = 8192;
/// Each round costs a record for every shard, so rounds that are not full are spaced out.
const REST: Duration = Duration::from_millis(10);
/// How often idle partitions are shown to be so still. Time passes them in steps of this size.
const HEARTBEAT: Duration = Duration::from_millis(200);
/// A partition's next router sends again what came after the last record of progress.
const RECORD_EVERY: Duration = Duration::from_secs(1);
const SHARE_EVERY: Duration = Duration::from_millis(25);

struct Router<'a> {
    member: &'a Member,
    outbound: &'a Outbound,
    inputs: Inputs,
    alignment: Alignment,
    /// Where each partition stood when this router was given it, and then when it last recorded that.
    recorded: BTreeMap<PartitionId, PartitionReading>,
    sent: BTreeMap<PartitionId, Mark>,
    read_at: Timestamp,
    heartbeat: Ticker,
}

/// Routes until the node stops.
pub(super) fn route(member: &Member) -> Result<()> {
    let outbound = member.node.brokers.outbound()?;
    while member.goes_on() {
        *member.routing.lock() = Routing::default();
        match member.routers.seats()?.filter(|seats| !seats.is_empty()) {
            Some(seats) => Router::open(member, &outbound, member.node.partitions_in(&seats))?.run(&seats)?,
            None => thread::sleep(SHARE_EVERY),
        }
    }
    Ok(())
}

fn progress_key(id: PartitionId) -> Vec<u8> {
    let rest = [&id.input.0.to_be_bytes()[..], &id.number.to_be_bytes()].concat();
    layout::row_key(ShardId::CONTROL, Table::Term, &rest)
}

fn save_progress(term: u64, partition: &PartitionReading, rows: &mut Changes) -> Result<()> {
    rows.put(&progress_key(partition.id), &postcard::to_stdvec(&(term, partition))?);
    Ok(())
}

/// Everything before these places is in the shuffle. That stays true, so any router may write them.
fn load_progress(member: &Member) -> Result<Reading> {
    member.charter.lock().catch_up()?;
    let store = &*member.node.store;
    let (start, mut rows) = (Reading::load(store)?, Vec::new());
    let (term, end) = layout::table_range(ShardId::CONTROL, Table::Term);
    store.scan(&[&term[..], &[0]].concat(), &end, Direction::Ascending, &mut |_, row| {
        rows.push(postcard::from_bytes::<(u64, PartitionReading)>(row).map_err(|_| Damaged));
        true
    })?;
    let routed = rows.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter();
    let routed = routed.filter(|(term, _)| *term == member.term).map(|(_, partition)| partition);
    let latest: BTreeMap<_, _> = start.partitions.iter().copied().chain(routed).map(|one| (one.id, one)).collect();
    Ok(Reading { partitions: latest.into_values().collect(), ..start })
}

impl<'a> Router<'a> {
    fn open(member: &'a Member, outbound: &'a Outbound, own: BTreeSet<PartitionId>) -> Result<Self> {
        let (node, reading) = (&member.node, load_progress(member)?);
        let options = SourceOptions { commit_group_offsets: true, only: Some(own), ..SourceOptions::default() };
        Ok(Self {
            member,
            outbound,
            recorded: reading.partitions.iter().map(|partition| (partition.id, *partition)).collect(),
            inputs: Inputs::open(&node.plan, reading, options, &node.store, &node.log)?,
            alignment: Alignment::new(node.plan.memory_bytes / 16),
            sent: BTreeMap::new(),
            read_at: Timestamp::MIN,
            heartbeat: Ticker::every(HEARTBEAT),
        })
    }

    fn run(&mut self, seats: &Seats) -> Result<()> {
        let [mut record, mut share, mut report] = [RECORD_EVERY, SHARE_EVERY, HEARTBEAT].map(Ticker::every);
        let (member, own, mut meter) = (self.member, self.member.node.partitions_in(seats), CpuMeter::start());
        while member.goes_on() && member.routers.seats()?.as_ref() == Some(seats) {
            if !self.inputs.holds_round() {
                self.read_at = Timestamp::now();
            }
            self.inputs.reader.relay_up_to(self.alignment.ceiling(member.gossip.lowest_front_but(&own)));
            let (batches, supply) = self.inputs.read_round(ROUND, self.read_at)?;
            if !self.inputs.holds_round() {
                self.send(batches)?;
            }
            if share.is_due() {
                let front = |clock: &PartitionClock| (clock.activity == Activity::Flowing).then(|| clock.watermark());
                member.gossip.share_fronts(self.inputs.reader.clocks().iter().map(|clock| (clock.id, front(clock))));
            }
            if report.is_due() {
                *member.routing.lock() = Routing::of(&self.inputs);
                meter.charge(&member.node.share);
            }
            if record.is_due() {
                self.record()?;
            }
            match supply {
                Supply::Plenty => {}
                Supply::Awaited => thread::sleep(REST / 4),
                Supply::Exhausted | Supply::Ended => thread::sleep(REST),
            }
        }
        self.record()?;
        self.outbound.drain()
    }

    /// For the partitions that have changed, and now and then for the idle ones.
    fn marks(&mut self) -> Result<Vec<Mark>> {
        let positions: BTreeMap<_, _> = self.inputs.checkpoint()?.positions.into_iter().collect();
        let (beat, mut marks) = (self.heartbeat.is_due(), Vec::new());
        for clock in self.inputs.reader.clocks() {
            let to = PartitionReading { id: clock.id, position: positions[&clock.id], largest: clock.largest };
            let (last, idle) = (self.sent.get(&clock.id), clock.activity == Activity::Idle);
            if idle && beat || last.is_none_or(|last| (last.to, last.idle) != (to, idle)) {
                let from = last.map(|last| &last.to).or(self.recorded.get(&clock.id));
                marks.push(Mark { from: from.map_or(0, |from| from.position.offset), to, idle });
            }
        }
        self.sent.extend(marks.iter().map(|mark| (mark.to.id, *mark)));
        Ok(marks)
    }

    fn send(&mut self, batches: Vec<Batch>) -> Result<()> {
        let mut letters = self.inputs.reader.take_rejected();
        let label = Label { marks: self.marks()?, read_at: self.read_at };
        if label.marks.is_empty() {
            return Ok(());
        }
        let was_read = |clock: &&PartitionClock| {
            label.marks.iter().any(|mark| mark.to.id == clock.id && mark.from < mark.to.position.offset)
        };
        let highest = self.inputs.reader.clocks().iter().filter(was_read).map(PartitionClock::watermark).max();
        self.alignment.sent(highest.unwrap_or(Timestamp::MIN), batches.iter().map(|batch| batch.items.len()).sum());
        for shard in (0..self.member.node.plan.shards).map(ShardId) {
            let letters = letters.extract_if(.., |(home, _)| *home == shard).map(|(_, letter)| letter).collect();
            let items = batches.get(shard.index()).map_or(&[][..], |batch| &batch.items);
            let parcel = Parcel { label: label.clone(), letters, items };
            parcel.pack(self.member.term, |key, value| self.outbound.send(shard, key, value))?;
        }
        Ok(())
    }

    fn record(&mut self) -> Result<()> {
        let mut rows = Changes::default();
        for Mark { to, .. } in self.sent.values() {
            if self.recorded.insert(to.id, *to) != Some(*to) {
                save_progress(self.member.term, to, &mut rows)?;
            }
        }
        self.outbound.record(&rows)?;
        self.inputs.committed(Default::default(), 0);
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
        save_progress(3, &PartitionReading { id, position, largest: Timestamp(9) }, &mut rows).unwrap();
        let (key, row) = (unhex("ffff 08 0001 00000002"), unhex("03 0102 050607 12"));
        assert_eq!(Vec::from_iter(rows.iter()), [(&key[..], Some(&row[..]))]);
    }
}
