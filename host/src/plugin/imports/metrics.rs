//! `metrics`.

use wasmtime::component::Linker;

use super::setup::define;
use crate::model::{Metric, MetricKind};
use crate::plugin::effect::Effect;
use crate::plugin::host::Host;
use crate::plugin::scope_ref::Imports;
use crate::plugin::stop::refuse;
use crate::shard::CallResult;

const MAX_BOUNDS: usize = 32;

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut metrics = Imports::of(linker, "metrics")?;
    metrics.define("observe", |view, scope, (id, value)| Effect::Observe(id, value).apply(view.data(), scope))?;
    let setup = metrics.instance();
    define(setup, "declare-counter", |host, (name,)| declare(host, name, MetricKind::Counter, Vec::new()))?;
    define(setup, "declare-gauge", |host, (name,)| declare(host, name, MetricKind::Gauge, Vec::new()))?;
    define(setup, "declare-histogram", |host, (name, bounds): (String, Vec<f64>)| {
        let are_rising = bounds.is_sorted_by(|a, b| a < b) && bounds.iter().all(|bound| bound.is_finite());
        if !(1..=MAX_BOUNDS).contains(&bounds.len()) || !are_rising {
            refuse!("a histogram needs 1 to {MAX_BOUNDS} finite bounds, each above the last");
        }
        declare(host, name, MetricKind::Histogram, bounds)
    })
}

fn declare(host: &mut Host, name: String, kind: MetricKind, bounds: Vec<f64>) -> CallResult<(u32,)> {
    Ok((host.handles.declare_metric(Metric { name, kind, bounds }, host.setup.limits.metrics)?,))
}
