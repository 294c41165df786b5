//! Takes an edit of keys to the nodes that own them. Each commits its own shards' part.

use std::collections::BTreeMap;
use std::thread;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::member::Member;
use crate::model::ShardId;
use crate::runtime::{Command, Edits};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct EditRequest {
    pub shard: ShardId,
    edits: Edits,
}

impl Member {
    pub fn edit_everywhere(&self, Edits { stages, keys, dead_letters }: Edits) -> Result<()> {
        if !dead_letters.is_empty() {
            self.node.local().ask(|reply| Command::Edit(Edits { dead_letters, ..Edits::default() }, reply))?;
        }
        let mut by_shard = BTreeMap::<_, Vec<_>>::new();
        keys.into_iter()
            .for_each(|edit| by_shard.entry(ShardId::of(&edit.key, self.node.plan.shards)).or_default().push(edit));
        by_shard.into_iter().try_for_each(|(shard, keys)| {
            let request = EditRequest { shard, edits: Edits { stages: stages.clone(), keys, ..Edits::default() } };
            self.gossip.ask_to_edit(request)?.map_err(|cause| anyhow!(cause))
        })
    }
}

impl EditRequest {
    /// Carries it out in the background if the shard is this node's, and says whether it is.
    pub fn begin(self, id: u64, member: &Member) -> Result<bool> {
        let shard = u32::from(self.shard.0);
        let epoch = move |member: &Member| {
            Ok::<_, anyhow::Error>(member.ready()?.into_iter().find(|((_, own), _)| *own == shard))
        };
        let (Some(before), node) = (epoch(member)?, member.node.clone()) else { return Ok(false) };
        thread::Builder::new().name("edit".into()).spawn(move || {
            let outcome = node.local().ask(|reply| Command::Edit(self.edits, reply));
            let Some(member) = node.member.lock().upgrade() else { return };
            // A shard that has left meanwhile may not have been edited. Its next owner is asked in turn.
            let stayed = epoch(&member).is_ok_and(|after| after == Some(before));
            member.gossip.edited(id, stayed.then(|| outcome.map_err(|error| format!("{error:#}"))));
        })?;
        Ok(true)
    }
}
