//! The host's functions, in memory. Where the real host would trap, these panic.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::element::{Element, Fetched};
use super::metrics::{Kind, Metrics};
use super::store::{Entries, KeyStore, Now, Stored};
use crate::state::{Page, Scan};
use crate::{Clock, Duration, Error, Header, Level, Message, Operation, Result, Timer, Timestamp};

/// One call: what it is given, and what it has done. It is dropped if the call fails.
#[derive(Default)]
pub(crate) struct Frame {
    pub key: String,
    pub clocks: Now,
    /// The time by which state expires, which may differ from the watermark.
    pub now: Now,
    pub element: Option<Element>,
    pub fetched: Fetched,
    pub join: JoinFacts,
    pub store: KeyStore,
    pub is_migration: bool,
    /// The event time of the rows emitted next, if the call has chosen one.
    pub row_time: Option<Timestamp>,
    /// Each row's output and event time, and the row.
    pub emitted: Vec<(String, Timestamp, Message)>,
    /// Each observation's metric and value.
    pub observed: Vec<(u32, f64)>,
}

#[derive(Clone, Default)]
pub(crate) struct JoinFacts {
    pub window: Option<Range<Timestamp>>,
    pub is_correction: bool,
    pub version: Option<u64>,
}

pub(crate) struct Declared {
    pub name: String,
    is_map: bool,
    ttl: Option<(Clock, Duration)>,
}

#[derive(Default)]
pub(crate) struct Host {
    join_kind: Option<String>,
    lookups: Vec<String>,
    frame: RefCell<Frame>,
    pub states: RefCell<Vec<Declared>>,
    pub outputs: RefCell<Vec<String>>,
    /// The current state version, and the oldest that can be migrated.
    pub versions: RefCell<(u32, u32)>,
    pub revisits: Cell<bool>,
    pub metrics: RefCell<Metrics>,
    pub logged: RefCell<Vec<(Level, String)>>,
}

pub(super) fn check_name(name: &str) {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    assert!(
        (1..=64).contains(&name.len()) && name.bytes().all(is_allowed),
        "{name:?} is not a name: use 1 to 64 ASCII letters, digits, `-` or `_`"
    );
}

pub(super) fn handle(index: usize) -> u32 {
    index.try_into().expect("too many declarations")
}

impl Host {
    pub fn new(join_kind: Option<String>, lookups: Vec<String>) -> Self {
        Self { join_kind, lookups, ..Self::default() }
    }

    /// Runs one call, and gives back its frame unless it failed or panicked.
    pub fn transact<T>(&self, frame: Frame, hook: impl FnOnce() -> Result<T>) -> Result<(T, Frame)> {
        self.frame.replace(frame);
        let outcome = catch_unwind(AssertUnwindSafe(hook)).unwrap_or_else(|panic| {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            let message = formatted.or(panic.downcast_ref::<&str>().copied());
            Err(Error::in_job(format!("panicked: {}", message.unwrap_or("no message"))))
        });
        Ok((outcome?, self.frame.take()))
    }

    pub fn join_kind(&self) -> Option<String> {
        self.join_kind.clone()
    }

    pub fn declare_value(&self, name: &str) -> u32 {
        self.declare(name, false)
    }

    pub fn declare_map(&self, name: &str) -> u32 {
        self.declare(name, true)
    }

    fn declare(&self, name: &str, is_map: bool) -> u32 {
        check_name(name);
        let mut states = self.states.borrow_mut();
        if let Some(known) = states.iter().position(|state| state.name == name) {
            assert!(states[known].is_map == is_map, "`{name}` is declared as a value and as a map");
            return handle(known);
        }
        states.push(Declared { name: name.to_owned(), is_map, ttl: None });
        handle(states.len() - 1)
    }

    pub fn declare_ttl(&self, id: u32, clock: Clock, millis: u64) {
        let ttl = Duration::from_millis(millis.try_into().unwrap_or(i64::MAX));
        self.states.borrow_mut()[id as usize].ttl = Some((clock, ttl));
    }

    pub fn declare_state_version(&self, current: u32, oldest: u32) {
        assert!(oldest <= current, "OLDEST_STATE_VERSION is above STATE_VERSION");
        self.versions.replace((current, oldest));
    }

    pub fn declare_revisit(&self) {
        self.revisits.set(true);
    }

    pub fn declare_counter(&self, name: &str) -> u32 {
        self.metrics.borrow_mut().declare(name, Kind::Counter)
    }

    pub fn declare_gauge(&self, name: &str) -> u32 {
        self.metrics.borrow_mut().declare(name, Kind::Gauge)
    }

    pub fn declare_histogram(&self, name: &str, bounds: &[f64]) -> u32 {
        self.metrics.borrow_mut().declare(name, Kind::Histogram(bounds.to_vec()))
    }

    pub fn declare_output(&self, name: &str) -> u32 {
        check_name(name);
        assert!(name != "dead-letter", "return an error to send a record to `dead-letter`");
        let mut outputs = self.outputs.borrow_mut();
        handle(outputs.iter().position(|known| known == name).unwrap_or_else(|| {
            outputs.push(name.to_owned());
            outputs.len() - 1
        }))
    }

    pub fn find_lookup(&self, name: &str) -> Option<u32> {
        self.lookups.iter().position(|known| known == name).map(handle)
    }

    pub fn key(&self) -> Vec<u8> {
        self.frame.borrow().key.clone().into()
    }

    pub fn watermark(&self) -> Timestamp {
        self.frame.borrow().clocks.event
    }

    pub fn processing_time(&self) -> Timestamp {
        self.frame.borrow().clocks.processing
    }

    pub fn lookup(&self, id: u32) -> Result<Option<Vec<u8>>, String> {
        let name = &self.lookups[id as usize];
        self.frame.borrow().fetched.get(name).cloned().transpose()
    }

    fn element(&self) -> Ref<'_, Element> {
        Ref::map(self.frame.borrow(), |frame| frame.element.as_ref().expect("this call has no record"))
    }

    pub fn headers(&self) -> Vec<Header> {
        self.element().message.headers.clone()
    }

    pub fn message_key(&self) -> Option<Vec<u8>> {
        self.element().message.key.clone()
    }

    pub fn partition(&self) -> u32 {
        self.element().position.0
    }

    pub fn offset(&self) -> u64 {
        self.element().position.1
    }

    pub fn before(&self) -> Option<Vec<u8>> {
        self.element().before.clone()
    }

    pub fn change_operation(&self) -> Option<Operation> {
        self.element().operation
    }

    pub fn row_id(&self) -> Option<Vec<u8>> {
        self.element().row_id.clone()
    }

    fn entries(&self, id: u32) -> RefMut<'_, Entries> {
        let name = self.states.borrow()[id as usize].name.clone();
        RefMut::map(self.frame.borrow_mut(), |frame| frame.store.state.entry(name).or_default())
    }

    pub fn get(&self, id: u32) -> Option<Vec<u8>> {
        self.map_get(id, &[])
    }

    pub fn put(&self, id: u32, value: &[u8]) {
        self.map_put(id, &[], value);
    }

    pub fn clear(&self, id: u32) {
        self.entries(id).clear();
    }

    pub fn map_get(&self, id: u32, key: &[u8]) -> Option<Vec<u8>> {
        let now = self.frame.borrow().now;
        let stored = self.entries(id).get(key).cloned();
        stored.filter(|stored| stored.is_live(now)).map(|stored| stored.bytes)
    }

    pub fn map_put(&self, id: u32, key: &[u8], value: &[u8]) {
        let now = self.frame.borrow().now;
        let ttl = self.states.borrow()[id as usize].ttl;
        let expiry = ttl.map(|(clock, ttl)| (clock, now.on(clock) + ttl));
        self.entries(id).insert(key.to_vec(), Stored { bytes: value.to_vec(), expiry });
    }

    pub fn map_remove(&self, id: u32, key: &[u8]) {
        self.entries(id).remove(key);
    }

    pub fn map_append(&self, id: u32, value: &[u8]) {
        let next = self
            .entries(id)
            .keys()
            .next_back()
            .map_or(0, |last| u64::from_be_bytes(last[..].try_into().expect("this map is not a list")) + 1);
        self.map_put(id, &next.to_be_bytes(), value);
    }

    pub fn map_scan(&self, id: u32, scan: &Scan) -> Page {
        let now = self.frame.borrow().now;
        let entries = self.entries(id);
        let mut found = entries
            .range(scan.lower.clone().unwrap_or_default()..)
            .filter(|(key, _)| scan.upper.as_ref().is_none_or(|upper| *key < upper))
            .filter(|(_, stored)| stored.is_live(now))
            .map(|(key, stored)| (key.clone(), stored.bytes.clone()));
        let mut next = || {
            if scan.descending { found.next_back() } else { found.next() }
        };
        let page = (0..scan.limit).map_while(|_| next()).collect();
        (page, next().is_some())
    }

    pub fn set_at(&self, clock: Clock, at: Timestamp) {
        self.frame.borrow_mut().store.timers.insert(Timer { clock, at, name: None });
    }

    pub fn cancel_at(&self, clock: Clock, at: Timestamp) {
        self.frame.borrow_mut().store.timers.remove(&Timer { clock, at, name: None });
    }

    pub fn set_named(&self, name: &str, clock: Clock, at: Timestamp) {
        self.cancel_named(name);
        let name = Some(name.to_owned());
        self.frame.borrow_mut().store.timers.insert(Timer { clock, at, name });
    }

    pub fn cancel_named(&self, name: &str) {
        self.frame.borrow_mut().store.timers.retain(|timer| timer.name.as_deref() != Some(name));
    }

    pub fn emit(&self, id: u32, value: &[u8]) {
        self.publish(id, Message { value: Some(value.to_vec()), ..Message::default() });
    }

    pub fn emit_message(&self, id: u32, message: &Message) {
        for (name, _) in &message.headers {
            assert!(!name.starts_with("mortise-"), "the header name `{name}` is reserved");
        }
        self.publish(id, message.clone());
    }

    pub fn forward(&self, id: u32) {
        let message = self.element().message.clone();
        self.publish(id, message);
    }

    pub fn set_row_time(&self, at: Timestamp) {
        let mut frame = self.frame.borrow_mut();
        assert!(!frame.is_migration, "`migrate` cannot set a row time");
        frame.row_time = Some(at);
    }

    fn publish(&self, id: u32, message: Message) {
        let output = self.outputs.borrow().get(id as usize).cloned().expect("an unknown output");
        let mut frame = self.frame.borrow_mut();
        assert!(!frame.is_migration, "`migrate` cannot emit");
        let at = frame.row_time.unwrap_or(frame.now.event);
        frame.emitted.push((output, at, message));
    }

    pub fn window_bounds(&self) -> Option<Range<Timestamp>> {
        self.frame.borrow().join.window.clone()
    }

    pub fn is_correction(&self) -> bool {
        self.frame.borrow().join.is_correction
    }

    pub fn row_version(&self) -> Option<u64> {
        self.frame.borrow().join.version
    }

    pub fn observe(&self, id: u32, value: f64) {
        self.metrics.borrow().check(id, value);
        self.frame.borrow_mut().observed.push((id, value));
    }

    pub fn log(&self, level: Level, message: &str) {
        self.logged.borrow_mut().push((level, message.to_owned()));
    }
}
