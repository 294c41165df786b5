//! Turns the host's calls into calls of the plugin's hooks.

use std::cell::OnceCell;
use std::panic::PanicHookInfo;

use super::OneThread;
use super::bindings::Component;
use super::bindings::exports::mortise::plugin::{lifecycle, merger, migrator, packed, processor, revisitor};
use super::bindings::mortise::plugin::types::TimeDomain;
use super::request::{self, Task};
use crate::call::Instance;
use crate::plugin::{Exports, Plugin};
use crate::{Clock, Context, Host, Input, Level, Match, Record, Result, Row, Setup, Timer, Timestamp};

// SAFETY: `export!` defines this function, with this signature.
unsafe extern "Rust" {
    safe fn a_plugin_must_call_mortise_sdk_export() -> Exports;
}

static OPENED: OneThread<OnceCell<(Instance, Plugin)>> = OneThread(OnceCell::new());

fn opened() -> Result<&'static (Instance, Plugin), &'static str> {
    let opened = OPENED.0.get().ok_or("the plugin was called before `open`")?;
    opened.0.host.effects.clear();
    Ok(opened)
}

/// For the exports that return no effects.
fn call(hook: impl FnOnce(&Instance, &Plugin) -> Result) -> Result<(), String> {
    let (instance, plugin) = opened()?;
    hook(instance, plugin).map_err(|error| error.to_string())?;
    instance.host.effects.apply();
    Ok(())
}

#[inline]
fn run(instance: &Instance, plugin: &Plugin, task: Task<'_>) -> Result {
    match task {
        Task::Record { input, at, value } => {
            let record = Record { instance, input: Input(input), at, value };
            plugin.rule()?.process_element(&Context(instance.call()), &record)
        }
        Task::Timer(timer) => plugin.rule()?.on_timer(&Context(instance.call()), &timer),
        Task::Match(rows) => plugin.merge(&Match { call: instance.call(), rows }),
    }
}

/// A trap says only "unreachable", so the host adds the last error that the call logged.
fn log_panic(panic: &PanicHookInfo) {
    let message = panic.payload_as_str().unwrap_or("no message");
    let place = panic.location().map(|at| format!(" ({}:{})", at.file(), at.line()));
    Host::default().log(Level::Error, &format!("panicked: {message}{}", place.unwrap_or_default()));
}

impl lifecycle::Guest for Component {
    fn open(config: String, inputs: Vec<String>) -> Result<(), String> {
        std::panic::set_hook(Box::new(log_panic));
        let host = Host::default();
        let setup = Setup { host: &host, inputs: &inputs };
        let opened = a_plugin_must_call_mortise_sdk_export().open(&config, &setup);
        let plugin = opened.map_err(|error| error.to_string())?;
        let stored = OPENED.0.set((Instance::new(host, inputs), plugin));
        stored.map_err(|_| "the plugin was opened twice".to_owned())
    }
}

impl packed::Guest for Component {
    fn handle(request: Vec<u8>) -> Result<Vec<u8>, String> {
        let ((instance, plugin), (task, facts)) = (opened()?, request::read(&request));
        instance.host.knowing(facts, || run(instance, plugin, task)).map_err(|error| error.to_string())?;
        Ok(instance.host.effects.to_vec())
    }
}

impl processor::Guest for Component {
    fn process_element(input: u32, at: i64, value: Option<Vec<u8>>) -> Result<(), String> {
        let task = Task::Record { input: input as usize, at: Timestamp(at), value: value.as_deref() };
        call(|instance, plugin| run(instance, plugin, task))
    }

    fn on_timer(domain: TimeDomain, at: i64, name: Option<String>) -> Result<(), String> {
        let clock = match domain {
            TimeDomain::EventTime => Clock::Event,
            TimeDomain::ProcessingTime => Clock::Processing,
        };
        let timer = Timer { clock, at: Timestamp(at), name };
        call(|instance, plugin| run(instance, plugin, Task::Timer(timer)))
    }
}

impl merger::Guest for Component {
    fn merge(rows: Vec<Option<merger::Row>>) -> Result<(), String> {
        let convert = |row: merger::Row| Row { at: Timestamp(row.at), value: row.value };
        let rows = rows.into_iter().map(|row| row.map(convert)).collect();
        call(|instance, plugin| run(instance, plugin, Task::Match(rows)))
    }
}

impl migrator::Guest for Component {
    fn migrate(stored: u32) -> Result<(), String> {
        call(|instance, plugin| plugin.rule()?.migrate(&Context(instance.call()), stored))
    }
}

impl revisitor::Guest for Component {
    fn revisit() -> Result<(), String> {
        call(|instance, plugin| plugin.rule()?.revisit(&Context(instance.call())))
    }
}
