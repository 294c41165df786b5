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

/// Partitions by their topic's index and their number. Each has an assignment epoch, which differs every time
/// that it comes to this member, since another may have had it in between.
pub type Assignment = BTreeMap<(usize, u32), u64>;

#[derive(Default)]
struct GroupState {
    /// Absent until the first assignment.
    assignment: Option<Assignment>,
    /// Names a generation of the group in which all the partitions were this member's.
    proof: Option<Arc<ConsumerGroupMetadata>>,
    rebalances: u64,
    refusal: Option<String>,
    is_entering: bool,
}

pub struct Group {
    state: Arc<Mutex<GroupState>>,
    /// The member leaves when this is dropped.
    staying: Option<Sender<()>>,
    left: Receiver<()>,
}

struct RebalanceListener {
    topics: Vec<String>,
    state: Arc<Mutex<GroupState>>,
}

impl Brokers {
    /// Shares out the shards, as partitions of the shuffle.
    pub fn shards_group(&self) -> Result<Group> {
        Group::new(self, "shards", vec![self.0.shuffle_topic()])
    }

    /// Shares out the partitions of these topics.
    pub fn routers_group(&self, topics: Vec<String>) -> Result<Group> {
        Group::new(self, "routers", topics)
    }
}

impl Group {
    fn new(Brokers(settings): &Brokers, role: &str, topics: Vec<String>) -> Result<Self> {
        let name = format!("{}{role}", settings.prefix());
        let settings = settings
            .clone()
            .with_default("session.timeout.ms", "6000")
            .with_default("heartbeat.interval.ms", "300")
            .with_default("topic.metadata.refresh.interval.ms", "2000");
        let mut config = settings.reading(1, Isolation::Uncommitted);
        config.set("group.id", &name).set("partition.assignment.strategy", "cooperative-sticky");
        // Epochs start at random, so that those of two memberships differ too.
        let state = Arc::new(Mutex::new(GroupState { rebalances: fastrand::u64(..) / 2, ..GroupState::default() }));
        let listener = RebalanceListener { topics: topics.clone(), state: state.clone() };
        let consumer: BaseConsumer<_> =
            config.create_with_context(listener).with_context(|| format!("cannot join the group {name}"))?;

        let ((staying, stays), (leaving, left)) = (crossbeam_channel::bounded(0), crossbeam_channel::bounded(0));
        thread::Builder::new().name("kafka-group".into()).spawn(move || {
            // SAFETY: it is dropped before the consumer, also in a panic.
            let login = settings.login.as_ref().map(|login| unsafe { login.attach(consumer.client()) });
            while stays.try_recv() == Err(TryRecvError::Empty) {
                let is_entering = std::mem::take(&mut consumer.context().state.lock().is_entering);
                if is_entering
                    && let Err(error) = consumer.subscribe(&Vec::from_iter(topics.iter().map(String::as_str)))
                {
                    consumer.context().state.lock().refusal = Some(format!("cannot join {name}: {error}"));
                }
                if let Some(Err(error)) = consumer.poll(POLL)
                    && let Some(fix) = fix_for(code_of(&error))
                {
                    consumer.context().state.lock().refusal = Some(format!("cannot join {name}: {error}; {fix}"));
                }
            }
            drop(login);
            drop(consumer);
            drop(leaving);
        })?;
        Ok(Self { state, staying: Some(staying), left })
    }

    /// Asks for a share of the partitions. Call it once.
    pub fn enter(&self) {
        self.state.lock().is_entering = true;
    }

    /// Nothing until the group has first answered.
    pub fn assignment(&self) -> Result<Option<Assignment>> {
        let mut state = self.state.lock();
        if let Some(refusal) = state.refusal.take() {
            bail!(refusal);
        }
        Ok(state.assignment.clone())
    }

    /// What lets a transaction commit only if no other member has been given any of these partitions.
    pub fn proof_of(&self, assignment: &Assignment) -> Option<Arc<ConsumerGroupMetadata>> {
        let state = self.state.lock();
        let held = state.assignment.as_ref()?;
        state.proof.clone().filter(|_| assignment.iter().all(|(partition, epoch)| held.get(partition) == Some(epoch)))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.staying = None;
        self.left.recv_timeout(LEAVING_TIME).ok();
    }
}

impl ClientContext for RebalanceListener {}

impl ConsumerContext for RebalanceListener {
    /// The client joins no later generation until this has answered.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, moved: &mut TopicPartitionList) {
        let gained = event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let proof = consumer.group_metadata().filter(|_| has_generation(consumer)).map(Arc::new);
        let mut state = self.state.lock();
        (state.proof, state.rebalances) = (proof, state.rebalances + 1);
        let (epoch, assignment) = (state.rebalances, state.assignment.get_or_insert_default());
        for partition in moved.elements() {
            let Some(topic) = self.topics.iter().position(|topic| topic == partition.topic()) else { continue };
            let partition = (topic, partition.partition() as u32);
            if gained {
                assignment.insert(partition, epoch)
            } else {
                assignment.remove(&partition)
            };
        }
        drop(state);
        // An empty list answers the event, and fetches nothing.
        let none = TopicPartitionList::new();
        if gained { consumer.incremental_assign(&none) } else { consumer.incremental_unassign(&none) }.ok();
    }
}

/// A member that was thrown out has none, and the broker would take its offsets unchecked.
fn has_generation(consumer: &BaseConsumer<RebalanceListener>) -> bool {
    // SAFETY: the consumer is alive, and the metadata is read only if there is any.
    unsafe {
        let found = native::rd_kafka_consumer_group_metadata(consumer.client().native_ptr());
        !found.is_null() && {
            let found = Owned(found, native::rd_kafka_consumer_group_metadata_destroy);
            native::rd_kafka_consumer_group_metadata_generation_id(found.0) >= 0
        }
    }
}
