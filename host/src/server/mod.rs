//! The HTTP API. The same routes serve the one job of `mortise run` and the many of `mortise serve`.

mod caller;
mod change;
mod fault;
mod guard;
mod hosted;
mod listener;
mod logbook;
mod routes;
mod site;
mod solo;

pub use caller::{Caller, Role, new_token};
pub use change::{Change, JobFile};
pub use fault::Problem;
pub use hosted::{Hosted, JobView};
pub use listener::Listener;
pub use logbook::{LogBook, LogPage};
pub use routes::{Checked, Retry, Saving, StateRollback};
pub use site::Site;
pub use solo::Solo;
