//! Holds a round's records, in order, until their lookups have been fetched.

use anyhow::Result;

use super::{Element, Next, Refusal, RoundEnd, Step, Steps};
use crate::job::{LookupSource, Plan};
use crate::kafka::SourceOptions;
use crate::lookup::{self, Lookups, Tables};
use crate::model::wire::{self, Cursor};
use crate::model::{Log, MemoryAccount, Record, Timestamp};
use crate::runtime::edges;

pub struct Enrich {
    lookups: Lookups,
    /// Each record with its watermark, copied since its message does not outlive the poll.
    held: Vec<u8>,
}

impl Enrich {
    /// A step for each wave of lookups.
    pub fn open(plan: &Plan, log: &Log, memory: &MemoryAccount) -> Result<Steps> {
        let step = |wave: &Vec<u16>| {
            let reads_tables =
                wave.iter().any(|at| matches!(plan.lookups[usize::from(*at)].source, LookupSource::Table(_)));
            let of_tables =
                Plan { inputs: if reads_tables { plan.tables.clone() } else { Vec::new() }, ..plan.clone() };
            let options = SourceOptions { memory: memory.clone(), ..SourceOptions::default() };
            let source = edges::open_source(&of_tables, &Default::default(), options, log)?;
            let tables = Tables::new(plan, source, memory, log.clone());
            Ok(Box::new(Self { lookups: Lookups::new(plan, wave, tables, log)?, held: Vec::new() }) as _)
        };
        lookup::waves(plan).iter().map(step).collect()
    }
}

impl Step for Enrich {
    fn process(&mut self, element: &Element<'_>, next: &mut Next<'_>) -> Result<(), Refusal> {
        self.lookups.ask(&element.record);
        wire::put_time(&mut self.held, element.watermark);
        self.held.push(element.keyed.into());
        element.record.encode(&mut self.held);
        next.context.held_bytes = self.held.len();
        Ok(())
    }

    fn round_limit(&mut self, now: Timestamp) -> Result<usize> {
        Ok(if self.lookups.follow_tables(now)? { self.lookups.round_size() } else { 0 })
    }

    fn end_round(&mut self, next: &mut Next<'_>, _: Timestamp) -> Result<RoundEnd, Refusal> {
        if !self.lookups.fetch()? {
            return Ok(RoundEnd::Held);
        }
        let mut held = Cursor(&self.held);
        while !held.is_empty() {
            let (watermark, keyed, record) = (held.time()?, held.byte()? != 0, Record::decode(&mut held)?);
            match self.lookups.extras_of(&record)? {
                Ok(extras) => {
                    let record = Record { extras: &extras, ..record };
                    next.send(&Element { record, keyed, plain: None, watermark, passed: watermark })?;
                }
                Err(letter) => next.context.reject_record(&record, letter),
            }
        }
        self.held.clear();
        next.context.held_bytes = 0;
        Ok(RoundEnd::Done)
    }

    fn outage(&self) -> Option<String> {
        self.lookups.outage()
    }
}
