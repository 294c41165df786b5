//! How long things have taken.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// In seconds.
const BOUNDS: [f64; 25] = [
    1e-6, 2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 10.0, 25.0, 50.0, 100.0,
];
/// A prime, so that the sample does not fall in step with a pattern in the records.
const SAMPLE_ONE_IN: u64 = 251;
const ALWAYS_TIMED: u64 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Histogram {
    /// Up to 1 µs, 2.5 µs, 5 µs, 10 µs and so on to 100 s, and then above that. Each span counts in one.
    #[schema(value_type = Vec<u64>)]
    counts: [u64; 26],
    /// Of all spans together.
    pub seconds: f64,
}

impl Histogram {
    pub fn observe(&mut self, span: Duration, times: u64) {
        let seconds = span.as_secs_f64();
        self.counts[BOUNDS.partition_point(|bound| *bound < seconds)] += times;
        self.seconds += seconds * times as f64;
    }

    pub fn add(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(all, own)| *all += own);
        self.seconds += other.seconds;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Each bound from `lowest` on, with the spans above the one before and up to it.
    pub fn buckets(&self, lowest: f64) -> Vec<(f64, u64)> {
        let first = BOUNDS.partition_point(|bound| *bound < lowest);
        let mut buckets = Vec::from_iter(BOUNDS.into_iter().chain([f64::INFINITY]).zip(self.counts).skip(first));
        buckets[0].1 += self.counts[..first].iter().sum::<u64>();
        buckets
    }
}

/// Times a shard's calls between two commits. Reading the clock would slow a short call, so past the first few, one
/// call stands for many.
#[derive(Default)]
pub struct CallTimer {
    calls: u64,
    next_timed: u64,
    pub times: Histogram,
}

impl CallTimer {
    /// Gives the time if this call is one to [`Self::stop`].
    #[inline]
    pub fn start(&mut self) -> Option<Instant> {
        self.calls += 1;
        (self.calls > self.next_timed).then(Instant::now)
    }

    #[cold]
    pub fn stop(&mut self, started: Instant) {
        self.times.observe(started.elapsed(), if self.calls <= ALWAYS_TIMED { 1 } else { SAMPLE_ONE_IN });
        // The timed call is in the middle of those that it stands for, so the count is not biased.
        self.next_timed = match self.calls {
            ..ALWAYS_TIMED => self.calls,
            ALWAYS_TIMED => self.calls + SAMPLE_ONE_IN / 2,
            _ => self.calls + SAMPLE_ONE_IN - 1,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_inclusive_and_the_lowest_shown_takes_all_below() {
        let mut spans = Histogram::default();
        for (millis, times) in [(0, 1), (50_000, 2), (50_001, 4), (100_001, 8)] {
            spans.observe(Duration::from_millis(millis), times);
        }
        assert_eq!(spans.buckets(50.0), [(50.0, 3), (100.0, 4), (f64::INFINITY, 8)]);
    }

    #[test]
    fn few_calls_are_all_timed_and_many_are_sampled() {
        let timed = |calls| {
            let mut timer = CallTimer::default();
            let readings = (0..calls).filter_map(|_| timer.start().map(|at| timer.stop(at))).count();
            (readings, timer.times.count())
        };
        assert_eq!(timed(20), (20, 20));
        assert_eq!(timed(32 + 251 * 400), (32 + 400, 32 + 251 * 400));
    }
}
