//! The latest entries of something, numbered so that a reader can follow them.

use std::collections::VecDeque;

use crate::model::Timestamp;

const MAX_BYTES: usize = 1 << 20;

pub(super) struct Ring<T> {
    /// Each with its size.
    kept: VecDeque<(T, usize)>,
    bytes: usize,
    next: u64,
}

impl<T> Default for Ring<T> {
    /// Numbers start from the clock, so that a reader's place also makes sense to a restarted process.
    fn default() -> Self {
        Self { kept: VecDeque::new(), bytes: 0, next: Timestamp::now().0.unsigned_abs() * 1000 }
    }
}

impl<T: Clone> Ring<T> {
    /// The newest entry stays, however large it is.
    pub fn push(&mut self, entry: T, text_bytes: usize) {
        let size = size_of::<T>() + text_bytes;
        while self.bytes + size > MAX_BYTES
            && let Some((_, oldest)) = self.kept.pop_front()
        {
            self.bytes -= oldest;
        }
        self.kept.push_back((entry, size));
        self.bytes += size;
        self.next += 1;
    }

    /// Up to `max` entries, from that number on or else the latest, and the number that follows them.
    pub fn page(&self, from: Option<u64>, max: usize) -> (Vec<T>, u64) {
        let first = self.next - self.kept.len() as u64;
        let from = from.unwrap_or(self.next.saturating_sub(max as u64)).clamp(first, self.next);
        let entries = self.kept.iter().skip((from - first) as usize).take(max);
        let entries: Vec<_> = entries.map(|(entry, _)| entry.clone()).collect();
        let next = from + entries.len() as u64;
        (entries, next)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_kept_entry_once_and_the_oldest_go() {
        let mut ring = Ring::default();
        let start = ring.page(None, 10).1;
        "abc".chars().for_each(|entry| ring.push(entry, 0));
        assert_eq!(ring.page(None, 2), (vec!['b', 'c'], start + 3));
        assert_eq!(ring.page(Some(start), 2), (vec!['a', 'b'], start + 2));
        assert_eq!(ring.page(Some(start + 2), 2), (vec!['c'], start + 3));
        "def".chars().for_each(|entry| ring.push(entry, MAX_BYTES / 3));
        assert_eq!(ring.page(Some(start), 10), (vec!['e', 'f'], start + 6));
    }
}
