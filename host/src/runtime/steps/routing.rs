//! The steps that decide whether a record goes on, and under which key.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Element, Next, Refusal, RoundEnd, Step};
use crate::format::Decoded;
use crate::job::Plan;
use crate::join::RowDirectory;
use crate::model::{PartitionId, Record, Timestamp};
use crate::runtime::handover::Handover;
use crate::select::Admission;

/// Refuses a record with no key or with a value that is not of its `[select]` type, and counts the rest.
pub struct Admit {
    /// By input. The row directory gives a record without a key its meaning.
    needs_key: Vec<bool>,
    types: Vec<Option<Admission>>,
}

impl Admit {
    pub fn of(plan: &Plan) -> Option<Box<dyn Step>> {
        let needs_key = plan.inputs.iter().map(|input| !RowDirectory::is_needed(plan, input)).collect();
        Some(Box::new(Self { needs_key, types: plan.inputs_by_id().map(|(id, _)| Admission::of(plan, id)).collect() }))
    }
}

impl Step for Admit {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        let Element { record, keyed, .. } = element;
        let input = record.input.index();
        // Such rows would all meet under the empty key.
        if !keyed && self.needs_key[input] {
            let cause = record.value.map(|_| "no key: the row's key is null or missing".to_owned());
            return Err(cause.map_or(Refusal::Ignored, Refusal::Unreadable));
        }
        let key = match &mut self.types[input] {
            Some(types) => types.key_of(&Decoded { record: *record, keyed: *keyed }).map_err(Refusal::Unreadable)?,
            None => Cow::Borrowed(record.key),
        };
        let sample = &mut next.context.samples[input];
        sample.records += 1;
        if sample.records.is_power_of_two() {
            key[..].clone_into(&mut sample.sample_key);
        }
        match &key {
            Cow::Borrowed(_) => next.send(element),
            Cow::Owned(key) => next.send(&Element { record: Record { key, ..*record }, ..*element }),
        }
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
        let Record { input, partition, offset, key, .. } = element.record;
        let Some(reached) = self.0.admits(key, PartitionId { input, number: partition }, offset) else { return Ok(()) };
        next.send(&Element { passed: element.passed.max(reached), ..*element })
    }
}

/// Takes a record through the input gate. From here on it carries the job's watermark.
pub struct DropLate;

impl Step for DropLate {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        if !next.context.gate.admit(&element.record, element.passed, &mut next.context.late)? {
            return Ok(());
        }
        next.send(&Element { watermark: next.context.gate.watermark(), ..*element })
    }
}

/// Adds a delete under the old key when a row of a change stream changes its key.
pub struct MoveRows {
    plan: Arc<Plan>,
    /// By input.
    applies: Vec<bool>,
}

impl MoveRows {
    pub fn of(plan: &Arc<Plan>) -> Option<Box<dyn Step>> {
        let applies: Vec<_> = plan.inputs.iter().map(|input| RowDirectory::is_needed(plan, input)).collect();
        applies.contains(&true).then(|| Box::new(Self { plan: plan.clone(), applies }) as _)
    }
}

impl Step for MoveRows {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        let Element { record, keyed, .. } = element;
        if !self.applies[record.input.index()] {
            return next.send(element);
        }
        let routed = RowDirectory::route(&mut next.context.state, &self.plan, record, *keyed)?;
        routed.records(record).try_for_each(|record| next.send(&Element { record, keyed: true, ..*element }))
    }

    fn end_round(&mut self, next: &mut Next<'_>, now: Timestamp) -> Result<RoundEnd, Refusal> {
        let more = RowDirectory::maintain(&mut next.context.state, next.context.gate.watermark(), now)?;
        Ok(if more { RoundEnd::MoreDue } else { RoundEnd::Done })
    }
}
