//! Takes work on keys to the nodes that own them. Each commits its own shards' part.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::member::Member;
use crate::model::ShardId;
use crate::runtime::{Command, Edits, Retry, RetryCounts, StoredDeadLetter};
use crate::state::Changes;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OwnerRequest {
    pub shard: ShardId,
    work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
enum Work {
    Edit(Edits),
    /// The dead letters of these numbers.
    Retry(Vec<u64>),
}

impl Member {
    fn ask_owners<T>(&self, parts: impl Iterator<Item = (ShardId, T)>, work: impl Fn(Vec<T>) -> Work) -> Result<()> {
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        parts.for_each(|(shard, part)| by_shard.entry(shard).or_default().push(part));
        by_shard.into_iter().try_for_each(|(shard, parts)| {
            self.gossip.ask_to_work(OwnerRequest { shard, work: work(parts) })?.map_err(|cause| anyhow!(cause))
        })
    }

    pub fn edit_everywhere(&self, Edits { stages, keys, dead_letters }: Edits) -> Result<()> {
        if !dead_letters.is_empty() {
            let mut rows = Changes::default();
            dead_letters.into_iter().for_each(|number| rows.delete(&StoredDeadLetter::key(number)));
            self.commit_on(&[], &rows)?;
        }
        let edits = keys.into_iter().map(|edit| (ShardId::of(&edit.key, self.node.plan.shards), edit));
        self.ask_owners(edits, |keys| Work::Edit(Edits { stages: stages.clone(), keys, ..Edits::default() }))
    }

    pub fn retry_everywhere(&self, mut retry: Retry) -> Result<RetryCounts> {
        let letters = retry.select(&self.node.plan, &*self.node.spec().store)?.retries.into_iter();
        let shard = |key: Option<&[u8]>| ShardId::of(key.unwrap_or_default(), self.node.plan.shards);
        self.ask_owners(letters.map(|stored| (shard(stored.letter.key()), stored.number)), Work::Retry)?;
        self.control_log.lock().catch_up().map(|()| retry.counts())
    }

    fn epoch_of(&self, shard: ShardId) -> Option<u64> {
        self.ready().ok()?.get(&(0, shard.0.into())).copied()
    }

    /// The shard's epoch, if this node's runtime has it.
    fn tenure_of(&self, shard: ShardId) -> Option<u64> {
        self.epoch_of(shard).filter(|epoch| self.owned_shards.lock().in_use.get(&(0, shard.0.into())) == Some(epoch))
    }
}

impl OwnerRequest {
    /// Carries it out in the background if the shard is this node's, and says whether it is.
    pub fn begin(self, id: u64, member: &Member) -> Result<bool> {
        let (Some(tenure), Some(member)) = (member.tenure_of(self.shard), member.node.member.lock().upgrade()) else {
            return Ok(false);
        };
        thread::Builder::new().name("owner-request".into()).spawn(move || {
            let (shard, outcome) = (self.shard, self.carry_out(&member));
            // A shard that has left meanwhile may not have had the work. Its next owner is asked in turn.
            let stayed = member.epoch_of(shard) == Some(tenure);
            member.gossip.worked(id, stayed.then(|| outcome.map_err(|error| format!("{error:#}"))));
        })?;
        Ok(true)
    }

    fn carry_out(self, member: &Arc<Member>) -> Result<()> {
        let numbers = match self.work {
            Work::Edit(edits) => return member.node.local().ask(|reply| Command::Edit(edits, reply)),
            Work::Retry(numbers) => numbers,
        };
        // A letter leaves the store only through the control topic, and must be gone before the next retry looks.
        let _turn = member.retrying.lock();
        member.control_log.lock().catch_up()?;
        let (owner, partition) = (member.clone(), (0, u32::from(self.shard.0)));
        let retry =
            Retry::new(Some(numbers), None).only_if(move || owner.owned_shards.lock().in_use.contains_key(&partition));
        member.node.local().ask(|reply| Command::RetryDeadLetters(retry, reply)).map(drop)
    }
}
