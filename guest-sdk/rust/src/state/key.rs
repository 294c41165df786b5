//! Map keys, as bytes that sort the way their values do. These encodings are stored: never
//! change one.

use std::borrow::Cow;

use crate::{Result, Timestamp};

/// A type that can key a [`Map`](super::Map). The order of the bytes is the order of the map.
pub trait MapKey: Sized {
    /// The stored form.
    fn encode(&self) -> Cow<'_, [u8]>;

    /// The reverse of [`encode`](Self::encode).
    fn decode(bytes: &[u8]) -> Result<Self>;
}

impl MapKey for Vec<u8> {
    fn encode(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(self)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(bytes.to_vec())
    }
}

impl MapKey for String {
    fn encode(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(self.as_bytes())
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(str::from_utf8(bytes)?.to_owned())
    }
}

impl MapKey for u64 {
    fn encode(&self) -> Cow<'_, [u8]> {
        Cow::Owned(self.to_be_bytes().to_vec())
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self::from_be_bytes(bytes.try_into()?))
    }
}

/// The top bit is flipped, so that negative numbers come first.
impl MapKey for i64 {
    fn encode(&self) -> Cow<'_, [u8]> {
        Cow::Owned((self ^ Self::MIN).to_be_bytes().to_vec())
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        Ok(Self::from_be_bytes(bytes.try_into()?) ^ Self::MIN)
    }
}

impl MapKey for Timestamp {
    fn encode(&self) -> Cow<'_, [u8]> {
        self.0.encode()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        i64::decode(bytes).map(Self)
    }
}
