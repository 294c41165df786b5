//! Where reading begins.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use rdkafka::TopicPartitionList;

use crate::job::{Start, TopicInput};
use crate::kafka::client::{Connection, Consumer, Isolation};
use crate::kafka::queries::{self, Bound, Description};
use crate::model::{InputId, PartitionId, Position};

pub const AFTER_LOSS: &str =
    "Mortise never skips input by itself: to go on without it, start afresh with `mortise reset`";

pub struct InputTopic {
    pub id: InputId,
    pub input: String,
    pub origin: TopicInput,
    name: String,
    pub description: Description,
}

impl InputTopic {
    pub fn look_up(
        connection: &dyn Connection,
        id: InputId,
        input: &str,
        origin: &TopicInput,
        topic: &str,
    ) -> Result<Self> {
        let description = queries::describe(connection, topic)?.with_context(|| {
            format!("the topic {topic} of the input `{input}` does not exist; create it, or correct `topic`")
        })?;
        Ok(Self { id, input: input.to_owned(), origin: origin.clone(), name: topic.to_owned(), description })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn partition(&self, number: u32) -> PartitionId {
        PartitionId { input: self.id, number: self.origin.topics.first_number(&self.name) + number }
    }

    pub fn offsets(&self, connection: &dyn Connection, bound: Bound) -> Result<Vec<u64>> {
        let partitions: Vec<_> = (0..self.description.partitions).map(|number| (self.name(), number)).collect();
        queries::offsets(connection, &partitions, bound)
    }

    /// Refuses a topic that only shares its name with the one that was being read.
    pub fn check_same(&self, id: u64) -> Result<()> {
        ensure!(
            self.description.may_have_been(id),
            "the topic {} of the input `{}` is not the one that the job has been reading: it was deleted and \
             created again, or is on another cluster; start afresh with `mortise reset`",
            self.name(),
            self.input
        );
        Ok(())
    }

    /// The first offset to read of each partition.
    pub fn starts(
        &self,
        scout: &dyn Connection,
        consumer: &Consumer,
        positions: &BTreeMap<PartitionId, Position>,
    ) -> Result<Vec<u64>> {
        let stored = |number| positions.get(&self.partition(number));
        let stored: Vec<_> = (0..self.description.partitions).map(stored).collect();
        stored.iter().flatten().try_for_each(|position| self.check_same(position.fingerprint))?;
        let earliest = self.offsets(scout, Bound::Earliest)?;
        let wanted = match positions.keys().any(|known| known.input == self.id) {
            true => stored.iter().map(|position| position.map(|position| position.offset)).collect(),
            false => self.first_offsets(consumer)?,
        };
        let ends = self.offsets(scout, Bound::End(Isolation::Uncommitted))?;
        let start = |number: usize| {
            let (first, end) = (earliest[number], ends[number]);
            let offset = wanted[number].unwrap_or(first);
            let place = format!("partition {number} of the topic {}", self.name());
            let fix = if stored[number].is_some() { AFTER_LOSS } else { "Choose another `start`" };
            if offset < first {
                bail!("offsets {offset} to {} of {place} have expired unread. {fix}", first - 1);
            }
            ensure!(offset <= end, "reading should go on at offset {offset}, but {place} ends at {end}. {fix}");
            Ok(offset)
        };
        (0..earliest.len()).map(start).collect()
    }

    /// What the input's `start` asks for. A partition with no offset here is read whole.
    fn first_offsets(&self, consumer: &Consumer) -> Result<Vec<Option<u64>>> {
        let count = self.description.partitions;
        // This end never cuts a transaction in two.
        let stable_ends = || self.offsets(consumer, Bound::End(Isolation::Committed));
        let committed = || {
            let mut asked = TopicPartitionList::new();
            asked.add_partition_range(self.name(), 0, count as i32 - 1);
            queries::group_offsets(consumer, &asked)
        };
        Ok(match &self.origin.start {
            Start::Earliest => vec![None; count as usize],
            Start::Latest => stable_ends()?.into_iter().map(Some).collect(),
            Start::At(time) => {
                // Asked first, so that a record written between the two questions is not passed over.
                let ends = stable_ends()?;
                let found = self.offsets(consumer, Bound::At(time.0))?;
                found.into_iter().zip(ends).map(|(found, end)| Some(found.min(end))).collect()
            }
            Start::Committed => committed()?,
            Start::Offsets(listed) => {
                if let Some(beyond) = listed.keys().find(|number| **number >= count) {
                    bail!(
                        "`start` names partition {beyond}, and the topic {} has only {count}; remove it",
                        self.name()
                    );
                }
                (0..).zip(committed()?).map(|(number, offset)| listed.get(&number).copied().or(offset)).collect()
            }
        })
    }
}
