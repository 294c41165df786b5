//! Messages of a topic that is not compacted, which may be too large for one record.
//!
//! A fragment's key is a byte that starts no other key, the message's random id, the fragment's number, how many
//! there are, and the message's key.

use std::collections::BTreeMap;

use anyhow::Result;

use super::rows::{RECORD_BYTES, record};
use super::writer::{UNTRACKED, Writer};
use crate::model::wire::{Cursor, Damaged};

const FRAGMENT: u8 = 0xff;

pub type KeyedMessage = (Vec<u8>, Vec<u8>);

pub fn send(writer: &Writer, (topic, partition): (&str, u16), key: &[u8], message: &[u8]) -> Result<()> {
    split(key, message, |key, value| writer.send(record(topic, partition, key, Some(value), UNTRACKED)))
}

fn split(key: &[u8], message: &[u8], mut send: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let fragments = message.chunks(RECORD_BYTES - key.len());
    let (id, count) = (fastrand::u64(..).to_be_bytes(), fragments.len() as u16);
    if count <= 1 {
        return send(key, message);
    }
    (0_u16..).zip(fragments).try_for_each(|(number, fragment)| {
        send(&[&[FRAGMENT], &id[..], &number.to_be_bytes(), &count.to_be_bytes(), key].concat(), fragment)
    })
}

/// Puts messages together, where those of several writers may interleave.
#[derive(Default)]
pub struct Fragments(BTreeMap<[u8; 8], (u16, Vec<u8>)>);

impl Fragments {
    /// Gives the message that this record completes. One whose first fragments were missed is dropped.
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<Option<KeyedMessage>, Damaged> {
        let Some(mut rest) = key.strip_prefix(&[FRAGMENT]).map(Cursor) else {
            return Ok(Some((key.into(), value.into())));
        };
        let (id, number, count) = (rest.array()?, u16::from_be_bytes(rest.array()?), u16::from_be_bytes(rest.array()?));
        let (expected, mut message) = self.0.remove(&id).unwrap_or_default();
        if number != expected {
            return Ok(None);
        }
        message.extend_from_slice(value);
        if number.saturating_add(1) >= count {
            return Ok(Some((rest.0.into(), message)));
        }
        self.0.insert(id, (number + 1, message));
        Ok(None)
    }

    /// How many messages have begun and not ended.
    pub fn open(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_fragments_make_whole_messages() {
        let messages = [(b"a", vec![1; RECORD_BYTES]), (b"b", vec![2; RECORD_BYTES]), (b"c", vec![3])];
        let [a, b, c] = messages.each_ref().map(|(key, message)| {
            let mut records = Vec::new();
            let keep = |key: &[u8], value: &[u8]| {
                records.push((key.to_vec(), value.to_vec()));
                Ok(())
            };
            split(*key, message, keep).map(|()| records).unwrap()
        });
        assert_eq!((a[1].0[0], &a[1].0[9..]), (0xff, &[0, 1, 0, 2, b'a'][..]));
        let mut fragments = Fragments::default();
        let whole = [&a[1], &a[0], &b[0], &c[0], &b[1], &a[1]].map(|(key, value)| fragments.add(key, value).unwrap());
        let expected = messages.map(|(key, message)| (key.to_vec(), message));
        assert!(whole.into_iter().flatten().eq(expected.into_iter().rev()) && fragments.open() == 0);
    }
}
