//! What commands do with a job's topics while it is not running.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rdkafka::TopicPartitionList;

use super::client::{Consumer, Isolation};
use super::control::Control;
use super::ownership::Ownership;
use super::restore::Changelog;
use super::settings::Settings;
use super::topics::{self, Admin};
use super::{queries, replica};
use crate::commit::Restoring;
use crate::job::{Origin, Plan};
use crate::model::Log;
use crate::state::Store;

const FOLLOW_ATTEMPTS: usize = 5;
const MARKER_TIME: Duration = Duration::from_secs(2);

/// Brings a store up to the job's last commit, without fencing any process. A store whose state the
/// topics do not hold is left as it is, so that a savepoint can rescue it.
pub fn follow(plan: &Plan, store: &dyn Store, restoring: Restoring<'_>) -> Result<()> {
    let settings = Settings::of(plan)?;
    let mut control = Control::read(&settings, Isolation::Committed)?;
    let connection = control.connection().clone();
    for _ in 0..FOLLOW_ATTEMPTS {
        let log = &Log::default();
        let changelog = control.generation.map(|generation| Changelog { settings: &settings, generation, store, log });
        changelog.iter().try_for_each(|changelog| changelog.discard_damaged_store(&connection))?;
        let replaceable = replica::is_replaceable(store, control.generation.as_ref())?;
        let Some(changelog) = changelog.filter(|_| replaceable) else { return Ok(()) };
        changelog.check_exists(&connection)?;
        let tombstones_last = Admin::connect(&settings)?.check_compacted(&connection, &changelog.topic())?;
        if control.term().is_some() {
            return super::cluster::follow(&changelog, &mut control, tombstones_last, restoring);
        }
        let seen = (control.position(), settled_ends(&changelog, &connection)?);
        changelog.restore_all(&control, &seen.1, tombstones_last, restoring)?;
        // Partitions are read one by one, so they show one commit only if none was made meanwhile.
        control.catch_up(Isolation::Committed)?;
        if seen == (control.position(), changelog.ends(&connection, Isolation::Committed)?) {
            return Ok(());
        }
    }
    bail!("the job {} keeps committing, so it is running elsewhere; ask that process, or stop it first", settings.job)
}

/// A commit's markers reach its partitions a moment after it has succeeded. A transaction that stays
/// open for longer was left by a killed process, and never will.
fn settled_ends(changelog: &Changelog<'_>, connection: &Consumer) -> Result<Vec<u64>> {
    let began = Instant::now();
    loop {
        let stable = changelog.ends(connection, Isolation::Committed)?;
        if began.elapsed() > MARKER_TIME || stable == changelog.ends(connection, Isolation::Uncommitted)? {
            return Ok(stable);
        }
        thread::sleep(MARKER_TIME / 100);
    }
}

/// A committed row of the control shard, if the job has ever run.
pub fn peek(plan: &Plan, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let settings = Settings::of(plan)?;
    if queries::describe(&settings.consumer(1, Isolation::Committed)?, &settings.control_topic())?.is_none() {
        return Ok(None);
    }
    Ok(Control::read(&settings, Isolation::Committed)?.rows.remove(key))
}

/// Describes the internal topics and the consumer group that [`reset`] would delete.
pub fn owned_by(plan: &Plan) -> Result<Vec<String>> {
    let settings = Settings::of(plan)?;
    // A committed reader would wait for the offsets of a transaction that was left open.
    let consumer = settings.consumer(1, Isolation::Uncommitted)?;
    let topics = topics::starting_with(&consumer, &settings.prefix())?;
    let group = has_offsets(&consumer, plan)?.then(|| format!("the consumer group {}", settings.job));
    Ok(topics.iter().map(|topic| format!("the topic {topic}")).chain(group).collect())
}

/// Deletes the job's internal topics and its consumer group. A process that still runs it is fenced.
pub fn reset(plan: &Plan) -> Result<()> {
    let settings = Settings::of(plan)?;
    let consumer = settings.consumer(1, Isolation::Committed)?;
    let topics = topics::starting_with(&consumer, &settings.prefix())?;
    if topics.contains(&settings.control_topic()) {
        // This also ends a transaction that a killed process has left open on the outputs.
        Ownership::new().take(&settings)?;
    }
    let admin = Admin::connect(&settings)?;
    if has_offsets(&consumer, plan)? {
        admin.delete_group(&consumer, &settings.job)?;
    }
    topics.iter().try_for_each(|topic| admin.delete_topic(&consumer, topic))
}

fn has_offsets(consumer: &Consumer, plan: &Plan) -> Result<bool> {
    let mut asked = TopicPartitionList::new();
    let is_read = |topic: &String| {
        plan.inputs.iter().any(|input| matches!(&input.origin, Origin::Topic(origin) if origin.topics.includes(topic)))
    };
    for topic in topics::starting_with(consumer, "")?.into_iter().filter(is_read) {
        if let Some(found) = queries::describe(consumer, &topic)? {
            asked.add_partition_range(&topic, 0, found.partitions as i32 - 1);
        }
    }
    Ok(asked.count() > 0 && queries::group_offsets(consumer, &asked)?.iter().any(Option::is_some))
}
