//! Why a call failed, and where in the plugin's source.

use std::fmt;
use std::panic::Location;

/// The outcome of a hook. An error undoes the call and sends its record to `dead-letter`.
pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// A message with the file and line that raised it. `?` makes one from any standard error.
pub struct Error {
    message: String,
    place: Option<&'static Location<'static>>,
}

impl Error {
    /// An error raised at the caller's line.
    #[cold]
    #[track_caller]
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), place: Some(Location::caller()) }
    }

    /// An error in the job rather than in any line of the plugin.
    pub(crate) fn in_job(message: String) -> Self {
        Self { message, place: None }
    }
}

impl<E: std::error::Error> From<E> for Error {
    #[track_caller]
    fn from(cause: E) -> Self {
        Self::new(cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match self.place {
            Some(place) => write!(f, " ({}:{})", place.file(), place.line()),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Returns from the function with an [`Error`], whose message is written as for `format!`.
#[macro_export]
macro_rules! fail {
    ($($message:tt)+) => {
        return ::core::result::Result::Err($crate::Error::new(::core::format_args!($($message)+)))
    };
}

/// Parses `json`, saying in an error what it was meant to be.
#[track_caller]
pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(json: &'a [u8], what: impl fmt::Display) -> Result<T> {
    match serde_json::from_slice(json) {
        Ok(value) => Ok(value),
        Err(cause) => fail!("cannot read {what}: {cause}"),
    }
}
