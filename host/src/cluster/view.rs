//! Reads any shard's committed rows, by asking its owner for a page at a time.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::member::Member;
use super::node::Node;
use super::owned_shards::shards_in;
use crate::model::ShardId;
use crate::state::layout::just_above;
use crate::state::{Changes, Direction, Store, Visit};

const PAGE_BYTES: usize = 256 * 1024;

/// Rows of one shard, with `lower` <= key < `upper`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ScanRequest {
    pub shard: ShardId,
    lower: Vec<u8>,
    upper: Vec<u8>,
    descending: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Page {
    rows: Vec<(Vec<u8>, Vec<u8>)>,
    more: bool,
}

impl ScanRequest {
    /// Nothing if the shard is not this node's.
    pub fn answer(&self, member: &Member) -> Result<Option<Page>> {
        if !shards_in(&member.ready()?).contains(&self.shard) {
            return Ok(None);
        }
        let direction = if self.descending { Direction::Descending } else { Direction::Ascending };
        let (mut page, mut bytes) = (Page::default(), 0);
        member.node.spec().store.scan(&self.lower, &self.upper, direction, &mut |key, value| {
            page.more = bytes >= PAGE_BYTES;
            page.rows.extend((!page.more).then(|| (key.to_vec(), value.to_vec())));
            bytes += key.len() + value.len();
            !page.more
        })?;
        Ok(Some(page))
    }

    /// Visits every page, and says whether to go on.
    fn visit(mut self, member: &Member, visit: Visit<'_>) -> Result<bool> {
        loop {
            let Page { mut rows, more } = self.answer(member)?.map_or_else(|| member.gossip.ask(&self), Ok)?;
            if !rows.iter().all(|(key, value)| visit(key, value)) {
                return Ok(false);
            }
            match rows.pop().filter(|_| more) {
                None => return Ok(true),
                Some((last, _)) if self.descending => self.upper = last,
                Some((last, _)) => self.lower = just_above(&last),
            }
        }
    }
}

/// Pages may be from different commits.
impl Store for Node {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut found = None;
        self.scan(key, &just_above(key), Direction::Ascending, &mut |_, value| {
            found.replace(value.to_vec()).is_some()
        })?;
        Ok(found)
    }

    fn scan(&self, lower: &[u8], upper: &[u8], direction: Direction, visit: Visit<'_>) -> Result<()> {
        let descending = direction == Direction::Descending;
        let mut shards: Vec<_> = (0..self.0.plan.shards).map(ShardId).chain([ShardId::CONTROL]).collect();
        if descending {
            shards.reverse();
        }
        for shard in shards {
            let (first, next) = (shard.0.to_be_bytes(), shard.0.checked_add(1).map(u16::to_be_bytes));
            let (lower, upper) = (lower.max(&first), next.as_ref().map_or(upper, |next| upper.min(next)));
            let mut goes_on = true;
            if shard == ShardId::CONTROL {
                self.0.spec().store.scan(lower, upper, direction, &mut |key, value| {
                    goes_on = visit(key, value);
                    goes_on
                })?;
            } else if lower < upper {
                let request = ScanRequest { shard, lower: lower.to_vec(), upper: upper.to_vec(), descending };
                goes_on = request.visit(&*self.member()?, visit)?;
            }
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    fn write(&self, _: &[&Changes], _: bool) -> Result<()> {
        bail!("only a shard's owner writes its rows")
    }

    fn clear(&self) -> Result<()> {
        self.write(&[], false)
    }
}
