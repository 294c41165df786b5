//! Write Mortise plugins in Rust: implement [`Rule`] or [`Merge`], and name the type in [`export!`].
//!
//! ```
//! use mortise_sdk::prelude::*;
//!
//! struct Counter {
//!     count: Value<u64>,
//!     main: Output,
//! }
//!
//! impl Rule for Counter {
//!     type Config = NoConfig;
//!
//!     fn open(_: NoConfig, setup: &Setup) -> Result<Self> {
//!         Ok(Self { count: setup.value("count"), main: setup.output("main") })
//!     }
//!
//!     fn process_element(&self, ctx: &Context, _: &Record) -> Result {
//!         let count = self.count.get(ctx)?.unwrap_or(0) + 1;
//!         self.count.set(ctx, &count)?;
//!         ctx.emit(self.main, &row! { "key": ctx.key(), "count": count })
//!     }
//! }
//!
//! mortise_sdk::export!(rule = Counter);
//! ```
//!
//! Built for Wasm, the SDK calls the host. Built natively, it calls the harness in `testing`.

mod call;
mod error;
mod field;
mod join;
mod members;
mod message;
pub mod metrics;
mod plugin;
mod record;
mod row;
mod setup;
pub mod state;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod time;
#[cfg(target_arch = "wasm32")]
mod wasm;

#[cfg(not(target_arch = "wasm32"))]
use testing::host::Host;
#[cfg(target_arch = "wasm32")]
use wasm::host::Host;

pub use call::{Call, Context, Level};
pub use error::{Error, Result};
pub use field::Field;
pub use join::{Match, Row};
pub use message::{Header, Message};
pub use plugin::{Merge, NoConfig, Rule};
pub use record::{Operation, Record};
pub use serde_json;
pub use setup::{Input, Lookup, Output, Setup};
pub use time::{Clock, Duration, Timer, Timestamp};

/// The names that most plugins use.
pub mod prelude {
    pub use crate::state::{Aggregate, Aggregating, List, Map, Reducing, Value};
    pub use crate::{
        Clock, Context, Duration, Error, Input, Level, Lookup, Match, Merge, Message, NoConfig, Output, Record, Result,
        Rule, Setup, Timer, Timestamp, fail, row,
    };
}

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::plugin::{Exports, open_merge, open_rule};
    pub use crate::row::Object;
}
