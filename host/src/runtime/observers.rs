//! The observers attached to a job, from which each shard gets its own.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::model::ShardId;
use crate::shard::{MakeObserver, Shard};

#[derive(Clone, Default)]
pub struct Observers(Arc<Mutex<Vec<MakeObserver>>>);

/// Detaches its observers when dropped.
pub struct Attachment {
    observers: Observers,
    make: MakeObserver,
}

impl Observers {
    #[must_use]
    pub fn attach(&self, make: MakeObserver) -> Attachment {
        self.0.lock().push(make.clone());
        Attachment { observers: self.clone(), make }
    }

    /// Brings a shard's observers up to date. `origins` says where each of them came from.
    pub(super) fn equip(&self, id: ShardId, shard: &mut Shard, origins: &mut Vec<MakeObserver>) {
        let attached = self.0.lock().clone();
        let has = |among: &[MakeObserver], make: &MakeObserver| among.iter().any(|other| Arc::ptr_eq(other, make));
        let mut staying = origins.iter().map(|origin| has(&attached, origin));
        shard.observers.retain(|_| staying.next() == Some(true));
        origins.retain(|origin| has(&attached, origin));
        for make in attached {
            if !has(origins, &make) {
                shard.observers.push(make(id));
                origins.push(make);
            }
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.observers.0.lock().retain(|make| !Arc::ptr_eq(make, &self.make));
    }
}
