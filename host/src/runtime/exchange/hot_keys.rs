//! Which keys get the most records, estimated from a sample in fixed memory.

use crate::runtime::status::HotKey;

const COUNTERS: usize = 64;
const SHOWN: usize = 10;
/// Once this many are counted, one record in `SPARSE` is sampled and old counts fade.
const WINDOW: u64 = 8192;
const SPARSE: u32 = 64;

/// The Misra-Gries summary: a count is too low by at most `total / COUNTERS`, and never too high.
pub(super) struct HotKeys {
    counts: Vec<(Vec<u8>, u64)>,
    total: u64,
    sparse: bool,
    skip: u32,
    random: fastrand::Rng,
}

impl Default for HotKeys {
    fn default() -> Self {
        Self { counts: Vec::new(), total: 0, sparse: false, skip: 0, random: fastrand::Rng::with_seed(0) }
    }
}

impl HotKeys {
    #[inline]
    pub fn note(&mut self, key: &[u8]) {
        match self.skip.checked_sub(1) {
            Some(skip) => self.skip = skip,
            None => self.count(key),
        }
    }

    fn count(&mut self, key: &[u8]) {
        if let Some((_, count)) = self.counts.iter_mut().find(|(known, _)| known == key) {
            *count += 1;
        } else if self.counts.len() < COUNTERS {
            self.counts.push((key.to_vec(), 1));
        } else {
            self.lower(|count| count - 1);
        }
        self.total += 1;
        if self.total == WINDOW {
            (self.total, self.sparse) = (WINDOW / 2, true);
            self.lower(|count| count / 2);
        }
        // A fixed stride could fall in step with the data.
        self.skip = if self.sparse { self.random.u32(..2 * SPARSE) } else { 0 };
    }

    fn lower(&mut self, lowered: impl Fn(u64) -> u64) {
        self.counts.retain_mut(|(_, count)| {
            *count = lowered(*count);
            *count > 0
        });
    }

    pub fn heaviest(&self) -> Vec<HotKey> {
        let mut repeated: Vec<_> = self.counts.iter().filter(|(_, count)| *count > 1).collect();
        repeated.sort_by(|a, b| b.1.cmp(&a.1).then(a.0.cmp(&b.0)));
        let shown = |(key, count): &(Vec<u8>, u64)| HotKey {
            key: String::from_utf8_lossy(key).into(),
            share: *count as f64 / self.total as f64,
        };
        repeated.into_iter().take(SHOWN).map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_heavy_key_stands_out_among_a_million_others() {
        let mut keys = HotKeys::default();
        for number in 0..1_000_000_u32 {
            if number % 4 == 0 { keys.note(b"whale") } else { keys.note(&number.to_be_bytes()) }
        }
        let heaviest = &keys.heaviest()[0];
        assert_eq!(heaviest.key, "whale");
        assert!((0.2..0.3).contains(&heaviest.share), "{}", heaviest.share);
    }
}
