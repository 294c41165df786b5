//! Compiled code that is known to fit the contract.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use sha2::{Digest, Sha256};
use wasmparser::Parser;
use wasmtime::component::{ComponentExportIndex, InstancePre, Linker};

use super::MemoryQuota;
use super::host::Host;

const PACKAGE: &str = "mortise:plugin/";
const VERSION: &str = "1.1.0";

/// Clones share the code, which is freed with the last of them.
#[derive(Clone)]
pub struct Component(pub(super) Arc<Linked>, pub(super) Option<Arc<MemoryQuota>>);

pub(super) struct Linked {
    code: InstancePre<Host>,
    exports: Exports,
}

pub(super) struct Exports {
    pub open: ComponentExportIndex,
    pub process_element: Option<ComponentExportIndex>,
    pub on_timer: Option<ComponentExportIndex>,
    pub merge: Option<ComponentExportIndex>,
    pub migrate: Option<ComponentExportIndex>,
    pub revisit: Option<ComponentExportIndex>,
    pub packed: Option<ComponentExportIndex>,
    pub packed_text: Option<ComponentExportIndex>,
}

/// The SHA-256 of a component's bytes, in hex.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// An interface's full name. wasmtime matches it with that of any other 1.x release.
pub(super) fn interface(name: &str) -> String {
    format!("{PACKAGE}{name}@{VERSION}")
}

impl Component {
    /// The same code, whose instances' memory also counts against a quota.
    pub fn drawing_on(self, memory_quota: Option<Arc<MemoryQuota>>) -> Self {
        Self(self.0, memory_quota)
    }

    pub(super) fn code(&self) -> &InstancePre<Host> {
        &self.0.code
    }

    pub(super) fn exports(&self) -> &Exports {
        &self.0.exports
    }
}

impl Linked {
    pub fn new(linker: &Linker<Host>, code: &wasmtime::component::Component) -> Result<Self> {
        check_version(code)?;
        let export = |within: &str, name: &str| {
            code.get_export_index(Some(&code.get_export_index(None, interface(within))?), name)
        };
        let exports = Exports {
            open: export("lifecycle", "open").with_context(|| {
                format!(
                    "the component is no Mortise plugin, as it does not export `{}`; start one with `mortise new`",
                    interface("lifecycle")
                )
            })?,
            process_element: export("processor", "process-element"),
            on_timer: export("processor", "on-timer"),
            merge: export("merger", "merge"),
            migrate: export("migrator", "migrate"),
            revisit: export("revisitor", "revisit"),
            packed: export("packed", "handle"),
            packed_text: export("packed-text", "handle"),
        };
        let code = linker.instantiate_pre(code).map_err(|error| {
            anyhow!(
                "the plugin needs something that this host lacks: {error:#}. A plugin may import only \
                 mortise:plugin@{VERSION} and WASI 0.2 without HTTP; remove what needs more, or upgrade Mortise"
            )
        })?;
        Ok(Self { code, exports })
    }
}

pub(super) fn check_kind(bytes: &[u8]) -> Result<()> {
    if Parser::is_component(bytes) {
        Ok(())
    } else if Parser::is_core_wasm(bytes) {
        bail!(
            "the plugin is a core WebAssembly module, not a component; build it with `mortise build`, \
             or for the target wasm32-wasip2"
        )
    } else if bytes.starts_with(b"\x7fELF") {
        bail!(
            "the plugin is native or precompiled code, which is never accepted; give the .wasm that `mortise build` makes"
        )
    } else {
        bail!("the plugin is not WebAssembly; give the .wasm that `mortise build` makes")
    }
}

fn check_version(code: &wasmtime::component::Component) -> Result<()> {
    let (shape, engine) = (code.component_type(), code.engine());
    for (name, _) in shape.imports(engine).chain(shape.exports(engine)) {
        let Some(interface) = name.strip_prefix(PACKAGE) else { continue };
        let version = interface.split_once('@').map_or("(no version)", |(_, version)| version);
        if !version.starts_with("1.") || version.contains('-') {
            bail!(
                "the plugin was built for mortise:plugin@{version}, and this host runs 1.x; \
                 build it again with this release's `mortise build`"
            );
        }
    }
    Ok(())
}
