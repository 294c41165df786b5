//! A running checksum of all that was read of a file. Positions store it, so it must never change.
//!
//! It guards against accidents, not attacks, and a cryptographic hash would cost as much as decoding.

#[derive(Clone, Copy, Default)]
pub struct Fingerprint {
    sum: u64,
    /// The bytes after the last whole word, and how many they are.
    tail: [u8; 8],
    held: usize,
}

impl Fingerprint {
    pub fn add(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min((8 - self.held) % 8));
        self.hold(head);
        let (words, tail) = rest.as_chunks();
        self.sum = words.iter().fold(self.sum, mix);
        self.hold(tail);
    }

    fn hold(&mut self, bytes: &[u8]) {
        self.tail[self.held..][..bytes.len()].copy_from_slice(bytes);
        self.held += bytes.len();
        if self.held == 8 {
            *self = Self { sum: self.value(), ..Self::default() };
        }
    }

    pub fn value(&self) -> u64 {
        mix(self.sum, &self.tail)
    }
}

/// One to one in each argument, so that a change to any single word changes the sum.
fn mix(sum: u64, word: &[u8; 8]) -> u64 {
    (sum ^ u64::from_le_bytes(*word)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}
