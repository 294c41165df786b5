//! A job's decoders, steps and shard on a memory store, where time moves only when it is told to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::json;

use super::file::{Action, Messages};
use super::given::Given;
use super::outcome::{Outcome, State};
use crate::deploy::legend;
use crate::files::push_line;
use crate::format::{DecodeError, Decoded, Decoder};
use crate::graph::Graph;
use crate::job::{Input, OnError, Plan};
use crate::model::wire::Cursor;
use crate::model::{Batch, Extras, Item, Log, Message, Payload, Record, Row, ShardId, Timestamp};
use crate::plugin::Declarations;
use crate::runtime::steps::{self, Pipeline, Refusal, Target};
use crate::runtime::{Handover, SourceProgress};
use crate::shard::{Revisit, Rule, Settings, Shard, Slice};
use crate::state::inspect::{self, KeyView, readable};
use crate::state::legend::{AsStored, Legend};
use crate::state::{MemoryStore, Store};

const MAX_BYTES_A_STEP: usize = 64 << 20;

pub(super) struct Harness {
    /// Each with the number of messages that it has had.
    decoders: Vec<(Decoder, u64)>,
    pipeline: Pipeline,
    shard: Shard,
    rule: Box<dyn Rule>,
    legend: Arc<dyn Legend>,
    store: Arc<dyn Store>,
    keys: BTreeSet<Vec<u8>>,
    now: Timestamp,
    revisits: u32,
    full_rows: bool,
}

impl Harness {
    pub fn new(plan: &Arc<Plan>, rule: Box<dyn Rule>, full_rows: bool) -> Result<Self> {
        // A scenario gives an Avro or Protobuf input's records as the JSON that they become.
        let decoder = |(id, input): (_, &Input)| {
            Ok((Decoder::new(id, &Input { schemas: None, ..input.clone() }, &plan.limits)?, 0))
        };
        let store: Arc<dyn Store> = Arc::new(MemoryStore::default());
        let settings = Settings { on_error: OnError::DeadLetter, ..Settings::of(plan) };
        let target = Target {
            graph: &Graph::alone(plan),
            index: 0,
            handover: &Handover::default(),
            log: &Log::default(),
            memory: &Default::default(),
        };
        Ok(Self {
            decoders: plan.inputs_by_id().map(decoder).collect::<Result<_>>()?,
            pipeline: Pipeline::new(target, steps::without_lookups, &SourceProgress::default(), store.clone())?,
            shard: Shard::recover(ShardId(0), store.clone(), settings)?,
            rule,
            legend: legend(plan),
            store,
            keys: BTreeSet::new(),
            now: Timestamp(0),
            revisits: 0,
            full_rows,
        })
    }

    pub fn start_from(&mut self, given: &Given, rule: Option<&Declarations>) -> Result<()> {
        self.keys.extend(given.load_into(self.shard.state(), rule)?);
        Ok(())
    }

    /// The state versions that keys have.
    pub fn state_versions(&mut self) -> Vec<u32> {
        self.shard.state().totals().keys_by_state_version.keys().copied().collect()
    }

    /// Comes before a step that deploys is taken.
    pub fn swap(&mut self, rule: Box<dyn Rule>) {
        self.rule = rule;
    }

    /// Takes a step, and gives what came of it: without the state and timers.
    pub fn take(&mut self, action: &Action) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        match action {
            Action::Send(messages) => {
                for payload in &messages.payloads {
                    let unreadable = self.send(messages, payload.as_deref())?;
                    outcome.fails.extend(unreadable);
                    self.work(&mut outcome)?;
                }
            }
            Action::Watermark(at) => {
                let gate = &mut self.pipeline.context.gate;
                ensure!(*at >= gate.watermark(), "the watermark cannot go back from {} to {at}", gate.watermark());
                gate.advance_to(*at);
            }
            Action::Clock(at) => {
                ensure!(*at >= self.now, "the clock cannot go back from {} to {at}", self.now);
                self.now = *at;
            }
            Action::Wait(span) => self.now = self.now + *span,
            Action::Deploy(_) => {
                // Migration goes through the committed keys.
                self.work(&mut outcome)?;
                self.shard.start_migration();
                while self.shard.migrate_some(&mut *self.rule, self.now, &mut |_| false)? == Slice::Interrupted {}
            }
            Action::Revisit(prefix) => {
                self.work(&mut outcome)?;
                self.revisits += 1;
                let revisit = Revisit { id: self.revisits, prefix: prefix.clone().into(), began: Timestamp::MIN };
                while !self.shard.revisit_progress(revisit.id).is_finished() {
                    let is_full = &mut |pending_bytes| pending_bytes > MAX_BYTES_A_STEP;
                    self.shard.revisit_some(&mut *self.rule, &revisit, self.now, is_full)?;
                    self.work(&mut outcome)?;
                }
            }
        }
        self.work(&mut outcome)?;
        Ok(outcome)
    }

    /// Gives the cause if the message cannot be read.
    fn send(&mut self, messages: &Messages, payload: Option<&str>) -> Result<Option<String>> {
        let (decoder, offset) = &mut self.decoders[messages.input.index()];
        *offset += 1;
        let message = Message {
            offset: *offset,
            payload: payload.map(str::as_bytes),
            key: messages.key.as_deref().map(str::as_bytes),
            timestamp: messages.at,
            headers: &messages.headers,
            ..Message::default()
        };
        let mut routed = Vec::new();
        let decoded = decoder.decode(&message, self.now, &mut |decoded| {
            routed.push(Extras::decode(decoded.record.extras).map_err(Into::into).and_then(|extras| {
                let extras = &Extras { lookups: messages.lookups.clone(), ..extras }.encode();
                let enriched = Decoded { record: Record { extras, ..decoded.record }, ..decoded };
                self.pipeline.process(&enriched, Timestamp::MIN)
            }));
        });
        match decoded {
            Ok(()) => routed.into_iter().try_fold(None, |cause, outcome| match outcome {
                Ok(()) | Err(Refusal::Ignored) => Ok(cause),
                Err(Refusal::Unreadable(cause)) => Ok(Some(cause)),
                Err(Refusal::Failed(error)) => Err(error),
            }),
            Err(DecodeError::Unreadable(cause)) => Ok(Some(cause)),
            Err(DecodeError::Unavailable(error)) => Err(error),
        }
    }

    /// Does all that is due, and commits it.
    fn work(&mut self, outcome: &mut Outcome) -> Result<()> {
        self.pipeline.end_round(self.now)?;
        let items: Vec<u8> = self.pipeline.context.take_items().flat_map(|stage| stage.items).flatten().collect();
        let mut unread = Cursor(&items);
        while !unread.is_empty() {
            self.keys.insert(Item::decode(&mut unread)?.1.key().to_vec());
        }
        self.shard.push(Batch { items, steps: self.pipeline.context.gate.take_steps() });
        let mut overflowed = false;
        self.shard.run(&mut *self.rule, self.now, &mut |pending_bytes| {
            overflowed |= pending_bytes > MAX_BYTES_A_STEP;
            overflowed
        })?;
        ensure!(
            !overflowed,
            "the rule made over {} MiB of rows and state; does a timer keep setting the next?",
            MAX_BYTES_A_STEP >> 20
        );
        let checkpoint = self.shard.checkpoint();
        self.store.write(&[&checkpoint.changes], false)?;
        self.shard.state().written(checkpoint.epoch);
        for row in std::mem::take(&mut self.pipeline.context.late).iter().chain(checkpoint.outputs.iter()) {
            outcome.out.entry(row.output.to_owned()).or_default().push(if self.full_rows {
                in_full(&row)
            } else {
                line(&row)
            });
        }
        outcome.fails.extend(checkpoint.dead_letters.into_iter().map(|letter| letter.cause));
        Ok(())
    }

    pub fn inspect(&self, outcome: &mut Outcome) -> Result<()> {
        let (mut state, mut as_stored, mut timers) = (State::new(), State::new(), BTreeMap::new());
        for key in &self.keys {
            let Some(export) = inspect::key(&*self.store, 1, key, usize::MAX)? else { continue };
            let (key, view) = (String::from_utf8_lossy(key).into_owned(), export.view(&*self.legend)?);
            state.insert(key.clone(), by_name(&view));
            as_stored.insert(key.clone(), by_name(&export.view(&AsStored)?));
            outcome.held.extend(view.held.iter().map(|held| held.at));
            timers.insert(key, view.timers.into_iter().map(Into::into).collect());
        }
        (outcome.state, outcome.state_as_stored, outcome.timers) = (Some(state), Some(as_stored), Some(timers));
        Ok(())
    }
}

fn by_name(KeyView { values, maps, .. }: &KeyView) -> BTreeMap<String, String> {
    let values = values.iter().map(|(name, stored)| (name.clone(), stored.value.to_string()));
    let maps = maps.iter().map(|(name, entries)| {
        let pairs = Vec::from_iter(entries.iter().map(|entry| format!("[{},{}]", entry.key, entry.value)));
        (name.clone(), format!("[{}]", pairs.join(",")))
    });
    values.chain(maps).collect()
}

/// As in an output file.
fn line(row: &Row<'_>) -> String {
    let mut line = Vec::new();
    push_line(row, &mut line);
    line.pop();
    readable(&line).to_string()
}

/// As on a topic.
fn in_full(row: &Row<'_>) -> String {
    let value = if let Payload::Value(_) = row.payload { line(row) } else { "null".to_owned() };
    let headers =
        Vec::from_iter(row.headers.iter().map(|(name, value)| (name, value.as_deref().map(String::from_utf8_lossy))));
    format!(r#"{{"key":{},"value":{value},"headers":{}}}"#, json!(row.key.map(String::from_utf8_lossy)), json!(headers))
}
