//! The unit in which work reaches a shard.

use std::sync::Arc;

use super::wire::{self, Cursor, Damaged};
use super::{Marks, Record, Timer, Timestamp};

/// One piece of a shard's work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Record(Record<'a>),
    /// A dead letter fed back. It goes straight to the rule, however old it is.
    RetriedRecord(Record<'a>),
    RetriedTimer {
        key: &'a [u8],
        timer: Timer,
    },
}

const RECORD: u8 = 0;
const RETRIED_RECORD: u8 = 1;
const RETRIED_TIMER: u8 = 2;

impl<'a> Item<'a> {
    pub fn key(&self) -> &'a [u8] {
        match self {
            Self::Record(record) | Self::RetriedRecord(record) => record.key,
            Self::RetriedTimer { key, .. } => key,
        }
    }

    /// The record, if it is a truncation and so is for every key.
    #[inline]
    pub fn truncation(&self) -> Option<&Record<'a>> {
        match self {
            Self::Record(record) if Marks::of(record.extras).has(Marks::TRUNCATION) => Some(record),
            _ => None,
        }
    }

    /// Appends the item with the watermark that stood before it.
    #[inline]
    pub fn encode(&self, watermark: Timestamp, out: &mut Vec<u8>) {
        wire::put_time(out, watermark);
        match self {
            Self::Record(record) => {
                out.push(RECORD);
                record.encode(out);
            }
            Self::RetriedRecord(record) => {
                out.push(RETRIED_RECORD);
                record.encode(out);
            }
            Self::RetriedTimer { key, timer } => {
                out.push(RETRIED_TIMER);
                wire::put_bytes(out, key);
                let timer = postcard::to_stdvec(timer).expect("plain data always serialises");
                wire::put_bytes(out, &timer);
            }
        }
    }

    #[inline]
    pub fn decode(from: &mut Cursor<'a>) -> Result<(Timestamp, Self), Damaged> {
        let watermark = from.time()?;
        let item = match from.byte()? {
            RECORD => Self::Record(Record::decode(from)?),
            RETRIED_RECORD => Self::RetriedRecord(Record::decode(from)?),
            RETRIED_TIMER => Self::RetriedTimer {
                key: from.bytes()?,
                timer: postcard::from_bytes(from.bytes()?).map_err(|_| Damaged)?,
            },
            _ => return Err(Damaged),
        };
        Ok((watermark, item))
    }
}

/// Takes encoded items apart, each into its watermark and the bytes after that.
pub fn split_items(items: &[u8]) -> impl Iterator<Item = Result<(Timestamp, &[u8]), Damaged>> {
    let mut from = Cursor(items);
    std::iter::from_fn(move || {
        let whole = Some(from.0).filter(|rest| !rest.is_empty())?;
        let decoded = Item::decode(&mut from).inspect_err(|_| from.0 = &[]);
        Some(decoded.map(|(watermark, _)| (watermark, &whole[size_of::<Timestamp>()..whole.len() - from.0.len()])))
    })
}

/// Appends encoded items, all with this watermark in place of their own.
pub fn restamp_items(items: &[u8], watermark: Timestamp, out: &mut Vec<u8>) -> Result<(), Damaged> {
    split_items(items).try_for_each(|item| {
        wire::put_time(out, watermark);
        item.map(|(_, rest)| out.extend_from_slice(rest))
    })
}

/// A shard's share of one round of reading.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    /// Encoded [`Item`]s.
    pub items: Vec<u8>,
    /// Every value that the watermark took during the round, ascending, and shared by all shards.
    /// A timer thus sees the same watermark however keys are sharded and rounds are cut.
    pub steps: Arc<[Timestamp]>,
}

impl Batch {
    /// Appends the batch without the first `done` bytes of its items.
    pub fn encode_from(&self, done: usize, out: &mut Vec<u8>) {
        wire::put_number(out, self.steps.len() as u64);
        self.steps.iter().for_each(|step| wire::put_time(out, *step));
        wire::put_bytes(out, &self.items[done..]);
    }

    pub fn decode(from: &mut Cursor<'_>) -> Result<Self, Damaged> {
        let steps = (0..from.number()?).map(|_| from.time()).collect::<Result<_, _>>()?;
        Ok(Self { steps, items: from.bytes()?.to_vec() })
    }
}
