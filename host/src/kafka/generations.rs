//! Beginning a changelog. It counts only once the control topic names it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::client::{Connection, Isolation};
use super::control::{Control, GENERATION_KEY, Generation};
use super::queries::{self, Bound};
use super::rows::{RowSender, record};
use super::settings::Settings;
use super::topics::{self, Admin, TopicSpec};
use super::writer::{UNTRACKED, Writer};
use crate::model::{Millis, ShardId};
use crate::state::Changes;
use crate::state::layout::RowKey;

const SEGMENT: Millis = Millis(3_600_000);
/// Well within a transaction's timeout.
const TRANSACTION_TIME: Duration = Duration::from_secs(3);

pub struct Generations<'a> {
    pub settings: &'a Settings,
    pub admin: &'a Admin,
    pub writer: &'a Writer,
}

impl Generations<'_> {
    /// Makes these rows the job's whole state, in a changelog of their own.
    pub fn begin(
        &self,
        control: &Control,
        shards: u16,
        rows: &mut dyn Iterator<Item = Result<Changes>>,
    ) -> Result<Generation> {
        let generation = self.create(control.generation.map_or(1, |old| old.number + 1), shards)?;
        let (changelog, topic) = (self.settings.changelog_topic(generation.number), self.settings.control_topic());
        [&changelog, &topic].into_iter().for_each(|name| queries::locate(self.writer.connection(), name));
        let (mut sender, mut control_rows) =
            (RowSender::new(self.settings, &generation, self.writer, None), Changes::default());
        let mut began = Instant::now();
        self.writer.begin()?;
        for changes in rows {
            let mut keyed = Changes::default();
            for (key, value) in changes?.iter() {
                if RowKey::parse(key)?.shard == ShardId::CONTROL { &mut control_rows } else { &mut keyed }
                    .set(&[key], value);
            }
            sender.send(&keyed)?;
            self.writer.drain()?;
            if began.elapsed() > TRANSACTION_TIME {
                self.writer.commit()?;
                self.writer.begin()?;
                began = Instant::now();
            }
        }
        // The control topic is shared by all generations, so its rows change in the last transaction.
        control.rows.keys().try_for_each(|key| self.writer.send(record(&topic, 0, key, None, UNTRACKED)))?;
        sender.send(&control_rows)?;
        self.writer.send(record(&topic, 0, GENERATION_KEY, Some(&generation.encode()), UNTRACKED))?;
        self.writer.commit()?;
        Ok(generation)
    }

    /// Takes the first number whose topic is missing or unused. An interrupted attempt leaves a used one.
    fn create(&self, mut number: u32, shards: u16) -> Result<Generation> {
        let connection = self.writer.connection();
        while is_used(connection, &self.settings.changelog_topic(number))? {
            number += 1;
        }
        let name = self.settings.changelog_topic(number);
        let found = self.admin.ensure(connection, &TopicSpec::compacted(name.clone(), shards.into(), SEGMENT))?;
        ensure!(
            found.partitions >= shards.into(),
            "the topic {name} has {} partitions, but needs one for each of the job's {shards} shards; add some",
            found.partitions
        );
        self.admin.check_compacted(connection, &name)?;
        Ok(Generation::new(number, shards, found.id))
    }

    /// Deletes the changelogs that came before this one.
    pub fn remove_older(&self, generation: &Generation) -> Result<()> {
        let connection = self.writer.connection();
        let older = |(number, _): &(u32, String)| *number < generation.number;
        let mut older = changelogs(connection, self.settings)?.into_iter().filter(older);
        older.try_for_each(|(_, name)| self.admin.delete_topic(connection, &name))
    }
}

/// Refuses to start from nothing beside a changelog that the control topic does not name.
pub fn check_none_orphaned(connection: &dyn Connection, settings: &Settings) -> Result<()> {
    for (_, name) in changelogs(connection, settings)? {
        if is_used(connection, &name)? {
            bail!(
                "the topic {name} holds state that {} does not describe: that topic was deleted, or a start from a \
                 savepoint was cut short; start from a savepoint, or start afresh with `mortise reset`",
                settings.control_topic()
            );
        }
    }
    Ok(())
}

/// The changelog topics that exist, with their numbers.
fn changelogs(connection: &dyn Connection, settings: &Settings) -> Result<Vec<(u32, String)>> {
    let numbered = |name: String| {
        let number = name.rsplit_once('-')?.1.parse().ok()?;
        (name == settings.changelog_topic(number)).then_some((number, name))
    };
    Ok(topics::starting_with(connection, &settings.prefix())?.into_iter().filter_map(numbered).collect())
}

fn is_used(connection: &dyn Connection, topic: &str) -> Result<bool> {
    let Some(found) = queries::describe(connection, topic)? else { return Ok(false) };
    let partitions: Vec<_> = (0..found.partitions).map(|number| (topic, number)).collect();
    Ok(queries::offsets(connection, &partitions, Bound::End(Isolation::Uncommitted))?.iter().any(|end| *end > 0))
}
