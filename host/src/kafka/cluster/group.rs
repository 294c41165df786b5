//! Membership of a consumer group, which only shares partitions out. Other consumers read them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use crossbeam_channel::{Receiver, Sender, TryRecvError};
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, TopicPartitionList, bindings as native};

use super::Brokers;
use crate::kafka::client::{Isolation, code_of, fix_for};
use crate::kafka::queries::Owned;

const POLL: Duration = Duration::from_millis(50);
const LEAVING_TIME: Duration = Duration::from_secs(2);

/// Partitions by their topic's index and their number. Each has a tenure, which differs every time
/// that it comes to this member, since another may have had it in between.
pub type Seats = BTreeMap<(usize, u32), u64>;

#[derive(Default)]
struct Standing {
    /// Absent until the first assignment.
    seats: Option<Seats>,
    /// Names a generation of the group in which all the seats were this member's.
    proof: Option<Arc<ConsumerGroupMetadata>>,
    rebalances: u64,
    refusal: Option<String>,
}

pub struct Group {
    standing: Arc<Mutex<Standing>>,
    /// The member leaves when this is dropped.
    staying: Option<Sender<()>>,
    left: Receiver<()>,
}

struct Usher {
    topics: Vec<String>,
    standing: Arc<Mutex<Standing>>,
}

impl Brokers {
    /// Shares out the shards, as partitions of the shuffle.
    pub fn join_shards(&self) -> Result<Group> {
        Group::join(self, "shards", vec![self.0.shuffle_topic()])
    }

    /// Shares out the partitions of these topics.
    pub fn join_routers(&self, topics: Vec<String>) -> Result<Group> {
        Group::join(self, "routers", topics)
    }
}

impl Group {
    fn join(Brokers(settings): &Brokers, role: &str, topics: Vec<String>) -> Result<Self> {
        let name = format!("{}{role}", settings.prefix());
        let settings = settings
            .clone()
            .with_default("session.timeout.ms", "6000")
            .with_default("heartbeat.interval.ms", "300")
            .with_default("topic.metadata.refresh.interval.ms", "2000");
        let mut config = settings.reading(1, Isolation::Uncommitted);
        config.set("group.id", &name).set("partition.assignment.strategy", "cooperative-sticky");
        let standing = Arc::<Mutex<Standing>>::default();
        let usher = Usher { topics: topics.clone(), standing: standing.clone() };
        let consumer: BaseConsumer<_> =
            config.create_with_context(usher).with_context(|| format!("cannot join the group {name}"))?;
        consumer.subscribe(&topics.iter().map(String::as_str).collect::<Vec<_>>())?;

        let ((staying, stays), (leaving, left)) = (crossbeam_channel::bounded(0), crossbeam_channel::bounded(0));
        thread::Builder::new().name("kafka-group".into()).spawn(move || {
            while stays.try_recv() == Err(TryRecvError::Empty) {
                if let Some(Err(error)) = consumer.poll(POLL)
                    && let Some(fix) = fix_for(code_of(&error))
                {
                    consumer.context().standing.lock().refusal = Some(format!("cannot join {name}: {error}; {fix}"));
                }
            }
            drop(consumer);
            drop(leaving);
        })?;
        Ok(Self { standing, staying: Some(staying), left })
    }

    /// Nothing until the group has first answered.
    pub fn seats(&self) -> Result<Option<Seats>> {
        let mut standing = self.standing.lock();
        if let Some(refusal) = standing.refusal.take() {
            bail!(refusal);
        }
        Ok(standing.seats.clone())
    }

    /// What lets a transaction commit only if no other member has been given any of these seats.
    pub fn proof_of(&self, seats: &Seats) -> Option<Arc<ConsumerGroupMetadata>> {
        let standing = self.standing.lock();
        let held = standing.seats.as_ref()?;
        standing.proof.clone().filter(|_| seats.iter().all(|(seat, tenure)| held.get(seat) == Some(tenure)))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.staying = None;
        self.left.recv_timeout(LEAVING_TIME).ok();
    }
}

impl ClientContext for Usher {}

impl ConsumerContext for Usher {
    /// The client joins no later generation until this has answered.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, moved: &mut TopicPartitionList) {
        let gained = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let proof = consumer.group_metadata().filter(|_| has_generation(consumer)).map(Arc::new);
        let mut standing = self.standing.lock();
        (standing.proof, standing.rebalances) = (proof, standing.rebalances + 1);
        let (tenure, seats) = (standing.rebalances, standing.seats.get_or_insert_default());
        for partition in moved.elements() {
            let Some(topic) = self.topics.iter().position(|topic| topic == partition.topic()) else { continue };
            let seat = (topic, partition.partition() as u32);
            if gained {
                seats.insert(seat, tenure)
            } else {
                seats.remove(&seat)
            };
        }
        drop(standing);
        // An empty list answers the event, and fetches nothing.
        let none = TopicPartitionList::new();
        if gained { consumer.incremental_assign(&none) } else { consumer.incremental_unassign(&none) }.ok();
    }
}

/// A member that was thrown out has none, and the broker would take its offsets unchecked.
fn has_generation(consumer: &BaseConsumer<Usher>) -> bool {
    // SAFETY: the consumer is alive, and the metadata is read only if there is any.
    unsafe {
        let found = native::rd_kafka_consumer_group_metadata(consumer.client().native_ptr());
        !found.is_null() && {
            let found = Owned(found, native::rd_kafka_consumer_group_metadata_destroy);
            native::rd_kafka_consumer_group_metadata_generation_id(found.0) >= 0
        }
    }
}
