//! Jobs' statuses as Prometheus metrics. Nothing is kept between scrapes, so a deleted job leaves no series.

use std::{fmt, fs};

use anyhow::Result;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::JobView;
use crate::model::{Histogram, MetricKind, RuleMetric, Timestamp};
use crate::runtime::{PartitionStatus, Phase, ShardLoad, StageStatus, Status};

type Labels = Vec<(&'static str, String)>;
type Series = Vec<(Labels, f64)>;

/// A name without `mortise_` and a counter's `_total`, its help, and how to read it at a moment.
type Metric = (&'static str, &'static str, fn(&Status, Timestamp) -> Series);

const COUNTERS: &[Metric] = &[
    ("records_in", "Records read", |job, _| one(job.records_in as f64)),
    ("rows_out", "Rows written to an output", |job, _| {
        job.rows_by_output.iter().map(|(output, rows)| (vec![("output", output.clone())], *rows as f64)).collect()
    }),
    ("late_records", "Rows sent to the late output", |job, _| one(job.late as f64)),
    ("dead_letters", "Rows sent to the dead-letter output", |job, _| one(job.dead_lettered as f64)),
    ("stale_changes", "Changes dropped for their version", |job, _| one(job.stale_changes as f64)),
    ("unmatched_tombstones", "Tombstones that found no row", |job, _| one(job.unmatched_tombstones as f64)),
    ("cache_hits", "Reads of a key that the cache answered", |job, _| {
        one(job.key_reads.saturating_sub(job.cache_misses) as f64)
    }),
    ("cache_misses", "Reads of a key that went to the store", |job, _| one(job.cache_misses as f64)),
    ("calls", "Calls of the rule, for records and timers", |job, _| one(job.calls as f64)),
    ("call_seconds", "Time spent on calls, with the host's work on state", |job, _| {
        one(job.shards.iter().map(|shard| shard.busy_seconds).sum())
    }),
    ("commits", "Commits that succeeded", |job, _| one(job.commits as f64)),
    ("commit_seconds", "Time spent on commits that succeeded", |job, _| one(job.commit_seconds)),
    ("commit_failures", "Commits that failed", |job, _| one(job.commit_failures as f64)),
    ("shard_calls", "Calls made by a shard", |job, _| by_shard(job, |shard| shard.calls as f64)),
    ("shard_busy_seconds", "Time that a shard has worked", |job, _| by_shard(job, |shard| shard.busy_seconds)),
    ("stage_calls", "Calls made in a stage", |job, _| by_stage(job, |stage| Some(stage.calls as f64))),
    ("stage_busy_seconds", "Time that a stage has worked", |job, _| by_stage(job, |stage| Some(stage.busy_seconds))),
    ("rule_counter", "A counter of the rule's own", |job, _| by_name(job, MetricKind::Counter)),
];

const GAUGES: &[Metric] = &[
    ("job_phase", "1 for the phase that the job is in, and 0 for the others", |job, _| {
        PHASES.iter().map(|(phase, name)| (vec![("phase", (*name).into())], (job.phase == *phase).into())).collect()
    }),
    ("job_version", "Always 1, with the running version as a label", |job, _| {
        vec![(vec![("version", job.version.clone())], 1.0)]
    }),
    ("counting_since_seconds", "When the job's counts began, as Unix time", |job, _| {
        seconds(job.counting_since).map(one).unwrap_or_default()
    }),
    ("dead_letters_waiting", "Dead letters that the job keeps, whenever they failed", |job, _| {
        job.dead_letters_waiting.map(|count| one(count as f64)).unwrap_or_default()
    }),
    ("watermark_seconds", "The job's watermark, as Unix time", |job, _| {
        seconds(job.time.watermark).map(one).unwrap_or_default()
    }),
    ("watermark_delay_seconds", "How far the job's watermark is behind the clock", |job, now| {
        delay(job, job.time.watermark, now).map(one).unwrap_or_default()
    }),
    ("partition_lag", "Unread records of a topic, or unread bytes of a file", |job, _| {
        by_partition(job, |partition| partition.lag.map(|lag| lag as f64))
    }),
    ("partition_watermark_seconds", "A partition's watermark, as Unix time", |job, _| {
        by_partition(job, |partition| seconds(partition.watermark))
    }),
    ("partition_watermark_delay_seconds", "How far a partition's watermark is behind the clock", |job, now| {
        by_partition(job, |partition| delay(job, partition.watermark, now))
    }),
    ("partition_holds_watermark", "1 for a partition that holds the job's time back", |job, _| {
        by_partition(job, |partition| Some(partition.holds_watermark.into()))
    }),
    ("timers", "Timers that are set", |job, _| one(job.timers as f64)),
    ("keys", "Keys with state or timers", |job, _| one(job.keys as f64)),
    ("state_bytes", "The size of the job's state", |job, _| one(job.state_bytes as f64)),
    ("shard_keys", "Keys in a shard", |job, _| by_shard(job, |shard| shard.keys as f64)),
    ("stage_keys", "Keys in a stage", |job, _| by_stage(job, |stage| Some(stage.keys as f64))),
    ("stage_timers", "Timers that are set in a stage", |job, _| by_stage(job, |stage| Some(stage.timers as f64))),
    ("stage_state_bytes", "The size of a stage's state", |job, _| {
        by_stage(job, |stage| Some(stage.state_bytes as f64))
    }),
    ("stage_watermark_seconds", "A stage's watermark, as Unix time", |job, _| {
        by_stage(job, |stage| seconds(stage.watermark))
    }),
    ("rule_gauge", "A gauge of the rule's own", |job, _| by_name(job, MetricKind::Gauge)),
    ("revisited_keys", "Keys that a stage's last revisit has reached", |job, _| {
        job.revisits.iter().map(|revisit| (vec![("stage", revisit.stage.clone())], revisit.keys as f64)).collect()
    }),
    ("stage_holds_time", "1 for the stage that holds the job's time back", |job, _| {
        by_stage(job, |stage| Some(job.is_held_by(stage).into()))
    }),
];

/// A name without `mortise_`, its help, its lowest bucket, and where it is.
type Timing = (&'static str, &'static str, f64, fn(&Status) -> &Histogram);

const TIMINGS: [Timing; 3] = [
    ("call_duration_seconds", "How long a call of the rule takes, from a sample", 0.0, |job| &job.call_times),
    ("commit_duration_seconds", "How long a commit that succeeds takes", 1e-3, |job| &job.commit_times),
    ("input_to_commit_seconds", "From reading a batch of records until it is committed", 1e-3, |job| {
        &job.input_to_commit_times
    }),
];

const PHASES: [(Phase, &str); 7] = [
    (Phase::Starting, "starting"),
    (Phase::Running, "running"),
    (Phase::Waiting, "waiting"),
    (Phase::Paused, "paused"),
    (Phase::Failed, "failed"),
    (Phase::Finished, "finished"),
    (Phase::Stopped, "stopped"),
];

fn one(value: f64) -> Series {
    vec![(Labels::new(), value)]
}

fn by_shard(job: &Status, read: fn(&ShardLoad) -> f64) -> Series {
    job.shards.iter().enumerate().map(|(number, shard)| (vec![("shard", number.to_string())], read(shard))).collect()
}

fn by_stage(job: &Status, read: impl Fn(&StageStatus) -> Option<f64>) -> Series {
    job.stages.iter().filter_map(|stage| Some((vec![("stage", stage.name.clone())], read(stage)?))).collect()
}

fn name_of(metric: &RuleMetric) -> Labels {
    vec![("stage", metric.stage.clone()), ("name", metric.name.clone())]
}

fn by_name(job: &Status, kind: MetricKind) -> Series {
    job.rule_metrics.iter().filter(|metric| metric.kind == kind).map(|metric| (name_of(metric), metric.value)).collect()
}

/// Prometheus keeps the label `job` for itself.
fn labels_of(job: &JobView, own: Labels) -> Labels {
    [("job_name", job.name.clone())]
        .into_iter()
        .chain(job.tenant.clone().map(|tenant| ("tenant", tenant)))
        .chain(own)
        .collect()
}

fn by_partition(job: &Status, read: impl Fn(&PartitionStatus) -> Option<f64>) -> Series {
    let partitions = job.time.inputs.iter().flat_map(|input| input.partitions.iter().map(move |one| (input, one)));
    partitions
        .filter_map(|(input, partition)| {
            let labels = [("input", input.name.clone()), ("partition", partition.number.to_string())];
            Some((
                labels.into_iter().chain(partition.topic.clone().map(|topic| ("topic", topic))).collect(),
                read(partition)?,
            ))
        })
        .collect()
}

/// The start and the end of time are no dates, and would ruin a graph.
fn seconds(watermark: Option<Timestamp>) -> Option<f64> {
    watermark.filter(|at| ![Timestamp::MIN, Timestamp::MAX].contains(at)).map(|at| at.0 as f64 / 1000.0)
}

/// Nothing is delayed in a job that ignores event time.
fn delay(job: &Status, watermark: Option<Timestamp>, now: Timestamp) -> Option<f64> {
    seconds(watermark).and(watermark).filter(|_| !job.ignores_event_time).map(|at| now.since(at).0 as f64 / 1000.0)
}

/// Absent on systems other than Linux.
pub(super) fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(size.trim().parse::<u64>().ok()? * 1024)
}

#[derive(Debug)]
pub(super) struct Scrape {
    pub jobs: Vec<JobView>,
    pub resident_bytes: Option<u64>,
    pub now: Timestamp,
}

impl Scrape {
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    pub fn into_text(self) -> Result<String> {
        let (mut registry, mut page) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        text::encode(&mut page, &registry)?;
        Ok(page)
    }

    fn encode_metric(&self, encoder: &mut DescriptorEncoder, metric: &Metric, kind: MetricType) -> fmt::Result {
        let (name, help, read) = metric;
        let name = format!("mortise_{name}");
        let mut family = encoder.encode_descriptor(&name, help, None, kind)?;
        for job in &self.jobs {
            for (own, value) in read(&job.status, self.now) {
                let labels = labels_of(job, own);
                let mut series = family.encode_family(&labels)?;
                match kind {
                    MetricType::Counter => series.encode_counter::<NoLabelSet, _, u64>(&value, None)?,
                    _ => series.encode_gauge(&value)?,
                }
            }
        }
        Ok(())
    }

    fn encode_timing(&self, encoder: &mut DescriptorEncoder, (name, help, lowest, read): &Timing) -> fmt::Result {
        let name = format!("mortise_{name}");
        let mut family = encoder.encode_descriptor(&name, help, None, MetricType::Histogram)?;
        for job in &self.jobs {
            let (labels, spans) = (labels_of(job, Labels::new()), read(&job.status));
            let mut series = family.encode_family(&labels)?;
            series.encode_histogram::<NoLabelSet>(spans.seconds, spans.count(), &spans.buckets(*lowest), None)?;
        }
        Ok(())
    }

    fn encode_rule_histograms(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "A histogram of the rule's own";
        let mut family = encoder.encode_descriptor("mortise_rule_histogram", help, None, MetricType::Histogram)?;
        for job in &self.jobs {
            for metric in job.status.rule_metrics.iter().filter(|metric| metric.kind == MetricKind::Histogram) {
                // The encoder adds the buckets up itself.
                let (labels, mut below) = (labels_of(job, name_of(metric)), 0);
                let cumulative = metric.buckets.iter().copied().chain([(f64::INFINITY, metric.count)]);
                let buckets = Vec::from_iter(
                    cumulative.map(|(bound, count)| (bound, count - std::mem::replace(&mut below, count))),
                );
                family.encode_family(&labels)?.encode_histogram::<NoLabelSet>(
                    metric.value,
                    metric.count,
                    &buckets,
                    None,
                )?;
            }
        }
        Ok(())
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        COUNTERS.iter().try_for_each(|metric| self.encode_metric(&mut encoder, metric, MetricType::Counter))?;
        GAUGES.iter().try_for_each(|metric| self.encode_metric(&mut encoder, metric, MetricType::Gauge))?;
        TIMINGS.iter().try_for_each(|timing| self.encode_timing(&mut encoder, timing))?;
        self.encode_rule_histograms(&mut encoder)?;
        let Some(bytes) = self.resident_bytes else { return Ok(()) };
        let (name, help) = ("process_resident_memory_bytes", "The process's resident memory");
        encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scraped(status: Status) -> String {
        let jobs = vec![JobView { name: "a".into(), tenant: None, status }];
        Scrape { jobs, resident_bytes: None, now: Timestamp(5000) }.into_text().unwrap()
    }

    #[test]
    fn a_label_value_cannot_end_its_line() {
        let page = scraped(Status { version: "1\"} 2\nforged\\".into(), ..Status::default() });
        assert!(page.contains(r#"mortise_job_version{job_name="a",version="1\"} 2\nforged\\"} 1.0"#), "{page}");
    }

    #[test]
    fn only_a_watermark_that_is_a_date_has_a_delay() {
        let delay_at = |watermark| {
            let mut status = Status::default();
            status.time.watermark = watermark;
            let page = scraped(status);
            page.lines()
                .find_map(|line| line.strip_prefix("mortise_watermark_delay_seconds{job_name=\"a\"} ")?.parse().ok())
        };
        let watermarks = [Some(Timestamp(3500)), None, Some(Timestamp::MIN), Some(Timestamp::MAX)];
        assert_eq!(watermarks.map(delay_at), [Some(1.5), None, None, None]);
    }
}
