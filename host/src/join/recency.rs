//! Which of two records for one row is the newer. On a tie, the later to come wins.

use crate::job::{Delivery, Input};
use crate::model::wire::{self, Damaged};
use crate::model::{Extras, Record};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recency {
    Timestamp,
    Version,
    /// A change stream that comes in log order.
    Arrival,
    /// A change stream that has been sorted by time, so that only offsets tell its log order.
    Offset,
}

impl Recency {
    pub fn of(input: &Input, delivery: Delivery) -> Self {
        match delivery {
            _ if input.version.is_some() => Self::Version,
            _ if !input.format.is_change_stream() => Self::Timestamp,
            Delivery::Arrival => Self::Arrival,
            Delivery::EventTime => Self::Offset,
        }
    }

    /// Writes the record's rank. It is empty if the record has none, and so is never stale.
    pub fn rank(self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<(), Damaged> {
        out.clear();
        match self {
            Self::Timestamp => wire::put_time(out, record.at),
            Self::Version => out.extend(Extras::decode(record.extras)?.version.unwrap_or_default()),
            Self::Arrival => {}
            Self::Offset => {
                out.extend_from_slice(&record.partition.to_be_bytes());
                out.extend_from_slice(&record.offset.to_be_bytes());
            }
        }
        Ok(())
    }

    /// Says whether a record of this `rank` replaces what is `known`, and if so leaves the rank to keep.
    pub fn supersedes(self, rank: &mut Vec<u8>, known: &[u8], deletes_row: bool) -> bool {
        if rank.is_empty() {
            rank.extend_from_slice(known);
            // A delete without a version still comes after the version that it deletes.
            rank.extend((deletes_row && !known.is_empty()).then_some(0));
            return true;
        }
        let other_partition = self == Self::Offset && rank.get(..size_of::<u32>()) != known.get(..size_of::<u32>());
        other_partition || rank.as_slice() >= known
    }
}
