//! Change streams: opens each message's envelope, picks its table, and emits the records of its changes.

use super::additions::{self, Additions};
use super::envelope::{Canal, Change, Debezium, Flattened, Maxwell, Source};
use super::row_changes::{Context, RowChanges, Step};
use super::tables::Tables;
use super::warnings::{Kind, Warnings};
use super::{Emit, Unpacked, check_total};
use crate::job::{Format, Input, Origin, TimeSource};
use crate::model::{InputId, Limits, Timestamp};

enum Envelope {
    /// A rule that has not asked for decoding reads `__deleted` itself.
    Bare(Option<Flattened>),
    Debezium(Box<Debezium>),
    Canal(Canal),
    Maxwell(Maxwell),
}

pub struct ChangeDecoder {
    envelope: Envelope,
    tables: Tables,
    rows: RowChanges,
    is_topic: bool,
    keeps_message_time: bool,
    pub skipped_at: Option<Timestamp>,
}

impl ChangeDecoder {
    pub fn new(id: InputId, input: &Input, limits: &Limits) -> Self {
        let is_for_host = !input.decoding.for_rule || input.decoding.decode == Some(true);
        let envelope = match input.format {
            Format::Debezium => Envelope::Debezium(Debezium::new(input, limits).into()),
            Format::Canal => Envelope::Canal(Canal::new(input, limits)),
            Format::Maxwell => Envelope::Maxwell(Maxwell::new(input, limits)),
            _ => Envelope::Bare(is_for_host.then(|| Flattened::new(input, limits))),
        };
        Self {
            envelope,
            tables: Tables::new(input),
            rows: RowChanges::new(id, input, limits),
            is_topic: matches!(input.origin.source(), Origin::Topic(_)),
            keeps_message_time: input.time == TimeSource::Message,
            skipped_at: None,
        }
    }

    pub fn decode(
        &mut self,
        from: &Unpacked<'_>,
        warnings: &mut Warnings,
        additions: Option<&mut Additions>,
        emit: Emit<'_>,
    ) -> Result<(), String> {
        let payload = from.payload.filter(|json| json.trim_ascii() != b"null");
        let (source, changes) = match (&mut self.envelope, payload) {
            (Envelope::Bare(flattened), _) if payload.or(from.key).is_some() => {
                let marked =
                    flattened.as_mut().zip(payload).map_or(Ok(None), |(flattened, json)| flattened.read(json))?;
                let change = Change { after: payload.map(Into::into), ..Change::default() };
                (Source::default(), marked.map_or_else(|| vec![change], |(_, changes)| changes))
            }
            (Envelope::Debezium(debezium), Some(json)) => debezium.read(json)?,
            (Envelope::Canal(canal), Some(json)) => canal.read(json)?,
            (Envelope::Maxwell(maxwell), Some(json)) => maxwell.read(json)?,
            // After an envelope's delete, a tombstone only serves compaction.
            _ => return Ok(()),
        };
        if changes.is_empty() {
            return Ok(());
        }
        if !self.tables.pick(&source, warnings)? {
            let is_in_time = |at: &Timestamp| self.rows.layout.record(from.message, from.now, *at, &[], &[]).is_ok();
            self.skipped_at = source.at.filter(|at| self.keeps_message_time && !changes[0].snapshot && is_in_time(at));
            return Ok(());
        }
        // A row that is the whole payload has the whole schema.
        let is_whole = |row: &[u8]| payload.is_some_and(|payload| std::ptr::eq(payload, row));
        let has_envelope = !changes[0].after.as_deref().or(changes[0].before.as_deref()).is_some_and(is_whole);
        self.rows.expect(from.shape.as_ref(), has_envelope, warnings);

        let (mut steps, mut bytes) = (Vec::new(), 0);
        for change in &changes {
            // A copy of a many-row message with each of its rows would grow as the square of its size.
            let original = from.original.or(from.payload).filter(|_| changes.len() == 1);
            let context = Context { from, source: &source, original };
            if !change.truncates {
                let planned = steps.len();
                self.rows.plan(change, context, warnings, &mut steps)?;
                bytes +=
                    steps[planned..].iter().map(Step::size).sum::<usize>() + from.message.key.map_or(0, <[u8]>::len);
                check_total(bytes)?;
                continue;
            }
            steps.push(self.rows.truncation(context, self.tables.may_be_several)?);
            if self.is_topic {
                let advice = "its table was truncated. That is in order with the changes around it only if the topic has one partition";
                warnings.give(Kind::Truncation, format_args!("{advice}"));
            }
        }
        let records = steps.iter().map(|step| step.decoded(&self.rows.layout, from));
        additions::emit(additions, &records.collect::<Result<Vec<_>, _>>()?, from, emit)
    }
}
