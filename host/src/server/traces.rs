//! The keys that are being traced. A trace lasts for as long as someone keeps asking for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::ring::Ring;
use crate::deploy::{LiveStage, legend};
use crate::format::spellings;
use crate::runtime::Attachment;
use crate::trace::{self, TraceEntry, TraceStep};

const LEASE: Duration = Duration::from_secs(15);
const MAX_KEYS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Traces(Arc<Mutex<HashMap<StageKey, Trace>>>);

/// A stage's position, and a key.
type StageKey = (usize, String);

struct Trace {
    calls: Arc<Mutex<Ring<TraceEntry>>>,
    asked: Instant,
    _attachment: Attachment,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct TracePage {
    /// The oldest comes first.
    pub calls: Vec<TraceEntry>,
    /// Pass it as `from` to get the calls that follow.
    pub next: u64,
}

fn text_bytes(call: &TraceEntry) -> usize {
    let size =
        |step: &TraceStep| size_of::<TraceStep>() + step.target.len() + step.value.as_ref().map_or(0, String::len);
    call.key.len()
        + call.failure.as_ref().map_or(0, String::len)
        + call.steps.iter().chain([&call.cause]).map(size).sum::<usize>()
}

impl Traces {
    /// Begins the trace if there is none.
    pub fn page(&self, stage: &LiveStage<'_>, key: &str, from: Option<u64>) -> Result<TracePage> {
        let (mut traces, traced) = (self.0.lock(), (stage.position(), key.to_owned()));
        let has_room = traces.len() < MAX_KEYS || traces.contains_key(&traced);
        ensure!(has_room, "{MAX_KEYS} keys of this job are being traced; end one, and try again in {LEASE:?}");
        let trace = traces.entry(traced).or_insert_with(|| self.begin(stage, key));
        trace.asked = Instant::now();
        let (calls, next) = trace.calls.lock().page(from, usize::MAX);
        Ok(TracePage { calls, next })
    }

    fn begin(&self, stage: &LiveStage<'_>, key: &str) -> Trace {
        let calls = Arc::<Mutex<Ring<_>>>::default();
        let (ring, alive, traces) = (calls.clone(), Arc::downgrade(&calls), self.clone());
        let observers =
            trace::observers(spellings(key), stage.plan().input_names(), legend(stage.plan()), move |call| {
                let bytes = text_bytes(&call);
                ring.lock().push(call, bytes);
            });
        tokio::spawn(async move {
            while traces.0.lock().values().any(|trace| Arc::as_ptr(&trace.calls) == alive.as_ptr()) {
                tokio::time::sleep(LEASE / 3).await;
                traces.0.lock().retain(|_, trace| trace.asked.elapsed() < LEASE);
            }
        });
        Trace { calls, asked: Instant::now(), _attachment: stage.observers().attach(observers) }
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
