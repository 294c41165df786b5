//! Holds each round back from the shards until its lookups have been fetched.

use anyhow::Result;

use super::edges;
use super::reader::{Reader, Supply};
use crate::job::Plan;
use crate::kafka::SourceOptions;
use crate::lookup::Lookups;
use crate::model::{Batch, Log, Timestamp};

pub(super) struct Enricher {
    lookups: Lookups,
    /// How the reading of the held round ended.
    held: Option<Supply>,
}

impl Enricher {
    /// None for a job without lookups.
    pub fn open(plan: &Plan, log: &Log) -> Result<Option<Self>> {
        if plan.lookups.is_empty() {
            return Ok(None);
        }
        let of_tables = Plan { inputs: plan.tables.clone(), ..plan.clone() };
        let tables = edges::open_source(&of_tables, &Default::default(), SourceOptions::default(), log)?;
        Ok(Some(Self { lookups: Lookups::new(plan, tables, log)?, held: None }))
    }

    /// The reader's positions are then ahead of the shards, so nothing may be committed.
    pub fn holds_round(&self) -> bool {
        self.held.is_some()
    }

    /// Like [`Reader::read_round`], but gives no batches until a later call if a server takes its time.
    pub fn read_round(&mut self, reader: &mut Reader, most: usize, now: Timestamp) -> Result<(Vec<Batch>, Supply)> {
        let supply = match self.held {
            Some(supply) => supply,
            None if !self.lookups.follow_tables(now)? => return Ok((Vec::new(), Supply::Awaited)),
            None => {
                let (batches, supply) = reader.read_round(most.min(self.lookups.round_size()), now)?;
                self.lookups.begin(batches)?;
                *self.held.insert(supply)
            }
        };
        let Some(round) = self.lookups.take()? else { return Ok((Vec::new(), Supply::Plenty)) };
        round.dead_letters.into_iter().for_each(|(home, letter)| reader.reject(home, letter));
        self.held = None;
        Ok((round.batches, supply))
    }

    pub fn outage(&self) -> Option<String> {
        self.lookups.outage()
    }
}
