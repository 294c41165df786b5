//! The two ways to write a run of fields, as `wit/plugin.wit` gives them.

const END: u8 = 0x1f;
const ABSENT: u8 = 0x1e;

pub trait Writer {
    const CARRIES_MAPS: bool;

    fn bytes(&mut self) -> &mut Vec<u8>;

    fn number(&mut self, number: i64);

    /// Gives none if this form cannot carry the string.
    fn string(&mut self, string: Option<&[u8]>) -> Option<()>;

    /// Writes a count of zero, and gives its place.
    fn hold_count(&mut self) -> usize {
        let place = self.bytes().len();
        self.number(0);
        place
    }

    fn set_count(&mut self, place: usize, count: u8);
}

pub struct Binary<'a>(pub &'a mut Vec<u8>);

impl Writer for Binary<'_> {
    const CARRIES_MAPS: bool = true;

    #[inline]
    fn bytes(&mut self) -> &mut Vec<u8> {
        self.0
    }

    #[inline]
    fn number(&mut self, number: i64) {
        self.0.extend_from_slice(&number.to_le_bytes());
    }

    #[inline]
    fn string(&mut self, string: Option<&[u8]>) -> Option<()> {
        self.number(string.map_or(-1, |string| string.len() as i64));
        self.0.extend_from_slice(string.unwrap_or_default());
        Some(())
    }

    #[inline]
    fn set_count(&mut self, place: usize, count: u8) {
        self.0[place] = count;
    }
}

pub struct Text<'a>(pub &'a mut Vec<u8>);

impl Writer for Text<'_> {
    const CARRIES_MAPS: bool = false;

    fn bytes(&mut self) -> &mut Vec<u8> {
        self.0
    }

    fn number(&mut self, number: i64) {
        self.0.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        self.0.push(END);
    }

    fn string(&mut self, string: Option<&[u8]>) -> Option<()> {
        if string
            .is_some_and(|string| memchr::memchr2(END, ABSENT, string).is_some() || str::from_utf8(string).is_err())
        {
            return None;
        }
        self.0.extend_from_slice(string.unwrap_or(&[ABSENT]));
        self.0.push(END);
        Some(())
    }

    fn set_count(&mut self, place: usize, count: u8) {
        self.0.splice(place..=place, itoa::Buffer::new().format(count).bytes());
    }
}

pub trait Reader<'a> {
    fn is_empty(&self) -> bool;

    fn number(&mut self) -> Option<i64>;

    fn float(&mut self) -> Option<f64>;

    fn string(&mut self) -> Option<&'a [u8]>;
}

pub struct BinaryReader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> for BinaryReader<'a> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    fn number(&mut self) -> Option<i64> {
        let (number, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(i64::from_le_bytes(*number))
    }

    #[inline]
    fn float(&mut self) -> Option<f64> {
        self.number().map(|bits| f64::from_bits(bits.cast_unsigned()))
    }

    #[inline]
    fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?.try_into().ok()?;
        self.0.split_off(..length)
    }
}

pub struct TextReader<'a>(pub &'a str);

impl<'a> TextReader<'a> {
    fn field(&mut self) -> Option<&'a str> {
        let (field, rest) = self.0.split_once(char::from(END))?;
        self.0 = rest;
        Some(field)
    }
}

impl<'a> Reader<'a> for TextReader<'a> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn number(&mut self) -> Option<i64> {
        self.field()?.parse().ok()
    }

    fn float(&mut self) -> Option<f64> {
        self.field()?.parse().ok()
    }

    fn string(&mut self) -> Option<&'a [u8]> {
        self.field().map(str::as_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_carries_only_what_splits_back_into_the_same_fields() {
        let mut out = Text(&mut Vec::new());
        for unfit in [&b"a\x1fb"[..], b"\x1e", b"\xff"] {
            assert_eq!(out.string(Some(unfit)), None);
        }
        let place = out.hold_count();
        [Some(&b""[..]), None].into_iter().for_each(|string| out.string(string).unwrap());
        out.set_count(place, 12);
        assert_eq!(out.0, b"12\x1f\x1f\x1e\x1f");
    }
}
