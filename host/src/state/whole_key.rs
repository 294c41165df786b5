//! Changes to all of the current key's entries. Each costs time in proportion to the key's size.

use anyhow::Result;

use super::layout::{self, TIMER_HEAD, due, entry};
use super::values::unwrap_value;
use super::{Direction, Expiry, KeyedState};
use crate::model::wire::Cursor;

const PAGE_ENTRIES: usize = 1024;

fn is_held_record(key: &[u8]) -> bool {
    key.first() == Some(&entry::EVENT_TIMERS) && key.get(TIMER_HEAD - 1) == Some(&due::HELD_RECORD)
}

impl KeyedState {
    /// Removes the values, maps and timers, and perhaps the records that wait for the watermark.
    pub fn clear(&mut self, with_held_records: bool) -> Result<()> {
        self.remove_entries(|key| with_held_records || !is_held_record(key))
    }

    pub fn clear_timers(&mut self) -> Result<()> {
        self.remove_entries(|key| key.first() == Some(&entry::TIMER_NAME) || layout::is_timer(key))
    }

    fn remove_entries(&mut self, is_doomed: impl Fn(&[u8]) -> bool) -> Result<()> {
        self.each_entry(entry::END, |state, key, _| if is_doomed(key) { state.set_entry(key, None) } else { Ok(()) })
    }

    /// Gives each value and map entry the expiry that `retime` makes of its state's name and its present one.
    pub fn retime(&mut self, retime: impl Fn(&str, Option<Expiry>) -> Option<Expiry>) -> Result<()> {
        self.each_entry(&[entry::TIMER_NAME], |state, key, stored| {
            let name = if key[0] == entry::MAP { Cursor(&key[1..]).bytes()? } else { &key[1..] };
            let (old, value) = unwrap_value(stored)?;
            match retime(layout::text(name)?, old) {
                new if new == old => Ok(()),
                new => state.replace(key, Some(value), new),
            }
        })
    }

    fn each_entry(&mut self, end: &[u8], mut visit: impl FnMut(&mut Self, &[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut first = Vec::new();
        loop {
            let mut page = Vec::new();
            self.scan_entries(&first, end, Direction::Ascending, &mut |key, value| {
                page.push((key.to_vec(), value.to_vec()));
                page.len() < PAGE_ENTRIES
            })?;
            page.iter().try_for_each(|(key, value)| visit(self, key, value))?;
            let Some((last, _)) = page.get(PAGE_ENTRIES - 1) else { return Ok(()) };
            first = [last, &[0][..]].concat();
        }
    }
}
