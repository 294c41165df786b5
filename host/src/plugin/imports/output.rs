//! `output` and `logging`.

use wasmtime::AsContext;
use wasmtime::component::{ComponentType, Lift, Linker, WasmStr};

use super::{GuestBytes, text};
use crate::model::{Extras, Header, Level, Payload, Row, Timestamp};
use crate::plugin::component::interface;
use crate::plugin::effect::{Effect, emit};
use crate::plugin::guest_log::shorten;
use crate::plugin::host::Host;
use crate::plugin::scope::{Scope, Task};
use crate::plugin::scope_ref::{Imports, View};
use crate::plugin::stop::{refuse, trap};
use crate::shard::{CallResult, unchanged};

const RESERVED_HEADERS: &str = "mortise-";

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "wasmtime makes these from the guest's number")]
enum Severity {
    #[component(name = "trace")]
    Trace,
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut output = Imports::of(linker, "output")?;
    output.define("emit", |view, scope, (id, value): (u32, GuestBytes)| {
        Effect::Emit(id, value.as_le_slice(view)).apply(view.data(), scope)
    })?;
    output.define("emit-message", emit_message)?;
    output.define("set-row-time", |_, scope, (at,): (i64,)| match &mut scope.task {
        Task::Element(call, _) | Task::Unprompted(call) => {
            call.set_row_time(Some(Timestamp(at)));
            Ok(())
        }
        Task::Migration(_) => refuse!("`migrate` emits no rows, so it cannot set their time"),
        Task::Merge(..) => refuse!("`merge` cannot set a row's time; an interval join takes `row-time` in its stage"),
    })?;
    output.define("forward", |view, scope, (id,)| {
        let record = scope.record()?;
        emit(view.data(), scope, unchanged(view.data().handles.output(id)?, record, &Extras::decode(record.extras)?))
    })?;
    linker.instance(&interface("logging"))?.func_wrap("log", |mut store, (severity, message): (Severity, WasmStr)| {
        if let Some(error) = log(&store.as_context(), severity, &message).map_err(trap)? {
            store.data_mut().last_error = Some(error);
        }
        Ok(())
    })
}

fn emit_message(
    view: &View<'_>,
    scope: &mut Scope<'_, '_>,
    (id, key, value, headers): (u32, Option<GuestBytes>, Option<GuestBytes>, Vec<Header>),
) -> CallResult {
    if let Some((name, _)) = headers.iter().find(|(name, _)| name.starts_with(RESERVED_HEADERS)) {
        refuse!("the header `{name:.80}` is refused: names that start with `{RESERVED_HEADERS}` are the host's");
    }
    let key = key.map(|key| key.as_le_slice(view));
    let payload = value.map_or(Payload::Retraction(None), |value| Payload::Value(value.as_le_slice(view)));
    emit(view.data(), scope, Row { output: view.data().handles.output(id)?, key, payload, headers: &headers })
}

/// Gives the message back if it is an error, even if the log had no room for it.
fn log(view: &View<'_>, severity: Severity, message: &WasmStr) -> CallResult<Option<String>> {
    let level = [Level::Trace, Level::Debug, Level::Info, Level::Warn, Level::Error][severity as usize];
    let (host, message) = (view.data(), text(view, message)?);
    host.scope_ref
        .with(|scope| host.guest_log.say(level, &message, Some(scope.call().key())))
        .unwrap_or_else(|| host.guest_log.say(level, &message, None));
    Ok((level == Level::Error).then(|| shorten(&message)))
}
