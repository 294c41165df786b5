//! The primitives that stored layouts are made of.

use super::Timestamp;

/// Stored bytes did not have the layout that their format version promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("stored data is damaged; restore the job from its changelog or a savepoint")]
pub struct Damaged;

/// Seven bits a byte, lowest first; the top bit says that more follow.
#[inline]
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The size of what [`put_bytes`] appends.
#[inline]
pub fn bytes_size(bytes: &[u8]) -> usize {
    (bytes.len() | 1).ilog2() as usize / 7 + 1 + bytes.len()
}

/// As [`put_bytes`], over the start of `room`, which is left with the rest.
#[inline]
pub fn fill_bytes(room: &mut &mut [u8], bytes: &[u8]) {
    let (own, rest) = std::mem::take(room).split_at_mut(bytes_size(bytes));
    let (length, content) = own.split_at_mut(own.len() - bytes.len());
    for (index, byte) in length.iter_mut().enumerate() {
        let left = bytes.len() >> (7 * index);
        *byte = left as u8 & 0x7f | u8::from(left >= 0x80) << 7;
    }
    content.copy_from_slice(bytes);
    *room = rest;
}

#[inline]
pub fn put_optional(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_number(out, bytes.map_or(0, |bytes| bytes.len() as u64 + 1));
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// Big-endian with the sign bit flipped, so that byte order is time order.
#[inline]
pub fn time_bytes(at: Timestamp) -> [u8; 8] {
    (at.0 ^ i64::MIN).to_be_bytes()
}

#[inline]
pub fn put_time(out: &mut Vec<u8>, at: Timestamp) {
    out.extend_from_slice(&time_bytes(at));
}

/// Takes values off the front of a slice.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, Damaged> {
        self.0.split_off_first().copied().ok_or(Damaged)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Damaged> {
        self.0.split_off(..length).ok_or(Damaged)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Damaged> {
        self.take(N)?.try_into().map_err(|_| Damaged)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64, Damaged> {
        match self.0 {
            [small @ ..0x80, rest @ ..] => {
                self.0 = rest;
                Ok(u64::from(*small))
            }
            [low, high @ ..0x80, rest @ ..] => {
                self.0 = rest;
                Ok(u64::from(low & 0x7f) | u64::from(*high) << 7)
            }
            _ => self.long_number(),
        }
    }

    fn long_number(&mut self) -> Result<u64, Damaged> {
        let (mut number, mut shift) = (0, 0);
        while shift < u64::BITS {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
            shift += 7;
        }
        Err(Damaged)
    }

    /// A number that must fit a narrower type.
    #[inline]
    pub fn small<T: TryFrom<u64>>(&mut self) -> Result<T, Damaged> {
        self.number()?.try_into().map_err(|_| Damaged)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Damaged> {
        let length = self.small()?;
        self.take(length)
    }

    #[inline(always)]
    pub fn optional(&mut self) -> Result<Option<&'a [u8]>, Damaged> {
        self.small::<usize>()?.checked_sub(1).map(|length| self.take(length)).transpose()
    }

    #[inline]
    pub fn time(&mut self) -> Result<Timestamp, Damaged> {
        Ok(Timestamp(i64::from_be_bytes(self.array()?) ^ i64::MIN))
    }
}

/// Bytes as a test writes them: in hex, with spaces between fields.
#[cfg(test)]
pub fn unhex(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_is_time_order() {
        let times = [i64::MIN, -256, -1, 0, 1, 255, 256, i64::MAX].map(Timestamp);
        assert!(times.map(time_bytes).is_sorted());
        for at in times {
            assert_eq!(Cursor(&time_bytes(at)).time(), Ok(at));
        }
    }

    #[test]
    fn filling_writes_what_appending_does() {
        for length in [0, 1, 127, 128, 16_383, 16_384] {
            let (bytes, mut appended) = (vec![7; length], Vec::new());
            put_bytes(&mut appended, &bytes);
            let mut filled = vec![0; bytes_size(&bytes)];
            fill_bytes(&mut &mut filled[..], &bytes);
            assert_eq!(filled, appended);
        }
    }

    #[test]
    fn numbers_are_pinned() {
        let mut out = Vec::new();
        [0, 127, 300].into_iter().for_each(|number| put_number(&mut out, number));
        assert_eq!(out, [0, 127, 0xac, 2]);
        assert_eq!(Cursor(&out[2..]).number(), Ok(300));
        assert_eq!(Cursor(&out[2..3]).number(), Err(Damaged));
    }
}
