//! Follows one key through a running job: every call, with what it read, wrote and emitted.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Payload, Row, ShardId, Timer, Timestamp};
use crate::shard::{CallReport, Effect, MAX_EFFECTS, MakeObserver, Observer, Trigger};
use crate::state::inspect::{excerpt, shortened};
use crate::state::legend::Legend;

/// One call. After a recovery, those that were not committed appear again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TraceEntry {
    pub key: String,
    /// Why the call was made.
    pub cause: TraceStep,
    pub watermark: Timestamp,
    pub now: Timestamp,
    /// What it did to state and timers, in order, and then its rows.
    pub steps: Vec<TraceStep>,
    /// It did more than is listed.
    pub truncated: bool,
    /// If there is one, the steps were undone.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TraceStep {
    pub action: TraceAction,
    /// The input, state, timer or output.
    pub target: String,
    pub at: Option<Timestamp>,
    /// JSON, cut short if it is long.
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TraceAction {
    Record,
    Timer,
    Continue,
    Migrate,
    Revisit,
    Repair,
    Read,
    Write,
    Remove,
    SetTimer,
    CancelTimer,
    Emit,
    Retract,
}

/// Observers that give `sink` the calls of a key, under any of its `spellings`. It runs on a worker, so it must not wait.
pub fn observers(
    spellings: Vec<Vec<u8>>,
    inputs: Vec<String>,
    legend: Arc<dyn Legend>,
    sink: impl Fn(TraceEntry) + Send + Sync + 'static,
) -> MakeObserver {
    let tracer = Tracer { spellings, inputs, legend, sink: Arc::new(sink) };
    Arc::new(move |_: ShardId| Box::new(tracer.clone()))
}

#[derive(Clone)]
struct Tracer {
    spellings: Vec<Vec<u8>>,
    inputs: Vec<String>,
    legend: Arc<dyn Legend>,
    sink: Arc<dyn Fn(TraceEntry) + Send + Sync>,
}

impl Observer for Tracer {
    fn wants(&self, key: &[u8]) -> bool {
        self.spellings.iter().any(|spelling| spelling == key)
    }

    fn call(&mut self, report: &CallReport<'_>) {
        let cause = match report.trigger {
            Trigger::Record(record) => step(
                TraceAction::Record,
                self.inputs.get(record.input.index()).map_or("a new input", |name| name),
                Some(record.at),
                record.value,
            ),
            Trigger::Timer(timer) => timer_step(TraceAction::Timer, timer),
            Trigger::Continuation => step(TraceAction::Continue, "the join", None, None),
            Trigger::Revisit => step(TraceAction::Revisit, "the key", None, None),
            Trigger::Edit(_) => step(TraceAction::Repair, "the key", None, None),
            Trigger::Migration { stored } => step(TraceAction::Migrate, format!("from version {stored}"), None, None),
        };
        let rows = report.rows.iter().take(MAX_EFFECTS).map(|row| row_step(row, report.key));
        (self.sink)(TraceEntry {
            key: String::from_utf8_lossy(report.key).into(),
            cause,
            watermark: report.watermark,
            now: report.now,
            steps: report.effects.iter().map(|effect| effect_step(effect, &*self.legend)).chain(rows).collect(),
            truncated: report.effects.len() >= MAX_EFFECTS || report.rows.len() > MAX_EFFECTS,
            failure: report.failure.map(str::to_owned),
        });
    }
}

fn step(action: TraceAction, target: impl Into<String>, at: Option<Timestamp>, value: Option<&[u8]>) -> TraceStep {
    TraceStep { action, target: target.into(), at, value: value.map(excerpt) }
}

fn timer_step(action: TraceAction, Timer { domain, at, name }: &Timer) -> TraceStep {
    let target = name.as_ref().map_or_else(|| domain.to_string(), |name| format!("{domain} {name:?}"));
    step(action, target, Some(*at), None)
}

fn effect_step(effect: &Effect, legend: &dyn Legend) -> TraceStep {
    let access = |action, state: &str, entry: &Option<Vec<u8>>, value: &Option<Vec<u8>>| {
        let entry = entry.as_ref().map(|entry| format!("[{}]", shortened(&legend.key(state, entry), entry.len())));
        let value = value.as_ref().map(|value| shortened(&legend.value(state, value), value.len()));
        TraceStep { action, target: legend.name(state) + &entry.unwrap_or_default(), at: None, value }
    };
    match effect {
        Effect::Read { state, entry, value } => access(TraceAction::Read, state, entry, value),
        Effect::Write { state, entry, value: None } => access(TraceAction::Remove, state, entry, &None),
        Effect::Write { state, entry, value } => access(TraceAction::Write, state, entry, value),
        Effect::ClearMap { state } => access(TraceAction::Remove, state, &None, &None),
        Effect::SetTimer(timer) => timer_step(TraceAction::SetTimer, timer),
        Effect::CancelTimer { domain, at } => step(TraceAction::CancelTimer, domain.to_string(), Some(*at), None),
        Effect::CancelNamedTimer(name) => step(TraceAction::CancelTimer, format!("{name:?}"), None, None),
    }
}

fn row_step(row: &Row<'_>, current_key: &[u8]) -> TraceStep {
    let own_key = row.key.filter(|key| *key != current_key);
    let target = own_key.map_or_else(|| row.output.to_owned(), |key| format!("{}[{}]", row.output, excerpt(key)));
    match row.payload {
        Payload::Value(value) => step(TraceAction::Emit, target, None, Some(value)),
        Payload::Retraction(withdrawn) => step(TraceAction::Retract, target, None, withdrawn),
    }
}

impl Display for TraceStep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.action.serialize(&mut *f)?;
        write!(f, " {}", self.target)?;
        self.at.map_or(Ok(()), |at| write!(f, " at {at}"))?;
        match (&self.value, self.action) {
            (Some(value), _) => write!(f, ": {value}"),
            (None, TraceAction::Read | TraceAction::Record) => f.write_str(": nothing"),
            (None, _) => Ok(()),
        }
    }
}

/// The cause, and then a line for each thing that the call saw or did. The text is not safe for a terminal.
impl Display for TraceEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "trace {:?}: {}\nwatermark {}", self.key, self.cause, self.watermark)?;
        self.steps.iter().try_for_each(|step| write!(f, "\n{step}"))?;
        if self.truncated {
            f.write_str("\nand more")?;
        }
        self.failure.as_ref().map_or(Ok(()), |failure| write!(f, "\nfailed, and was undone: {failure}"))
    }
}
