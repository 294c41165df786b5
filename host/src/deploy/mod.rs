//! A job together with the versions of its rule: swapping, shadows, probation, rollback and dead letters.

mod compare;
mod components;
mod config;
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
mod tail;
mod version;
mod versions;
mod views;

pub use compare::{Comparison, Range, diff};
pub use config::ConfigChange;
pub use dead_letters::{DeadLetterView, OUT_OF_ORDER, Retried, list_dead_letters};
pub use history::{Deployment, History};
pub use live::{Deployed, Host, LiveJob, Start, Terms};
pub use provider::in_stage;
pub use rollback::Rewind;
pub use stage::{Findings, LiveStage};
pub use tail::TailPage;
pub use version::{Candidate, Compile, Version, legend, rule_around};
pub use views::{DeploymentView, HistoryView};
