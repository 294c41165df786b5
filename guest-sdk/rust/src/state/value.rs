//! State that is one value per key.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{State, decode};
use crate::{Context, Result};

/// One `T` per key.
pub struct Value<T> {
    id: u32,
    content: PhantomData<fn() -> T>,
}

impl<T> Value<T> {
    pub(crate) fn new(id: u32) -> Self {
        Self { id, content: PhantomData }
    }

    /// Reads the value.
    #[track_caller]
    pub fn get(&self, ctx: &Context) -> Result<Option<T>>
    where
        T: DeserializeOwned,
    {
        decode(ctx.host().get(self.id))
    }

    /// Writes the value.
    #[track_caller]
    pub fn set(&self, ctx: &Context, value: &T) -> Result
    where
        T: Serialize,
    {
        ctx.with_json(value, |json| ctx.host().put(self.id, json))
    }

    /// Reads the value and removes it.
    #[track_caller]
    pub fn take(&self, ctx: &Context) -> Result<Option<T>>
    where
        T: DeserializeOwned,
    {
        Ok(self.get(ctx)?.inspect(|_| self.clear(ctx)))
    }

    /// Reads the stored bytes, for an encoding other than JSON.
    pub fn get_bytes(&self, ctx: &Context) -> Option<Vec<u8>> {
        ctx.host().get(self.id)
    }

    /// Stores these bytes as they are.
    pub fn set_bytes(&self, ctx: &Context, value: &[u8]) {
        ctx.host().put(self.id, value);
    }

    /// Removes the value.
    pub fn clear(&self, ctx: &Context) {
        ctx.host().clear(self.id);
    }
}

impl<T> State for Value<T> {
    fn id(&self) -> u32 {
        self.id
    }
}

/// One `T` per key, with which each added `T` is combined.
pub struct Reducing<T> {
    value: Value<T>,
    reduce: fn(T, T) -> T,
}

impl<T> Reducing<T> {
    pub(crate) fn new(value: Value<T>, reduce: fn(T, T) -> T) -> Self {
        Self { value, reduce }
    }
}

impl<T: Serialize + DeserializeOwned> Reducing<T> {
    /// Combines what is stored with `item`, and returns the result.
    #[track_caller]
    pub fn add(&self, ctx: &Context, item: T) -> Result<T> {
        let reduced = match self.value.get(ctx)? {
            Some(stored) => (self.reduce)(stored, item),
            None => item,
        };
        self.value.set(ctx, &reduced)?;
        Ok(reduced)
    }

    /// The result so far, if anything was added.
    #[track_caller]
    pub fn get(&self, ctx: &Context) -> Result<Option<T>> {
        self.value.get(ctx)
    }

    /// Forgets all that was added.
    pub fn clear(&self, ctx: &Context) {
        self.value.clear(ctx);
    }
}

impl<T> State for Reducing<T> {
    fn id(&self) -> u32 {
        self.value.id
    }
}

/// An accumulator for [`Aggregating`] state. It starts as its `Default`.
pub trait Aggregate: Default + Serialize + DeserializeOwned {
    /// What is added.
    type Item;
    /// What is read.
    type Output;

    /// Takes one item into account.
    fn add(&mut self, item: Self::Item);

    /// The result so far.
    fn result(self) -> Self::Output;
}

/// One accumulator per key, whose items and result may be of other types than itself.
pub struct Aggregating<A>(Value<A>);

impl<A: Aggregate> Aggregating<A> {
    pub(crate) fn new(value: Value<A>) -> Self {
        Self(value)
    }

    /// Adds one item.
    #[track_caller]
    pub fn add(&self, ctx: &Context, item: A::Item) -> Result {
        let mut accumulator = self.0.get(ctx)?.unwrap_or_default();
        accumulator.add(item);
        self.0.set(ctx, &accumulator)
    }

    /// The result so far, if anything was added.
    #[track_caller]
    pub fn get(&self, ctx: &Context) -> Result<Option<A::Output>> {
        Ok(self.0.get(ctx)?.map(A::result))
    }

    /// Forgets all that was added.
    pub fn clear(&self, ctx: &Context) {
        self.0.clear(ctx);
    }
}

impl<A> State for Aggregating<A> {
    fn id(&self) -> u32 {
        self.0.id
    }
}
