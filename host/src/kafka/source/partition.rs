//! One partition of an input topic, and what its silence means.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::Sender;
use parking_lot::Mutex;

use super::start::AFTER_LOSS;
use super::turns::{Turn, Turns};
use crate::kafka::partition_queue::{OutOfRange, PartitionQueue};
use crate::model::{Header, Message, Partition, PartitionId, Poll, Position};

/// A leader that has not answered for this long may have records that the job cannot see.
const EVIDENCE_LASTS: Duration = Duration::from_secs(2);

/// While nothing arrives, the client is not asked again for this long. The watcher's evidence is older still.
const CAUGHT_UP_LASTS: Duration = Duration::from_millis(200);

/// What the partition's leader said of its end.
#[derive(Clone, Copy, Debug)]
pub struct KnownEnd {
    pub asked_at: Instant,
    /// Every transaction before this offset has ended.
    pub stable_end: u64,
    pub end: u64,
}

impl KnownEnd {
    fn is_recent(&self, now: Instant) -> bool {
        now.duration_since(self.asked_at) <= EVIDENCE_LASTS
    }

    /// Why a reader at `position` has nothing to read.
    fn verdict(&self, position: u64, now: Instant) -> Poll {
        if !self.is_recent(now) {
            Poll::Blocked
        } else if position < self.stable_end {
            Poll::Behind
        } else if position < self.end {
            Poll::Blocked
        } else {
            Poll::CaughtUp
        }
    }
}

/// Passes between a partition and its watcher.
pub struct Shared {
    pub known_end: Mutex<KnownEnd>,
    /// An offset that the consumer group has yet to be given.
    pub committed: Mutex<Option<u64>>,
    /// The records before this offset were written when the job had no partition that it does not know of.
    /// A later one could move time past the first records of a new partition.
    pub confirmed_end: AtomicU64,
    /// Asks the watcher to confirm more.
    pub nudge: Sender<()>,
}

pub struct TopicPartition {
    id: PartitionId,
    topic_id: u64,
    /// If the input has several.
    topic_name: Option<String>,
    queue: PartitionQueue,
    /// Where a bounded read ends, or `u64::MAX`.
    stop: u64,
    shared: Arc<Shared>,
    headers: Vec<Header>,
    caught_up_at: Option<Instant>,
    /// If it fetches only in its turn.
    turns: Option<Turns>,
    turn: Option<Turn>,
}

impl TopicPartition {
    pub fn new(
        id: PartitionId,
        (topic_id, topic_name): (u64, Option<String>),
        queue: PartitionQueue,
        stop: Option<u64>,
        shared: Arc<Shared>,
        turns: Option<Turns>,
    ) -> Self {
        Self {
            id,
            topic_id,
            topic_name,
            queue,
            stop: stop.unwrap_or(u64::MAX),
            shared,
            headers: Vec::new(),
            caught_up_at: None,
            turns,
            turn: None,
        }
    }

    /// The watcher's evidence, with any later end that a fetch has seen.
    fn known_end(&self) -> KnownEnd {
        let known_end = *self.shared.known_end.lock();
        KnownEnd { end: known_end.end.max(self.queue.fetched_end()).min(self.stop), ..known_end }
    }

    #[inline]
    fn take(&mut self, deliver: &mut dyn FnMut(Message<'_>)) -> Result<Poll> {
        if self.queue.position() >= self.stop {
            return Ok(Poll::Ended);
        }
        if self.caught_up_at.is_some_and(|at| at.elapsed() < CAUGHT_UP_LASTS) && self.queue.is_empty() {
            return Ok(Poll::CaughtUp);
        }
        self.caught_up_at = None;
        let explain = |error| OutOfRange::explain(error, AFTER_LOSS);
        let end = self.shared.confirmed_end.load(Ordering::Acquire).min(self.stop);
        if let Some(record) = self.queue.take_before(end).map_err(explain)? {
            deliver(Message {
                topic: self.topic_name.as_deref(),
                partition: self.id.number,
                offset: record.offset(),
                payload: record.value(),
                key: record.key(),
                timestamp: record.timestamp(),
                headers: record.headers(&mut self.headers),
                ..Message::default()
            });
            return Ok(Poll::Delivered);
        }
        let (position, now) = (self.queue.position(), Instant::now());
        let mut poll = if position >= self.stop { Poll::Ended } else { self.known_end().verdict(position, now) };
        if poll != Poll::Ended && self.queue.withholds_record() {
            self.shared.nudge.try_send(()).ok();
            poll = if poll != Poll::Behind && self.known_end().is_recent(now) { Poll::Unconfirmed } else { poll };
        }
        self.caught_up_at = (poll == Poll::CaughtUp).then_some(now);
        Ok(poll)
    }

    #[cold]
    fn take_in_turn(&mut self, deliver: &mut dyn FnMut(Message<'_>)) -> Result<Poll> {
        if self.turn.is_none() {
            let position = self.queue.position();
            let poll =
                if position >= self.stop { Poll::Ended } else { self.known_end().verdict(position, Instant::now()) };
            if poll != Poll::Behind {
                return Ok(poll);
            }
            // The reader must go on with the partitions that have a turn, or none would end.
            let Some(turn) = self.turns.as_ref().and_then(Turns::take) else { return Ok(Poll::Blocked) };
            self.turn = Some(turn);
            self.queue.fetch()?;
        }
        let poll = self.take(deliver)?;
        let is_over = |turn: &mut Turn| match poll {
            Poll::Delivered => turn.is_over(),
            Poll::Behind | Poll::Unconfirmed => false,
            Poll::Blocked | Poll::CaughtUp | Poll::Ended => true,
        };
        if self.turn.take_if(is_over).is_some() {
            self.queue.rest()?;
        }
        Ok(poll)
    }
}

impl Partition for TopicPartition {
    fn id(&self) -> PartitionId {
        self.id
    }

    fn topic(&self) -> Option<&str> {
        self.topic_name.as_deref()
    }

    fn poll(&mut self, deliver: &mut dyn FnMut(Message<'_>)) -> Result<Poll> {
        if self.turns.is_some() { self.take_in_turn(deliver) } else { self.take(deliver) }
    }

    fn position(&mut self) -> Result<Position> {
        Ok(Position { offset: self.queue.position().min(self.stop), bytes: 0, fingerprint: self.topic_id })
    }

    fn committed(&mut self, position: Position) {
        *self.shared.committed.lock() = Some(position.offset);
    }

    fn lag(&self) -> Option<u64> {
        Some(self.known_end().end.saturating_sub(self.queue.position()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_answer_without_an_open_transaction_shows_a_partition_caught_up() {
        let asked_at = Instant::now();
        let open = KnownEnd { asked_at, stable_end: 5, end: 7 };
        let verdicts = |now| [4, 5, 6, 7].map(|position| open.verdict(position, now));
        assert_eq!(verdicts(asked_at + EVIDENCE_LASTS), [Poll::Behind, Poll::Blocked, Poll::Blocked, Poll::CaughtUp]);
        assert_eq!(verdicts(asked_at + 2 * EVIDENCE_LASTS), [Poll::Blocked; 4]);
    }
}
