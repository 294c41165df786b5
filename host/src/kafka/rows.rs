//! A store's rows as records of a compacted topic.
//!
//! A record is a whole row or a tombstone. Since format 2, a row that is too large for one comes as pieces, under keys
//! of [`Table::Piece`]. Then comes a record under its own key, with no bytes and a header that counts them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::control::Generation;
use super::partition_queue::{OutOfRange, PartitionQueue};
use super::settings::{MAX_BATCH_BYTES, Settings};
use super::writer::{Outgoing, UNTRACKED, Writer};
use crate::model::wire::Damaged;
use crate::model::{ShardId, Transient};
use crate::state::layout::{self, RowKey, Table};
use crate::state::{Changes, Direction, Store};

const PIECES_HEADER: &str = "mortise-pieces";
/// The most that a record's key and value have together, which leaves room for its framing.
pub const RECORD_BYTES: usize = MAX_BATCH_BYTES - 1000;
const ROWS_PER_TURN: usize = 16_384;
const AFTER_LOSS: &str = "Start from a savepoint, or start afresh with `mortise reset`";

pub type Apply<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>) -> Result<()>;

pub fn record<'a>(topic: &'a str, partition: u16, key: &'a [u8], value: Option<&'a [u8]>, tag: usize) -> Outgoing<'a> {
    BaseRecord { payload: value, ..BaseRecord::with_opaque_to(topic, tag).partition(partition.into()).key(key) }
}

fn piece_key(row_key: &[u8], number: u16) -> Vec<u8> {
    [&row_key[..2], &[Table::Piece as u8], &number.to_be_bytes(), &row_key[2..]].concat()
}

/// The key of the row that this is a piece of, and the piece's number.
#[inline]
fn parse_piece_key(key: &[u8]) -> Option<(Vec<u8>, u16)> {
    let ([high, low, _, number @ ..], rest) =
        key.split_first_chunk::<5>().filter(|(head, _)| head[2] == Table::Piece as u8)?;
    Some(([&[*high, *low], rest].concat(), u16::from_be_bytes(*number)))
}

/// Writes one commit's rows to the changelog and the control topic. A shard's number is its records' delivery tag.
pub struct RowSender<'a> {
    writer: &'a Writer,
    /// Holds the commit before, if there is one.
    store: Option<&'a dyn Store>,
    changelog: String,
    control: String,
    splits_rows: bool,
    /// How many pieces each large row has, in the shards that have been `scanned`.
    pieces: BTreeMap<Vec<u8>, u16>,
    scanned: BTreeSet<ShardId>,
    /// For the store, once the commit is made.
    pub marks: Changes,
    pub control_records: u64,
}

impl<'a> RowSender<'a> {
    pub fn new(settings: &Settings, generation: &Generation, writer: &'a Writer, store: Option<&'a dyn Store>) -> Self {
        let (changelog, control) = (settings.changelog_topic(generation.number), settings.control_topic());
        let ((pieces, scanned, marks), splits_rows) = (Default::default(), generation.splits_rows());
        Self { writer, store, changelog, control, splits_rows, pieces, scanned, marks, control_records: 0 }
    }

    /// Leaves out the local rows.
    pub fn send(&mut self, changes: &Changes) -> Result<()> {
        let mut last_shard = None;
        for (key, value) in changes.iter() {
            let parsed = RowKey::parse(key)?;
            if parsed.is_local() {
                continue;
            }
            if last_shard.replace(parsed.shard) != Some(parsed.shard) {
                self.find_pieces(parsed.shard)?;
            }
            self.send_row(parsed.shard, key, value)?;
        }
        Ok(())
    }

    fn find_pieces(&mut self, shard: ShardId) -> Result<()> {
        let Some(store) = self.store.filter(|_| self.splits_rows && self.scanned.insert(shard)) else { return Ok(()) };
        let (lower, upper) = layout::table_range(shard, Table::Piece);
        store.scan(&lower, &upper, Direction::Ascending, &mut |key, _| {
            self.pieces.extend(parse_piece_key(key).map(|(row, number)| (row, number + 1)));
            true
        })
    }

    #[inline]
    fn send_row(&mut self, shard: ShardId, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        // Compaction keeps a piece until it has a tombstone of its own.
        for number in 0..self.pieces.remove(key).unwrap_or(0) {
            self.send_piece(shard, &piece_key(key, number), None)?;
        }
        let Some(large) = value.filter(|value| self.splits_rows && key.len() + value.len() > RECORD_BYTES) else {
            return self.send_record(shard, key, value, None);
        };
        let pieces = large.chunks(RECORD_BYTES - key.len());
        let count = pieces.len() as u16;
        (0..)
            .zip(pieces)
            .try_for_each(|(number, piece)| self.send_piece(shard, &piece_key(key, number), Some(piece)))?;
        self.pieces.insert(key.to_vec(), count);
        let header = OwnedHeaders::new().insert(Header { key: PIECES_HEADER, value: Some(&count.to_be_bytes()) });
        self.send_record(shard, key, Some(&[]), Some(header))
    }

    fn send_piece(&mut self, shard: ShardId, key: &[u8], piece: Option<&[u8]>) -> Result<()> {
        self.marks.set(&[key], piece.map(|_| &[][..]));
        self.send_record(shard, key, piece, None)
    }

    #[inline]
    fn send_record(
        &mut self,
        shard: ShardId,
        key: &[u8],
        value: Option<&[u8]>,
        headers: Option<OwnedHeaders>,
    ) -> Result<()> {
        self.control_records += u64::from(shard == ShardId::CONTROL);
        let record = match shard {
            ShardId::CONTROL => record(&self.control, 0, key, value, UNTRACKED),
            _ => record(&self.changelog, shard.0, key, value, shard.index()),
        };
        self.writer.send(BaseRecord { headers, ..record })
    }
}

/// One partition's rows.
pub struct RowQueue {
    pub records: PartitionQueue,
    assembler: RowAssembler,
}

#[derive(Default)]
struct RowAssembler(BTreeMap<Vec<u8>, PartialRow>);

#[derive(Default)]
struct PartialRow {
    first_offset: u64,
    pieces: BTreeMap<u16, Vec<u8>>,
    /// Compaction has taken some of its pieces, so a later record replaces it.
    is_torn: bool,
}

impl From<PartitionQueue> for RowQueue {
    fn from(records: PartitionQueue) -> Self {
        Self { records, assembler: RowAssembler::default() }
    }
}

impl RowQueue {
    pub fn position(&self) -> u64 {
        self.records.position()
    }

    /// From where a later reader finds all that has not been applied.
    pub fn resume_offset(&self) -> u64 {
        self.assembler.0.values().map(|row| row.first_offset).fold(self.position(), u64::min)
    }

    /// Says whether a record had come.
    #[inline]
    pub fn take(&mut self, apply: Apply<'_>) -> Result<bool> {
        let taken = self.records.take().map_err(|error| OutOfRange::explain(error, AFTER_LOSS))?;
        let Some(record) = taken else { return Ok(false) };
        let (key, value, mut headers) = (record.key().ok_or(Damaged)?, record.value(), Vec::new());
        let headers = if value == Some(&[]) { record.headers(&mut headers) } else { &[] };
        let count =
            headers.iter().find(|(name, _)| name == PIECES_HEADER).and_then(|(_, count)| count.as_ref()?.first_chunk());
        self.assembler.add((record.offset(), key, value), count.copied().map(u16::from_be_bytes), apply).map(|()| true)
    }

    /// Takes what has come, up to a limit.
    pub fn take_some(&mut self, apply: Apply<'_>) -> Result<()> {
        for _ in 0..ROWS_PER_TURN {
            if !self.take(apply)? {
                break;
            }
        }
        Ok(())
    }

    pub fn check_whole(&self) -> Result<()> {
        let cause = "compaction has taken pieces of a large row while it was being read";
        ensure!(self.assembler.0.values().all(|row| !row.is_torn), Transient(cause.into()));
        Ok(())
    }
}

impl RowAssembler {
    /// `count` is given for the record that follows a row's pieces.
    #[inline]
    fn add(
        &mut self,
        (offset, key, value): (u64, &[u8], Option<&[u8]>),
        count: Option<u16>,
        apply: Apply<'_>,
    ) -> Result<()> {
        let fresh = || PartialRow { first_offset: offset, ..PartialRow::default() };
        if let Some((row, number)) = parse_piece_key(key) {
            if let Some(piece) = value {
                self.0.entry(row).or_insert_with(fresh).pieces.insert(number, piece.to_vec());
            }
            return apply(key, value.map(|_| &[][..]));
        }
        let partial = self.0.remove(key);
        let Some(count) = count else { return apply(key, value) };
        let PartialRow { first_offset, pieces, .. } = partial.unwrap_or_else(fresh);
        match (0..count).map(|number| pieces.get(&number).map(Vec::as_slice)).collect::<Option<Vec<_>>>() {
            Some(all) => apply(key, Some(&all.concat())),
            None => {
                self.0.insert(key.to_vec(), PartialRow { first_offset, pieces: BTreeMap::new(), is_torn: true });
                Ok(())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::wire::unhex;

    #[test]
    fn format_2_is_pinned_and_a_row_that_lacks_a_piece_waits_for_the_next() {
        let (row, [first, second]) = (unhex("0002 01 6b"), ["0002 85 0000 01 6b", "0002 85 0001 01 6b"].map(unhex));
        assert_eq!([piece_key(&row, 0), piece_key(&row, 1)], [first.clone(), second.clone()]);
        let (mut assembler, mut store) = (RowAssembler::default(), BTreeMap::new());
        let mut add = |key: &[u8], value: &[u8], count| {
            let mut apply = |key: &[u8], value: Option<&[u8]>| {
                store.insert(key.to_vec(), value.map(Vec::from));
                Ok(())
            };
            assembler.add((7, key, Some(value)), count, &mut apply).unwrap();
            (store.get(&row).cloned().flatten(), assembler.0.values().any(|row| row.is_torn))
        };
        add(&second, b"old", None);
        assert_eq!(add(&row, b"", Some(2)), (None, true));
        add(&first, b"a", None);
        add(&second, b"b", None);
        assert_eq!(add(&row, b"", Some(2)), (Some(b"ab".to_vec()), false));
        assert_eq!(store[&first], Some(Vec::new()));
    }
}
