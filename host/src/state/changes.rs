//! Rows to write or delete.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Changed rows, packed so that one costs no allocation. Of two for one key, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    bytes: Vec<u8>,
    rows: Vec<Span>,
    /// How many rows there were at the last sort.
    sorted_rows: usize,
}

#[derive(Clone, Copy, Debug)]
struct Span {
    start: usize,
    key_length: u32,
    /// Absent for a deletion.
    value_length: Option<u32>,
}

impl Span {
    fn key<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        &bytes[self.start..][..self.key_length as usize]
    }
}

impl Changes {
    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        self.set(&[key], Some(value));
    }

    pub fn delete(&mut self, key: &[u8]) {
        self.set(&[key], None);
    }

    /// Writes or deletes the row whose key is the concatenation of `key`.
    pub fn set(&mut self, key: &[&[u8]], value: Option<&[u8]>) {
        let start = self.bytes.len();
        key.iter().for_each(|part| self.bytes.extend_from_slice(part));
        let key_length = (self.bytes.len() - start) as u32;
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.rows.push(Span { start, key_length, value_length: value.map(|value| value.len() as u32) });
    }

    pub fn reserve(&mut self, rows: usize, bytes: usize) {
        self.rows.reserve(rows);
        self.bytes.reserve(bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The bytes of all keys and values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// RocksDB takes sorted rows several times faster.
    pub fn sort(&mut self) {
        self.sorted_rows = self.rows.len();
        let bytes = &self.bytes;
        // The start of each key as numbers, which settle most comparisons without a visit to the key.
        let start = |key: &[u8]| {
            let mut padded = [[0; 8]; 3];
            let length = key.len().min(size_of_val(&padded));
            padded.as_flattened_mut()[..length].copy_from_slice(&key[..length]);
            padded.map(u64::from_be_bytes).into()
        };
        let mut rows: Vec<((u64, u64, u64), Span)> =
            self.rows.drain(..).map(|row| (start(row.key(bytes)), row)).collect();
        rows.sort_unstable_by(|(start_of_a, a), (start_of_b, b)| {
            start_of_a.cmp(start_of_b).then_with(|| a.key(bytes).cmp(b.key(bytes)).then(a.start.cmp(&b.start)))
        });
        // The bytes are in the processor's cache now. Later, each jump among them would miss it.
        let mut in_order = Vec::with_capacity(bytes.len());
        self.rows.extend(rows.into_iter().map(|(_, row)| {
            let start = in_order.len();
            in_order
                .extend_from_slice(&bytes[row.start..][..(row.key_length + row.value_length.unwrap_or(0)) as usize]);
            Span { start, ..row }
        }));
        self.bytes = in_order;
    }

    /// Visits what `parts` leave of each key, in the keys' order.
    pub fn merge<E>(parts: &[&Self], mut visit: impl FnMut(&[u8], Option<&[u8]>) -> Result<(), E>) -> Result<(), E> {
        let parts = Vec::from_iter(parts.iter().map(|part| {
            let mut part = Cow::Borrowed(*part);
            if part.sorted_rows < part.rows.len() {
                part.to_mut().sort();
            }
            part
        }));
        let mut rests = Vec::from_iter(parts.iter().map(|part| part.iter()));
        let heads = rests
            .iter_mut()
            .enumerate()
            .filter_map(|(part, rest)| rest.next().map(|(key, value)| Reverse((key, part, value))));
        let mut heads = BinaryHeap::from_iter(heads);
        while let Some(Reverse((mut key, part, mut value))) = heads.pop() {
            // Each shard's rows are one long run, which so passes the heap by.
            let rival = heads.peek().map(|Reverse((key, ..))| *key);
            let is_overtaken = rival == Some(key);
            let mut next = rests[part].next();
            while let Some(own) = next.filter(|(own, _)| rival.is_none_or(|rival| *own < rival) || *own == key) {
                if own.0 != key {
                    visit(key, value)?;
                }
                ((key, value), next) = (own, rests[part].next());
            }
            if !is_overtaken {
                visit(key, value)?;
            }
            heads.extend(next.map(|(key, value)| Reverse((key, part, value))));
        }
        Ok(())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], Option<&[u8]>)> {
        self.rows.iter().map(|span| {
            let rest = &self.bytes[span.start + span.key_length as usize..];
            (span.key(&self.bytes), span.value_length.map(|length| &rest[..length as usize]))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_gives_each_key_once_with_its_last_change() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut parts, mut expected) =
                (vec![Changes::default(); random.usize(..5)], std::collections::BTreeMap::new());
            for part in &mut parts {
                for _ in 0..random.usize(..30) {
                    let (key, value) = (vec![random.u8(..20)], random.bool().then(|| vec![random.u8(..)]));
                    part.set(&[&key], value.as_deref());
                    expected.insert(key, value);
                    if random.bool() {
                        part.sort();
                    }
                }
            }
            let mut merged = Vec::new();
            let note = |key: &[u8], value: Option<&[u8]>| {
                merged.push((key.to_vec(), value.map(Vec::from)));
                Ok::<_, ()>(())
            };
            Changes::merge(&Vec::from_iter(&parts), note).unwrap();
            assert_eq!(merged, Vec::from_iter(expected));
        }
    }

    #[test]
    fn sorting_goes_by_key_and_then_by_age() {
        let (mut random, mut changes, mut expected) = (fastrand::Rng::with_seed(1), Changes::default(), Vec::new());
        for age in 0..2000_u16 {
            let key: Vec<u8> = (0..random.usize(..30)).map(|_| u8::from(random.u8(..30) == 0)).collect();
            changes.put(&key, &age.to_be_bytes());
            expected.push((key, age.to_be_bytes()));
        }
        changes.sort();
        expected.sort();
        assert!(changes.iter().eq(expected.iter().map(|(key, age)| (&key[..], Some(&age[..])))));
    }
}
