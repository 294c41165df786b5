//! How far records lag behind the largest timestamp before them.

use crate::model::Millis;

/// Buckets per doubling, so a reading is at most an eighth too high.
const STEPS: u64 = 8;
const BUCKETS: usize = 64 * STEPS as usize;
/// Older records count for half as much after this many new ones.
const HALF_LIFE: u64 = 1 << 20;

#[derive(Clone)]
pub struct Disorder {
    counts: Vec<u64>,
    total: u64,
}

impl Default for Disorder {
    fn default() -> Self {
        Self { counts: vec![0; BUCKETS], total: 0 }
    }
}

impl Disorder {
    #[inline]
    pub fn note(&mut self, lag: Millis) {
        let lag = lag.0.max(0) as u64;
        let shift = u64::from((lag / STEPS).max(1).ilog2());
        self.counts[(shift * STEPS + (lag >> shift)) as usize] += 1;
        self.total += 1;
        if self.total == 2 * HALF_LIFE {
            self.counts.iter_mut().for_each(|count| *count /= 2);
            self.total = self.counts.iter().sum();
        }
    }

    /// An `out-of-order` that would cover 99% of the records.
    pub fn p99(&self) -> Option<Millis> {
        let mut missing = self.total - self.total / 100;
        let bucket = self.counts.iter().position(|count| {
            missing = missing.saturating_sub(*count);
            *count > 0 && missing == 0
        })? as u64;
        let shift = (bucket / STEPS).saturating_sub(1);
        Some(Millis((((bucket - shift * STEPS + 1) << shift) - 1) as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn p99(lags: impl IntoIterator<Item = i64>) -> Option<i64> {
        let mut disorder = Disorder::default();
        lags.into_iter().for_each(|lag| disorder.note(Millis(lag)));
        disorder.p99().map(|lag| lag.0)
    }

    #[test]
    fn one_straggler_in_a_hundred_is_left_out() {
        assert_eq!(p99([]), None);
        assert_eq!(p99([3; 99].into_iter().chain([60_000])), Some(3));
    }

    #[test]
    fn a_reading_covers_the_lag_and_is_at_most_an_eighth_more() {
        for lag in [0, 1, 7, 8, 15, 16, 17, 5000, 86_400_000, i64::MAX] {
            let read = p99([lag]).unwrap();
            assert!(read >= lag && read - lag <= lag / 8, "{lag} read as {read}");
        }
    }
}
