//! The HTTP API. The same routes serve the one job of `mortise run` and the many of `mortise serve`.

mod caller;
mod change;
mod console;
mod fault;
pub mod fleet;
mod guard;
mod hosted;
mod linger;
mod listener;
mod logbook;
mod metrics;
mod ring;
mod routes;
mod site;
mod solo;
mod timeline;
mod traces;

pub use caller::{Caller, Role, new_token};
pub use change::{Change, JobFile};
pub use fault::Problem;
pub use hosted::{Hosted, JobView};
pub use listener::Listener;
pub use logbook::{LogBook, LogPage};
pub use routes::{Checked, Creation, Deleted, Deletion, Retry, Saving, StateRollback};
pub use site::Site;
pub use solo::Solo;
pub use traces::TracePage;
