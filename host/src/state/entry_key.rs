//! The key of a spilled entry, laid out so that most comparisons are two of numbers.

use std::cmp::Ordering;

const SHORT: usize = 31;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct EntryKey {
    /// The key's start, filled up with zeros, and then its length or one more than [`SHORT`].
    head: [u8; SHORT + 1],
    /// All of a key that is longer.
    long: Option<Box<[u8]>>,
}

impl EntryKey {
    #[inline]
    pub fn new(key: &[u8]) -> Self {
        let (mut head, start) = ([0; SHORT + 1], &key[..key.len().min(SHORT)]);
        head[..start.len()].copy_from_slice(start);
        head[SHORT] = key.len().min(SHORT + 1) as u8;
        Self { head, long: (key.len() > SHORT).then(|| key.into()) }
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.long.as_deref().unwrap_or_else(|| &self.head[..self.head[SHORT].into()])
    }

    #[inline]
    fn numbers(&self) -> (u128, u128) {
        let halves = self.head.as_chunks().0;
        (u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
    }
}

impl Ord for EntryKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.numbers().cmp(&other.numbers()).then_with(|| self.long.cmp(&other.long))
    }
}

impl PartialOrd for EntryKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes_do() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut key = || Vec::from_iter((0..random.usize(..40)).map(|_| u8::from(random.u8(..30) == 0)));
        for (a, b) in std::iter::repeat_with(|| (key(), key())).take(20_000) {
            assert_eq!((EntryKey::new(&a).cmp(&EntryKey::new(&b)), EntryKey::new(&a).bytes()), (a.cmp(&b), &a[..]));
        }
    }
}
