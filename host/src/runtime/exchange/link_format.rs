//! Links in a cluster, as they are stored. A rule's rows cannot be made again from the inputs' offsets,
//! so they enter the links topic within their sender's transaction. It has a partition for each shard.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::job::Plan;
use crate::kafka::cluster::Brokers;
use crate::model::wire::{Cursor, Damaged};
use crate::model::{Batch, PartitionId, ShardId, Timestamp, restamp_items};
use crate::shard::Inbox;
use crate::state::layout::{self, Table};
use crate::state::{Changes, StageRows, Store};

const FORMAT: u8 = 2;

/// The next offset of each partition of the job's inputs. One that is missing is at 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier(pub BTreeMap<PartitionId, u64>);

impl Frontier {
    fn at(&self, id: &PartitionId) -> u64 {
        self.0.get(id).copied().unwrap_or(0)
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(id, offset)| self.at(id) >= *offset)
    }

    pub fn raise_to(&mut self, other: &Self) {
        other.0.iter().for_each(|(id, offset)| _ = self.0.insert(*id, self.at(id).max(*offset)));
    }

    pub fn lower_to(&mut self, other: &Self) {
        self.0.iter_mut().for_each(|(id, offset)| *offset = other.at(id).min(*offset));
    }
}

/// What one node sends one shard in one commit, or a part of that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkMessage {
    /// No record from here on has had any effect on these rows.
    pub caused_before: Frontier,
    pub sections: Vec<LinkSection>,
    /// It holds once the rows above have been taken.
    pub progress: Vec<StageProgress>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkSection {
    pub from: ShardId,
    /// Counts the sending shard's commits.
    pub sequence: u64,
    pub to_stage: String,
    #[serde(with = "bytes")]
    pub items: Vec<u8>,
}

/// How far some shards of a stage have come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StageProgress {
    pub stage: String,
    pub shards: Vec<ShardId>,
    pub watermark: Timestamp,
    /// They have sent every row that the records before this cause.
    pub complete_before: Frontier,
}

/// How far one shard has come in sending and in receiving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkProgress {
    /// Where reading goes on in the shard's partition.
    pub offset: u64,
    pub sent: u64,
    /// The highest sequence taken from each shard.
    pub received: BTreeMap<ShardId, u64>,
    pub stages: Vec<StageProgress>,
    pub caused_before: Frontier,
    /// The last in which a materializer was given rows.
    pub generation: Timestamp,
}

/// The same bytes as a list has, copied in one go.
mod bytes {
    pub fn serialize<S: serde::Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        <&[u8] as serde::Deserialize>::deserialize(from).map(Vec::from)
    }
}

impl LinkMessage {
    pub fn encode(&self, term: u64) -> Vec<u8> {
        postcard::to_extend(self, [&[FORMAT][..], &term.to_be_bytes()].concat()).expect("plain data always serialises")
    }

    /// Nothing for a message of another term.
    pub fn decode(bytes: &[u8], term: u64) -> Result<Option<Self>> {
        let mut from = Cursor(bytes);
        let format = from.byte()?;
        ensure!(format == FORMAT, "the links have format {format}, not {FORMAT}; run the same release on every node");
        let is_current = u64::from_be_bytes(from.array()?) == term;
        Ok(is_current.then(|| postcard::from_bytes(from.0).map_err(|_| Damaged)).transpose()?)
    }
}

impl LinkProgress {
    pub fn new(offset: u64, generation: Timestamp) -> Self {
        let (received, stages, caused_before) = Default::default();
        Self { offset, sent: 0, received, stages, caused_before, generation }
    }

    fn key(shard: ShardId) -> [u8; 3] {
        layout::table_prefix(shard, Table::LinkProgress)
    }

    pub fn load(store: &dyn Store, shard: ShardId) -> Result<Option<Self>> {
        Ok(store.get(&Self::key(shard))?.map(|row| postcard::from_bytes(&row).map_err(|_| Damaged)).transpose()?)
    }

    pub fn save(&self, shard: ShardId, changes: &mut Changes) {
        changes.put(&Self::key(shard), &postcard::to_stdvec(self).expect("plain data always serialises"));
    }
}

/// The changes that move the rows still in a cluster's links into their stages' backlogs. Gives nothing
/// if the store has a shard at a later commit than one whose rows that shard has taken.
pub fn fold_links(plan: &Plan, store: &Arc<dyn Store>, shards: u16) -> Result<Option<Changes>> {
    let mut changes = Changes::default();
    let all = ShardId::all(shards).map(|shard| LinkProgress::load(&**store, shard)).collect::<Result<Vec<_>>>()?;
    let term = store.get(&layout::table_prefix(ShardId::CONTROL, Table::Term))?;
    let Some(term) = term.filter(|_| all.iter().any(Option::is_some)) else { return Ok(Some(changes)) };
    let sent = |shard: ShardId| all.get(shard.index()).and_then(Option::as_ref).map_or(0, |progress| progress.sent);
    if all.iter().flatten().flat_map(|progress| &progress.received).any(|(from, sequence)| *sequence > sent(*from)) {
        return Ok(None);
    }
    let (term, mut waiting) = (u64::from_be_bytes(Cursor(&term).array()?), BTreeMap::<_, Vec<u8>>::new());
    let starts: Vec<_> = ShardId::all(shards).zip(all.iter().map(|one| Some(one.as_ref()?.offset))).collect();
    Brokers::of(plan)?.read_links_to_end(&starts, &mut |shard, bytes| {
        let sections = LinkMessage::decode(bytes, term)?.into_iter().flat_map(|message| message.sections);
        for section in sections.filter(|section| section.sequence <= sent(section.from)) {
            restamp_items(&section.items, Timestamp::MIN, waiting.entry((section.to_stage, shard)).or_default())?;
        }
        Ok(())
    })?;
    for ((stage, shard), items) in waiting {
        let (mut inbox, mut own) = (Inbox::load(&*StageRows(&stage).within(store, shards), shard)?, Changes::default());
        inbox.append(shard, &Batch { items, steps: Arc::default() }, &mut own);
        own.iter().for_each(|(key, value)| StageRows(&stage).set(key, value, &mut changes));
    }
    ShardId::all(shards).for_each(|shard| changes.delete(&LinkProgress::key(shard)));
    Ok(Some(changes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::InputId;
    use crate::model::wire::unhex;

    #[test]
    fn format_2_is_pinned() {
        let frontier = Frontier([(PartitionId { input: InputId(1), number: 2 }, 3)].into());
        let (stage, shards) = ("s".to_owned(), vec![ShardId(4)]);
        let stages = vec![StageProgress { stage, shards, watermark: Timestamp(5), complete_before: frontier.clone() }];
        let sections = vec![LinkSection { from: ShardId(4), sequence: 6, to_stage: "t".into(), items: vec![0xee] }];
        let message = LinkMessage { caused_before: frontier.clone(), sections, progress: stages.clone() };
        let bytes = unhex("02 0000000000000007  01 010203  01 04 06 0174 01ee  01 0173 0104 0a 01010203");
        assert_eq!((message.encode(7), LinkMessage::decode(&bytes, 8).unwrap()), (bytes.clone(), None));
        assert_eq!(LinkMessage::decode(&bytes, 7).unwrap(), Some(message));

        let (received, generation, mut rows) = ([(ShardId(4), 6)].into(), Timestamp(1), Changes::default());
        LinkProgress { offset: 8, sent: 9, received, stages, caused_before: frontier, generation }
            .save(ShardId(2), &mut rows);
        let row = unhex("08 09 010406  01 0173 0104 0a 01010203  01010203  02");
        assert_eq!(Vec::from_iter(rows.iter()), [(&[0, 2, 12][..], Some(&row[..]))]);
    }
}
