//! Topics and files held in memory as tables. They are no part of a job's state: each start reads them anew.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use foldhash::HashMap;

use super::{ANSWER_BYTES, too_large};
use crate::format::typed::RowEvaluator;
use crate::format::{DecodeError, Decoded, Decoder, large_columns};
use crate::job::{Input, LookupSource, Plan};
use crate::model::{
    Charge, Extras, Limits, Log, LookupResult, MemoryAccount, MemoryUse, Message, Partition, Poll, Record, Source,
    Timestamp,
};

/// How much of one partition is read between two rounds.
const MESSAGES_AT_A_TIME: usize = 16 * 1024;
/// What a hash map spends on an entry, besides its bytes.
const ENTRY_BYTES: usize = 128;
const NOTICE_INTERVAL: Duration = Duration::from_secs(30);

struct Row {
    /// Absent once deleted, while the version still keeps stale updates out.
    value: Option<Box<[u8]>>,
    id: Box<[u8]>,
    version: Option<Vec<u8>>,
}

impl Row {
    fn size(&self, key: &[u8]) -> usize {
        let moved = if *self.id == *key { 0 } else { ENTRY_BYTES + self.id.len() + key.len() };
        let parts = [self.value.as_deref(), Some(&self.id), self.version.as_deref(), Some(key)];
        ENTRY_BYTES + moved + parts.into_iter().flatten().map(<[u8]>::len).sum::<usize>()
    }
}

#[derive(Default)]
struct LookupTable {
    rows: HashMap<Box<[u8]>, Row>,
    /// The key of each row whose id is not its key.
    keys: HashMap<Box<[u8]>, Box<[u8]>>,
    bytes: usize,
    /// A key's value is an array of all its rows.
    keeps_all_rows: bool,
    key: Option<RowEvaluator>,
    warned: bool,
    /// Why the last row was left out.
    incomplete: Option<String>,
}

impl LookupTable {
    /// Gives the row its key, if that is computed.
    fn take(&mut self, decoded: Decoded<'_>, is_change: bool) {
        let Some((key, row)) = self.key.as_mut().zip(decoded.plain.or(decoded.record.value)) else {
            return self.apply(decoded, is_change);
        };
        match key.key((row, &[]), decoded.record.at) {
            Ok((_, key)) => {
                let record = Record { key: key.as_deref().unwrap_or_default().as_bytes(), ..decoded.record };
                self.apply(Decoded { record, keyed: key.is_some(), ..decoded }, is_change);
            }
            Err(cause) => self.incomplete = Some(cause),
        }
    }

    /// An array that is past the limit need not grow further.
    fn with_earlier_rows(&self, key: &[u8], row: &[u8]) -> Vec<u8> {
        match self.rows.get(key).and_then(|known| known.value.as_deref()) {
            Some(array) if array.len() > ANSWER_BYTES => array.to_vec(),
            Some([rows @ .., _]) => [rows, b",", row, b"]"].concat(),
            _ => [b"[", row, b"]"].concat(),
        }
    }

    fn apply(&mut self, Decoded { record, keyed, .. }: Decoded<'_>, is_change: bool) {
        let all = record.value.filter(|_| self.keeps_all_rows).map(|row| self.with_earlier_rows(record.key, row));
        let record = Record { value: all.as_deref().or(record.value), ..record };
        let Extras { version, facts, .. } = Extras::decode(record.extras).unwrap_or_default();
        if let Some(truncation) = facts.truncation {
            let gone = Vec::from_iter(
                self.rows.iter().filter(|(_, row)| truncation.covers_row(&row.id)).map(|(key, _)| key.clone()),
            );
            return gone.iter().for_each(|key| self.remove(key));
        }
        // A compacted topic's tombstone names its row only by the Kafka key.
        let by_message_key = record.message_key.filter(|_| is_change);
        let id = Some(record.id).filter(|id| !id.is_empty()).or(by_message_key).unwrap_or(record.key);
        let old_key = self.keys.get(id).cloned().unwrap_or_else(|| id.into());
        let earlier = self.rows.get(&old_key).and_then(|old| old.value.as_deref()).unwrap_or(b"{}");
        let filled = record
            .value
            .filter(|_| !facts.columns.is_empty())
            .map(|row| large_columns::fill(row, &facts.columns, earlier));
        if let Some(filled) = filled.as_ref().filter(|filled| !filled.missing.is_empty()) {
            self.incomplete = Some(large_columns::missing_cause(&filled.missing));
            return;
        }
        let record = Record { value: filled.as_ref().map(|filled| &filled.row[..]).or(record.value), ..record };
        if let Some(old) = self.rows.get(&old_key).filter(|old| *old.id == *id) {
            if version.is_some() && version < old.version {
                return;
            }
            self.remove(&old_key);
        }
        // Another row's key is not this row's to delete.
        let marks_delete = version.is_some() && !self.rows.contains_key(record.key);
        if keyed && (record.value.is_some() || marks_delete) {
            self.remove(record.key);
            let row = Row { value: record.value.map(Box::from), id: id.into(), version };
            self.bytes += row.size(record.key);
            self.keys.extend((id != record.key).then(|| (id.into(), record.key.into())));
            self.rows.insert(record.key.into(), row);
        }
    }

    fn remove(&mut self, key: &[u8]) {
        if let Some(row) = self.rows.remove(key) {
            self.bytes -= row.size(key);
            self.keys.remove(&row.id);
        }
    }
}

struct TableSplit {
    partition: Box<dyn Partition>,
    decoder: Decoder,
    /// The offset at which it ended when that was first known. A busy topic may never be caught up with.
    end: Option<u64>,
    loaded: bool,
}

pub struct Tables {
    /// Declared before their source, to be dropped before it.
    splits: Vec<TableSplit>,
    source: Box<dyn Source>,
    inputs: Vec<Input>,
    tables: Vec<LookupTable>,
    limits: Limits,
    max_bytes: usize,
    /// Each stage that looks rows up holds the tables, and all of those copies count.
    charge: Charge,
    log: Log,
    /// Until all are loaded: when to say next that they are not.
    next_notice: Option<Instant>,
}

impl Tables {
    /// `source` reads [`Plan::tables`] from their start, each under its index as the input id.
    pub fn new(plan: &Plan, source: Box<dyn Source>, memory: &MemoryAccount, log: Log) -> Self {
        let table = |(index, input): (usize, &Input)| LookupTable {
            keeps_all_rows: plan
                .lookups
                .iter()
                .any(|lookup| lookup.all_rows && lookup.source == LookupSource::Table(index)),
            key: input.expressions.first().map(|own| RowEvaluator::new(own, &plan.limits)),
            ..LookupTable::default()
        };
        Self {
            splits: Vec::new(),
            source,
            inputs: plan.tables.clone(),
            tables: plan.tables.iter().enumerate().map(table).collect(),
            limits: plan.limits,
            max_bytes: plan.memory_bytes / 2,
            charge: memory.charge(MemoryUse::Tables),
            log,
            next_notice: Some(Instant::now() + NOTICE_INTERVAL),
        }
    }

    pub fn get(&self, table: usize, key: &str) -> LookupResult {
        match self.tables[table].rows.get(key.as_bytes()).and_then(|row| row.value.as_deref()) {
            Some(row) if row.len() > ANSWER_BYTES => {
                Err(format!("table `{}`: {}", self.inputs[table].name, too_large()))
            }
            row => Ok(row.map(<[u8]>::to_vec)),
        }
    }

    /// Reads on, and says whether every table has been read to where it ended at the start.
    pub fn follow(&mut self, now: Timestamp) -> Result<bool> {
        for partition in self.source.discover()? {
            let id = partition.id().input;
            let decoder = Decoder::new(id, &self.inputs[id.index()], &self.limits)?;
            self.splits.push(TableSplit { partition, decoder, end: None, loaded: false });
        }
        for split in 0..self.splits.len() {
            self.read(split, now)?;
        }
        let Some(next_notice) = self.next_notice else { return Ok(true) };
        match self.splits.iter().find(|split| !split.loaded).map(|split| split.partition.id()) {
            None => self.next_notice = None,
            Some(id) if next_notice < Instant::now() => {
                let (name, number) = (&self.inputs[id.input.index()].name, id.number);
                self.log.info(format!("the job starts once partition {number} of table `{name}` is loaded"));
                self.next_notice = Some(Instant::now() + NOTICE_INTERVAL);
            }
            Some(_) => {}
        }
        Ok(self.next_notice.is_none())
    }

    fn read(&mut self, split: usize, now: Timestamp) -> Result<()> {
        let TableSplit { partition, decoder, end, loaded } = &mut self.splits[split];
        let index = partition.id().input.index();
        let all = self.charge.set(self.tables.iter().map(|table| table.bytes).sum());
        let room = (self.max_bytes + self.tables[index].bytes).saturating_sub(all);
        let (Input { name, format, .. }, table) = (&self.inputs[index], &mut self.tables[index]);
        for _ in 0..MESSAGES_AT_A_TIME {
            let mut outcome = (0, Ok(()));
            let poll = partition.poll(&mut |message: Message<'_>| {
                let mut apply = |decoded: Decoded<'_>| table.take(decoded, format.is_change_stream());
                outcome = (message.offset, decoder.decode(&message, now, &mut apply));
            })?;
            outcome.1 = table.incomplete.take().map_or(outcome.1, |cause| Err(cause.into()));
            match outcome {
                (_, Err(DecodeError::Unavailable(error))) => return Err(error),
                (offset, Err(DecodeError::Unreadable(cause))) if !std::mem::replace(&mut table.warned, true) => {
                    self.log.warn(format!("table `{name}` skips rows that it cannot read, first at {offset}: {cause}"));
                }
                _ => {}
            }
            ensure!(
                table.bytes <= room,
                "table `{name}` does not fit: tables may take half of the job's `memory`, {} bytes; raise `memory`, \
                 or look its rows up in PostgreSQL or Redis",
                self.max_bytes
            );
            *loaded |= matches!(poll, Poll::CaughtUp | Poll::Ended);
            if poll != Poll::Delivered {
                break;
            }
        }
        if !*loaded && let Some(lag) = partition.lag().filter(|lag| *lag > 0) {
            let offset = partition.position()?.offset;
            *loaded = offset >= *end.get_or_insert(offset + lag);
        }
        Ok(())
    }
}
