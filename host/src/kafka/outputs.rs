//! A job's output rows as records.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Error, Result};
use parking_lot::Mutex;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;

use super::queries;
use super::settings::Settings;
use super::topics::{Admin, TopicSpec};
use super::writer::{UNTRACKED, Writer};
use crate::commit::Routes;
use crate::job::{Destination, Plan};
use crate::model::{EVENT_TIME_HEADER, Limits, Log, MAIN, Outputs, Payload, Row, Transient, event_time};

const VERSION_HEADER: &str = "mortise-version";
/// Room for a record's framing and its version header.
const FRAMING_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub struct OutputTopics {
    settings: Settings,
    routes: Routes,
    row_bytes: usize,
    /// The outputs whose topics exist from the start, so that their readers can.
    expected: Vec<String>,
    /// Each output met so far, with its topic if it goes to one.
    known: Vec<(String, Option<String>)>,
    /// The id of each topic that this process has written to, through any writer.
    ids: Arc<Mutex<BTreeMap<String, u64>>>,
    log: Log,
}

impl OutputTopics {
    pub fn new(plan: &Plan, settings: Settings, routes: Routes, log: Log) -> Self {
        let expected = plan.outputs.keys().cloned().chain([MAIN.to_owned()]).collect();
        Self {
            settings,
            routes,
            row_bytes: plan.limits.row_bytes,
            expected,
            known: Vec::new(),
            ids: Arc::default(),
            log,
        }
    }

    /// Makes ready for a new writer.
    pub fn open(&mut self, writer: &Writer, admin: &Admin, has_run: bool) -> Result<()> {
        self.known.clear();
        for output in self.expected.clone() {
            self.learn(&output, writer, Some(admin), has_run)?;
        }
        Ok(())
    }

    /// Records for a deleted topic only time out, and take those of other topics with them. So this looks for one.
    pub fn blame(&self, error: Error, writer: &Writer) -> Error {
        let topics = Vec::from_iter(self.ids.lock().keys().cloned());
        if !Transient::explains(&error) || topics.is_empty() {
            return error;
        }
        let found = queries::describe_all(writer.connection(), &Vec::from_iter(topics.iter().map(String::as_str)));
        match topics.iter().zip(found.unwrap_or_default()).find(|(_, found)| found.is_none()) {
            Some((topic, _)) => Transient(format!("cannot write to the topic {topic}, which has been deleted")).into(),
            None => error,
        }
    }

    /// Queues the rows that go to topics, and creates those that are missing.
    pub fn send(&mut self, writer: &Writer, outputs: &[Outputs]) -> Result<()> {
        let mut rows = outputs.iter().flat_map(|part| part.iter().map(|row| (row, &part.version))).peekable();
        while let Some((row, version)) = rows.next() {
            // A row that one change withdraws by its value and replaces needs no tombstone.
            let replaces = |(next, _): &(Row<'_>, _)| {
                (next.output, next.key, next.headers) == (row.output, row.key, row.headers)
                    && matches!(next.payload, Payload::Value(_))
            };
            if matches!(row.payload, Payload::Retraction(Some(_))) && rows.peek().is_some_and(replaces) {
                continue;
            }
            let index = self.learn(row.output, writer, None, false)?;
            let Some(topic) = &self.known[index].1 else { continue };
            let payload = match row.payload {
                Payload::Value(value) => Some(value),
                Payload::Retraction(_) => None,
            };
            let record = BaseRecord::with_opaque_to(topic, UNTRACKED);
            let (timestamp, headers) = (event_time(row.headers).map(|at| at.0), headers(&row, version));
            writer.send(BaseRecord { key: row.key, payload, timestamp, headers, ..record })?;
        }
        Ok(())
    }

    /// Gives the output's index in `known`.
    #[inline]
    fn learn(&mut self, output: &str, writer: &Writer, admin: Option<&Admin>, has_run: bool) -> Result<usize> {
        if let Some(index) = self.known.iter().position(|(name, _)| name == output) {
            return Ok(index);
        }
        let topic = match self.routes.of(output) {
            Destination::Topic(topic) => Some(self.ensure(topic, writer, admin, has_run)?),
            Destination::File(_) | Destination::Terminal => None,
        };
        self.known.push((output.to_owned(), topic));
        Ok(self.known.len() - 1)
    }

    fn ensure(&self, name: String, writer: &Writer, admin: Option<&Admin>, has_run: bool) -> Result<String> {
        let large = self.row_bytes > Limits::default().row_bytes;
        let size = large.then(|| ("max.message.bytes", (self.row_bytes + FRAMING_BYTES).to_string()));
        let spec = TopicSpec { name, partitions: None, settings: size.into_iter().collect() };
        let found = queries::describe(writer.connection(), &spec.name)?;
        let topic = match (found, admin) {
            (Some(found), _) => found,
            (None, Some(admin)) => admin.ensure(writer.connection(), &spec)?,
            (None, None) => Admin::connect(&self.settings)?.ensure(writer.connection(), &spec)?,
        };
        let (name, made) = (&spec.name, if found.is_some() { "by someone else" } else { "with the broker's defaults" });
        match self.ids.lock().insert(name.clone(), topic.id) {
            Some(before) if found.is_none() || !topic.may_have_been(before) => self.log.warn(format!(
                "the output topic {name} has been deleted, with the rows that the job had written to it; it has been \
                 created again {made}, and gets only later rows"
            )),
            None if found.is_none() && has_run => self.log.warn(format!(
                "the output topic {name} was missing, and has been created {made}; if it was deleted, the rows that \
                 the job had written to it are gone"
            )),
            _ => {}
        }
        queries::locate(writer.connection(), &spec.name);
        Ok(spec.name)
    }
}

fn headers(row: &Row<'_>, version: &str) -> Option<OwnedHeaders> {
    let version = (!version.is_empty()).then_some(Header { key: VERSION_HEADER, value: Some(version.as_bytes()) });
    let count = row.headers.len() + usize::from(version.is_some());
    // A record passed on from another job would otherwise name two versions.
    let own = row
        .headers
        .iter()
        .filter(|(name, _)| name != EVENT_TIME_HEADER && (version.is_none() || name != VERSION_HEADER));
    let own = own.map(|(name, value)| Header { key: name, value: value.as_deref() });
    (count > 0).then(|| own.chain(version.clone()).fold(OwnedHeaders::new_with_capacity(count), OwnedHeaders::insert))
}
