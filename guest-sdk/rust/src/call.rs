//! What a hook may learn and do during one call.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::parse;
use crate::{Clock, Host, Lookup, Message, Output, Result, Timestamp, fail};

/// How much a log line matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names are the usual ones")]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

/// What outlives a call, apart from the plugin itself.
pub(crate) struct Instance {
    pub host: Host,
    pub inputs: Vec<String>,
    /// Every row and state value is serialised here, so that none needs an allocation.
    json: RefCell<Vec<u8>>,
}

impl Instance {
    pub fn new(host: Host, inputs: Vec<String>) -> Self {
        Self { host, inputs, json: RefCell::default() }
    }

    pub fn call(&self) -> Call<'_> {
        Call { instance: self, key: OnceCell::new() }
    }
}

/// What rules and merges share. [`Context`] and [`Match`](crate::Match) both have these methods.
pub struct Call<'a> {
    pub(crate) instance: &'a Instance,
    key: OnceCell<Vec<u8>>,
}

impl Call<'_> {
    /// The current key as text. Bytes that are not UTF-8 become U+FFFD.
    pub fn key(&self) -> Cow<'_, str> {
        let key = self.key_bytes();
        str::from_utf8(key).map_or_else(|_| String::from_utf8_lossy(key), Cow::Borrowed)
    }

    /// The current key: a field's text, a JSON array for several fields, or the Kafka key.
    pub fn key_bytes(&self) -> &[u8] {
        self.key.get_or_init(|| self.host().key())
    }

    /// The watermark. A record at or below it is late.
    pub fn watermark(&self) -> Timestamp {
        self.host().watermark()
    }

    /// The clock that processing-time timers follow.
    pub fn processing_time(&self) -> Timestamp {
        self.host().processing_time()
    }

    /// What a lookup found for this call's record. An error if the fetch failed.
    #[track_caller]
    pub fn lookup<T: DeserializeOwned>(&self, lookup: Lookup) -> Result<Option<T>> {
        match self.host().lookup(lookup.0) {
            Ok(Some(json)) => parse(&json, "the lookup's result"),
            Ok(None) => Ok(None),
            Err(cause) => fail!("{cause}"),
        }
    }

    /// Emits `row` as JSON.
    #[track_caller]
    pub fn emit(&self, output: Output, row: &impl Serialize) -> Result {
        self.with_json(row, |json| self.emit_bytes(output, json))
    }

    /// Emits these bytes as they are.
    pub fn emit_bytes(&self, output: Output, row: &[u8]) {
        self.host().emit(output.0, row);
    }

    /// Emits a row with a key or headers of its own, or a tombstone.
    pub fn emit_message(&self, output: Output, message: &Message) {
        self.host().emit_message(output.0, message);
    }

    /// Writes a line to the plugin's log. It stays there even if the call fails.
    pub fn log(&self, level: Level, message: impl AsRef<str>) {
        self.host().log(level, message.as_ref());
    }

    pub(crate) fn host(&self) -> &Host {
        &self.instance.host
    }

    #[track_caller]
    pub(crate) fn with_json(&self, value: &impl Serialize, then: impl FnOnce(&[u8])) -> Result {
        let mut json = self.instance.json.borrow_mut();
        json.clear();
        serde_json::to_writer(&mut *json, value)?;
        then(&json);
        Ok(())
    }
}

/// A rule's view of the current key: its timers, the way to its state, and all of [`Call`].
pub struct Context<'a>(pub(crate) Call<'a>);

impl Context<'_> {
    /// Sets the unnamed timer of this clock and time, unless it is set. One that is already due
    /// fires after this call.
    pub fn set_timer(&self, clock: Clock, at: Timestamp) {
        self.host().set_at(clock, at);
    }

    /// Cancels the unnamed timer of this clock and time, if it is set.
    pub fn cancel_timer(&self, clock: Clock, at: Timestamp) {
        self.host().cancel_at(clock, at);
    }

    /// Sets the timer of this name, moving it if it is set.
    pub fn set_named_timer(&self, name: &str, clock: Clock, at: Timestamp) {
        self.host().set_named(name, clock, at);
    }

    /// Cancels the timer of this name, if it is set.
    pub fn cancel_named_timer(&self, name: &str) {
        self.host().cancel_named(name);
    }

    /// Gives the rows that this call emits from here on the event time `at`, which a later stage
    /// sees. Without it they have the record's or the timer's time; a late record's rows have the
    /// watermark.
    pub fn set_row_time(&self, at: Timestamp) {
        self.host().set_row_time(at);
    }
}

impl<'a> Deref for Context<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.0
    }
}
