//! The HTTP API. The same routes serve the one job of `mortise run` and the many of `mortise serve`.

mod backend;
mod caller;
mod change;
mod console;
mod fault;
mod guard;
mod hosted;
mod linger;
mod listener;
mod logbook;
pub mod manager;
mod metrics;
mod ring;
mod routes;
mod single_job;
mod timeline;
mod traces;

pub use backend::ApiBackend;
pub use caller::{Caller, Role, new_token};
pub use change::{Change, JobFile};
pub use fault::Problem;
pub use hosted::{HostedJob, JobView};
pub use listener::Listener;
pub use logbook::{LogBook, LogPage};
pub use manager::{Audit, AuditEntry};
pub use routes::{
    Checked, Creation, Deleted, Deletion, Discard, Resetting, Retry, Revisiting, Saving, StateRollback,
    erasure_in_audit, repairs_in_audit,
};
pub use single_job::SingleJob;
pub use traces::TracePage;
