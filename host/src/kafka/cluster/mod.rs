//! What the nodes of a cluster use Kafka for: `group` shares work out, `control_log` follows and changes
//! the control topic, `shards` restores and commits state, `standby` follows that of other nodes, and `shuffle`, which
//! also has the links, and `status_topic` carry messages.

mod control_log;
mod group;
mod shards;
mod shuffle;
mod snapshot;
mod standby;
mod status_topic;

use anyhow::{Context as _, Result, bail, ensure};

pub use self::control_log::{ClusterJoiner, ControlLog, TermEnded};
pub use self::group::{Assignment, Group};
pub(super) use self::shards::fence;
pub use self::shards::{ShardLog, ShardWriter};
pub use self::shuffle::{Inbound, Outbound, Queue};
pub(super) use self::snapshot::follow;
pub use self::standby::Follower;
use super::client::{Connection, Isolation};
use super::queries;
use super::settings::Settings;
use super::topics::{Admin, RECORD_LIMIT, SEGMENT_LIMIT, TopicSpec};
use crate::job::Plan;
use crate::model::ShardId;

/// The owner token that all nodes share.
pub(super) const OWNER: &str = "a cluster";

/// How a node reaches the brokers.
#[derive(Clone)]
pub struct Brokers(Settings);

impl Brokers {
    pub fn of(plan: &Plan) -> Result<Self> {
        // A transaction that a dead node left open holds up readers for this long.
        Ok(Self(Settings::of(plan)?.with_default("transaction.timeout.ms", "10000")))
    }
}

impl Settings {
    fn shuffle_topic(&self) -> String {
        format!("{}shuffle", self.prefix())
    }

    fn links_topic(&self) -> String {
        format!("{}links", self.prefix())
    }

    fn status_topic_name(&self) -> String {
        format!("{}nodes", self.prefix())
    }

    /// A node commits under the id of its first shard, so that all ids are known without asking.
    fn shard_transactional_id(&self, shard: ShardId) -> String {
        format!("{}shard-{}", self.prefix(), shard.0)
    }
}

fn queue_topic(name: String, partitions: u32, retention: &str) -> TopicSpec {
    let settings = vec![
        ("cleanup.policy", "delete".into()),
        ("retention.ms", retention.into()),
        ("retention.bytes", "-1".into()),
        (RECORD_LIMIT.0, RECORD_LIMIT.1.into()),
        (SEGMENT_LIMIT.0, SEGMENT_LIMIT.1.into()),
        ("segment.ms", "600000".into()),
    ];
    TopicSpec { name, partitions: Some(partitions), settings }
}

fn check_partitions(TopicSpec { name, partitions, .. }: &TopicSpec, found: u32, shards: u16) -> Result<()> {
    ensure!(
        Some(found) == *partitions,
        "the topic {name} has {found} partitions, which does not fit a job of {shards} shards; delete it"
    );
    Ok(())
}

/// Creates the shuffle and the status topic for a new term. Later nodes only check them, since a
/// shuffle made anew would lack records that were routed.
fn prepare_topics(settings: &Settings, connection: &dyn Connection, shards: u16, create: Option<&Admin>) -> Result<()> {
    let shuffle = queue_topic(settings.shuffle_topic(), shards.into(), "-1");
    for spec in [shuffle, queue_topic(settings.status_topic_name(), 1, "60000")] {
        let name = &spec.name;
        let found = match create {
            Some(admin) => admin.ensure(connection, &spec)?,
            None => queries::describe(connection, name)?.with_context(|| {
                format!("the topic {name} has been deleted; start the job once without `cluster`, which loses nothing")
            })?,
        };
        check_partitions(&spec, found.partitions, shards)?;
    }
    Ok(())
}

impl Brokers {
    /// Creates the links topic, unless rows may have been sent through it: unlike the shuffle's, those exist nowhere else.
    pub fn prepare_links(&self, shards: u16, is_in_use: bool) -> Result<()> {
        let (spec, connection) =
            (queue_topic(self.0.links_topic(), shards.into(), "-1"), self.0.consumer(1, Isolation::Committed)?);
        let found = match queries::describe(&connection, &spec.name)? {
            Some(found) => found,
            None if is_in_use => bail!(
                "the topic {}, which held rows between stages, has been deleted; start from a savepoint, or start \
                 afresh with `mortise reset`",
                spec.name
            ),
            None => Admin::connect(&self.0)?.ensure(&connection, &spec)?,
        };
        check_partitions(&spec, found.partitions, shards)
    }
}
