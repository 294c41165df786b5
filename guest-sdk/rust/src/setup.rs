//! What a plugin declares while it opens, and the handles that it gets back.

use crate::metrics::{Counter, Gauge, Histogram};
use crate::state::{Aggregate, Aggregating, List, Map, Reducing, State, Value};
use crate::{Clock, Duration, Error, Host, Level, Result};

/// A declared output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Output(pub(crate) u32);

/// One of the job's inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input(pub(crate) usize);

/// One of the job's lookups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup(pub(crate) u32);

/// Declares state, outputs and metrics. A name is 1 to 64 ASCII letters, digits, `-` or `_`.
pub struct Setup<'a> {
    pub(crate) host: &'a Host,
    pub(crate) inputs: &'a [String],
}

impl Setup<'_> {
    /// Declares one value per key.
    pub fn value<T>(&self, name: &str) -> Value<T> {
        Value::new(self.host.declare_value(name))
    }

    /// Declares one list per key.
    pub fn list<T>(&self, name: &str) -> List<T> {
        List::new(self.map(name))
    }

    /// Declares one ordered map per key.
    pub fn map<K, V>(&self, name: &str) -> Map<K, V> {
        Map::new(self.host.declare_map(name))
    }

    /// Declares one value per key, with which `reduce` combines each added one.
    pub fn reducing<T>(&self, name: &str, reduce: fn(T, T) -> T) -> Reducing<T> {
        Reducing::new(self.value(name), reduce)
    }

    /// Declares one accumulator per key.
    pub fn aggregating<A: Aggregate>(&self, name: &str) -> Aggregating<A> {
        Aggregating::new(self.value(name))
    }

    /// Makes a value, or each entry of a list or map, expire `ttl` after it was last written.
    pub fn with_ttl<S: State>(&self, state: S, clock: Clock, ttl: Duration) -> S {
        self.host.declare_ttl(state.id(), clock, ttl.as_millis().max(0).unsigned_abs());
        state
    }

    /// Declares `main`, `late`, or a side output of any other name but `dead-letter`.
    pub fn output(&self, name: &str) -> Output {
        Output(self.host.declare_output(name))
    }

    /// Declares several outputs: `let [main, late] = setup.outputs(["main", "late"]);`
    pub fn outputs<const N: usize>(&self, names: [&str; N]) -> [Output; N] {
        names.map(|name| self.output(name))
    }

    /// Declares a counter.
    pub fn counter(&self, name: &str) -> Counter {
        Counter(self.host.declare_counter(name))
    }

    /// Declares a gauge.
    pub fn gauge(&self, name: &str) -> Gauge {
        Gauge(self.host.declare_gauge(name))
    }

    /// Declares a histogram with 1 to 32 rising bounds.
    pub fn histogram(&self, name: &str, bounds: &[f64]) -> Histogram {
        Histogram(self.host.declare_histogram(name, bounds))
    }

    /// The names of the job's inputs, in its order.
    pub fn inputs(&self) -> &[String] {
        self.inputs
    }

    /// The input of this name, or an error that lists those the job has.
    pub fn input(&self, name: &str) -> Result<Input> {
        let index = self.inputs.iter().position(|input| input == name);
        index.map(Input).ok_or_else(|| {
            let known = self.inputs.join(", ");
            Error::in_job(format!("the plugin needs an input named `{name}`; the job has: {known}"))
        })
    }

    /// The lookup of this name, or an error if the job has none.
    pub fn lookup(&self, name: &str) -> Result<Lookup> {
        self.host
            .find_lookup(name)
            .map(Lookup)
            .ok_or_else(|| Error::in_job(format!("the plugin needs a lookup named `{name}`: add one to the job")))
    }

    /// The job's `join.kind`, if it is a join.
    pub fn join_kind(&self) -> Option<String> {
        self.host.join_kind()
    }

    /// Writes a line to the plugin's log.
    pub fn log(&self, level: Level, message: impl AsRef<str>) {
        self.host.log(level, message.as_ref());
    }
}
