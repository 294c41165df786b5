//! What a job and its plugin have to say.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Trace,
    Debug,
    Info,
    Warn,
    Error,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct LogLine {
    pub at: Timestamp,
    pub level: Level,
    pub message: String,
    /// The version of the plugin that wrote the line. The host's own lines have none.
    pub version: Option<String>,
    pub key: Option<String>,
}

/// Where one job's lines go.
#[derive(Clone)]
pub struct Log(Arc<dyn Fn(LogLine) + Send + Sync>);

impl Log {
    pub fn to(sink: impl Fn(LogLine) + Send + Sync + 'static) -> Self {
        Self(Arc::new(sink))
    }

    pub fn write(&self, line: LogLine) {
        (self.0)(line);
    }

    pub fn info(&self, message: impl Into<String>) {
        self.say(Level::Info, message.into());
    }

    pub fn warn(&self, message: impl Into<String>) {
        self.say(Level::Warn, message.into());
    }

    pub fn error(&self, message: impl Into<String>) {
        self.say(Level::Error, message.into());
    }

    fn say(&self, level: Level, message: String) {
        self.write(LogLine { at: Timestamp::now(), level, message, version: None, key: None });
    }
}

/// Discards every line.
impl Default for Log {
    fn default() -> Self {
        Self::to(drop)
    }
}
