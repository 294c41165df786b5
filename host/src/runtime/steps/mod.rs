//! What happens to a record between its decoder and the exchange: one ordered list of steps, which
//! the reader runs without knowing them.

mod lookup;
mod routing;
mod truncation;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use super::exchange::{InputGate, InputSample, Partitioner, StageItems};
use super::handover::Handover;
use super::progress::SourceProgress;
use crate::format::Decoded;
use crate::graph::Graph;
use crate::job::Plan;
use crate::join::DirectoryRule;
use crate::model::{DeadLetter, InputId, Item, Log, MemoryAccount, Outputs, Record, ShardId, Subject, Timestamp};
use crate::shard::{Counters, Settings};
use crate::state::{KeyedState, Store};
use lookup::Enrich;
use routing::{Admit, DropLate, MoveRows, SkipHandedOver};

pub type Steps = Vec<Box<dyn Step>>;

/// The stage that a list of steps leads to.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub graph: &'a Graph,
    pub index: usize,
    pub handover: &'a Handover,
    pub log: &'a Log,
    pub memory: &'a MemoryAccount,
}

impl Target<'_> {
    fn plan(&self) -> &Arc<Plan> {
        &self.graph.stages[self.index].plan
    }
}

/// Makes the steps of one kind of exchange.
pub type OpenSteps = fn(Target<'_>) -> Result<Steps>;

/// The gate comes early, so that a late record neither moves a row nor costs a lookup.
pub fn in_process(target: Target<'_>) -> Result<Steps> {
    let mut steps = without_lookups(target)?;
    steps.extend(Enrich::open(target.plan(), target.log, target.memory)?);
    Ok(steps)
}

/// For records that bring their lookups' results with them, as a scenario's do.
pub fn without_lookups(target: Target<'_>) -> Result<Steps> {
    let steps = [Admit::of(target), SkipHandedOver::of(target.handover), DropLate::of(target), MoveRows::of(target)];
    Ok(steps.into_iter().flatten().collect())
}

/// Each record keeps its own partition's watermark, and the gate is on the far side of the shuffle.
pub fn before_shuffle(target: Target<'_>) -> Result<Steps> {
    let steps = [Admit::of(target), SkipHandedOver::of(target.handover)];
    Ok(steps.into_iter().flatten().chain(Enrich::open(target.plan(), target.log, target.memory)?).collect())
}

/// A record on its way through the steps.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub record: Record<'a>,
    /// False if the record's key is null or missing.
    pub keyed: bool,
    /// See [`Decoded::plain`]. Only the first step has it.
    pub plain: Option<&'a [u8]>,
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
    stage: usize,
    pub partitioner: Partitioner,
    /// For the stage's row directory, if that is the stage before it.
    directory: Partitioner,
    /// By input.
    via_directory: Vec<bool>,
    /// The job's input behind each of the stage's.
    sources: BTreeMap<InputId, InputId>,
    /// The control shard's keyed state, which is committed with the reader's positions.
    pub state: KeyedState,
    pub samples: Vec<InputSample>,
    pub late: Outputs,
    /// Of the reader's row directory.
    pub counters: Counters,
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

    /// As [`Self::reject`], for a letter that names one of the stage's inputs.
    fn reject_record(&mut self, record: &Record<'_>, mut letter: DeadLetter) {
        if let Subject::Unreadable { input, .. } = &mut letter.subject {
            *input = self.sources[input];
        }
        self.reject(&self.exchange_key(record), letter);
    }

    /// The key that decides which shard gets the record.
    fn exchange_key<'a>(&self, record: &Record<'a>) -> Cow<'a, [u8]> {
        if self.via_directory[record.input.index()] { DirectoryRule::key_of(record).into() } else { record.key.into() }
    }

    pub fn stage(&self) -> usize {
        self.stage
    }

    /// The round's records so far.
    pub fn take_items(&mut self) -> impl Iterator<Item = StageItems> {
        let filled = [(self.stage.wrapping_sub(1), &mut self.directory), (self.stage, &mut self.partitioner)];
        filled
            .into_iter()
            .filter(|(_, own)| own.bytes() > 0)
            .map(|(stage, own)| StageItems { stage, items: own.take() })
    }

    #[inline]
    pub fn round_bytes(&self) -> usize {
        self.partitioner.bytes() + self.directory.bytes() + self.held_bytes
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
            let (Element { record, keyed, watermark, .. }, context) = (element, &mut *self.context);
            if context.via_directory[record.input.index()] {
                context.directory.push_to_directory(record, *keyed, *watermark);
            } else {
                context.partitioner.push(&Item::Record(*record), *watermark);
            }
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
    pub fn new(target: Target<'_>, steps: OpenSteps, saved: &SourceProgress, store: Arc<dyn Store>) -> Result<Self> {
        let (plan, stage) = (target.plan(), &target.graph.stages[target.index]);
        let context = StepContext {
            gate: InputGate::new(Settings::of(plan), saved.watermark),
            stage: target.index,
            partitioner: Partitioner::new(plan.shards),
            directory: Partitioner::new(plan.shards),
            via_directory: stage.entries.iter().map(|entry| *entry != target.index).collect(),
            sources: stage.sources().map(|(source, own)| (own, source)).collect(),
            state: KeyedState::new(ShardId::CONTROL, store, saved.directory.clone()),
            samples: vec![InputSample::default(); plan.inputs.len()],
            late: Outputs::default(),
            counters: Counters::default(),
            dead_letters: Vec::new(),
            dead_letter_bytes: 0,
            held_bytes: 0,
        };
        Ok(Self { steps: steps(target)?, context })
    }

    /// `watermark` is that of the record's partition, before this record.
    #[inline]
    pub fn process(
        &mut self,
        &Decoded { record, keyed, plain }: &Decoded<'_>,
        watermark: Timestamp,
    ) -> Result<(), Refusal> {
        let element = Element { record, keyed, plain, watermark, passed: watermark };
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
