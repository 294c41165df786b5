//! The metrics that a plugin declares, and what has been observed of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Debug, PartialEq)]
pub struct Metric {
    pub name: String,
    pub kind: MetricKind,
    /// Of a histogram, rising.
    pub bounds: Vec<f64>,
}

pub type Observation = (Arc<Metric>, f64);

/// All observations of one of a rule's own metrics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RuleMetric {
    pub stage: String,
    pub name: String,
    pub kind: MetricKind,
    /// The sum or, of a gauge, the last.
    pub value: f64,
    pub count: u64,
    /// Each bound of a histogram, and how many values were at or below it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub buckets: Vec<(f64, u64)>,
    pub observed_at: Timestamp,
}

impl RuleMetric {
    pub fn observe(all: &mut Vec<Self>, (metric, value): &Observation, now: Timestamp) {
        let index = all.iter().position(|known| known.name == metric.name).unwrap_or_else(|| {
            let (name, buckets) = (metric.name.clone(), metric.bounds.iter().map(|bound| (*bound, 0)).collect());
            let (stage, kind) = (String::new(), metric.kind);
            all.push(Self { stage, name, kind, value: 0.0, count: 0, buckets, observed_at: now });
            all.len() - 1
        });
        all[index].take(*value, 1, now);
        all[index].buckets.iter_mut().for_each(|(bound, count)| *count += u64::from(value <= bound));
    }

    fn take(&mut self, value: f64, count: u64, at: Timestamp) {
        match self.kind {
            MetricKind::Gauge if at < self.observed_at => {}
            MetricKind::Gauge => self.value = value,
            // JSON has no infinity.
            _ => self.value = (self.value + value).clamp(f64::MIN, f64::MAX),
        }
        (self.count, self.observed_at) = (self.count + count, self.observed_at.max(at));
    }

    /// Adds it to its namesake among `all`, which stay sorted. It replaces one that was declared otherwise.
    pub fn add_to(self, all: &mut Vec<Self>) {
        let bounds = |of: &Self| Vec::from_iter(of.buckets.iter().map(|(bound, _)| *bound));
        match all.binary_search_by(|known| (&known.stage, &known.name).cmp(&(&self.stage, &self.name))) {
            Ok(index) if all[index].kind == self.kind && bounds(&all[index]) == bounds(&self) => {
                all[index].take(self.value, self.count, self.observed_at);
                all[index].buckets.iter_mut().zip(&self.buckets).for_each(|((_, all), (_, own))| *all += own);
            }
            Ok(index) => all[index] = self,
            Err(index) => all.insert(index, self),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn observed(kind: MetricKind, bounds: &[f64], values: &[(f64, i64)]) -> (f64, u64, Vec<(f64, u64)>) {
        let (metric, mut all) = (Arc::new(Metric { name: "m".into(), kind, bounds: bounds.into() }), Vec::new());
        for (value, at) in values {
            let mut of_shard = Vec::new();
            RuleMetric::observe(&mut of_shard, &(metric.clone(), *value), Timestamp(*at));
            of_shard.remove(0).add_to(&mut all);
        }
        (all[0].value, all[0].count, all.remove(0).buckets)
    }

    #[test]
    fn shards_add_up_and_a_gauge_has_the_latest_value() {
        let values = [(1.0, 5), (4.0, 9), (2.0, 7)];
        assert_eq!(observed(MetricKind::Counter, &[], &values), (7.0, 3, vec![]));
        assert_eq!(observed(MetricKind::Gauge, &[], &values), (4.0, 3, vec![]));
        assert_eq!(observed(MetricKind::Histogram, &[1.0, 3.0], &values), (7.0, 3, vec![(1.0, 1), (3.0, 2)]));
    }
}
