//! The process's one compiler, and the clock that interrupts guests.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use wasmtime::component::{Component as Code, Linker};
use wasmtime::{Config, WasmBacktraceDetails};

use super::cache::Cache;
use super::component::{self, Component, Linked, digest};
use super::host::Host;
use super::{imports, wasi};

/// The precision of `limits.call-time`.
pub(super) const TICK: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    wasm: wasmtime::Engine,
    linker: Linker<Host>,
    cache: Option<Cache>,
    /// By digest. A slot is locked while its code compiles, so that nothing is compiled twice at once.
    in_use: Mutex<HashMap<String, Arc<Slot>>>,
}

type Slot = Mutex<Weak<Linked>>;

impl Engine {
    pub fn new(cache_folder: PathBuf) -> Result<Self> {
        Self::with_cache(Some(cache_folder))
    }

    /// For a machine that has no folder to keep compiled code in.
    pub fn uncached() -> Result<Self> {
        Self::with_cache(None)
    }

    fn with_cache(folder: Option<PathBuf>) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).concurrency_support(false).wasm_backtrace_details(WasmBacktraceDetails::Enable);
        // An instance lasts for many calls, each of which then spares a check at every indirect call.
        config.table_lazy_init(false);
        let wasm = wasmtime::Engine::new(&config).map_err(plain)?;
        let mut linker = Linker::new(&wasm);
        wasi::link(&mut linker).and_then(|()| imports::link(&mut linker)).map_err(plain)?;
        let cache = folder.map(|folder| Cache::open(folder, &wasm)).transpose()?;
        let ticked = wasm.weak();
        thread::Builder::new().name("epoch".into()).spawn(move || {
            while ticked.upgrade().inspect(wasmtime::Engine::increment_epoch).is_some() {
                thread::sleep(TICK);
            }
        })?;
        Ok(Self(Arc::new(Shared { wasm, linker, cache, in_use: Mutex::default() })))
    }

    /// Takes seconds for a large component, unless it is in use or cached.
    pub fn compile(&self, bytes: &[u8]) -> Result<Component> {
        self.obtain(bytes, |digest| self.compile_afresh(bytes, digest))
    }

    /// Never compiles in this process. If need be, `compile` must put the code into the cache.
    pub fn compile_elsewhere(&self, bytes: &[u8], compile: impl FnOnce() -> Result<()>) -> Result<Component> {
        self.obtain(bytes, |digest| {
            compile()?;
            self.cached(digest).context("the compiled plugin could not be stored; is the disk full?")
        })
    }

    fn cached(&self, digest: &str) -> Option<Code> {
        self.0.cache.as_ref()?.load(&self.0.wasm, digest)
    }

    fn obtain(&self, bytes: &[u8], make: impl FnOnce(&str) -> Result<Code>) -> Result<Component> {
        component::check_kind(bytes)?;
        let digest = digest(bytes);
        let slot = self.slot(&digest);
        let mut slot = slot.lock();
        if let Some(linked) = slot.upgrade() {
            return Ok(Component(linked, None));
        }
        let code = self.cached(&digest).map_or_else(|| make(&digest), Ok)?;
        let linked = Arc::new(Linked::new(&self.0.linker, &code)?);
        *slot = Arc::downgrade(&linked);
        Ok(Component(linked, None))
    }

    fn slot(&self, digest: &str) -> Arc<Slot> {
        let mut in_use = self.0.in_use.lock();
        in_use.retain(|_, slot| Arc::get_mut(slot).is_none_or(|idle| idle.get_mut().strong_count() > 0));
        in_use.entry(digest.to_owned()).or_default().clone()
    }

    fn compile_afresh(&self, bytes: &[u8], digest: &str) -> Result<Code> {
        let Shared { wasm, cache, .. } = &*self.0;
        let code = in_background(|| Code::from_binary(wasm, bytes))?
            .map_err(plain)
            .context("the plugin is not a valid component; it may be cut short, so build it again")?;
        let Some(cache) = cache else { return Ok(code) };
        if let Err(error) = cache.store(digest, &code.serialize().map_err(plain)?) {
            tracing::warn!("the compiled plugin could not be cached, so the next start compiles it again: {error}");
        }
        // The system can page out code that is mapped from a file, and share it between processes.
        Ok(cache.load(wasm, digest).unwrap_or(code))
    }
}

/// Runs `work` at a low priority, which the compiler's own threads inherit, so that records keep flowing.
fn in_background<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().name("compile".into()).stack_size(8 << 20).spawn_scoped(scope, || {
            // Elsewhere the priority belongs to the whole process.
            if cfg!(target_os = "linux") {
                rustix::process::nice(5).ok();
            }
            work()
        })?;
        worker.join().map_err(|_| anyhow!("the compiler crashed on this plugin"))
    })
}

pub(super) fn plain(error: wasmtime::Error) -> anyhow::Error {
    anyhow!("{error:#}")
}
