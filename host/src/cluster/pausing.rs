//! A pause or a resume is a row of the control topic, which every node obeys: also one that starts later.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::member::Member;
use crate::model::ShardId;
use crate::model::wire::Damaged;
use crate::runtime::Command;
use crate::state::Changes;
use crate::state::layout::{self, Table};

/// A node that takes longer to say that it has obeyed may be gone.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct PauseOrder {
    term: u64,
    /// Random, since each resume also lets a node go on that has halted by itself.
    pub id: u64,
    pub paused: bool,
}

fn key() -> Vec<u8> {
    layout::row_key(ShardId::CONTROL, Table::ClusterOrder, &[0])
}

impl PauseOrder {
    fn row(&self) -> Result<Changes> {
        let mut row = Changes::default();
        row.put(&key(), &postcard::to_stdvec(self)?);
        Ok(row)
    }
}

impl Member {
    /// Returns once every node that is heard of has obeyed.
    pub fn set_paused(&self, paused: bool) -> Result<()> {
        let order = PauseOrder { term: self.term, id: fastrand::u64(..), paused };
        self.commit_on(&[], &order.row()?)?;
        self.obey_pause()?;
        let began = Instant::now();
        while began.elapsed() < PATIENCE && !self.gossip.reports.lock().all_have_obeyed(&order) {
            thread::sleep(PATIENCE / 200);
        }
        Ok(())
    }

    /// For a node that was paused when the last term ended. An order of this term stands.
    pub fn carry_pause_over(&self) -> Result<()> {
        let stored = self.node.spec().store.get(&key())?;
        if self.order_in(stored.as_deref())?.is_none() {
            let order = PauseOrder { term: self.term, id: fastrand::u64(..), paused: true };
            self.commit_on(&[(key(), stored)], &order.row()?)?;
        }
        Ok(())
    }

    fn order_in(&self, row: Option<&[u8]>) -> Result<Option<PauseOrder>> {
        let order = row.map(postcard::from_bytes::<PauseOrder>).transpose().map_err(|_| Damaged)?;
        Ok(order.filter(|order| order.term == self.term))
    }

    /// Passes a new order on to this node's shards.
    pub fn obey_pause(&self) -> Result<()> {
        let mut obeyed = self.obeyed.lock();
        let order = self.order_in(self.node.spec().store.get(&key())?.as_deref())?;
        if let Some(order) = order.filter(|order| obeyed.replace(*order) != Some(*order)) {
            let (unheard, _) = crossbeam_channel::bounded(1);
            self.node.local().send(if order.paused { Command::Pause(unheard) } else { Command::Resume(unheard) });
        }
        Ok(())
    }

    pub fn is_paused(&self) -> bool {
        self.obeyed.lock().is_some_and(|order| order.paused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::wire::unhex;

    #[test]
    fn the_row_is_pinned() {
        let row = PauseOrder { term: 3, id: 4, paused: true }.row().unwrap();
        assert_eq!(Vec::from_iter(row.iter()), [(&unhex("ffff 0f 00")[..], Some(&unhex("03 04 01")[..]))]);
    }
}
