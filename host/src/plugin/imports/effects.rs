//! `effects`.

use wasmtime::component::{Linker, WasmStr};

use super::{GuestBytes, text};
use crate::plugin::host::Host;
use crate::plugin::packed::{BinaryReader, TextReader, apply_effects};
use crate::plugin::scope_ref::Imports;

pub(super) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut effects = Imports::of(linker, "effects")?;
    effects.define("apply", |view, scope, (effects,): (GuestBytes,)| {
        apply_effects(BinaryReader(effects.as_le_slice(view)), view.data(), scope)
    })?;
    effects.define("apply-text", |view, scope, (effects,): (WasmStr,)| {
        apply_effects(TextReader(&text(view, &effects)?), view.data(), scope)
    })
}
