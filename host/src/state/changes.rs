//! Rows to write or delete.

/// Changed rows, packed so that one costs no allocation. Of two for one key, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    bytes: Vec<u8>,
    rows: Vec<Span>,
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

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The bytes of all keys and values.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// RocksDB takes sorted rows several times faster.
    pub fn sort(&mut self) {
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

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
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
