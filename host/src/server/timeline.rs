//! A job's last hour, for the console's charts. It is kept in memory only.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

use super::ApiBackend;
use crate::model::{MetricKind, RuleMetric, Timestamp};
use crate::runtime::{StageStatus, Status};

const INTERVAL: Duration = Duration::from_secs(5);
const MAX_SAMPLES: usize = 720;

/// Rates are since the sample before.
#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub(super) struct Sample {
    pub at: Timestamp,
    pub records_in_per_second: f64,
    pub rows_out_per_second: f64,
    pub dead_letters_per_second: f64,
    /// By stage. A job with no stages has one, with an empty name.
    pub calls_per_second: BTreeMap<String, f64>,
    /// Of all partitions: unread records of topics, or unread bytes of files. Absent if none knows its own.
    pub lag: Option<u64>,
    pub state_bytes: u64,
    /// By `STAGE/NAME`: a counter's rate, a gauge's value, or the mean of a histogram's new values.
    pub rule_metrics: BTreeMap<String, f64>,
}

#[derive(Default)]
pub(super) struct Timeline(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    samples: VecDeque<Sample>,
    /// The status at the last sample.
    last: Option<(Instant, Status)>,
}

impl Sample {
    fn between(before: &Status, status: &Status, seconds: f64) -> Self {
        // A restarted job counts from zero again.
        let rate = |count: u64, before| count.checked_sub(before).unwrap_or(count) as f64 / seconds;
        let calls = |stage: &StageStatus| {
            let before = before.stages.iter().find(|own| own.name == stage.name).map_or(0, |own| own.calls);
            (stage.name.clone(), rate(stage.calls, before))
        };
        let whole = status.stages.is_empty().then(|| (String::new(), rate(status.calls, before.calls)));
        let metric = |own: &RuleMetric| {
            let is_earlier =
                |old: &&RuleMetric| (&old.stage, &old.name) == (&own.stage, &own.name) && old.count <= own.count;
            let (sum, count) =
                before.rule_metrics.iter().find(is_earlier).map_or((0.0, 0), |old| (old.value, old.count));
            let value = match own.kind {
                MetricKind::Counter => (own.value - sum) / seconds,
                MetricKind::Gauge => own.value,
                MetricKind::Histogram => (own.value - sum) / (own.count - count) as f64,
            };
            value.is_finite().then(|| (format!("{}/{}", own.stage, own.name), value))
        };
        let lags = status.time.inputs.iter().flat_map(|input| &input.partitions).filter_map(|partition| partition.lag);
        Self {
            at: Timestamp::now(),
            records_in_per_second: rate(status.records_in, before.records_in),
            rows_out_per_second: rate(status.rows_out, before.rows_out),
            dead_letters_per_second: rate(status.dead_lettered, before.dead_lettered),
            calls_per_second: status.stages.iter().map(calls).chain(whole).collect(),
            lag: lags.reduce(u64::saturating_add),
            state_bytes: status.state_bytes,
            rule_metrics: status.rule_metrics.iter().filter_map(metric).collect(),
        }
    }
}

impl Timeline {
    fn note(&self, status: Status, now: Instant) {
        let Kept { samples, last } = &mut *self.0.lock();
        if let Some((then, before)) = last {
            samples.push_back(Sample::between(before, &status, (now - *then).as_secs_f64()));
            samples.drain(..samples.len().saturating_sub(MAX_SAMPLES));
        }
        *last = Some((now, status));
    }

    pub fn samples(&self, after: Timestamp) -> Vec<Sample> {
        self.0.lock().samples.iter().filter(|sample| sample.at > after).cloned().collect()
    }
}

/// Samples every job, for as long as the backend is served.
pub(super) async fn keep(backend: Arc<dyn ApiBackend>) {
    loop {
        let jobs = backend.all_jobs();
        let note = move || jobs.iter().for_each(|job| job.timeline.note(job.view().status, Instant::now()));
        tokio::task::spawn_blocking(note).await.ok();
        tokio::time::sleep(INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rates(counts: impl IntoIterator<Item = u64>) -> Vec<f64> {
        let (timeline, start) = (Timeline::default(), Instant::now());
        for (step, records_in) in (0..).zip(counts) {
            timeline.note(Status { records_in, ..Status::default() }, start + INTERVAL * step);
        }
        timeline.samples(Timestamp::MIN).iter().map(|sample| sample.records_in_per_second).collect()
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
