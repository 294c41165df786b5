//! Reads the request of a packed call.

use std::ops::Range;

use crate::state::{Page, Scan};
use crate::{Clock, Row, Timer, Timestamp};

/// The fields that are left.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    fn number(&mut self) -> i64 {
        let (number, rest) = self.0.split_first_chunk().expect("the host writes whole fields");
        self.0 = rest;
        i64::from_le_bytes(*number)
    }

    #[inline(always)]
    fn time(&mut self) -> Timestamp {
        Timestamp(self.number())
    }

    #[inline(always)]
    fn optional(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()).ok()?;
        self.0.split_off(..length)
    }

    #[inline(always)]
    fn string(&mut self) -> &'a [u8] {
        self.optional().unwrap_or_default()
    }

    /// A count and that many runs of a handle and `strings` strings. None if the host did not say.
    fn section(&mut self, strings: usize) -> Option<Self> {
        let (count, whole) = (usize::try_from(self.number()).ok()?, self.0);
        for _ in 0..count {
            self.number();
            (0..strings).for_each(|_| _ = self.string());
        }
        Some(Self(&whole[..whole.len() - self.0.len()]))
    }
}

pub(super) enum Task<'a> {
    Record { input: usize, at: Timestamp, value: Option<&'a [u8]> },
    Timer(Timer),
    Match(Vec<Option<Row>>),
}

/// What the host has said of the call, so that it need not be asked.
#[derive(Clone, Copy)]
pub(super) struct Facts<'a> {
    pub watermark: Timestamp,
    pub key: &'a [u8],
    pub is_plain_record: bool,
    /// Only for a match.
    window: Option<Option<(Timestamp, Timestamp)>>,
    values: Option<Fields<'a>>,
    entries: Option<Fields<'a>>,
}

#[inline]
pub(super) fn read(request: &[u8]) -> (Task<'_>, Facts<'_>) {
    let mut from = Fields(request);
    let (kind, watermark, key) = (from.number(), from.time(), from.string());
    let mut facts = Facts { watermark, key, is_plain_record: false, window: None, values: None, entries: None };
    let task = match kind {
        0 => {
            let (input, at) = (from.number() as usize, from.time());
            facts.is_plain_record = from.number() == 0;
            Task::Record { input, at, value: from.optional() }
        }
        1 | 2 => {
            let (clock, at) = (if kind == 1 { Clock::Event } else { Clock::Processing }, from.time());
            let name = from.optional().map(|name| str::from_utf8(name).unwrap_or_default().to_owned());
            Task::Timer(Timer { clock, at, name })
        }
        _ => {
            let (has_window, bounds, mut rows) = (from.number() == 1, (from.time(), from.time()), Vec::new());
            facts.window = Some(has_window.then_some(bounds));
            while !from.0.is_empty() {
                let at = from.time();
                rows.push(from.optional().map(|value| Row { at, value: value.to_vec() }));
            }
            return (Task::Match(rows), facts);
        }
    };
    (facts.values, facts.entries) = (from.section(1), from.section(2));
    (task, facts)
}

/// Each gives none if the host must be asked.
impl<'a> Facts<'a> {
    pub fn window(&self) -> Option<Option<Range<Timestamp>>> {
        Some(self.window?.map(|(start, end)| start..end))
    }

    pub fn value(&self, id: u32) -> Option<Option<&'a [u8]>> {
        let mut from = self.values?;
        let mut values = std::iter::from_fn(|| (!from.0.is_empty()).then(|| (from.number(), from.string())));
        Some(values.find(|(own, _)| *own == i64::from(id)).map(|(_, value)| value))
    }

    pub fn entries(&self, id: u32) -> Option<impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a>> {
        let mut from = self.entries?;
        let all =
            std::iter::from_fn(move || (!from.0.is_empty()).then(|| (from.number(), from.string(), from.string())));
        Some(all.filter(move |(own, ..)| *own == i64::from(id)).map(|(_, key, value)| (key, value)))
    }

    /// The whole range as one page, since it is small.
    pub fn scan(&self, id: u32, scan: &Scan) -> Option<Page> {
        let (lower, upper) = (scan.lower.as_deref().unwrap_or_default(), scan.upper.as_deref());
        let within = self.entries(id)?.filter(|(key, _)| *key >= lower && upper.is_none_or(|upper| *key < upper));
        let mut entries: Vec<_> = within.map(|(key, value)| (key.to_vec(), value.to_vec())).collect();
        if scan.descending {
            entries.reverse();
        }
        Some((entries, false))
    }
}
