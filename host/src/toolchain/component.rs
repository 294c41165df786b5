//! Wraps a compiler's core module as a component.

use anyhow::{Context, Result};
use wit_component::ComponentEncoder;

/// `module` must carry its world in a custom section, as wit-bindgen's bindings arrange.
pub(super) fn encode(module: &[u8]) -> Result<Vec<u8>> {
    ComponentEncoder::default()
        .validate(true)
        .module(module)
        .and_then(|encoder| encoder.encode())
        .context("cannot make a component of the compiled module")
}
