//! The seam between the reader and whatever holds the input.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Header, InputId, Timestamp};

/// A topic's partition, or a file, which is partition 0 of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartitionId {
    pub input: InputId,
    pub number: u32,
}

impl PartitionId {
    /// In an input of several topics, the bits of `number` above these tell the topics apart.
    pub const TOPIC_SHIFT: u32 = 14;

    /// The number that Kafka gives a partition.
    pub fn within_topic(number: u32) -> u32 {
        number % (1 << Self::TOPIC_SHIFT)
    }
}

/// Where reading goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// A topic's next offset, or the number of a file's lines that were read.
    pub offset: u64,
    /// The number of a file's bytes that were read.
    pub bytes: u64,
    /// Tells the file that was read from one that has replaced it.
    pub fingerprint: u64,
}

/// A Kafka record or a file's row, not yet decoded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Message<'a> {
    /// If its input has several.
    pub topic: Option<&'a str>,
    pub partition: u32,
    /// The Kafka offset, or the line number from 1.
    pub offset: u64,
    /// Absent for a tombstone.
    pub payload: Option<&'a [u8]>,
    /// The bytes as read, where the source has made JSON of them, as for CSV.
    pub original: Option<&'a [u8]>,
    pub key: Option<&'a [u8]>,
    pub timestamp: Option<Timestamp>,
    pub headers: &'a [Header],
    /// Why the source could not frame this message, and its full size in bytes. The payload then
    /// holds as much of its start as was kept.
    pub fault: Option<(&'a str, u64)>,
}

/// What came of asking a partition for its next message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Poll {
    Delivered,
    /// Unread messages are on their way. The reader waits for them, to keep inputs in step.
    Behind,
    /// Messages have come, and wait a moment for word that no partition has been added before them.
    /// The partition holds the watermark, but the others are read meanwhile.
    Unconfirmed,
    /// Messages may exist but cannot be had now: a transaction is open, or the broker is away.
    /// The partition holds the watermark and is not idle, but the others are read meanwhile.
    Blocked,
    /// Everything written so far has been read.
    CaughtUp,
    Ended,
}

pub trait Partition: Send {
    fn id(&self) -> PartitionId;

    /// Its topic, if the input has several.
    fn topic(&self) -> Option<&str> {
        None
    }

    /// Hands the next message, if there is one, to `deliver`. Never waits for one.
    fn poll(&mut self, deliver: &mut dyn FnMut(Message<'_>)) -> Result<Poll>;

    /// Just past the last message delivered.
    fn position(&mut self) -> Result<Position>;

    /// Says that nothing before `position` will be asked for again.
    fn committed(&mut self, _position: Position) {}

    /// Unread records of a topic, or unread bytes of a file, if known.
    fn lag(&self) -> Option<u64>;
}

pub trait Source: Send {
    /// The partitions that have appeared since the last call; at first, all of them.
    /// Called between rounds of reading, so it is also where a client does its upkeep.
    fn discover(&mut self) -> Result<Vec<Box<dyn Partition>>>;
}
