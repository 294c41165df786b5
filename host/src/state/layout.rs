//! Every byte of every stored key, and the header of a key's row. Tags are never reused.
//!
//! A store's row has the key `shard (2 bytes, big-endian) | table | rest`. All that one key of the
//! job owns is an ordered set of *entries*. While they are few they sit inside that key's head
//! row; once they *spill*, each is a row of its own.

use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{ShardId, TimeDomain, Timestamp};

/// The version of everything in this file, and of the values that other modules store.
pub const FORMAT_VERSION: u32 = 1;
/// Format 1, with the rows of further stages beside it. A job that has none stays in format 1.
pub const STAGED_FORMAT_VERSION: u32 = 2;
/// Either of them, in a job whose inputs, stages, bounds or `ttl` have changed since its state began.
pub const RESHAPED_FORMAT_VERSION: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Table {
    /// One row, with nothing after the tag: a shard's progress, or the job's.
    Progress = 0,
    /// The job's key.
    Head = 1,
    /// The job's key with its length in front, then the entry's key.
    Spilled = 2,
    /// A number: work that the shard had not reached at the commit.
    Backlog = 3,
    /// The format version and what the job must not change. Control shard only, like the next three.
    Manifest = 4,
    /// A component's digest, then the number of a chunk of it.
    Component = 5,
    /// A dead letter's number.
    DeadLetter = 6,
    /// The versions that were deployed.
    History = 7,
    /// Control shard only. The bare tag holds the id of a cluster's term; an input and a partition
    /// after it hold how far that has been routed.
    Term = 8,
    /// One row: how far a shard of a cluster has come.
    ShuffleProgress = 9,
    /// One row of the control shard: what each shard had had when a cluster ended.
    Handover = 10,
    /// A stage's name, a zero byte, and then one of that stage's rows from its table's tag on. Since format 2.
    Stage = 11,
    /// One row: how far a shard of a cluster has come in the rows of earlier stages. Since format 2.
    LinkProgress = 12,
    /// Control shard only. The bare tag holds which shapes the job has had; a digest after it holds one's text.
    Shape = 13,
    /// One row: how far a shard has come in a revisit.
    RevisitProgress = 14,
    /// Control shard only. A byte for the kind of order, which holds for every node during one term.
    ClusterOrder = 15,
    /// A time domain, a block's first timestamp, a hash of the block. Derived from head rows.
    TimerIndex = 0x80,
    /// How far this store has followed the changelog.
    Replica = 0x81,
    /// An output file's path. Holds its committed length.
    OutputLength = 0x82,
    /// One row, while a savepoint is being loaded.
    Replacing = 0x83,
    /// As [`Self::Stage`], for a stage's local rows.
    LocalStage = 0x84,
    /// A number of two bytes, then another row's key from its table's tag on. A topic holds that piece of a large row
    /// under this key, and the store an empty row to remember it by.
    Piece = 0x85,
}

/// Above every key of the store.
pub const STORE_END: &[u8] = &[0xff, 0xff, 0xff];

pub fn table_prefix(shard: ShardId, table: Table) -> [u8; 3] {
    let [high, low] = shard.0.to_be_bytes();
    [high, low, table as u8]
}

pub fn row_key(shard: ShardId, table: Table, rest: &[u8]) -> Vec<u8> {
    [&table_prefix(shard, table)[..], rest].concat()
}

/// The bounds of a scan over one table.
pub fn table_range(shard: ShardId, table: Table) -> ([u8; 3], [u8; 3]) {
    let [high, low, tag] = table_prefix(shard, table);
    ([high, low, tag], [high, low, tag + 1])
}

/// A stored key, taken apart.
pub struct RowKey<'a> {
    pub shard: ShardId,
    tag: u8,
    pub rest: &'a [u8],
}

impl<'a> RowKey<'a> {
    pub fn parse(key: &'a [u8]) -> Result<Self, Damaged> {
        let ([high, low, tag], rest) = key.split_first_chunk().ok_or(Damaged)?;
        Ok(Self { shard: ShardId(u16::from_be_bytes([*high, *low])), tag: *tag, rest })
    }

    pub fn is_in(&self, table: Table) -> bool {
        self.tag == table as u8
    }

    /// Local rows reach neither the changelog nor a savepoint.
    pub fn is_local(&self) -> bool {
        self.tag >= Table::TimerIndex as u8
    }

    /// The job's key, if the row belongs to one.
    pub fn owner(&self) -> Result<Option<&'a [u8]>, Damaged> {
        if self.is_in(Table::Spilled) {
            return Cursor(self.rest).bytes().map(Some);
        }
        Ok(self.is_in(Table::Head).then_some(self.rest))
    }

    /// The same row's key under another shard.
    pub fn moved_to(&self, shard: ShardId) -> Vec<u8> {
        [&shard.0.to_be_bytes()[..], &[self.tag], self.rest].concat()
    }
}

pub(super) fn spilled_prefix(shard: ShardId, key: &[u8]) -> Vec<u8> {
    let mut prefix = table_prefix(shard, Table::Spilled).to_vec();
    wire::put_bytes(&mut prefix, key);
    prefix
}

/// The first byte of an entry's key.
pub(super) mod entry {
    /// Then the state's name.
    pub const VALUE: u8 = 1;
    /// Then the state's name with its length in front, the map's generation and the map's key.
    pub const MAP: u8 = 2;
    /// Then the timer's name. Holds the key of the timer's timer queue entry, up to its kind.
    pub const TIMER_NAME: u8 = 3;
    /// Then a timestamp, one of the kinds in [`super::due`], and that kind's detail.
    pub const EVENT_TIMERS: u8 = 4;
    pub const PROCESSING_TIMERS: u8 = 5;
    /// Above every entry.
    pub const END: &[u8] = &[0xff];
}

/// The kinds of timer queue entry, in the order in which they are taken at one timestamp.
pub(super) mod due {
    /// No detail. Holds the watermark and event time of the call that is to be continued.
    pub const CONTINUATION: u8 = 0;
    /// Input, partition, offset and a tie-breaker, big-endian. Holds the record.
    pub const HELD_RECORD: u8 = 1;
    /// No detail. Holds whether it was already due when set, as does the next.
    pub const TIMER: u8 = 2;
    /// The timer's name.
    pub const NAMED_TIMER: u8 = 3;
    /// The key of the entry that expires.
    pub const EXPIRY: u8 = 4;
    /// The prefix of a cleared map's entries.
    pub const SWEEP: u8 = 5;
}

/// The length of a timer queue entry's key without its detail.
pub(super) const TIMER_HEAD: usize = 10;

pub(super) fn timer_tag(domain: TimeDomain) -> u8 {
    match domain {
        TimeDomain::EventTime => entry::EVENT_TIMERS,
        TimeDomain::ProcessingTime => entry::PROCESSING_TIMERS,
    }
}

pub(super) fn timer_domain(entry_key: &[u8]) -> Option<TimeDomain> {
    TimeDomain::BOTH.into_iter().find(|domain| entry_key.first() == Some(&timer_tag(*domain)))
}

pub(super) fn timer_head(domain: TimeDomain, at: Timestamp, kind: u8) -> [u8; TIMER_HEAD] {
    let mut head = [timer_tag(domain); TIMER_HEAD];
    head[1..9].copy_from_slice(&wire::time_bytes(at));
    head[9] = kind;
    head
}

pub(super) fn is_timer(entry_key: &[u8]) -> bool {
    timer_domain(entry_key).is_some() && matches!(entry_key.get(TIMER_HEAD - 1), Some(&(due::TIMER | due::NAMED_TIMER)))
}

pub(super) fn put_map_prefix(out: &mut Vec<u8>, name: &str, generation: u64) {
    out.push(entry::MAP);
    wire::put_bytes(out, name.as_bytes());
    wire::put_number(out, generation);
}

/// The start of an entry's key that it shares with the rest of its map, or else with all entries of its tag.
pub(super) fn collection(entry_key: &[u8]) -> &[u8] {
    let mut rest = Cursor(entry_key);
    if rest.byte() == Ok(entry::MAP) {
        rest.bytes().ok();
    }
    &entry_key[..entry_key.len() - rest.0.len()]
}

/// For the store's row of a spilled map's entry, the start of its key that all rows of that map share.
pub fn map_of(row_key: &[u8]) -> Option<&[u8]> {
    let mut rest = row_key.get(2..)?;
    if rest.first() == Some(&(Table::Stage as u8)) {
        rest = &rest[memchr::memchr(0, rest)? + 1..];
    }
    let mut rest = Cursor(rest.strip_prefix(&[Table::Spilled as u8])?);
    rest.bytes().ok()?;
    rest.byte().ok().filter(|tag| *tag == entry::MAP)?;
    rest.bytes().ok()?;
    Some(&row_key[..row_key.len() - rest.0.len()])
}

/// The smallest key above this one.
pub fn just_above(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}

/// The smallest key above every key that starts with `prefix`.
pub(super) fn past_prefix(prefix: &[u8]) -> Vec<u8> {
    let kept = prefix.iter().rposition(|byte| *byte < 0xff).expect("a prefix starts with a tag");
    let mut bound = prefix[..=kept].to_vec();
    bound[kept] += 1;
    bound
}

/// The start of a head row. Inline entries follow it, each a key and a value with their lengths.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Header {
    pub state_version: u32,
    /// For each domain, when the wake-up index calls on this key: at or before its first entry.
    pub armed: [Option<Timestamp>; 2],
    /// Timers fired in a row that were already due when set.
    pub chain: u32,
    pub spilled: Option<SpillHeader>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct SpillHeader {
    pub entries: u64,
    pub bytes: u64,
    /// Clearing a large map moves it to its next generation, and a sweep deletes the old one.
    pub generations: Vec<(String, u64)>,
}

const ARMED: [u8; 2] = [1, 2];
const CHAINED: u8 = 4;
const SPILLED: u8 = 8;

impl Header {
    pub fn encode(&self, out: &mut Vec<u8>) {
        let flag = |set: bool, bit: u8| if set { bit } else { 0 };
        out.push(
            flag(self.armed[0].is_some(), ARMED[0])
                | flag(self.armed[1].is_some(), ARMED[1])
                | flag(self.chain > 0, CHAINED)
                | flag(self.spilled.is_some(), SPILLED),
        );
        wire::put_number(out, self.state_version.into());
        self.armed.iter().flatten().for_each(|at| wire::put_time(out, *at));
        if self.chain > 0 {
            wire::put_number(out, self.chain.into());
        }
        if let Some(spilled) = &self.spilled {
            wire::put_number(out, spilled.entries);
            wire::put_number(out, spilled.bytes);
            for (name, generation) in &spilled.generations {
                wire::put_bytes(out, name.as_bytes());
                wire::put_number(out, *generation);
            }
        }
    }

    /// Gives the header and the inline entries.
    #[inline]
    pub fn decode(row: &[u8]) -> Result<(Self, &[u8]), Damaged> {
        let mut from = Cursor(row);
        let flags = from.byte()?;
        let mut header = Self { state_version: from.small()?, ..Self::default() };
        for (armed, bit) in header.armed.iter_mut().zip(ARMED) {
            *armed = (flags & bit != 0).then(|| from.time()).transpose()?;
        }
        if flags & CHAINED != 0 {
            header.chain = from.small()?;
        }
        if flags & SPILLED != 0 {
            let (entries, bytes, mut generations) = (from.number()?, from.number()?, Vec::new());
            while !from.is_empty() {
                generations.push((text(from.bytes()?)?.to_owned(), from.number()?));
            }
            header.spilled = Some(SpillHeader { entries, bytes, generations });
        }
        Ok((header, from.0))
    }

    pub fn generation(&self, map: &str) -> u64 {
        let mut generations = self.spilled.iter().flat_map(|spilled| &spilled.generations);
        generations.find(|(name, _)| name == map).map_or(0, |(_, generation)| *generation)
    }
}

pub(super) fn text(bytes: &[u8]) -> Result<&str, Damaged> {
    std::str::from_utf8(bytes).map_err(|_| Damaged)
}

/// The head row with its event-time wake-up moved to `earliest`, if it is before that.
pub fn waking_no_earlier(head_row: &[u8], earliest: Timestamp) -> Result<Option<Vec<u8>>, Damaged> {
    let (mut header, entries) = Header::decode(head_row)?;
    let Some(armed) = header.armed[TimeDomain::EventTime as usize].as_mut().filter(|armed| **armed < earliest) else {
        return Ok(None);
    };
    *armed = earliest;
    let mut row = Vec::new();
    header.encode(&mut row);
    Ok(Some([&row, entries].concat()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_pinned() {
        assert_eq!(row_key(ShardId(258), Table::Head, b"k"), [1, 2, 1, b'k']);
        assert_eq!(spilled_prefix(ShardId(3), b"ab"), [0, 3, 2, 2, b'a', b'b']);
        let timer = timer_head(TimeDomain::EventTime, Timestamp(1), due::TIMER);
        assert_eq!(timer, [4, 0x80, 0, 0, 0, 0, 0, 0, 1, 2]);
    }

    #[test]
    fn the_header_is_pinned() {
        let header = Header { state_version: 2, armed: [None, Some(Timestamp(-1))], chain: 3, spilled: None };
        let mut row = Vec::new();
        header.encode(&mut row);
        assert_eq!(row, [6, 2, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 3]);
        assert_eq!(Header::decode(&row), Ok((header, &[][..])));
    }

    /// RocksDB's files keep these in their filters, so another rule needs another name for the prefix extractor.
    #[test]
    fn the_map_of_a_row_is_pinned() {
        for map in ["0003 02 026162 02 016d", "0003 0b 7300 02 026162 02 016d"].map(wire::unhex) {
            assert_eq!(map_of(&[&map[..], &[0, 7]].concat()), Some(&map[..]));
            assert_eq!((0..=map.len()).position(|length| map_of(&map[..length]).is_some()), Some(map.len()));
        }
        for other in ["0003 01 026162 02 016d", "0003 02 026162 01 016d", "0003 0b 7300 01 026162 02 016d"] {
            assert_eq!(map_of(&wire::unhex(other)), None);
        }
    }

    #[test]
    fn a_bound_past_a_prefix_carries() {
        assert_eq!(past_prefix(&[2, 7, 0xff]), [2, 8]);
    }
}
