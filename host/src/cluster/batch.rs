//! What a router sends one shard for one round of reading, and its bytes in the shuffle.
//!
//! A record's key is the format, the term, the batch's random id, the fragment's index and the number
//! of fragments. The fragments together hold the header, the dead letters and the items. In format 1 those are for
//! the stage without a name. In format 2 each stage's come after its name, and both have their lengths.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::model::wire::{self, Cursor, Damaged};
use crate::model::{DeadLetter, PartitionId, Position, Timestamp};
use crate::runtime::PartitionProgress;

const FORMAT: u8 = 1;
const STAGED_FORMAT: u8 = 2;
const FRAGMENT_BYTES: usize = 900 * 1024;

/// Says that the batch holds all of the shard's records from `from` up to `to` of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OffsetRange {
    pub from: u64,
    pub to: PartitionProgress,
    /// The partition had nothing more, and had had nothing for its `idle-after`.
    pub idle: bool,
}

impl OffsetRange {
    /// Says only that the partition exists.
    pub fn announcing(id: PartitionId) -> Self {
        Self {
            from: 0,
            to: PartitionProgress { id, position: Position::default(), largest: Timestamp::MIN },
            idle: false,
        }
    }
}

/// The same for every shard.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchHeader {
    /// By the router's clock.
    pub read_at: Timestamp,
    pub ranges: Vec<OffsetRange>,
}

pub struct ShuffleBatch<'a> {
    pub header: BatchHeader,
    /// Messages that never became records.
    pub letters: Vec<DeadLetter>,
    /// By the name of their stage: encoded items, each with its own partition's watermark.
    pub items: Vec<(&'a str, &'a [u8])>,
}

impl BatchHeader {
    fn decode(from: &mut Cursor<'_>) -> Result<Self, Damaged> {
        postcard::from_bytes(from.bytes()?).map_err(|_| Damaged)
    }
}

impl<'a> ShuffleBatch<'a> {
    /// Hands `send` the key and value of each fragment.
    pub fn pack(&self, term: u64, mut send: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut whole = Vec::new();
        wire::put_bytes(&mut whole, &postcard::to_stdvec(&self.header)?);
        wire::put_bytes(&mut whole, &postcard::to_stdvec(&self.letters)?);
        let format = if self.items.iter().all(|(stage, _)| stage.is_empty()) { FORMAT } else { STAGED_FORMAT };
        for (stage, items) in &self.items {
            match format {
                FORMAT => whole.extend_from_slice(items),
                _ => [stage.as_bytes(), items].into_iter().for_each(|part| wire::put_bytes(&mut whole, part)),
            }
        }
        let (id, count) = (fastrand::u64(..), whole.len().div_ceil(FRAGMENT_BYTES) as u64);
        (0..).zip(whole.chunks(FRAGMENT_BYTES)).try_for_each(|(index, fragment)| {
            let mut key = vec![format];
            [term, id, index, count].into_iter().for_each(|number| wire::put_number(&mut key, number));
            send(&key, fragment)
        })
    }

    fn decode(format: u8, whole: &'a [u8]) -> Result<Self, Damaged> {
        let mut from = Cursor(whole);
        let header = BatchHeader::decode(&mut from)?;
        let (letters, mut items) = (postcard::from_bytes(from.bytes()?).map_err(|_| Damaged)?, Vec::new());
        while !from.is_empty() {
            items.push(match format {
                FORMAT => ("", std::mem::take(&mut from.0)),
                _ => (str::from_utf8(from.bytes()?).map_err(|_| Damaged)?, from.bytes()?),
            });
        }
        Ok(Self { header, letters, items })
    }
}

/// Puts batches together from the records of one partition, where routers' fragments may interleave.
#[derive(Default)]
pub struct Reassembler(Vec<PartialBatch>);

struct PartialBatch {
    id: u64,
    offset: u64,
    header: BatchHeader,
    fragments: u64,
    bytes: Vec<u8>,
}

impl Reassembler {
    /// Hands `whole` the batch that this record completes, if it is of this term.
    pub fn add(
        &mut self,
        term: u64,
        (offset, key, value): (u64, &[u8], &[u8]),
        whole: impl FnOnce(ShuffleBatch<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut key = Cursor(key);
        let format = key.byte()?;
        ensure!(
            [FORMAT, STAGED_FORMAT].contains(&format),
            "the shuffle has format {format}, which is unknown here; run the same release on every node"
        );
        let (of_term, id, index, count) = (key.number()?, key.number()?, key.number()?, key.number()?);
        if of_term != term {
            return Ok(());
        } else if count == 1 {
            return whole(ShuffleBatch::decode(format, value)?);
        } else if index == 0 {
            let header = BatchHeader::decode(&mut Cursor(value))?;
            self.0.push(PartialBatch { id, offset, header, fragments: 0, bytes: Vec::new() });
        }
        let Some(at) = self.0.iter().position(|partial| (partial.id, partial.fragments) == (id, index)) else {
            return Ok(());
        };
        self.0[at].fragments += 1;
        self.0[at].bytes.extend_from_slice(value);
        if index + 1 < count { Ok(()) } else { whole(ShuffleBatch::decode(format, &self.0.remove(at).bytes)?) }
    }

    /// Drops the batches that could bring nothing new, as a dead router leaves them. Gives the offset
    /// from which the others would have to be read again.
    pub fn first_needed(&mut self, is_new: impl Fn(&OffsetRange) -> bool) -> Option<u64> {
        self.0.retain(|partial| partial.header.ranges.iter().any(&is_new));
        self.0.first().map(|partial| partial.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::InputId;

    fn records(term: u64, items: &[u8]) -> Vec<(Vec<u8>, Vec<u8>)> {
        let id = PartitionId { input: InputId(0), number: 0 };
        let to = PartitionProgress { id, position: Position::default(), largest: Timestamp(0) };
        let header = BatchHeader { read_at: Timestamp(0), ranges: vec![OffsetRange { from: 0, to, idle: false }] };
        let mut records = Vec::new();
        let mut keep = |key: &[u8], value: &[u8]| {
            records.push((key.to_vec(), value.to_vec()));
            Ok(())
        };
        ShuffleBatch { header, letters: Vec::new(), items: vec![("", items)] }.pack(term, &mut keep).unwrap();
        records
    }

    #[test]
    fn interleaved_fragments_make_whole_batches_and_an_abandoned_one_is_dropped_once_superseded() {
        let [large, abandoned] = [1, 2].map(|byte| vec![byte; 2 * FRAGMENT_BYTES]);
        let (a, b, small, foreign) = (records(7, &large), records(7, &abandoned), records(7, &[3]), records(8, &[4]));
        let (mut reassembler, mut seen) = (Reassembler::default(), Vec::new());
        for (offset, (key, value)) in (0..).zip([&a[0], &b[0], &small[0], &a[1], &foreign[0], &b[1], &a[2]]) {
            let keep = |batch: ShuffleBatch<'_>| {
                seen.push(batch.items[0].1.to_vec());
                Ok(())
            };
            reassembler.add(7, (offset, key, value), keep).unwrap();
        }
        assert!(seen == [vec![3], large]);
        assert_eq!([reassembler.first_needed(|_| true), reassembler.first_needed(|_| false)], [Some(1), None]);
    }

    #[test]
    fn format_1_is_pinned() {
        let (id, position) =
            (PartitionId { input: InputId(1), number: 2 }, Position { offset: 5, bytes: 6, fingerprint: 7 });
        let ranges =
            vec![OffsetRange { from: 3, to: PartitionProgress { id, position, largest: Timestamp(9) }, idle: true }];
        let header = BatchHeader { read_at: Timestamp(4), ranges };
        let (key, value) = (wire::unhex("01 07 2a 00 01"), wire::unhex("0a 08 01 03 0102 050607 12 01  01 00  ee"));
        let mut seen = None;
        let keep = |batch: ShuffleBatch<'_>| {
            seen = Some((batch.header, batch.items[0].1.to_vec()));
            Ok(())
        };
        Reassembler::default().add(7, (0, &key, &value), keep).unwrap();
        assert_eq!(seen, Some((header.clone(), vec![0xee])));
        let mut sent = Vec::new();
        let mut keep = |_: &[u8], value: &[u8]| {
            sent.push(value.to_vec());
            Ok(())
        };
        ShuffleBatch { header, letters: Vec::new(), items: vec![("", &[0xee])] }.pack(7, &mut keep).unwrap();
        assert_eq!(sent, [value]);
    }

    #[test]
    fn format_2_is_pinned() {
        let (header, mut sent) = (BatchHeader { read_at: Timestamp(4), ranges: Vec::new() }, Vec::new());
        let items: Vec<(&str, &[u8])> = vec![("a", &[0xee]), ("", &[0xdd])];
        let mut keep = |key: &[u8], value: &[u8]| {
            sent.push((key.to_vec(), value.to_vec()));
            Ok(())
        };
        ShuffleBatch { header, letters: Vec::new(), items: items.clone() }.pack(7, &mut keep).unwrap();
        let [(key, value)] = &sent[..] else { panic!() };
        assert_eq!((&key[..2], value), (&[2, 7][..], &wire::unhex("02 0800  01 00  0161 01ee  00 01dd")));
        let mut same = false;
        let compare = |batch: ShuffleBatch<'_>| {
            same = batch.items == items;
            Ok(())
        };
        Reassembler::default().add(7, (0, key, value), compare).unwrap();
        assert!(same);
    }
}
