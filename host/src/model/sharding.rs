//! Which shard owns a key. Stored state depends on this never changing.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShardId(pub u16);

impl ShardId {
    /// Owns the rows that belong to the job as a whole.
    pub const CONTROL: Self = Self(u16::MAX);

    /// The same choice as Kafka's Java partitioner makes among `shards` partitions.
    #[inline]
    pub fn of(key: &[u8], shards: u16) -> Self {
        Self(((murmur2(key) & 0x7fff_ffff) % u32::from(shards)) as u16)
    }

    pub fn all(shards: u16) -> impl Iterator<Item = Self> + Clone {
        (0..shards).map(Self)
    }

    pub fn index(self) -> usize {
        usize::from(self.0)
    }
}

/// MurmurHash2 with Kafka's seed.
fn murmur2(bytes: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MIX: u32 = 0x5bd1_e995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(SEED ^ bytes.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        let word = tail.iter().rev().fold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_land_where_kafka_puts_them() {
        let shards = ["order-1", "order-3", "order-6"].map(|key| ShardId::of(key.as_bytes(), 6).0);
        assert_eq!(shards, [4, 3, 3]);
    }
}
