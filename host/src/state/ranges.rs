//! A set of byte-string ranges.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

/// Disjoint half-open ranges, by start. Ranges that touch are merged.
#[derive(Default)]
pub(super) struct Ranges(BTreeMap<Vec<u8>, Vec<u8>>);

impl Ranges {
    /// The end of the range that holds `key`.
    #[inline]
    pub fn end_from(&self, key: &[u8]) -> Option<&[u8]> {
        // Most often one range holds everything.
        let only = self.0.first_key_value().filter(|(start, _)| self.0.len() == 1 && start.is_empty());
        let (_, end) = only.or_else(|| self.0.range::<[u8], _>((Unbounded, Included(key))).next_back())?;
        (key < end.as_slice()).then_some(end)
    }

    /// The start of the range that holds the keys just below `bound`.
    pub fn start_below(&self, bound: &[u8]) -> Option<&[u8]> {
        let (start, end) = self.0.range::<[u8], _>((Unbounded, Excluded(bound))).next_back()?;
        (bound <= end.as_slice()).then_some(start)
    }

    pub fn insert(&mut self, start: &[u8], end: &[u8]) {
        let start = self.start_below(start).unwrap_or(start).to_vec();
        let end = self.end_from(end).unwrap_or(end).to_vec();
        self.0.extract_if(start.clone()..end.clone(), |_, _| true).for_each(drop);
        self.0.insert(start, end);
    }

    pub fn remove(&mut self, start: &[u8], end: &[u8]) {
        let (before, after) = (self.start_below(start).map(Vec::from), self.end_from(end).map(Vec::from));
        self.0.extract_if(start.to_vec()..end.to_vec(), |_, _| true).for_each(drop);
        self.0.extend(before.map(|before| (before, start.to_vec())));
        self.0.extend(after.map(|after| (end.to_vec(), after)));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
