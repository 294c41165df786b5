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
        self.rows.sort_unstable_by(|a, b| a.key(bytes).cmp(b.key(bytes)).then(a.start.cmp(&b.start)));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.rows.iter().map(|span| {
            let rest = &self.bytes[span.start + span.key_length as usize..];
            (span.key(&self.bytes), span.value_length.map(|length| &rest[..length as usize]))
        })
    }
}
