//! What a job and its plugin have to say.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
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
    /// The other node of the job's cluster that wrote the line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// Where one job's lines go.
#[derive(Clone)]
pub struct Log {
    sink: Arc<dyn Fn(LogLine) + Send + Sync>,
    tap: Arc<Mutex<Option<Sender<LogLine>>>>,
}

impl Log {
    pub fn to(sink: impl Fn(LogLine) + Send + Sync + 'static) -> Self {
        Self { sink: Arc::new(sink), tap: Arc::default() }
    }

    /// Copies of this process's lines, in place of any earlier tap. Those past `max` unread ones are dropped.
    pub fn tap(&self, max: usize) -> Receiver<LogLine> {
        let (sender, copies) = crossbeam_channel::bounded(max);
        *self.tap.lock() = Some(sender);
        copies
    }

    pub fn write(&self, line: LogLine) {
        self.tap.lock().as_ref().filter(|_| line.node.is_none()).inspect(|tap| drop(tap.try_send(line.clone())));
        (self.sink)(line);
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
        self.write(LogLine { at: Timestamp::now(), level, message, version: None, key: None, node: None });
    }
}

/// Discards every line.
impl Default for Log {
    fn default() -> Self {
        Self::to(drop)
    }
}
