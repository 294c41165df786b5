//! The ways in which a guest is stopped in the middle of a call. It never runs again afterwards.

use wasmtime::{FrameInfo, Trap, WasmBacktrace};

use crate::model::{Limits, Millis};
use crate::shard::CallError;

const SHOWN_FRAMES: usize = 4;
const DEEPER: &str =
    r#"recurse less deeply or, in JavaScript, put "mortise": { "engine": "starlingmonkey" } in package.json"#;

/// Leaves an import, stopping the guest with a cause that is its own fault.
macro_rules! refuse {
    ($($cause:tt)*) => {
        return Err($crate::shard::CallError::Failed(format!($($cause)*)))
    };
}
pub(super) use refuse;

#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    /// It misused an import, or passed a limit that is the same on every try.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Crashed(String),
    #[error("the plugin ran for longer than {0} (`limits.call-time`)")]
    OutOfTime(Millis),
    #[error("the plugin needs more than {0} bytes of memory (`limits.guest-memory`)")]
    OutOfMemory(usize),
    /// The host failed within an import.
    #[error(transparent)]
    Host(anyhow::Error),
}

impl Stop {
    /// `last_words` is what the guest said about its own failure, if anything.
    pub fn of(error: wasmtime::Error, last_words: Option<String>, limits: &Limits) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(stop) => return stop,
            Err(error) => error,
        };
        let trap = error.downcast_ref::<Trap>().copied();
        if trap == Some(Trap::Interrupt) {
            return Self::OutOfTime(Millis(limits.call_time.as_millis() as i64));
        }
        let kind = error.root_cause().to_string();
        let kind = kind.strip_prefix("wasm trap: ").unwrap_or(&kind);
        Self::Crashed(match last_words {
            // This is how every language aborts, so the trap adds nothing to the message.
            Some(words) if trap == Some(Trap::UnreachableCodeReached) => format!("the plugin crashed: {words}"),
            Some(words) => format!("the plugin crashed ({kind}): {words}"),
            None if trap == Some(Trap::StackOverflow) => {
                format!("the plugin crashed ({kind}){}; {DEEPER}", place(&error))
            }
            None => format!("the plugin crashed ({kind}){}", place(&error)),
        })
    }
}

fn place(error: &wasmtime::Error) -> String {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let named: Vec<_> = frames.iter().filter_map(describe).take(SHOWN_FRAMES).collect();
    if named.is_empty() { String::new() } else { format!(" in {}", named.join(", called from ")) }
}

fn describe(frame: &FrameInfo) -> Option<String> {
    let source =
        frame.symbols().iter().find_map(|symbol| Some(format!(" ({:.200}:{})", symbol.file()?, symbol.line()?)));
    Some(format!("{:.200}{}", frame.func_name()?, source.unwrap_or_default()))
}

impl From<CallError> for Stop {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Failed(cause) => Self::Refused(cause),
            CallError::Host(error) => Self::Host(error),
        }
    }
}

impl Stop {
    pub fn blame(self) -> CallError {
        match self {
            Self::Host(error) => CallError::Host(error),
            own_fault => CallError::Failed(own_fault.to_string()),
        }
    }
}

/// Carries an import's failure out through the guest's frames, unseen by the guest.
#[cold]
pub(super) fn trap(error: CallError) -> wasmtime::Error {
    wasmtime::Error::new(Stop::from(error))
}
