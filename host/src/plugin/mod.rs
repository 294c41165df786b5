//! The host side of `wit/plugin.wit`: compiles components, and runs them as rules and merges.
//!
//! An [`Engine`] compiles bytes to a [`Component`]. Opened for one job, that is a [`Plugin`], of
//! which each worker has an [`Instance`]. All of it blocks, so none of it belongs in an async task.

mod cache;
mod component;
mod declarations;
mod effect;
mod engine;
mod guest;
mod guest_log;
mod host;
mod imports;
mod instance;
mod memory_quota;
mod packed;
mod scope;
mod scope_ref;
mod stop;
mod wasi;

use std::sync::Arc;

use anyhow::{Result, ensure};

pub use component::{Component, digest};
pub use declarations::Declarations;
pub use engine::Engine;
pub use instance::Instance;
pub use memory_quota::MemoryQuota;

use crate::job::{Format, Plan};
use crate::model::{InputId, Limits, Log};
use declarations::Handles;
use guest::Guest;
use guest_log::PluginLog;

/// The kind of join that a scalar function is told of.
pub const FUNCTION: &str = "function";

/// What a plugin is told of its job, and what it is held to.
#[derive(Clone)]
pub struct Setup {
    /// A JSON object.
    pub config: String,
    /// In the job file's order, as are their ids.
    pub inputs: Vec<String>,
    pub listed: Vec<InputId>,
    /// By input, as are the formats: its place in that order.
    pub positions: Vec<Option<usize>>,
    pub formats: Vec<Format>,
    pub join_kind: Option<&'static str>,
    /// Each lookup's name, input and id, in the job's order.
    pub lookups: Vec<(String, InputId, u16)>,
    pub limits: Limits,
    pub log: Log,
    /// Marks the plugin's log lines.
    pub version: String,
}

impl Setup {
    pub fn of(plan: &Plan, config: &str, version: &str, log: Log) -> Self {
        Self {
            config: config.to_owned(),
            inputs: plan.listed_names(),
            listed: plan.listed_inputs(),
            positions: plan.input_positions(),
            formats: plan.inputs.iter().map(|input| input.format).collect(),
            join_kind: plan.join.as_ref().map(|join| join.kind.name()),
            lookups: plan.lookups.iter().map(|lookup| (lookup.name.clone(), lookup.input, lookup.id)).collect(),
            limits: plan.limits,
            log,
            version: version.to_owned(),
        }
    }
}

/// A component that has accepted a job's config.
pub struct Plugin {
    component: Component,
    setup: Arc<Setup>,
    log: Arc<PluginLog>,
    handles: Handles,
    declarations: Declarations,
}

impl Plugin {
    /// Runs `open` once, so that a plugin that does not fit the job is refused before any record.
    pub fn open(component: Component, setup: Setup) -> Result<Arc<Self>> {
        let exports = component.exports();
        match setup.join_kind {
            Some(FUNCTION) => ensure!(
                exports.merge.is_some(),
                "a scalar function is a plugin's `merge`, and this one has none; add one or, for a keyed rule, write RETURNS TABLE"
            ),
            Some(_) => ensure!(
                exports.merge.is_some(),
                "the job has a `[join]`, but the plugin has no `merge`; add one, or remove `[plugin]` to get plain matches"
            ),
            None => ensure!(
                exports.process_element.is_some() && exports.on_timer.is_some(),
                "the plugin has no `process-element` and `on-timer`; add them or, if it is a merge, give the job a `[join]`"
            ),
        }
        let (log, setup) = (Arc::new(PluginLog::new(&setup)), Arc::new(setup));
        let handles = Guest::start(&component, &setup, &log)?.handles().clone();
        let declarations = handles.declarations();
        ensure!(
            declarations.oldest_state_version == declarations.state_version || exports.migrate.is_some(),
            "the plugin declares that it converts state of version {}, but has no `migrate`; add one",
            declarations.oldest_state_version
        );
        ensure!(
            !declarations.revisits || exports.revisit.is_some(),
            "the plugin declares that it revisits keys, but has no `revisit`; add one"
        );
        Ok(Arc::new(Self { component, setup, log, handles, declarations }))
    }

    pub fn declarations(&self) -> &Declarations {
        &self.declarations
    }

    /// Costs nothing until its first call.
    pub fn instance(self: &Arc<Self>) -> Instance {
        Instance::new(self.clone())
    }

    fn start_guest(&self) -> Result<Guest> {
        let guest = Guest::start(&self.component, &self.setup, &self.log)?;
        ensure!(
            *guest.handles() == self.handles,
            "the plugin's `open` made other declarations than before; let them depend only on its config and inputs"
        );
        Ok(guest)
    }
}
