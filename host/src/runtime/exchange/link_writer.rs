//! Takes one shard's rows where they go: to the job's outputs, and under new keys to later stages.
//! It runs on the shard's worker, and keeps nothing about a row.

use std::sync::Arc;

use anyhow::Result;

use super::publisher::{Publisher, dead_letter, value_of, with_event_time};
use super::{Admission, InputGate, Partitioner, StageItems};
use crate::format::{ColumnKey, DecodeError, Decoded, Decoder};
use crate::graph::{Graph, Link, LinkKind, held_back};
use crate::job::{Format, Input, Origin};
use crate::model::wire::Cursor;
use crate::model::{DeadLetter, Extras, InputId, Item, Message, Millis, Outputs, Payload, Record, Row, Timestamp};
use crate::select::Keying;
use crate::shard::{RowTime, Settings};

const ROW_OVERHEAD_BYTES: usize = 32;

pub struct LinkWriter {
    channels: Vec<Channel>,
    publisher: Publisher,
    /// Says from which time on rows leave the job.
    settings: Settings,
    pub published: Outputs,
    pub dead_letters: Vec<DeadLetter>,
    /// Of all rows since the last checkpoint.
    pub bytes: usize,
}

/// The sending end of one link.
struct Channel {
    output: String,
    to: usize,
    /// How far the receiving stage's watermark trails this one's.
    lag: Millis,
    encoder: Encoder,
    partitioner: Partitioner,
}

enum Encoder {
    Input(Box<InputEncoder>),
    Routed,
    /// With whether the output needs its rows' event times.
    Keyed(ColumnKey, bool),
}

struct InputEncoder {
    stage: String,
    decoder: Decoder,
    keying: Keying,
    /// Finds where a row may stand that an earlier `where` let through.
    unfiltered: Option<Keying>,
    gate: InputGate,
    /// Each row is withdrawn by its value before it changes, so no directory is needed.
    retracts: bool,
    via_directory: bool,
}

impl LinkWriter {
    pub fn new(graph: &Arc<Graph>, stage: usize) -> Result<Self> {
        let (own, shards) = (&graph.stages[stage], graph.plan.shards);
        let channel = |Link { output, to, kind }: &Link| {
            let encoder = match kind {
                LinkKind::Input(reader, id) => {
                    Encoder::Input(InputEncoder::new(graph, *reader, *id, to != reader)?.into())
                }
                LinkKind::Routed => Encoder::Routed,
                LinkKind::Keyed(fields) => Encoder::Keyed(
                    ColumnKey::new(fields, &own.plan.limits),
                    own.plan.output_formats.contains_key(output),
                ),
            };
            let lag = graph.lag_between(stage, *to);
            Ok(Channel { output: output.clone(), to: *to, lag, encoder, partitioner: Partitioner::new(shards) })
        };
        Ok(Self {
            channels: own.links.iter().map(channel).collect::<Result<_>>()?,
            publisher: Publisher::new(graph, stage)?,
            settings: Settings::of(&own.plan),
            published: Outputs::default(),
            dead_letters: Vec::new(),
            bytes: 0,
        })
    }

    pub fn has_links(&self) -> bool {
        !self.channels.is_empty()
    }

    /// Gives the items for later stages.
    pub fn write<'a>(&mut self, rows: impl Iterator<Item = (Row<'a>, &'a RowTime)>) -> Result<Vec<StageItems>> {
        let mut rows = rows.peekable();
        while let Some((row, time)) = rows.next() {
            // An update is a retraction by value, and then the new row under the same key.
            let replaces = |(next, _): &(Row<'_>, _)| {
                matches!((row.payload, next.payload), (Payload::Retraction(Some(_)), Payload::Value(_)))
                    && (next.output, next.key) == (row.output, row.key)
            };
            let new = rows.next_if(replaces).map(|(new, _)| new);
            self.bytes += [Some(row), new].iter().flatten().map(|row| ROW_OVERHEAD_BYTES + row.size()).sum::<usize>();
            let (old, row) = new.map_or((None, row), |new| (Some(row), new));
            if let Err(cause) = self.publisher.publish(old, row, time.at, &mut self.published) {
                self.dead_letters.push(dead_letter(&row, &cause));
            }
            for channel in self.channels.iter_mut().filter(|channel| channel.output == row.output) {
                if matches!(channel.encoder, Encoder::Keyed(..)) && !self.settings.emits_at(time.at) {
                    continue;
                }
                if let Some(cause) = channel.send(old, row, time, &mut self.published)? {
                    self.dead_letters.push(dead_letter(&row, &cause));
                }
            }
        }
        let filled = self.channels.iter_mut().filter(|channel| channel.partitioner.bytes() > 0);
        Ok(filled.map(|channel| StageItems { stage: channel.to, items: channel.partitioner.take() }).collect())
    }
}

impl Channel {
    /// `old` is the retraction of the row that `row` replaces. Gives the cause if `row` cannot be read.
    fn send(
        &mut self,
        old: Option<Row<'_>>,
        row: Row<'_>,
        time: &RowTime,
        late: &mut Outputs,
    ) -> Result<Option<String>> {
        let (watermark, to) = (held_back(time.watermark, self.lag), &mut self.partitioner);
        match &mut self.encoder {
            Encoder::Routed => {
                let record = Record::decode(&mut Cursor(value_of(&row).unwrap_or_default()))?;
                to.push(&Item::Record(record), watermark);
                Ok(None)
            }
            Encoder::Keyed(key, is_timed) => {
                let at = is_timed.then_some(time.at);
                Ok(old.into_iter().chain([row]).fold(None, |_, row| send_keyed(key, &row, at, to)))
            }
            Encoder::Input(input) => {
                let cause = input.send(old, row, (time, watermark), to, late)?;
                Ok(cause.map(|cause| format!("stage `{}` cannot read it: {cause}", input.stage)))
            }
        }
    }
}

/// The materializer gives the record its generation. A retraction that cannot be read is of a row that never came.
fn send_keyed(key: &mut ColumnKey, row: &Row<'_>, at: Option<Timestamp>, to: &mut Partitioner) -> Option<String> {
    let value = if let Payload::Value(value) = row.payload { Some(value) } else { None };
    let key = match key.read(value_of(row)?) {
        Ok(key) => key,
        Err(cause) => return value.map(|_| cause),
    };
    let extras = &Extras { headers: with_event_time(row.headers, at), ..Extras::default() }.encode();
    let record =
        Record { id: row.key.unwrap_or_default(), extras, ..Record::new(InputId(0), Timestamp::MIN, key, value) };
    to.push(&Item::Record(record), Timestamp::MIN);
    None
}

impl InputEncoder {
    fn new(graph: &Graph, reader: usize, id: InputId, via_directory: bool) -> Result<Self> {
        let (stage, plan) = (graph.stages[reader].name.clone(), &graph.stages[reader].plan);
        let mut input = plan.inputs[id.index()].clone();
        let retracts = matches!(&input.origin, Origin::Link(link) if link.retracts);
        if retracts {
            input = Input { format: Format::Json, id: None, ..input };
        }
        let (decoder, keying) = (Decoder::new(id, &input, &plan.limits)?, Keying::new(plan, id, &input));
        input.expressions.iter_mut().for_each(|expressions| expressions.row.filter = None);
        Ok(Self {
            unfiltered: input.is_refiltered.then(|| Keying::new(plan, id, &input)),
            stage,
            decoder,
            keying,
            gate: InputGate::new(Settings::of(plan), Timestamp::MIN),
            retracts,
            via_directory,
        })
    }

    /// Hands `take` the row as a record under its new key, unless `where` drops it. Gives the cause if it cannot be read.
    fn read(
        &mut self,
        row: &Row<'_>,
        time: &RowTime,
        take: &mut dyn FnMut(Decoded<'_>, &InputGate),
    ) -> Result<Option<String>> {
        let payload = if self.retracts || matches!(row.payload, Payload::Value(_)) { value_of(row) } else { None };
        let message =
            Message { payload, key: row.key, timestamp: Some(time.at), headers: row.headers, ..Message::default() };
        let is_retraction = matches!(row.payload, Payload::Retraction(_));
        let (keying, mut refusal) =
            (self.unfiltered.as_mut().filter(|_| is_retraction).unwrap_or(&mut self.keying), None);
        let decoded = self.decoder.decode(&message, time.at, &mut |Decoded { record, keyed, plain }| {
            let record = Record { snapshot: time.snapshot, ..record };
            match keying.apply(Decoded { record, keyed, plain }) {
                Ok(keyed) => keyed.into_iter().for_each(|decoded| take(decoded, &self.gate)),
                Err(cause) => refusal = Some(cause),
            }
        });
        match decoded {
            Ok(()) => Ok(refusal),
            Err(DecodeError::Unreadable(cause)) => Ok(Some(cause)),
            Err(DecodeError::Unavailable(error)) => Err(error),
        }
    }

    fn send(
        &mut self,
        old: Option<Row<'_>>,
        row: Row<'_>,
        (time, watermark): (&RowTime, Timestamp),
        to: &mut Partitioner,
        late: &mut Outputs,
    ) -> Result<Option<String>> {
        if self.retracts {
            let is_insert = matches!(row.payload, Payload::Value(_));
            return self.send_change(
                old.or((!is_insert).then_some(row)),
                is_insert.then_some(row),
                (time, watermark),
                to,
            );
        }
        let (via_directory, mut outcome) = (self.via_directory, Ok(None));
        let cause = self.read(&row, time, &mut |Decoded { record, keyed, .. }, gate| match gate
            .admit(&record, watermark, late)
        {
            Ok(Admission::InTime) if via_directory => to.push_to_directory(&record, keyed, watermark),
            Ok(Admission::InTime) if keyed => to.push(&Item::Record(record), watermark),
            Ok(Admission::InTime | Admission::Late) => {}
            Ok(Admission::Refused(cause)) => outcome = Ok(Some(cause)),
            Err(damaged) => outcome = Err(damaged),
        })?;
        Ok(outcome?.or(cause))
    }

    /// A row that keeps its key is one update. One that moves is a delete there, and an insert here.
    fn send_change(
        &mut self,
        old: Option<Row<'_>>,
        new: Option<Row<'_>>,
        (time, watermark): (&RowTime, Timestamp),
        to: &mut Partitioner,
    ) -> Result<Option<String>> {
        let id = old.or(new).and_then(|row| row.key).unwrap_or_default();
        let mut left = None;
        if let Some(old) = old.filter(|old| value_of(old).is_some()) {
            self.read(&old, time, &mut |Decoded { record, .. }, _| left = Some((record.input, record.key.to_vec())))?;
        }
        let with_before = |headers: &[_]| {
            let before = old.as_ref().and_then(value_of).map(Vec::from);
            Extras { headers: headers.to_vec(), before, ..Extras::default() }.encode()
        };
        let delete = |(input, key): (InputId, Vec<u8>), to: &mut Partitioner| {
            let (extras, snapshot) = (&with_before(&[]), time.snapshot);
            to.push(
                &Item::Record(Record { id, extras, snapshot, ..Record::new(input, time.at, &key, None) }),
                watermark,
            );
        };
        let mut insert = |Decoded { record, .. }: Decoded<'_>, _: &InputGate| {
            let updated =
                left.take_if(|(_, key)| key == record.key).map(|_| with_before(new.map_or(&[], |new| new.headers)));
            left.take().into_iter().for_each(|place| delete(place, to));
            let extras = updated.as_deref().unwrap_or(record.extras);
            to.push(&Item::Record(Record { id, extras, message_key: None, ..record }), watermark);
        };
        let cause = new.map(|new| self.read(&new, time, &mut insert)).transpose()?.flatten();
        left.into_iter().for_each(|place| delete(place, to));
        Ok(cause)
    }
}
