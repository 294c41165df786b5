//! Keeps a running job's status up to date, and logs what its owner should know.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::advice::{self, StuckTime};
use super::arrivals::Arrivals;
use super::checkpoint::CommitResult;
use super::exchange::{InputSample, ShardInput, StageAck, StageItems};
use super::handle::{JobSpec, JobStatus};
use super::status::{RevisitStatus, StageStatus};
use crate::graph::{Graph, Role};
use crate::model::wire::Cursor;
use crate::model::{DEAD_LETTER, Item, LATE, Millis, ShardId, Timestamp};
use crate::shard::Counters;
use crate::state::Totals;

const REFRESH: Millis = Millis(250);
const DEAD_LETTER_REMINDER: Millis = Millis(60_000);
const SAMPLED_ROWS: usize = 16;
const FADING: f64 = 0.9;

pub(super) struct Reporter<'a> {
    spec: &'a JobSpec,
    job_status: &'a JobStatus,
    graph: Arc<Graph>,
    started: Timestamp,
    refreshed: Timestamp,
    dead_letter_mentioned: Timestamp,
    stuck_time: StuckTime,
    pub arrivals: Arrivals,
    /// By stage, as are the samples of what came over links.
    done: Vec<Counters>,
    linked: Vec<Vec<InputSample>>,
}

impl JobStatus {
    /// Shows what a recovery has found. `totals` are by stage of the graph, and `versions` by stage of the job file.
    pub(super) fn recovered(&self, graph: &Graph, totals: &[Totals], versions: &[String]) {
        self.has_recovered.store(true, Ordering::Relaxed);
        let (mut status, mut all) = (self.status.lock(), Totals::default());
        status.stages.resize_with(if graph.has_links() { graph.stages.len() } else { 0 }, StageStatus::default);
        for ((shown, stage), totals) in status.stages.iter_mut().zip(&graph.stages).zip(totals) {
            shown.name = graph.title(stage);
            shown.inputs = stage.sources().map(|(source, _)| graph.plan.inputs[source.index()].name.clone()).collect();
            shown.upstream = stage.upstream.iter().map(|from| graph.title(&graph.stages[*from])).collect();
            shown.set_totals(totals);
        }
        for (index, shown) in status.stages.iter_mut().enumerate() {
            let entering = graph
                .stages
                .iter()
                .filter(|reader| reader.upstream.contains(&index))
                .flat_map(|reader| reader.sources().filter(|(_, own)| reader.entries[own.index()] == index));
            shown.directs = entering.map(|(source, _)| graph.plan.inputs[source.index()].name.clone()).collect();
        }
        graph.stages.iter().zip(totals).for_each(|(stage, totals)| all.add_stage(totals, stage.role == Role::Rule));
        status.set_totals(&all);
        drop(status);
        self.show_versions(graph, versions);
    }

    /// A new version's metrics begin anew, so that their number stays within its limit.
    pub(super) fn forget_metrics(&self, stage: &str) {
        self.status.lock().rule_metrics.retain(|metric| metric.stage != stage);
    }

    pub(super) fn show_versions(&self, graph: &Graph, versions: &[String]) {
        let mut status = self.status.lock();
        status.version = graph.plan.version_of(versions);
        for (shown, stage) in status.stages.iter_mut().zip(&graph.stages).filter(|(_, stage)| stage.role == Role::Rule)
        {
            shown.version.clone_from(&versions[stage.owner]);
        }
    }
}

impl<'a> Reporter<'a> {
    pub fn new(spec: &'a JobSpec, job_status: &'a JobStatus, graph: &Arc<Graph>, now: Timestamp) -> Self {
        Self {
            spec,
            job_status,
            graph: graph.clone(),
            started: now,
            refreshed: Timestamp::MIN,
            dead_letter_mentioned: Timestamp::MIN,
            stuck_time: StuckTime::new(now),
            arrivals: Arrivals::default(),
            done: vec![Counters::default(); graph.stages.len()],
            linked: graph.stages.iter().map(|stage| vec![InputSample::default(); stage.plan.inputs.len()]).collect(),
        }
    }

    pub fn worked(&self, stage: usize, shard: ShardId, busy: Duration) {
        let (mut status, busy) = (self.job_status.status.lock(), busy.as_secs_f64());
        status.shards[shard.index()].busy_seconds += busy;
        if let Some(stage) = status.stages.get_mut(stage) {
            (stage.busy_seconds, stage.recent_busy_seconds) =
                (stage.busy_seconds + busy, stage.recent_busy_seconds + busy);
        }
    }

    /// Looks at the first of some rows on their way to a join that has had no match yet.
    pub fn sample(&mut self, StageItems { stage, items }: &StageItems) {
        let is_wanted = self.done[*stage].matches == 0 && self.graph.stages[*stage].role == Role::Rule;
        for items in items.iter().filter(|_| is_wanted) {
            let mut items = Cursor(items);
            for (_, item) in std::iter::from_fn(|| Item::decode(&mut items).ok()).take(SAMPLED_ROWS) {
                if let Item::Record(record) = item {
                    self.linked[*stage][record.input.index()].add(record.key);
                }
            }
        }
    }

    fn count(&mut self, result: &CommitResult, acks: &[StageAck], now: Timestamp) {
        let status = &mut *self.job_status.status.lock();
        status.records_in += result.messages;
        for (output, rows) in &result.rows_by_output {
            *status.rows_by_output.entry(output.clone()).or_default() += rows;
            *match output.as_str() {
                LATE => &mut status.late,
                DEAD_LETTER => &mut status.dead_lettered,
                _ => &mut status.rows_out,
            } += rows;
        }
        for counters in result.stages.iter().map(|stage| &stage.counters).chain([&result.reader_counters]) {
            status.stale_changes += counters.stale_changes;
            status.unmatched_tombstones += counters.unmatched_tombstones;
        }
        result.stages[0].shards.iter().for_each(|shard| status.shards[shard.id.index()].keys = 0);
        for (index, (own, stage)) in result.stages.iter().zip(&self.graph.stages).enumerate() {
            self.done[index].add(&own.counters);
            own.metrics.iter().for_each(|metric| metric.clone().add_to(&mut status.rule_metrics));
            if stage.role == Role::Rule {
                status.call_times.add(&own.call_times);
            }
            status.key_reads += own.counters.key_reads;
            status.cache_misses += own.counters.cache_misses;
            for shard in own.shards.iter().filter(|_| stage.role == Role::Rule) {
                status.calls += shard.calls;
                status.shards[shard.id.index()].calls += shard.calls;
                status.shards[shard.id.index()].keys += shard.keys;
            }
            let Some(shown) = status.stages.get_mut(index) else { continue };
            shown.set_totals(&own.totals);
            shown.calls += own.shards.iter().map(|shard| shard.calls).sum::<u64>();
            (shown.behind, shown.recent_busy_seconds) = (!acks[index].drained, shown.recent_busy_seconds * FADING);
            let keeps_time = |at: &Timestamp| *at != Timestamp::MIN && !stage.is_materializer();
            shown.watermark = own.shards.iter().map(|shard| shard.watermark).min().filter(keeps_time);
        }
        let of_rules = || self.graph.rules().map(|(index, _)| &result.stages[index]);
        for own in of_rules().filter(|own| !own.is_revisiting()) {
            let Some(RevisitStatus { id, keys, .. }) = own.revisit else { continue };
            if status.revisits.iter().any(|before| before.id == id && before.shards_done < own.shards.len()) {
                self.spec.log.info(format!("the revisit has finished, after {keys} keys of this process"));
            }
        }
        status.revisits = of_rules().filter_map(|stage| stage.revisit.clone()).collect();
        status.set_totals(&result.totals);
        status.commits += 1;
        status.commit_seconds += result.took.as_secs_f64();
        status.commit_times.observe(result.took, 1);
        self.arrivals.end_commit(now, &mut status.input_to_commit_times);
        status.last_commit_at = Some(now);
    }

    fn nothing_matches(&self, reader: &dyn ShardInput, index: usize, lasted: Option<Millis>) -> Option<String> {
        let (stage, read) = (&self.graph.stages[index], reader.samples(index)?);
        let busier = |(input, linked): (usize, &InputSample)| {
            read.get(input).filter(|read| read.records > 0).unwrap_or(linked).clone()
        };
        let samples: Vec<_> = self.linked[index].iter().enumerate().map(busier).collect();
        let warning = advice::nothing_matches(&stage.plan, &samples, &self.done[index], lasted)?;
        Some(if stage.name.is_empty() { warning } else { format!("in stage `{}`, {warning}", stage.name) })
    }

    pub fn committed(&mut self, result: &CommitResult, acks: &[StageAck], now: Timestamp) {
        self.count(result, acks, now);
        if let Some(failure) = &result.first_failure
            && now.since(self.dead_letter_mentioned) > DEAD_LETTER_REMINDER
        {
            self.spec.log.warn(format!("sent to dead-letter: {failure}"));
            self.dead_letter_mentioned = now;
        }
    }

    pub fn tick(&mut self, reader: &dyn ShardInput, now: Timestamp) {
        if now.since(self.refreshed).0.abs() >= REFRESH.0 || self.refreshed == Timestamp::MIN {
            self.refresh(reader, Some(now.since(self.started)));
            self.stuck_time.check(&self.job_status.status.lock(), now, &self.spec.log);
            self.refreshed = now;
        }
    }

    /// `lasted` is absent once every input has ended.
    pub fn refresh(&self, reader: &dyn ShardInput, lasted: Option<Millis>) {
        let (time, hot_keys) = (reader.time_status(), reader.hot_keys());
        let warning = self.graph.rules().find_map(|(index, _)| self.nothing_matches(reader, index, lasted));
        let mut status = self.job_status.status.lock();
        if let (None, Some(warning)) = (&status.warning, &warning) {
            self.spec.log.warn(warning);
        }
        (status.time, status.hot_keys, status.warning) = (time, hot_keys, warning);
    }
}
