//! JSON objects written in place.

use serde::ser::{Serialize, SerializeMap, Serializer};

/// A JSON object to emit or store: `row! { "id": ctx.key(), "at": record.at() }`.
///
/// Unlike `serde_json::json!`, it keeps the fields in order and allocates nothing.
#[macro_export]
macro_rules! row {
    (@fields) => { () };
    (@fields $name:literal: $value:expr, $($rest:tt)*) => {
        ($name, &$value, $crate::row!(@fields $($rest)*))
    };
    ($($name:literal: $value:expr),* $(,)?) => {
        $crate::__private::Object($crate::row!(@fields $($name: $value,)*))
    };
}

/// Serialises a nested list of `(name, value, rest)` as one object.
pub struct Object<F>(pub F);

pub trait Fields {
    fn write<M: SerializeMap>(&self, object: &mut M) -> Result<(), M::Error>;
}

impl Fields for () {
    fn write<M: SerializeMap>(&self, _: &mut M) -> Result<(), M::Error> {
        Ok(())
    }
}

impl<V: Serialize, Rest: Fields> Fields for (&str, V, Rest) {
    fn write<M: SerializeMap>(&self, object: &mut M) -> Result<(), M::Error> {
        object.serialize_entry(self.0, &self.1)?;
        self.2.write(object)
    }
}

impl<F: Fields> Serialize for Object<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        self.0.write(&mut object)?;
        object.end()
    }
}
