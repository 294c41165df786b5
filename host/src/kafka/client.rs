//! What all clients share: telling an outage from a refusal, and closing without hanging.

use std::ops::Deref;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use parking_lot::Mutex;
use rdkafka::admin::AdminClient;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::DeliveryResult;
use rdkafka::producer::{BaseProducer, Producer as _, ProducerContext};
use rdkafka::{ClientContext, Message as _};

use super::login::{Attachment, Failure, Login, is_kdc_away};
use super::statistics::Statistics;
use crate::model::{Timestamp, Transient};

/// How long the brokers may make no progress before that counts as an outage.
pub const PATIENCE: Duration = Duration::from_secs(8);

const CLOSING_TIME: Duration = Duration::from_secs(1);
const EVENTS_PER_SERVE: i32 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    Committed,
    Uncommitted,
}

/// Collects what librdkafka reports on the side.
pub struct Context {
    servers: String,
    /// The last problem with a connection, which says more than the timeout that it leads to.
    complaint: Mutex<Option<String>>,
    refusal: OnceLock<String>,
    login: Option<Arc<Login>>,
    created_at: Timestamp,
    /// The first record that could not be written: why, and to which topic.
    pub undelivered: OnceLock<(Code, String)>,
    /// Just past the last record written with each delivery tag. Later tags are not tracked.
    pub written: OnceLock<Box<[AtomicI64]>>,
    pub statistics: Statistics,
}

impl Context {
    pub fn new(servers: &str) -> Self {
        Self {
            servers: servers.to_owned(),
            complaint: Mutex::default(),
            refusal: OnceLock::new(),
            login: None,
            created_at: Timestamp::now(),
            undelivered: OnceLock::new(),
            written: OnceLock::new(),
            statistics: Statistics::default(),
        }
    }

    pub fn with_login(self, login: Option<Arc<Login>>) -> Self {
        Self { login, ..self }
    }

    fn login_failure(&self) -> Option<Failure> {
        self.login.as_ref()?.failure()
    }

    /// Whether a broker's refusal may be only for want of a fresh token or ticket.
    fn is_login_stale(&self, reason: &str) -> bool {
        is_kdc_away(reason) || self.login.as_ref().is_some_and(|login| login.was_stale_since(self.created_at))
    }

    /// Fails if a broker or an issuer has turned down the credentials, or its certificate is not trusted.
    pub fn check_welcome(&self) -> Result<()> {
        if let Some(Failure::Refusal(cause)) = self.login_failure() {
            return Err(anyhow!("cannot log in to Kafka at {}: {cause}", self.servers));
        }
        let Some(reason) = self.refusal.get() else { return Ok(()) };
        Err(anyhow!("cannot log in to Kafka at {}: {reason}; check the sasl and ssl settings of [kafka]", self.servers))
    }

    /// The error for a failure to do `task`. It is [`Transient`] unless trying again cannot help.
    pub fn explain(&self, task: &str, code: Code) -> Error {
        if let Err(refusal) = self.check_welcome() {
            return refusal;
        }
        if let Some(fix) = fix_for(code) {
            return anyhow!("cannot {task}: {code}; {fix}");
        }
        let servers = &self.servers;
        if let Some(Failure::Outage(cause)) = self.login_failure() {
            return Transient(format!("cannot log in to Kafka at {servers} for now: {cause}")).into();
        }
        Transient(match &*self.complaint.lock() {
            _ if is_silence(code) && self.statistics.is_throttled() => {
                format!("cannot {task} in time, since Kafka throttles this job's writes under a producer quota")
            }
            Some(complaint) if is_silence(code) => format!(
                "cannot reach Kafka at {servers} to {task}: {complaint}; check that it is up, and \
                 \"bootstrap.servers\" and \"security.protocol\" of [kafka]"
            ),
            None if is_silence(code) => format!("cannot reach Kafka at {servers} to {task}: it does not answer"),
            _ => format!("cannot {task} for now: {code}"),
        })
        .into()
    }
}

pub fn code_of(error: &KafkaError) -> Code {
    match error {
        KafkaError::AdminOp(code) => *code,
        other => other.rdkafka_error_code().unwrap_or(Code::Unknown),
    }
}

fn is_silence(code: Code) -> bool {
    use Code::*;
    // `NoEnt` says that no partition has a known leader.
    matches!(
        code,
        NoEnt | OperationTimedOut | TimedOutQueue | MessageTimedOut | BrokerTransportFailure | AllBrokersDown
    )
}

/// What the user has to do, for the errors that do not pass by themselves.
pub fn fix_for(code: Code) -> Option<&'static str> {
    use Code::*;
    Some(match code {
        TopicAuthorizationFailed | ClusterAuthorizationFailed => {
            "grant this user the ACLs that docs/reference/kafka.md lists for that topic"
        }
        GroupAuthorizationFailed => "grant this user the ACLs that docs/reference/kafka.md lists for the job's group",
        TransactionalIdAuthorizationFailed => {
            "grant this user the ACL Write on transactional ids that start with the job's name"
        }
        MessageSizeTooLarge | MessageBatchTooLarge => "raise the topic's max.message.bytes",
        InvalidRecord => "a compacted topic takes only rows that have a key",
        InvalidTransactionTimeout => "lower \"transaction.timeout.ms\" of [kafka]",
        InvalidTopic => "use a shorter name, of letters, digits, '.', '_' and '-'",
        PolicyViolation | InvalidConfig | InvalidPartitions | InvalidReplicationFactor | TopicDeletionDisabled => {
            "the cluster's settings forbid it"
        }
        UnsupportedVersion | UnsupportedFeature => "Mortise needs Kafka 2.8 or later",
        // librdkafka goes on after such a batch, which would lose its records.
        BadCompression | BadMessage | NotImplemented => "a batch of records there is damaged, or of an unknown format",
        _ => return None,
    })
}

impl ClientContext for Context {
    /// Errors come to [`Self::error`] too. Lines of this level exist only if `[kafka]` sets `debug`.
    fn log(&self, level: RDKafkaLogLevel, facility: &str, line: &str) {
        if matches!(level, RDKafkaLogLevel::Debug) {
            eprintln!("{} librdkafka {facility}: {line}", Timestamp::now());
        }
    }

    fn stats_raw(&self, json: &[u8]) {
        self.statistics.note(json);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let refused = match code_of(&error) {
            // A connection that breaks during the login has this code too, with a local cause.
            Code::Authentication => !reason.contains("Local: ") && !self.is_login_stale(reason),
            Code::SSL => reason.contains("certificate"),
            Code::AllBrokersDown | Code::GroupAuthorizationFailed => return,
            _ => false,
        };
        if refused {
            self.refusal.get_or_init(|| reason.to_owned());
        }
        *self.complaint.lock() = Some(reason.to_owned());
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, tag: usize) {
        match result {
            Ok(record) => {
                if let Some(end) = self.written.get().and_then(|ends| ends.get(tag)) {
                    end.fetch_max(record.offset() + 1, Ordering::Relaxed);
                }
            }
            Err((error, record)) => {
                self.undelivered.get_or_init(|| (code_of(error), record.topic().to_owned()));
            }
        }
    }
}

/// A client of any kind, through which the brokers can be asked questions.
pub trait Connection {
    fn client(&self) -> &Client<Context>;

    /// Passes waiting reports to the context.
    fn serve(&self);

    fn context(&self) -> &Context {
        self.client().context()
    }
}

/// One of librdkafka's kinds of client.
pub trait AnyClient: Send + 'static {
    fn base(&self) -> &Client<Context>;
}

impl AnyClient for BaseProducer<Context> {
    fn base(&self) -> &Client<Context> {
        self.client()
    }
}

impl AnyClient for BaseConsumer<Context> {
    fn base(&self) -> &Client<Context> {
        self.client()
    }
}

impl AnyClient for AdminClient<Context> {
    fn base(&self) -> &Client<Context> {
        self.inner()
    }
}

/// A client that is kept logged in, and whose closing holds up its owner only briefly, even while the brokers are away.
pub struct Closing<T: Send + 'static> {
    client: Option<T>,
    close: fn(T),
    login: Option<Attachment>,
}

impl<T: AnyClient> Closing<T> {
    pub fn new(client: T, close: fn(T)) -> Self {
        // SAFETY: `drop` lets go of the attachment first.
        let login = client.base().context().login.as_ref().map(|login| unsafe { login.attach(client.base()) });
        Self { client: Some(client), close, login }
    }
}

impl<T: Send + 'static> Deref for Closing<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.client.as_ref().expect("taken only when dropped")
    }
}

impl<T: Send + 'static> Drop for Closing<T> {
    fn drop(&mut self) {
        drop(self.login.take());
        let (client, close) = (self.client.take(), self.close);
        let (done, closed) = crossbeam_channel::bounded::<()>(0);
        thread::spawn(move || {
            client.map(close);
            drop(done);
        });
        closed.recv_timeout(CLOSING_TIME).ok();
    }
}

pub type Producer = Closing<BaseProducer<Context>>;

impl Connection for Producer {
    fn client(&self) -> &Client<Context> {
        (**self).client()
    }

    fn serve(&self) {
        // Any longer timeout is waited out whole, so each call takes one event.
        for _ in 0..self.in_flight_count().min(EVENTS_PER_SERVE) {
            self.poll(Duration::ZERO);
        }
    }
}

/// Shared by the queues of its partitions. Its own queue never holds records.
#[derive(Clone)]
pub struct Consumer(Arc<Closing<BaseConsumer<Context>>>);

impl Consumer {
    pub fn new(consumer: BaseConsumer<Context>) -> Self {
        // Dropping alone would notice the end of the closing only after 100 ms.
        Self(Arc::new(Closing::new(consumer, |consumer| {
            if consumer.close_queue().is_ok() {
                while !consumer.closed() {
                    consumer.poll(Duration::ZERO);
                    thread::sleep(Duration::from_millis(1));
                }
            }
        })))
    }
}

impl Deref for Consumer {
    type Target = BaseConsumer<Context>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Connection for Consumer {
    fn client(&self) -> &Client<Context> {
        (**self).client()
    }

    fn serve(&self) {
        // SAFETY: the client is alive, and the call only reads the length of its queue.
        let waiting = unsafe { rdkafka::bindings::rd_kafka_outq_len(Connection::client(self).native_ptr()) };
        for _ in 0..=waiting {
            self.poll(Duration::ZERO);
        }
    }
}
