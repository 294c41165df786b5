//! A job together with the versions of its rule: swapping, shadows, probation, rollback and dead letters.

mod compare;
mod components;
mod dead_letters;
mod history;
mod live;
mod probation;
mod provider;
mod rollback;
mod savepoints;
mod shadowing;
mod stage;
mod switch;
mod version;
mod versions;
mod views;

pub use compare::{Comparison, Range, diff};
pub use dead_letters::{DeadLetterView, Retried, list_dead_letters};
pub use history::{Deployment, History};
pub use live::{Deployed, Host, LiveJob, Start};
pub use provider::in_stage;
pub use rollback::Rewind;
pub use stage::LiveStage;
pub use version::{Candidate, Compile, Version, rule_around};
pub use views::{DeploymentView, HistoryView};
