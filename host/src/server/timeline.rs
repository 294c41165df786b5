//! A job's last hour, for the console's charts. It is kept in memory only.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::ApiBackend;
use crate::model::Timestamp;
use crate::runtime::Status;

const INTERVAL: Duration = Duration::from_secs(5);
const MAX_SAMPLES: usize = 720;

#[derive(Clone, Copy, Debug, Serialize, utoipa::ToSchema)]
pub(super) struct Sample {
    pub at: Timestamp,
    /// Since the sample before.
    pub records_in_per_second: f64,
    pub rows_out_per_second: f64,
    /// Of all partitions: unread records of topics, or unread bytes of files. Absent if none knows its own.
    pub lag: Option<u64>,
    pub state_bytes: u64,
}

#[derive(Default)]
pub(super) struct Timeline(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    samples: VecDeque<Sample>,
    /// When the last sample was taken, and the records in and rows out until then.
    counted: Option<(Instant, u64, u64)>,
}

impl Timeline {
    fn note(&self, status: &Status, now: Instant) {
        let mut kept = self.0.lock();
        let Some((then, records_in, rows_out)) = kept.counted.replace((now, status.records_in, status.rows_out)) else {
            return;
        };
        // A restarted job counts from zero again.
        let rate = |count: u64, before| count.checked_sub(before).unwrap_or(count) as f64 / (now - then).as_secs_f64();
        let lags = status.time.inputs.iter().flat_map(|input| &input.partitions).filter_map(|partition| partition.lag);
        if kept.samples.len() == MAX_SAMPLES {
            kept.samples.pop_front();
        }
        kept.samples.push_back(Sample {
            at: Timestamp::now(),
            records_in_per_second: rate(status.records_in, records_in),
            rows_out_per_second: rate(status.rows_out, rows_out),
            lag: lags.reduce(u64::saturating_add),
            state_bytes: status.state_bytes,
        });
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.0.lock().samples.iter().copied().collect()
    }
}

/// Samples every job, for as long as the backend is served.
pub(super) async fn keep(backend: Arc<dyn ApiBackend>) {
    loop {
        backend.all_jobs().iter().for_each(|job| job.timeline.note(&job.status(), Instant::now()));
        tokio::time::sleep(INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(counts: impl IntoIterator<Item = u64>) -> Vec<f64> {
        let (timeline, start) = (Timeline::default(), Instant::now());
        for (step, records_in) in (0..).zip(counts) {
            timeline.note(&Status { records_in, ..Status::default() }, start + INTERVAL * step);
        }
        timeline.samples().iter().map(|sample| sample.records_in_per_second).collect()
    }

    #[test]
    fn a_rate_is_of_the_last_interval_also_after_a_restart() {
        assert_eq!(rates([100, 150, 150, 10]), [10.0, 0.0, 2.0]);
    }

    #[test]
    fn the_oldest_samples_go() {
        let kept = rates((0..=1000).map(|step| 5 * step * step));
        assert_eq!((kept.len(), kept.last()), (MAX_SAMPLES, Some(&1999.0)));
    }
}
