//! Bounded work: a page of a map at a time, and a task that is put off when a call has done enough.

use anyhow::Result;

use super::layout::{self, Task, name};
use crate::model::wire::Damaged;
use crate::shard::Call;
use crate::state::Direction;

pub const PAGE_ENTRIES: usize = 64;
const PAGE_BYTES: usize = 128 * 1024;

/// Copies of a map's entries, so that state can change while they are in use.
#[derive(Default)]
pub struct Page {
    bytes: Vec<u8>,
    /// Where each entry's key starts, and where its value starts and ends.
    entries: Vec<[usize; 3]>,
    /// The range goes on after this page.
    pub more: bool,
}

impl Page {
    pub fn load(&mut self, call: &mut Call<'_>, map: &str, range: (&[u8], Option<&[u8]>), max: usize) -> Result<()> {
        self.bytes.clear();
        self.entries.clear();
        self.more = false;
        call.map_scan(map, range, Direction::Ascending, &mut |key, value| {
            let start = self.bytes.len();
            self.more = self.entries.len() == max || start >= PAGE_BYTES;
            if !self.more {
                self.bytes.extend_from_slice(key);
                self.bytes.extend_from_slice(value);
                self.entries.push([start, start + key.len(), self.bytes.len()]);
            }
            !self.more
        })
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<(&[u8], &[u8])> {
        self.entries.get(index).map(|[key, value, end]| (&self.bytes[*key..*value], &self.bytes[*value..*end]))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..).map_while(|index| self.get(index))
    }
}

/// What `read` makes of the first entry that a scan finds.
pub fn first<T>(
    call: &mut Call<'_>,
    map: &str,
    range: (&[u8], Option<&[u8]>),
    direction: Direction,
    read: impl Fn(&[u8], &[u8]) -> Result<T, Damaged>,
) -> Result<Option<T>> {
    let mut found = None;
    call.map_scan(map, range, direction, &mut |key, value| {
        found = Some(read(key, value));
        false
    })?;
    Ok(found.transpose()?)
}

/// How much the call in progress has done. Between calls a shard can commit, or run other jobs.
#[derive(Default)]
pub struct Budget {
    spent: usize,
    is_endless: bool,
}

impl Budget {
    const CALL_BYTES: usize = 1024 * 1024;
    /// What a step counts for besides its bytes, which limits a call to 256 of them.
    const STEP_BYTES: usize = 4096;

    pub fn endless() -> Self {
        Self { spent: 0, is_endless: true }
    }

    #[inline]
    pub fn spend(&mut self, bytes: usize) {
        self.spent += Self::STEP_BYTES + bytes;
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.spent >= Self::CALL_BYTES && !self.is_endless
    }
}

pub fn put_off(call: &mut Call<'_>, task: &impl Task) -> Result<()> {
    let mut encoded = Vec::new();
    layout::encode(task, &mut encoded);
    call.put(name::TASK, &encoded, None)?;
    call.continue_later()
}

pub fn take_up<T: Task>(call: &mut Call<'_>) -> Result<T> {
    let task = layout::decode(call.get(name::TASK)?.ok_or(Damaged)?)?;
    call.remove(name::TASK)?;
    Ok(task)
}
