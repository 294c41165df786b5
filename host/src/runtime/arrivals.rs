//! When the records that await a commit were read. It notes each round, so no record pays for it.

use crate::model::{Histogram, Millis, Timestamp};

const MAX_NOTED: usize = 4096;

#[derive(Default)]
pub(super) struct Arrivals {
    /// Each time, and the number of rounds that it stands for.
    waiting: Vec<(Timestamp, u64)>,
    committing: Vec<(Timestamp, u64)>,
}

impl Arrivals {
    pub fn note(&mut self, now: Timestamp) {
        if self.waiting.len() == MAX_NOTED {
            self.waiting = self.waiting.chunks(2).map(|pair| (pair[0].0, pair[0].1 + pair[1].1)).collect();
        }
        self.waiting.push((now, 1));
    }

    pub fn begin_commit(&mut self) {
        self.committing = std::mem::take(&mut self.waiting);
    }

    pub fn end_commit(&mut self, now: Timestamp, latencies: &mut Histogram) {
        for (at, rounds) in self.committing.drain(..) {
            latencies.observe(now.since(at).max(Millis::ZERO).to_duration(), rounds);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_counts_once_at_the_commit_that_holds_it() {
        let (mut arrivals, mut latencies) = (Arrivals::default(), Histogram::default());
        (0..10_000).for_each(|_| arrivals.note(Timestamp(0)));
        arrivals.begin_commit();
        arrivals.note(Timestamp(500));
        arrivals.end_commit(Timestamp(2000), &mut latencies);
        assert_eq!((latencies.count(), latencies.seconds), (10_000, 20_000.0));
    }
}
