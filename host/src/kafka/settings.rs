//! The properties of each kind of client: Mortise's defaults, then the job file's, then those that
//! the guarantees rest on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;

use super::client::{Consumer, Context, Isolation};
use super::login::{self, Login};
use crate::job::Plan;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The largest record that a client takes. An internal topic of format 1 may hold one of this size.
pub const MAX_RECORD_BYTES: usize = 16 * MIB;
/// The largest batch that is written to an internal topic otherwise. Kafka's default limit is just above it.
pub const MAX_BATCH_BYTES: usize = 1_000_000;
/// A tenant's fetches are small, since each is decompressed whole before it can be counted.
const METERED_FETCH_BYTES: usize = 128 * KIB;

/// What a small prefetched record costs, with librdkafka's bookkeeping.
const QUEUED_RECORD_BYTES: usize = 512;

#[derive(Clone)]
pub struct Settings {
    pub job: String,
    properties: BTreeMap<String, String>,
    prefetch_bytes: usize,
    /// Lowered for all later writers when a topic turns out to take less.
    pub batch_bytes: Arc<AtomicUsize>,
    pub login: Option<Arc<Login>>,
}

impl Settings {
    pub fn of(plan: &Plan) -> Result<Self> {
        let mut properties = plan.kafka.clone().context("this job has no [kafka] table")?;
        let login = login::prepare(&mut properties)?.map(Login::shared).transpose()?;
        let prefetch_bytes = (plan.memory_bytes / 8).clamp(8 * MIB, 64 * MIB);
        let given = |name: &str| properties.get(name).and_then(|bytes| bytes.parse::<usize>().ok());
        let batch_bytes = given("batch.size").unwrap_or(MAX_BATCH_BYTES);
        let batch_bytes = Arc::new(given("message.max.bytes").map_or(batch_bytes, |max| max.min(batch_bytes)).into());
        Ok(Self { job: plan.name.clone(), properties, prefetch_bytes, batch_bytes, login })
    }

    /// Sets a property unless the job file does.
    pub fn with_default(mut self, name: &str, value: &str) -> Self {
        self.properties.entry(name.to_owned()).or_insert_with(|| value.to_owned());
        self
    }

    /// For so many consumers, whose fetched bytes are counted this often.
    pub fn metered(mut self, consumers: usize, every: Duration) -> Self {
        let fetch_bytes = (METERED_FETCH_BYTES / consumers).max(KIB).to_string();
        self.properties.insert("statistics.interval.ms".into(), every.as_millis().to_string());
        // librdkafka refuses a `fetch.max.bytes` below this, which only limits a consumer's requests.
        self.properties.insert("message.max.bytes".into(), fetch_bytes.clone());
        self.with_default("fetch.max.bytes", &fetch_bytes)
    }

    fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let common = [
            ("client.id", &*format!("mortise-{}", self.job)),
            ("enable.metrics.push", "false"),
            ("reconnect.backoff.ms", "20"),
            ("reconnect.backoff.max.ms", "1000"),
            ("socket.keepalive.enable", "true"),
            // Kafka 4 asks for a retry whenever a transaction closely follows another.
            ("retry.backoff.ms", "10"),
        ];
        let given = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let mut config = ClientConfig::new();
        // The OpenSSL that a release carries does not know where this machine keeps its authorities.
        let has_authorities = self.properties.contains_key("ssl.ca.pem")
            || ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some());
        if cfg!(feature = "static") && !has_authorities {
            config.set("ssl.ca.location", "probe");
        }
        for (name, value) in common.iter().chain(defaults).copied().chain(given) {
            config.set(name, value);
        }
        // Log lines go ahead of errors in the client's queue, and a flood of them would hide a refusal.
        let is_debugged = self.properties.contains_key("debug");
        config.set_log_level(if is_debugged { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Emerg });
        config.set("allow.auto.create.topics", "false");
        config
    }

    pub fn plain(&self) -> ClientConfig {
        self.config(&[])
    }

    /// A consumer of internal topics, which lives only until it has reached their ends.
    pub fn consumer(&self, partitions: usize, isolation: Isolation) -> Result<Consumer> {
        // A question to a broker queues behind the fetch that waits there.
        Ok(Consumer::new(self.create(self.reading(partitions, isolation).set("fetch.wait.max.ms", "10"))?))
    }

    /// For a consumer that shares the job's prefetch budget among this many partitions, as librdkafka
    /// applies its limits to each split queue on its own.
    pub fn reading(&self, partitions: usize, isolation: Isolation) -> ClientConfig {
        let share = (self.prefetch_bytes / partitions.max(1)).max(128 * KIB);
        let mut config = self.config(&[
            ("queued.max.messages.kbytes", &(share / 2 / KIB).to_string()),
            ("queued.min.messages", &(share / QUEUED_RECORD_BYTES).to_string()),
            ("max.partition.fetch.bytes", &(share / 8).clamp(32 * KIB, MIB).to_string()),
            ("fetch.max.bytes", &MAX_RECORD_BYTES.to_string()),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.error.backoff.ms", "100"),
            // One fetch is in flight per broker, so a wait on quiet partitions delays busy ones.
            ("fetch.wait.max.ms", "50"),
        ]);
        let isolation = match isolation {
            Isolation::Committed => "read_committed",
            Isolation::Uncommitted => "read_uncommitted",
        };
        config
            .set("group.id", &self.job)
            // A cluster's proofs of membership rest on this protocol's generations.
            .set("group.protocol", "classic")
            .set("isolation.level", isolation)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", "error");
        config
    }

    pub fn producer(&self, transactional_id: Option<&str>) -> ClientConfig {
        let mut config = self.config(&[
            ("partitioner", "murmur2_random"),
            ("transaction.timeout.ms", "30000"),
            ("statistics.interval.ms", "1000"),
            ("queue.buffering.max.kbytes", &(2 * MAX_RECORD_BYTES / KIB).to_string()),
        ]);
        config.set("message.max.bytes", MAX_RECORD_BYTES.to_string()).set("enable.idempotence", "true");
        config.set("batch.size", self.batch_bytes.load(Relaxed).to_string());
        if let Some(id) = transactional_id {
            // Going back to the bootstrap servers drops requests unanswered. A writer that fails is replaced anyway.
            config.set("transactional.id", id).set("metadata.recovery.strategy", "none");
        }
        config
    }

    pub fn create<T: FromClientConfigAndContext<Context>>(&self, config: &ClientConfig) -> Result<T> {
        let servers = config.get("bootstrap.servers").or(config.get("metadata.broker.list")).unwrap_or_default();
        let context = Context::new(servers).with_login(self.login.clone());
        // A new client would log in with whatever tickets the cache still holds, even another principal's.
        if let Some(login) = self.login.as_ref().filter(|login| login.is_keytab()) {
            login.await_first_attempt();
            context.check_welcome()?;
        }
        config.create_with_context(context).map_err(|error| match error {
            // Its own text would show the value, which may be a secret.
            KafkaError::ClientConfig(_, cause, name, _) => anyhow!("cannot use \"{name}\" of [kafka]: {cause}"),
            other => anyhow!("cannot use the settings of [kafka]: {other}"),
        })
    }
}
