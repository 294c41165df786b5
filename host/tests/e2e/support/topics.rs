//! A broker's topics, as another program would use them.

use std::fmt::Display;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;

use super::{Broker, PATIENCE, eventually};

const ATTEMPT: Duration = Duration::from_secs(5);

/// A name that no other test has, for a job or a topic.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn wait<T>(request: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(request)
}

fn patient() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

impl Broker {
    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set("retry.backoff.ms", "20");
        config
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client().create().unwrap()
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.client();
        config.set("group.id", group).set("enable.auto.commit", "false").set("auto.offset.reset", "earliest");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").set("fetch.queue.backoff.ms", "10");
        config.create().unwrap()
    }

    /// Creates a topic with a unique name, which it returns.
    pub fn topic(&self, stem: &str, partitions: i32) -> String {
        let name = unique(stem);
        self.create_topic(&name, partitions, &[]);
        name
    }

    pub fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
        topic.config = settings.to_vec();
        wait(self.admin().create_topics([&topic], &patient())).unwrap().remove(0).unwrap();
        self.await_partitions(name, partitions);
    }

    /// Raises a topic's number of partitions.
    pub fn widen_topic(&self, name: &str, partitions: i32) {
        let wider = NewPartitions::new(name, partitions as usize);
        wait(self.admin().create_partitions([&wider], &patient())).unwrap().remove(0).unwrap();
        self.await_partitions(name, partitions);
    }

    pub fn delete_topic(&self, name: &str) {
        wait(self.admin().delete_topics(&[name], &patient())).unwrap().remove(0).unwrap();
        self.await_partitions(name, 0);
    }

    /// Deletes a partition's records before `offset`, as retention would.
    pub fn expire(&self, topic: &str, partition: i32, offset: i64) {
        let mut cut = TopicPartitionList::new();
        cut.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        wait(self.admin().delete_records(&cut, &patient())).unwrap().elements()[0].error().unwrap();
    }

    fn await_partitions(&self, topic: &str, wanted: i32) {
        let consumer: BaseConsumer = self.client().create().unwrap();
        eventually("a change to a topic", || (partitions(&consumer, topic) == wanted).then_some(()));
    }

    pub fn topic_names(&self) -> Vec<String> {
        let consumer: BaseConsumer = self.client().create().unwrap();
        let metadata = eventually("the list of topics", || consumer.fetch_metadata(None, ATTEMPT).ok());
        metadata.topics().iter().map(|topic| topic.name().to_owned()).collect()
    }

    pub fn sender(&self) -> Sender {
        self.sender_with(&[])
    }

    pub fn sender_with(&self, properties: &[(&str, &str)]) -> Sender {
        let mut config = self.client();
        properties.iter().for_each(|(name, value)| _ = config.set(*name, *value));
        Sender(config.set("enable.idempotence", "true").create().unwrap())
    }

    /// Writes records without keys to one partition.
    pub fn produce(&self, topic: &str, partition: i32, values: impl IntoIterator<Item = impl Display>) {
        self.sender().produce(topic, partition, values);
    }

    /// A sender whose records stay in an open transaction until it commits or aborts.
    pub fn transaction(&self) -> Sender {
        let mut config = self.client();
        config.set("transactional.id", unique("test")).set("transaction.timeout.ms", "600000");
        let sender = Sender(config.create().unwrap());
        sender.0.init_transactions(PATIENCE).unwrap();
        sender.0.begin_transaction().unwrap();
        sender
    }

    /// All that a `read_committed` reader can see now, by partition and offset. A missing topic has nothing.
    pub fn records(&self, topic: &str) -> Vec<OwnedMessage> {
        let consumer = self.consumer("test-reader");
        let mut unfinished: Vec<_> = (0..partitions(&consumer, topic)).collect();
        let mut assignment = TopicPartitionList::new();
        for partition in &unfinished {
            assignment.add_partition_offset(topic, *partition, Offset::Offset(0)).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        let mut records = Vec::new();
        while !unfinished.is_empty() {
            match consumer.poll(PATIENCE).expect("gave up reading a topic") {
                Ok(record) => records.push(record.detach()),
                Err(KafkaError::PartitionEOF(partition)) => unfinished.retain(|other| *other != partition),
                Err(outage) => eprintln!("while reading {topic}: {outage}"),
            }
        }
        records.sort_by_key(|record| (record.partition(), record.offset()));
        records
    }

    /// The JSON values of [`Self::records`]. A tombstone is null.
    pub fn rows(&self, topic: &str) -> Vec<Value> {
        let parse = |record: &OwnedMessage| serde_json::from_slice(record.payload().unwrap_or(b"null")).unwrap();
        self.records(topic).iter().map(parse).collect()
    }

    /// Where each partition ends, once no transaction is open on the topic. Even a finished one takes a moment.
    pub fn settled_ends(&self, topic: &str) -> Vec<i64> {
        let [all, stable] = ["read_uncommitted", "read_committed"].map(|isolation| self.gauge(isolation));
        eventually("transactions to end", || all.ends(topic).filter(|ends| stable.ends(topic).as_ref() == Some(ends)))
    }

    /// The committed rows, once no transaction is open on the topic.
    pub fn settled_rows(&self, topic: &str) -> Vec<Value> {
        self.settled_ends(topic);
        self.rows(topic)
    }

    /// `isolation` is `read_committed` or `read_uncommitted`.
    pub fn gauge(&self, isolation: &str) -> Gauge {
        Gauge(self.client().set("isolation.level", isolation).create().unwrap())
    }

    /// The committed rows, once there are at least `count`.
    #[track_caller]
    pub fn await_rows(&self, topic: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} rows in {topic}"), || Some(self.rows(topic)).filter(|rows| rows.len() >= count))
    }

    /// A consumer group's offset for each of a topic's partitions.
    pub fn group_offsets(&self, group: &str, topic: &str) -> Vec<Option<i64>> {
        let consumer = self.consumer(group);
        let mut asked = TopicPartitionList::new();
        asked.add_partition_range(topic, 0, partitions(&consumer, topic) - 1);
        let found = eventually("group offsets", || consumer.committed_offsets(asked.clone(), ATTEMPT).ok());
        found.elements().iter().map(|element| element.offset().to_raw().filter(|offset| *offset >= 0)).collect()
    }

    pub fn set_group_offset(&self, group: &str, topic: &str, partition: i32, offset: i64) {
        let consumer = self.consumer(group);
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, partition, Offset::Offset(offset)).unwrap();
        eventually("a group's coordinator", || consumer.commit(&offsets, rdkafka::consumer::CommitMode::Sync).ok());
    }
}

fn partitions(consumer: &BaseConsumer, topic: &str) -> i32 {
    let metadata = eventually("a topic's partitions", || consumer.fetch_metadata(Some(topic), ATTEMPT).ok());
    metadata.topics()[0].partitions().len() as i32
}

/// Tells quickly how long topics are.
pub struct Gauge(BaseConsumer);

impl Gauge {
    /// Where each partition ends, unless a leader is away.
    pub fn ends(&self, topic: &str) -> Option<Vec<i64>> {
        let end = |partition| self.0.fetch_watermarks(topic, partition, ATTEMPT).ok().map(|(_, end)| end);
        (0..partitions(&self.0, topic)).map(end).collect()
    }
}

pub struct Sender(ThreadedProducer<DefaultProducerContext>);

impl Sender {
    /// Queues a record of any shape. [`Self::flush`] waits for it.
    pub fn send(&self, record: BaseRecord<'_, [u8], [u8]>) {
        if self.0.in_flight_count() > 50_000 {
            self.flush();
        }
        self.0.send(record).map_err(|(error, _)| error).unwrap();
    }

    pub fn flush(&self) {
        eventually("records to be written", || (self.0.in_flight_count() == 0).then_some(()));
    }

    pub fn produce(&self, topic: &str, partition: i32, values: impl IntoIterator<Item = impl Display>) {
        for value in values {
            self.send(BaseRecord::to(topic).partition(partition).payload(value.to_string().as_bytes()));
        }
        self.flush();
    }

    pub fn commit(self) {
        self.0.commit_transaction(PATIENCE).unwrap();
    }

    pub fn abort(self) {
        self.0.abort_transaction(PATIENCE).unwrap();
    }
}
