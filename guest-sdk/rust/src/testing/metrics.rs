//! The metrics that a plugin has declared, and what its committed calls have observed.

use super::host::{check_name, handle};

const MAX_BOUNDS: usize = 32;

#[derive(PartialEq)]
pub(crate) enum Kind {
    Counter,
    Gauge,
    Histogram(Vec<f64>),
}

struct Metric {
    name: String,
    kind: Kind,
    observed: Vec<f64>,
}

#[derive(Default)]
pub(crate) struct Metrics(Vec<Metric>);

impl Metrics {
    pub fn declare(&mut self, name: &str, kind: Kind) -> u32 {
        check_name(name);
        if let Kind::Histogram(bounds) = &kind {
            let rises = bounds.iter().all(|bound| bound.is_finite()) && bounds.is_sorted_by(|low, high| low < high);
            assert!(
                rises && (1..=MAX_BOUNDS).contains(&bounds.len()),
                "`{name}` needs 1 to {MAX_BOUNDS} rising bounds"
            );
        }
        if let Some(known) = self.0.iter().position(|metric| metric.name == name) {
            assert!(self.0[known].kind == kind, "`{name}` is declared as two different metrics");
            return handle(known);
        }
        self.0.push(Metric { name: name.to_owned(), kind, observed: Vec::new() });
        handle(self.0.len() - 1)
    }

    pub fn check(&self, id: u32, value: f64) {
        let Metric { name, kind, .. } = &self.0[id as usize];
        assert!(value.is_finite(), "the metric `{name}` was given {value}, which is not finite");
        assert!(value >= 0.0 || *kind != Kind::Counter, "the counter `{name}` was given {value}, which is negative");
    }

    pub fn commit(&mut self, observed: Vec<(u32, f64)>) {
        for (id, value) in observed {
            self.0[id as usize].observed.push(value);
        }
    }

    #[track_caller]
    pub fn take(&mut self, name: &str) -> Vec<f64> {
        match self.0.iter_mut().find(|metric| metric.name == name) {
            Some(metric) => std::mem::take(&mut metric.observed),
            None => panic!("the plugin has no metric `{name}`"),
        }
    }
}
