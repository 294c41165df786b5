//! Keeps routers in event-time step, so that a backfill needs only bounded state.
//!
//! No span of event time suits all data, so a router may be ahead by so many bytes instead.

use std::collections::VecDeque;

use crate::model::Timestamp;

pub struct Alignment {
    max_bytes: usize,
    /// The highest watermark and the size of each round that the other routers have yet to reach.
    ahead: VecDeque<(Timestamp, usize)>,
    bytes: usize,
}

impl Alignment {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, ahead: VecDeque::new(), bytes: 0 }
    }

    pub fn sent(&mut self, watermark: Timestamp, bytes: usize) {
        if bytes > 0 {
            self.ahead.push_back((watermark, bytes));
            self.bytes += bytes;
        }
    }

    /// The watermark above which partitions are to wait. `others` is the lowest among the other routers'
    /// partitions that have unread records. So the lowest of all never waits.
    pub fn ceiling(&mut self, others: Timestamp) -> Timestamp {
        while let Some((_, bytes)) = self.ahead.pop_front_if(|(watermark, _)| *watermark <= others) {
            self.bytes -= bytes;
        }
        if self.bytes > self.max_bytes { others } else { Timestamp::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_router_waits_only_while_it_is_too_many_bytes_ahead() {
        let mut alignment = Alignment::new(100);
        alignment.sent(Timestamp(10), 100);
        assert_eq!(alignment.ceiling(Timestamp(5)), Timestamp::MAX);
        alignment.sent(Timestamp(20), 1);
        assert_eq!(alignment.ceiling(Timestamp(9)), Timestamp(9));
        assert_eq!(alignment.ceiling(Timestamp(10)), Timestamp::MAX);
    }
}
