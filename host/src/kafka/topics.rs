//! The names of what a job owns, and the creation, checking and deletion of topics.

use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use rdkafka::admin::{AdminClient, AdminOptions, ConfigResource, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode as Code;

use super::client::{Closing, Connection, Context, PATIENCE, code_of, fix_for};
use super::queries::{self, Description};
use super::settings::{MAX_BATCH_BYTES, Settings};
use crate::model::Millis;

/// Kafka's default for `max.message.bytes`, which a broker's own settings may have lowered.
pub const RECORD_LIMIT: (&str, &str) = ("max.message.bytes", "1048588");
pub const SEGMENT_LIMIT: (&str, &str) = ("segment.bytes", "67108864");

/// Kafka's default for `delete.retention.ms`.
const TOMBSTONES_LAST: Millis = Millis(86_400_000);

impl Settings {
    /// Starts the name of every internal topic and transactional id.
    pub fn prefix(&self) -> String {
        format!("{}.mortise-", self.job)
    }

    pub fn control_topic(&self) -> String {
        format!("{}control", self.prefix())
    }

    pub fn changelog_topic(&self, generation: u32) -> String {
        format!("{}changelog-{generation}", self.prefix())
    }

    pub fn transactional_id(&self) -> String {
        format!("{}commit", self.prefix())
    }
}

/// A topic as it should be. Replication is left to the broker's default.
pub struct TopicSpec {
    pub name: String,
    /// The broker's default, if absent.
    pub partitions: Option<u32>,
    pub settings: Vec<(&'static str, String)>,
}

impl TopicSpec {
    /// A topic of rows. Only closed segments are compacted, so they must close soon enough.
    pub fn compacted(name: String, partitions: u32, segment: Millis) -> Self {
        let settings = vec![
            ("cleanup.policy", "compact".into()),
            (RECORD_LIMIT.0, RECORD_LIMIT.1.into()),
            (SEGMENT_LIMIT.0, SEGMENT_LIMIT.1.into()),
            ("segment.ms", segment.0.to_string()),
        ];
        Self { name, partitions: Some(partitions), settings }
    }

    fn command(&self) -> String {
        let partitions = self.partitions.map(|count| format!(" --partitions {count}")).unwrap_or_default();
        let settings: String = self.settings.iter().map(|(name, value)| format!(" --config {name}={value}")).collect();
        format!("kafka-topics.sh --create --topic {}{partitions}{settings}", self.name)
    }
}

/// Has threads of its own, so it is kept only while it is needed.
pub struct Admin(Closing<AdminClient<Context>>);

impl Admin {
    pub fn connect(settings: &Settings) -> Result<Self> {
        Ok(Self(Closing::new(settings.create(&settings.plain())?, drop)))
    }

    /// Creates the topic if it is missing, and waits until `connection` sees it.
    pub fn ensure(&self, connection: &dyn Connection, spec: &TopicSpec) -> Result<Description> {
        let name = spec.name.as_str();
        if let Some(found) = queries::describe(connection, name)? {
            return Ok(found);
        }
        let partitions = spec.partitions.map_or(-1, |count| count as i32);
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
        topic.config = spec.settings.iter().map(|(name, value)| (*name, value.as_str())).collect();
        match outcome(wait(self.0.create_topics([&topic], &options()))?) {
            Ok(()) | Err(Code::TopicAlreadyExists) => {}
            Err(code) if fix_for(code).is_some() => {
                bail!("cannot create the topic {name}: {code}; have it created with `{}`", spec.command())
            }
            Err(code) => return Err(connection.context().explain(&format!("create the topic {name}"), code)),
        }
        await_description(connection, name, |found| found)
    }

    /// Checks that a topic keeps rows safely, and gives how long it keeps their tombstones.
    pub fn check_compacted(&self, connection: &dyn Connection, name: &str) -> Result<Millis> {
        let described = self.settings_of(connection, name)?;
        // A user without the ACL DescribeConfigs is shown no settings, and answers for them.
        let setting = |name: &str| described.get(name).and_then(|entry| entry.value.as_deref());
        let fix = |wanted: &str| format!("run `kafka-configs.sh --alter --topic {name} --add-config {wanted}`");
        if let Some(policy) = setting("cleanup.policy").filter(|policy| *policy != "compact") {
            bail!("the topic {name} would lose state with cleanup.policy={policy}; {}", fix("cleanup.policy=compact"));
        }
        if let Some(bytes) = setting("max.message.bytes").and_then(|bytes| bytes.parse::<usize>().ok()) {
            let fix = fix(&format!("max.message.bytes={}", RECORD_LIMIT.1));
            ensure!(bytes >= MAX_BATCH_BYTES, "the topic {name} takes records of only {bytes} bytes; {fix}");
        }
        Ok(setting("delete.retention.ms").and_then(|time| time.parse().ok()).map_or(TOMBSTONES_LAST, Millis))
    }

    /// The topic's `max.message.bytes`, if this user may read it.
    pub fn record_limit(&self, connection: &dyn Connection, name: &str) -> Option<usize> {
        self.settings_of(connection, name).ok()?.get(RECORD_LIMIT.0)?.value.as_ref()?.parse().ok()
    }

    pub fn settings_of(&self, connection: &dyn Connection, name: &str) -> Result<ConfigResource> {
        let task = format!("read the settings of the topic {name}");
        let described = wait(self.0.describe_configs([&ResourceSpecifier::Topic(name)], &options()))?;
        let described =
            described.map_err(|error| code_of(&error)).and_then(|mut all| all.pop().ok_or(Code::Partial)?);
        described.map_err(|code| connection.context().explain(&task, code))
    }

    /// Waits until `connection` no longer sees the topic.
    pub fn delete_topic(&self, connection: &dyn Connection, name: &str) -> Result<()> {
        match outcome(wait(self.0.delete_topics(&[name], &options()))?) {
            Ok(()) | Err(Code::UnknownTopicOrPartition) => {}
            Err(code) => return Err(connection.context().explain(&format!("delete the topic {name}"), code)),
        }
        await_description(connection, name, |found| found.is_none().then_some(()))
    }

    /// Deletes each partition's records before its offset.
    pub fn delete_records(&self, topic: &str, cuts: &rdkafka::TopicPartitionList) -> Result<()> {
        let deleted = wait(self.0.delete_records(cuts, &options()))?;
        let deleted = deleted.and_then(|all| all.elements().iter().try_for_each(|partition| partition.error()));
        let task = format!("delete consumed records of the topic {topic}");
        deleted.map_err(|error| self.0.inner().context().explain(&task, code_of(&error)))
    }

    pub fn delete_group(&self, connection: &dyn Connection, name: &str) -> Result<()> {
        match outcome(wait(self.0.delete_groups(&[name], &options()))?) {
            Ok(()) | Err(Code::GroupIdNotFound) => Ok(()),
            Err(Code::NonEmptyGroup) => bail!("the consumer group {name} still has members; stop them first"),
            Err(code) => Err(connection.context().explain(&format!("delete the consumer group {name}"), code)),
        }
    }
}

/// The names of the topics that start with `prefix`, in order.
pub fn starting_with(connection: &dyn Connection, prefix: &str) -> Result<Vec<String>> {
    let list = || connection.client().fetch_metadata(None, PATIENCE / 2).map_err(|error| code_of(&error));
    let metadata = queries::persist(connection, "list the topics", &[], list)?;
    let names = metadata.topics().iter().map(|topic| topic.name());
    let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).map(String::from).collect();
    names.sort();
    Ok(names)
}

/// A change to a topic takes a moment to reach every broker.
fn await_description<T>(
    connection: &dyn Connection,
    name: &str,
    accept: impl Fn(Option<Description>) -> Option<T>,
) -> Result<T> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(accepted) = accept(queries::describe(connection, name)?) {
            return Ok(accepted);
        }
        std::thread::sleep(PATIENCE / 400);
    }
    Err(connection.context().explain(&format!("see the change to the topic {name}"), Code::OperationTimedOut))
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

fn wait<T>(request: impl Future<Output = T>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().context("cannot wait for Kafka")?;
    Ok(runtime.block_on(request))
}

/// The outcome of a request about one topic or group.
fn outcome(results: rdkafka::error::KafkaResult<Vec<rdkafka::admin::TopicResult>>) -> Result<(), Code> {
    let result = results.map_err(|error| code_of(&error))?.pop().ok_or(Code::Partial)?;
    result.map(drop).map_err(|(_, code)| code)
}
