//! Typed state of the current key, stored as JSON. [`Setup`](crate::Setup) declares it.

mod key;
mod map;
mod value;

pub use key::MapKey;
pub use map::{Entries, List, Map};
pub use value::{Aggregate, Aggregating, Reducing, Value};

/// Any kind of declared state.
pub trait State {
    #[doc(hidden)]
    fn id(&self) -> u32;
}

/// Part of a map's scan, and whether the range goes on.
pub(crate) type Page = (Vec<(Vec<u8>, Vec<u8>)>, bool);

/// A request for the entries with `lower` <= key < `upper`.
pub(crate) struct Scan {
    pub lower: Option<Vec<u8>>,
    pub upper: Option<Vec<u8>>,
    pub descending: bool,
    pub limit: u32,
}

#[track_caller]
fn decode<T: serde::de::DeserializeOwned>(stored: Option<Vec<u8>>) -> crate::Result<Option<T>> {
    match stored {
        Some(json) => crate::error::parse(&json, "stored state").map(Some),
        None => Ok(None),
    }
}
