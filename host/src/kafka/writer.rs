//! Writing records, in transactions or outside them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result};
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};
use rdkafka::{ClientConfig, TopicPartitionList};

use super::client::{Closing, Connection, Context, PATIENCE, Producer, code_of, fix_for};
use super::queries;
use super::settings::Settings;
use super::topics::Admin;
use crate::model::Transient;

/// The delivery tag of a record whose offset is of no interest.
pub const UNTRACKED: usize = usize::MAX;

const STEP: Duration = Duration::from_micros(500);
const MIN_BATCH_BYTES: usize = 100;
const ABORT_TIME: Duration = Duration::from_millis(500);

pub type Outgoing<'a> = BaseRecord<'a, [u8], [u8], usize>;

/// After any error a writer is dropped: a failed commit may still have succeeded, and only the
/// changelog can tell.
pub struct Writer {
    producer: Arc<Producer>,
    settings: Settings,
    batch_bytes: usize,
}

impl Writer {
    fn new(settings: &Settings, config: &ClientConfig, close: fn(BaseProducer<Context>)) -> Result<Self> {
        let producer = Arc::new(Closing::new(settings.create(config)?, close));
        Ok(Self { producer, settings: settings.clone(), batch_bytes: settings.batch_bytes.load(Ordering::Relaxed) })
    }

    /// Writes outside any transaction, so its records are visible at once.
    pub fn plain(settings: &Settings) -> Result<Self> {
        Self::new(settings, &settings.producer(None), drop)
    }

    /// For a single record that may repeat. An idempotent producer takes half a second to start.
    pub fn brief(settings: &Settings) -> Result<Self> {
        Self::new(settings, &settings.plain(), drop)
    }

    /// Fences every earlier writer of this id, and ends the transaction that it left open.
    pub fn transactional(settings: &Settings, id: &str) -> Result<Self> {
        let writer = Self::new(settings, &settings.producer(Some(id)), abort)?;
        // Without a connection the client would look for its coordinator only half a second later.
        queries::describe(writer.connection(), &settings.control_topic())?;
        writer.call(&format!("start transactions as {id}"), |producer| producer.init_transactions(PATIENCE))?;
        Ok(writer)
    }

    pub fn connection(&self) -> &dyn Connection {
        &*self.producer
    }

    /// Has [`Self::end_of`] follow the records whose delivery tags are below `tags`.
    pub fn track(&self, tags: usize) {
        self.producer.context().written.get_or_init(|| (0..tags).map(|_| AtomicI64::new(0)).collect());
    }

    /// Just past the last record with this tag that has been written, or 0.
    pub fn end_of(&self, tag: usize) -> u64 {
        let end = self.producer.context().written.get().and_then(|ends| ends.get(tag));
        end.map_or(0, |end| end.load(Ordering::Relaxed) as u64)
    }

    pub fn begin(&self) -> Result<()> {
        self.call("begin a transaction", BaseProducer::begin_transaction)
    }

    /// Queues a record, and waits only while the queue is full.
    #[inline]
    pub fn send(&self, mut record: Outgoing<'_>) -> Result<()> {
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), refused)) => {
                    self.drain_to(self.producer.in_flight_count() / 2)?;
                    record = refused;
                }
                Err((error, refused)) => {
                    return Err(self.failure(&format!("write to the topic {}", refused.topic), code_of(&error)));
                }
            }
        }
    }

    /// librdkafka's call never returns if it drops the request together with its broker, whatever the timeout.
    /// So it runs on a thread that can be left behind.
    pub fn send_offsets(&self, offsets: TopicPartitionList, group: Arc<ConsumerGroupMetadata>) -> Result<()> {
        let (producer, (answer, answered)) = (self.producer.clone(), crossbeam_channel::bounded(1));
        thread::Builder::new().name("kafka-offsets".into()).spawn(move || {
            let outcome = producer.send_offsets_to_transaction(&offsets, &group, PATIENCE);
            drop(producer);
            answer.send(outcome.map_err(|error| code_of(&error))).ok();
        })?;
        let outcome = answered.recv_timeout(PATIENCE + ABORT_TIME).unwrap_or(Err(Code::OperationTimedOut));
        outcome.map_err(|code| self.failure("commit the group's offsets", code))
    }

    /// Waits until every queued record has been written.
    pub fn drain(&self) -> Result<()> {
        self.drain_to(0)
    }

    pub fn commit(&self) -> Result<()> {
        // The client's own flush would wait in steps of 100 ms.
        self.drain()?;
        self.call("commit a transaction", |producer| producer.commit_transaction(PATIENCE))
    }

    /// The broker has shut this writer out: because of a rival, or a transaction that took too long.
    pub fn is_shut_out(&self) -> bool {
        self.producer.client().fatal_error().is_some()
    }

    pub fn is_throttled(&self) -> bool {
        self.producer.context().statistics.is_throttled()
    }

    fn drain_to(&self, limit: i32) -> Result<()> {
        let (mut fewest, mut since) = (i32::MAX, Instant::now());
        loop {
            self.producer.serve();
            let waiting = self.producer.in_flight_count();
            if let Some((code, topic)) = self.producer.context().undelivered.get() {
                return Err(self.failure(&format!("write to the topic {topic}"), *code));
            } else if waiting <= limit {
                return Ok(());
            } else if waiting < fewest {
                (fewest, since) = (waiting, Instant::now());
            } else if since.elapsed() > PATIENCE && !self.is_throttled() {
                return Err(self.failure("write records", Code::OperationTimedOut));
            } else {
                thread::sleep(STEP);
            }
        }
    }

    fn call(&self, task: &str, call: impl FnOnce(&BaseProducer<Context>) -> KafkaResult<()>) -> Result<()> {
        call(&self.producer).map_err(|error| self.failure(task, code_of(&error)))
    }

    /// Once one record has failed, all else fails with codes that hide the cause.
    fn failure(&self, task: &str, code: Code) -> Error {
        self.producer.serve();
        let context = self.producer.context();
        let fatal = self.producer.client().fatal_error().map(|(code, _)| code);
        match context.undelivered.get() {
            Some((Code::MessageSizeTooLarge | Code::MessageBatchTooLarge, topic)) if self.shrink_batches(topic) => {
                Transient(format!("the topic {topic} takes only small batches, so later ones will be smaller")).into()
            }
            Some((code, topic)) if fix_for(*code).is_some() => {
                context.explain(&format!("write to the topic {topic}"), *code)
            }
            _ => context.explain(task, fatal.unwrap_or(code)),
        }
    }

    /// Says whether smaller batches may help. If not, a single record is too large.
    fn shrink_batches(&self, topic: &str) -> bool {
        let limit = Admin::connect(&self.settings).ok().and_then(|admin| admin.record_limit(self.connection(), topic));
        let fitting = limit.map_or(self.batch_bytes / 8, |limit| limit - limit / 16).max(MIN_BATCH_BYTES);
        self.settings.batch_bytes.fetch_min(fitting, Ordering::Relaxed);
        fitting < self.batch_bytes
    }
}

/// An open transaction would hold up every reader of its topics until it timed out.
fn abort(producer: BaseProducer<Context>) {
    producer.purge(PurgeConfig::default().queue().inflight());
    producer.flush(ABORT_TIME).ok();
    producer.abort_transaction(ABORT_TIME).ok();
}
