//! An output row in full.

/// A Kafka header: a name, which may repeat, and a value, which may be null.
pub type Header = (String, Option<Vec<u8>>);

/// A row with a key or headers of its own, or a tombstone. The default is a tombstone for the
/// current key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// The row's key, or none for the default.
    pub key: Option<Vec<u8>>,
    /// The row's content, or none for a tombstone.
    pub value: Option<Vec<u8>>,
    /// Names that start with `mortise-` are reserved.
    pub headers: Vec<Header>,
}
