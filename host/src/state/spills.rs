//! What one shard has in memory of its large keys.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use super::spill::Spill;
use super::{Changes, Epoch};
use crate::model::ShardId;

#[derive(Default)]
pub(super) struct Spills {
    /// The open key is not among them.
    by_key: HashMap<Arc<[u8]>, Box<Spill>>,
    memory: usize,
    /// In this epoch, so that a commit costs nothing for the others.
    changed: Vec<Arc<[u8]>>,
    /// The open key is in `changed`.
    is_listed: bool,
    with_deletions: VecDeque<(Epoch, Vec<Arc<[u8]>>)>,
    /// The last eviction took what had gone unused since this epoch.
    horizon: Epoch,
}

impl Spills {
    pub fn memory(&self) -> usize {
        self.memory
    }

    pub fn take(&mut self, shard: ShardId, key: &[u8]) -> Box<Spill> {
        let kept = self.by_key.remove(key).inspect(|kept| self.memory -= kept.memory());
        let spill = kept.unwrap_or_else(|| Spill::new(shard, key).into());
        self.is_listed = spill.has_changes();
        spill
    }

    pub fn put_back(&mut self, spill: Box<Spill>) {
        if !spill.holds_nothing() {
            self.changed.extend((spill.has_changes() && !self.is_listed).then(|| spill.key.clone()));
            self.memory += spill.memory();
            self.by_key.insert(spill.key.clone(), spill);
        }
    }

    /// Adds the changes of `epoch`, which ends here.
    pub fn collect(&mut self, epoch: Epoch, changes: &mut Changes) {
        let mut keys = std::mem::take(&mut self.changed);
        keys.retain(|key| {
            self.by_key.get_mut(key).is_some_and(|spill| {
                spill.collect(epoch, changes);
                spill.has_deletions()
            })
        });
        self.with_deletions.push_back((epoch, keys));
    }

    /// Notes that the store has every epoch up to `written`.
    pub fn written(&mut self, written: Epoch) {
        while let Some((_, keys)) = self.with_deletions.pop_front_if(|(epoch, _)| *epoch <= written) {
            for key in keys {
                let Some(spill) = self.by_key.get_mut(&key) else { continue };
                self.memory -= spill.memory();
                spill.written(written);
                if spill.holds_nothing() {
                    self.by_key.remove(&key);
                } else {
                    self.memory += spill.memory();
                }
            }
        }
    }

    /// Forgets the entries that have gone unused for longest, until `target` bytes or only changes are left.
    pub fn shrink_to(&mut self, target: usize, written: Epoch, now: Epoch) {
        while self.memory > target {
            self.horizon = self.horizon.halfway_to(now);
            // One epoch's entries may be much of the cache, so a pass takes no more than it must.
            self.by_key.retain(|_, spill| {
                if self.memory <= target {
                    return true;
                }
                self.memory -= spill.memory();
                spill.evict(written, self.horizon);
                self.memory += if spill.holds_nothing() { 0 } else { spill.memory() };
                !spill.holds_nothing()
            });
            if self.horizon == now {
                break;
            }
        }
    }
}
