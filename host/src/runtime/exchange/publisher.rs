//! Gives the rows that leave the job their output's name, key and format.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use crate::encode::{RowEncoder, RowEncoders, debezium_change};
use crate::format::ColumnKey;
use crate::graph::{Graph, Role};
use crate::job::Serialization;
use crate::model::{DeadLetter, EVENT_TIME_HEADER, Header, Outputs, Payload, Row, Subject, Timestamp, event_time};
use crate::shard::Settings;

pub struct Publisher {
    graph: Arc<Graph>,
    stage: usize,
    /// What each output met so far is called in the job, if it is written there.
    names: BTreeMap<String, Option<String>>,
    /// Of the outputs that only append. The others have a stage for their keys.
    column_keys: BTreeMap<String, ColumnKey>,
    encoders: Arc<RowEncoders>,
    /// Says from which time on rows leave the job.
    settings: Settings,
}

impl Publisher {
    pub fn new(graph: &Arc<Graph>, stage: usize) -> Result<Self> {
        let own = &graph.stages[stage];
        let keyed = own.plan.output_keys.iter().filter(|_| !own.plan.retracts());
        Ok(Self {
            column_keys: keyed.map(|(name, fields)| (name.clone(), ColumnKey::new(fields, &own.plan.limits))).collect(),
            names: BTreeMap::new(),
            encoders: own.encoders()?,
            settings: Settings::of(&own.plan),
            graph: graph.clone(),
            stage,
        })
    }

    /// `old` is the retraction of the row that `row` replaces. Gives the cause if `row` cannot be written.
    pub fn publish(
        &mut self,
        old: Option<Row<'_>>,
        row: Row<'_>,
        at: Timestamp,
        to: &mut Outputs,
    ) -> Result<(), String> {
        if !self.names.contains_key(row.output) {
            self.names.insert(row.output.to_owned(), self.graph.published_as(self.stage, row.output));
        }
        // A materializer's own time counts generations.
        let (own_name, at) = match &self.graph.stages[self.stage].role {
            Role::Materializer { output, .. } => (output.as_str(), event_time(row.headers)),
            _ if self.settings.emits_at(at) => (row.output, Some(at).filter(|at| (1..i64::MAX).contains(&at.0))),
            _ => return Ok(()),
        };
        let Some(output) = &self.names[row.output] else { return Ok(()) };
        let key = match (self.column_keys.get_mut(row.output), row.payload) {
            (None, _) => row.key,
            (Some(key), Payload::Value(value)) => Some(key.read(value)?),
            (Some(_), Payload::Retraction(_)) => {
                return Err(
                    "a tombstone has no fields for the output's `key`; have the rule set each row's key instead".into(),
                );
            }
        };
        match self.encoders.get(own_name) {
            Some(encoder) => push_encoded(encoder, old, Row { output, key, ..row }, at, to)?,
            None => old.into_iter().chain([row]).for_each(|row| to.push(Row { output, key, ..row })),
        }
        Ok(())
    }
}

fn push_encoded(
    encoder: &RowEncoder,
    old: Option<Row<'_>>,
    row: Row<'_>,
    at: Option<Timestamp>,
    to: &mut Outputs,
) -> Result<(), String> {
    let value = match (encoder.format.value, row.payload) {
        (Serialization::Debezium, Payload::Value(value)) => {
            Some(debezium_change(old.as_ref().and_then(value_of), Some(value), at))
        }
        (Serialization::Debezium, Payload::Retraction(withdrawn)) => {
            Some(debezium_change(withdrawn.or(row.key), None, at))
        }
        (_, Payload::Value(value)) => Some(encoder.value(value)?),
        (_, Payload::Retraction(_)) => None,
    };
    let key = row.key.map(|key| encoder.key(key)).transpose()?;
    let headers = &with_event_time(row.headers, at.filter(|_| encoder.format.has_event_time));
    let payload = value.as_deref().map_or(row.payload, Payload::Value);
    to.push(Row { output: row.output, key: key.as_deref(), payload, headers });
    Ok(())
}

pub fn with_event_time(headers: &[Header], at: Option<Timestamp>) -> Vec<Header> {
    let time = at.map(|at| (EVENT_TIME_HEADER.to_owned(), Some(at.0.to_string().into_bytes())));
    headers.iter().filter(|(name, _)| name != EVENT_TIME_HEADER).cloned().chain(time).collect()
}

pub fn value_of<'a>(row: &Row<'a>) -> Option<&'a [u8]> {
    match row.payload {
        Payload::Value(value) => Some(value),
        Payload::Retraction(withdrawn) => withdrawn,
    }
}

pub fn dead_letter(row: &Row<'_>, cause: &str) -> DeadLetter {
    let [key, value] = [row.key, value_of(row)].map(|bytes| bytes.unwrap_or_default().to_vec());
    DeadLetter::new(cause, Subject::Row { output: row.output.to_owned(), key, value })
}
