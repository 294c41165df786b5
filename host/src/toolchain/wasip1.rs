//! What Go and C share: bindings from wit-bindgen, and a WASI 0.1 module made into a component.

use std::path::Path;

use anyhow::{Context, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_bindgen_core::{Files, WorldGenerator};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::{Resolve, WorldId};

use super::Project;

const WORLD: &str = "packed-plugin";

fn contract(project: &Project) -> Result<(Resolve, WorldId)> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir(project.wit())?;
    let world = resolve.select_world(&[package], Some(WORLD))?;
    Ok((resolve, world))
}

pub(super) fn bindings(project: &Project, mut generator: Box<dyn WorldGenerator>) -> Result<Files> {
    let (mut resolve, world) = contract(project)?;
    let mut files = Files::default();
    generator.generate(&mut resolve, world, &mut files)?;
    Ok(files)
}

/// For a compiler that cannot link the world's custom section in.
pub(super) fn embed_world(project: &Project, module: &mut Vec<u8>) -> Result<()> {
    let (resolve, world) = contract(project)?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}

/// Declares what a module imports besides the contract: the one world of a WIT file.
pub(super) fn embed_imports(wit: &Path, module: &mut Vec<u8>) -> Result<()> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_path(wit)?;
    let world = resolve.select_world(&[package], None)?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}

/// `module` must be a reactor that carries its world.
pub(super) fn component(module: &[u8]) -> Result<Vec<u8>> {
    let encode = || {
        ComponentEncoder::default()
            .validate(true)
            .module(module)?
            .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
            .encode()
    };
    encode().context("cannot make a component of the compiled module")
}
