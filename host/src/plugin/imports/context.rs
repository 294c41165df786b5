//! `context`, `element` and `join`: facts about the call in progress.

use wasmtime::component::{ComponentType, Linker, Lower};

use crate::job::Format;
use crate::model::{Extras, LookupResult, Marks, PartitionId, Record};
use crate::plugin::host::Host;
use crate::plugin::scope::{Scope, Task};
use crate::plugin::scope_ref::{Imports, View};
use crate::plugin::stop::refuse;
use crate::shard::CallResult;

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
enum Operation {
    #[component(name = "insert")]
    Insert,
    #[component(name = "update")]
    Update,
    #[component(name = "delete")]
    Delete,
    #[component(name = "snapshot")]
    Snapshot,
}

impl Operation {
    fn of(record: &Record<'_>, format: Format) -> Option<Self> {
        format.is_change_stream().then(|| match record.value {
            None => Self::Delete,
            Some(_) if record.snapshot => Self::Snapshot,
            Some(_) if format == Format::Upsert || Marks::of(record.extras).has(Marks::UPDATE) => Self::Update,
            Some(_) => Self::Insert,
        })
    }
}

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut context = Imports::of(linker, "context")?;
    context.define_key("key")?;
    context.define("watermark", |_, scope, (): ()| Ok((scope.call().watermark().0,)))?;
    context.define("processing-time", |_, scope, (): ()| Ok((scope.call().now().0,)))?;
    context.define("lookup", |view, scope, (id,)| Ok((lookup(view, scope, id)?,)))?;

    let mut element = Imports::of(linker, "element")?;
    element.define("headers", |_, scope, (): ()| Ok((Extras::decode(scope.record()?.extras)?.headers,)))?;
    element.define_reader("message-key", |_, scope, (): ()| Ok(scope.record()?.message_key))?;
    element.define("partition", |_, scope, (): ()| Ok((PartitionId::within_topic(scope.record()?.partition),)))?;
    element.define("offset", |_, scope, (): ()| Ok((scope.record()?.offset,)))?;
    element.define("before", |_, scope, (): ()| {
        let (record, Extras { before, facts, .. }) = (scope.record()?, Extras::decode(scope.record()?.extras)?);
        Ok((before.or(facts.id_image.filter(|_| record.value.is_none())),))
    })?;
    element.define("change-operation", |view, scope, (): ()| {
        let record = scope.record()?;
        Ok((Operation::of(record, view.data().setup.formats[record.input.index()]),))
    })?;
    element.define_reader("row-id", |_, scope, (): ()| Ok(Some(scope.record()?.id).filter(|id| !id.is_empty())))?;

    let mut join = Imports::of(linker, "join")?;
    join.define("window-bounds", |_, scope, (): ()| {
        Ok((scope.matched()?.window.map(|(start, end)| (start.0, end.0)),))
    })?;
    join.define("is-correction", |_, scope, (): ()| Ok((scope.matched()?.correction,)))?;
    join.define("row-version", |_, scope, (): ()| Ok((scope.matched()?.row_version,)))
}

fn lookup(view: &View<'_>, scope: &Scope<'_, '_>, id: u32) -> CallResult<LookupResult> {
    let Some((_, input, stored_as)) = view.data().setup.lookups.get(id as usize) else {
        refuse!("the plugin used the lookup handle {id}, which `open` never found");
    };
    let extras = match scope.task {
        Task::Element(_, record) if record.input == *input => Some(record.extras),
        Task::Merge(_, matched, _) => matched.rows.get(input.index()).copied().flatten().map(|row| row.extras),
        _ => None,
    };
    let results = Extras::decode(extras.unwrap_or_default())?.lookups;
    Ok(results.into_iter().find(|(lookup, _)| lookup == stored_as).map_or(Ok(None), |(_, result)| result))
}
