//! The failures that a job answers with something other than stopping.

/// An outage that may pass: a broker is away, a disk is full, a transaction was aborted. With this
/// anywhere in an error's chain, the job drops what it has not committed, waits and recovers.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Transient(pub String);

impl Transient {
    pub fn explains(error: &anyhow::Error) -> bool {
        error.is::<Self>() || error.chain().any(|cause| cause.is::<Self>())
    }
}

/// Another process has taken the job over. This one must exit, and not take it back.
#[derive(Debug, thiserror::Error)]
#[error("another process ({owner}) has taken over this job; run only one, or set `cluster = true`")]
pub struct Fenced {
    pub owner: String,
}

/// The store has lost or garbled rows. Nothing more is read from it until it has been cleared.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "the state folder {folder} is damaged ({cause}), and no changelog can rebuild it here; put back a copy of the \
     folder, or run `mortise reset` and then start afresh or with --from-savepoint"
)]
pub struct StoreDamaged {
    pub folder: String,
    pub cause: String,
}

impl StoreDamaged {
    pub fn explains(error: &anyhow::Error) -> bool {
        error.chain().any(|cause| cause.is::<Self>())
    }
}

/// Whether OpenSSL's message says that the two sides will never agree, as opposed to a connection that broke.
pub fn is_tls_refusal(message: &str) -> bool {
    let signs = ["certificate verify failed", "alert certificate required", "wrong version number"];
    signs.iter().any(|sign| message.contains(sign))
}
