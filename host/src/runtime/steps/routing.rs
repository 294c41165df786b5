//! The steps that decide whether a record goes on, and under which key.

use std::sync::Arc;

use super::{Element, Next, Refusal, RoundEnd, Step, Target, truncation};
use crate::format::Decoded;
use crate::job::Plan;
use crate::join::RowDirectory;
use crate::model::{Marks, PartitionId, Record, Timestamp};
use crate::runtime::exchange::{Admission, is_backlog};
use crate::runtime::handover::Handover;
use crate::select::Keying;

/// Applies an input's `where`, key and types. Refuses a record that has no key, and counts the rest.
pub struct Admit {
    /// By input. The row directory gives a record without a key its meaning.
    needs_key: Vec<bool>,
    keyings: Vec<Keying>,
    truncation_refusals: Vec<Option<String>>,
    shards: u16,
}

impl Admit {
    pub fn of(target: Target<'_>) -> Option<Box<dyn Step>> {
        let (plan, entries) = (target.plan(), &target.graph.stages[target.index].entries);
        let has_directory = |(entry, in_reader): (&usize, bool)| in_reader || *entry != target.index;
        let needs_key = entries.iter().zip(uses_readers_directory(target)).map(|input| !has_directory(input)).collect();
        let keyings = plan.inputs_by_id().map(|(id, input)| Keying::new(plan, id, input)).collect();
        Some(Box::new(Self {
            needs_key,
            keyings,
            truncation_refusals: truncation::refusals(target),
            shards: plan.shards,
        }))
    }
}

/// By input.
fn uses_readers_directory(target: Target<'_>) -> Vec<bool> {
    let plan = target.plan();
    plan.inputs
        .iter()
        .map(|input| target.graph.reader_keeps_directory(target.index) && RowDirectory::is_needed(plan, input))
        .collect()
}

impl Step for Admit {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        let (input, mut element) = (element.record.input.index(), *element);
        if Marks::of(element.record.extras).has(Marks::TRUNCATION) {
            let refusal = self.truncation_refusals[input].clone();
            return refusal.map_or_else(
                || truncation::broadcast(&element, self.shards, next),
                |cause| Err(Refusal::Unreadable(cause)),
            );
        }
        let keying = &mut self.keyings[input];
        if !keying.changes_nothing() {
            let decoded = Decoded { record: element.record, keyed: element.keyed, plain: element.plain };
            let Some(Decoded { record, keyed, .. }) = keying.apply(decoded).map_err(Refusal::Unreadable)? else {
                return Ok(());
            };
            element = Element { record, keyed, ..element };
        }
        // Such rows would all meet under the empty key.
        if !element.keyed && self.needs_key[input] {
            let cause = element.record.value.map(|_| "no key: the row's key is null or missing".to_owned());
            return Err(cause.map_or(Refusal::Ignored, Refusal::Unreadable));
        }
        next.context.samples[input].add(element.record.key);
        next.send(&element)
    }
}

/// Drops the records that their shard had while a cluster ran the job.
pub struct SkipHandedOver(Handover);

impl SkipHandedOver {
    pub fn of(handover: &Handover) -> Option<Box<dyn Step>> {
        (*handover != Handover::default()).then(|| Box::new(Self(handover.clone())) as _)
    }
}

impl Step for SkipHandedOver {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        let Record { input, partition, offset, .. } = element.record;
        let (input, key) = (next.context.sources[&input], &next.context.exchange_key(&element.record));
        let Some(reached) = self.0.admits(key, PartitionId { input, number: partition }, offset) else { return Ok(()) };
        next.send(&Element { passed: element.passed.max(reached), ..*element })
    }
}

/// Takes a record through the input gate. From here on it carries the job's watermark.
pub struct DropLate {
    /// By input: when the job's input behind it was added.
    added_at: Vec<Option<Timestamp>>,
}

impl DropLate {
    pub fn of(Target { graph, index, .. }: Target<'_>) -> Option<Box<dyn Step>> {
        let mut added_at = vec![None; graph.stages[index].plan.inputs.len()];
        for (source, own) in graph.stages[index].sources() {
            added_at[own.index()] = graph.plan.inputs.get(source.index()).and_then(|input| input.added_at);
        }
        Some(Box::new(Self { added_at }))
    }
}

impl Step for DropLate {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        let (gate, mut record) = (&next.context.gate, element.record);
        record.snapshot |=
            is_backlog(self.added_at[record.input.index()], &record, element.watermark, gate.watermark());
        match gate.admit(&record, element.passed, &mut next.context.late)? {
            Admission::InTime => next.send(&Element { record, watermark: next.context.gate.watermark(), ..*element }),
            Admission::Late => Ok(()),
            Admission::Refused(cause) => Err(Refusal::Unreadable(cause)),
        }
    }
}

/// Adds a delete under the old key when a row of a change stream changes its key.
pub struct MoveRows {
    plan: Arc<Plan>,
    /// By input.
    applies: Vec<bool>,
}

impl MoveRows {
    pub fn of(target: Target<'_>) -> Option<Box<dyn Step>> {
        let (plan, applies) = (target.plan(), uses_readers_directory(target));
        applies.contains(&true).then(|| Box::new(Self { plan: plan.clone(), applies }) as _)
    }
}

impl Step for MoveRows {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        let Element { record, keyed, .. } = element;
        if !self.applies[record.input.index()] || Marks::of(record.extras).has(Marks::TRUNCATION) {
            return next.send(element);
        }
        let routed = RowDirectory::route(&mut next.context.state, &self.plan, record, *keyed)?;
        next.context.counters.stale_changes += u64::from(routed.is_stale);
        next.context.counters.unmatched_tombstones += u64::from(routed.is_unmatched);
        routed.records(record).try_for_each(|record| next.send(&Element { record, keyed: true, ..*element }))
    }

    fn end_round(&mut self, next: &mut Next<'_>, now: Timestamp) -> Result<RoundEnd, Refusal> {
        let more = RowDirectory::maintain(&mut next.context.state, &self.plan, next.context.gate.watermark(), now)?;
        Ok(if more { RoundEnd::MoreDue } else { RoundEnd::Done })
    }
}
