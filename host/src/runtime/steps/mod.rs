//! What happens to a record between its decoder and the exchange: one ordered list of steps, which
//! the reader runs without knowing them.

mod lookup;
mod routing;

use std::sync::Arc;

use anyhow::Result;

use super::control::SourceProgress;
use super::exchange::{InputGate, InputSample, Partitioner};
use super::handover::Handover;
use crate::format::Decoded;
use crate::job::Plan;
use crate::model::{Batch, DeadLetter, Item, Log, Outputs, Record, ShardId, Timestamp};
use crate::shard::Settings;
use crate::state::{KeyedState, Store};
use lookup::Enrich;
use routing::{Admit, DropLate, MoveRows, SkipHandedOver};

pub type Steps = Vec<Box<dyn Step>>;

/// Makes the steps of one kind of exchange.
pub type OpenSteps = fn(&Arc<Plan>, &Handover, &Log) -> Result<Steps>;

/// The gate comes early, so that a late record neither moves a row nor costs a lookup.
pub fn in_process(plan: &Arc<Plan>, handover: &Handover, log: &Log) -> Result<Steps> {
    let mut steps = without_lookups(plan, handover);
    steps.extend(Enrich::open(plan, log)?);
    Ok(steps)
}

/// For records that bring their lookups' results with them, as a scenario's do.
pub fn without_lookups(plan: &Arc<Plan>, handover: &Handover) -> Steps {
    [Admit::of(plan), SkipHandedOver::of(handover), Some(Box::new(DropLate)), MoveRows::of(plan)]
        .into_iter()
        .flatten()
        .collect()
}

/// Each record keeps its own partition's watermark, and the gate is on the far side of the shuffle.
pub fn before_shuffle(plan: &Arc<Plan>, handover: &Handover, log: &Log) -> Result<Steps> {
    Ok([Admit::of(plan), SkipHandedOver::of(handover), Enrich::open(plan, log)?].into_iter().flatten().collect())
}

/// A record on its way through the steps.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub record: Record<'a>,
    /// False if the record's key is null or missing.
    pub keyed: bool,
    /// What it carries through the exchange. At first this is its own partition's watermark.
    pub watermark: Timestamp,
    /// It is late if its time is at or before this, whatever the job's watermark.
    pub passed: Timestamp,
}

/// Why a record got no further. Its time then says nothing about its partition's progress.
pub enum Refusal {
    Ignored,
    /// The cause for a dead letter.
    Unreadable(String),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RoundEnd {
    Done,
    /// The step has more work, even if no record comes.
    MoreDue,
    /// The step still holds records of this round, and must be asked again.
    Held,
}

pub trait Step: Send {
    /// Hands `next` any number of records for this one.
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal>;

    /// How many messages the next round may have. None may come while the step is not ready.
    fn round_limit(&mut self, _now: Timestamp) -> Result<usize> {
        Ok(usize::MAX)
    }

    fn end_round(&mut self, _next: &mut Next<'_>, _now: Timestamp) -> Result<RoundEnd, Refusal> {
        Ok(RoundEnd::Done)
    }

    /// Why the step holds a round, if a server is failing.
    fn outage(&self) -> Option<String> {
        None
    }
}

/// What the steps share, and where their results go.
pub struct StepContext {
    pub gate: InputGate,
    pub partitioner: Partitioner,
    /// The control shard's keyed state, which is committed with the reader's positions.
    pub state: KeyedState,
    pub samples: Vec<InputSample>,
    pub late: Outputs,
    /// Each with the shard that answers for it in a cluster.
    dead_letters: Vec<(ShardId, DeadLetter)>,
    dead_letter_bytes: usize,
    /// Of this round's records that a step holds back.
    held_bytes: usize,
}

impl StepContext {
    /// Makes a dead letter of a message that will reach no shard.
    pub fn reject(&mut self, key: &[u8], letter: DeadLetter) {
        self.dead_letter_bytes += letter.size();
        self.dead_letters.push((self.partitioner.shard_of(key), letter));
    }

    pub fn take_dead_letters(&mut self) -> Vec<(ShardId, DeadLetter)> {
        self.dead_letter_bytes = 0;
        std::mem::take(&mut self.dead_letters)
    }

    /// A batch per shard, or none if nothing has happened.
    pub fn take_batches(&mut self) -> Vec<Batch> {
        self.partitioner.take(self.gate.take_steps())
    }

    #[inline]
    pub fn round_bytes(&self) -> usize {
        self.partitioner.bytes() + self.held_bytes
    }

    /// Roughly the size of what awaits a commit.
    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.dead_letter_bytes + self.late.size() + self.state.changed_bytes()
    }
}

/// The steps after the current one.
pub struct Next<'a> {
    steps: &'a mut [Box<dyn Step>],
    pub context: &'a mut StepContext,
}

impl Next<'_> {
    #[inline]
    pub fn send(&mut self, element: &Element<'_>) -> Result<(), Refusal> {
        let Some((step, steps)) = self.steps.split_first_mut() else {
            self.context.partitioner.push(&Item::Record(element.record), element.watermark);
            return Ok(());
        };
        step.process(element, &mut Next { steps, context: self.context })
    }
}

pub struct Pipeline {
    steps: Steps,
    pub context: StepContext,
}

impl Pipeline {
    pub fn new(plan: &Plan, steps: Steps, saved: &SourceProgress, store: Arc<dyn Store>) -> Self {
        let context = StepContext {
            gate: InputGate::new(Settings::of(plan), saved.watermark),
            partitioner: Partitioner::new(plan.shards),
            state: KeyedState::new(ShardId::CONTROL, store, saved.directory.clone()),
            samples: vec![InputSample::default(); plan.inputs.len()],
            late: Outputs::default(),
            dead_letters: Vec::new(),
            dead_letter_bytes: 0,
            held_bytes: 0,
        };
        Self { steps, context }
    }

    /// `watermark` is that of the record's partition, before this record.
    #[inline]
    pub fn process(&mut self, &Decoded { record, keyed }: &Decoded<'_>, watermark: Timestamp) -> Result<(), Refusal> {
        let element = Element { record, keyed, watermark, passed: watermark };
        Next { steps: &mut self.steps, context: &mut self.context }.send(&element)
    }

    pub fn round_limit(&mut self, now: Timestamp) -> Result<usize> {
        self.steps.iter_mut().try_fold(usize::MAX, |limit, step| Ok(limit.min(step.round_limit(now)?)))
    }

    pub fn end_round(&mut self, now: Timestamp) -> Result<RoundEnd> {
        let (mut end, mut rest) = (RoundEnd::Done, &mut self.steps[..]);
        while let Some((step, steps)) = rest.split_first_mut().filter(|_| end != RoundEnd::Held) {
            end = match step.end_round(&mut Next { steps, context: &mut self.context }, now) {
                Ok(own) => end.max(own),
                Err(Refusal::Failed(error)) => return Err(error),
                Err(_) => anyhow::bail!("a held record was refused, which is a fault in Mortise"),
            };
            rest = steps;
        }
        Ok(end)
    }

    pub fn outage(&self) -> Option<String> {
        self.steps.iter().find_map(|step| step.outage())
    }
}
