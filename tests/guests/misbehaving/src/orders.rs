//! What a record, or the config, tells the guest to do.

use mortise_sdk::{Result, Timestamp, serde_json};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Echo,
    Loop,
    Panic,
    Error,
    ExhaustMemory,
    FloodOutput,
    HugeOutput,
    FloodLog,
    GlobalCounter,
    BadHandle,
    Spin,
    FloodState,
    FloodTimers,
    RearmForever,
    WriteThenFail,
    TimerFails,
    Remember,
    ManyTimers,
    MapFill,
    MapClear,
    MapCount,
}

#[derive(Default, Deserialize)]
pub struct Orders {
    r#do: Option<Action>,
    pub at: Option<Timestamp>,
    pub bytes: Option<usize>,
    pub count: Option<u64>,
    pub iterations: Option<u64>,
}

impl Orders {
    pub fn read(record: Option<&[u8]>, defaults: &Self) -> Result<Self> {
        let own = match record {
            Some(json) if json.trim_ascii_start().starts_with(b"{") => serde_json::from_slice(json)?,
            _ => Self::default(),
        };
        Ok(Self {
            r#do: own.r#do.or(defaults.r#do),
            at: own.at.or(defaults.at),
            bytes: own.bytes.or(defaults.bytes),
            count: own.count.or(defaults.count),
            iterations: own.iterations.or(defaults.iterations),
        })
    }

    pub fn action(&self) -> Action {
        self.r#do.unwrap_or(Action::Echo)
    }
}
