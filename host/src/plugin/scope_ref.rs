//! Lends a call's borrowed state to the imports, which wasmtime allows only owned data.

use std::cell::RefCell;
use std::ptr::NonNull;

use wasmtime::component::{ComponentNamedList, Lift, Linker, LinkerInstance, Lower};
use wasmtime::{AsContext, Store, StoreContext};

use super::component::interface;
use super::host::Host;
use super::scope::Scope;
use super::stop::{Stop, trap};
use crate::shard::CallResult;

#[derive(Default)]
pub(super) struct ScopeRef(Option<NonNull<RefCell<Scope<'static, 'static>>>>);

// SAFETY: the pointer is set only within `ScopeRef::during`, which holds the store on one thread.
unsafe impl Send for ScopeRef {}

impl ScopeRef {
    /// Lets the imports reach `scope` while `run` runs.
    #[inline]
    pub fn during<R>(
        store: &mut Store<Host>,
        scope: &RefCell<Scope<'_, '_>>,
        run: impl FnOnce(&mut Store<Host>) -> R,
    ) -> R {
        struct ClearsScope<'s>(&'s mut Store<Host>);
        impl Drop for ClearsScope<'_> {
            fn drop(&mut self) {
                self.0.data_mut().scope_ref.0 = None;
            }
        }
        store.data_mut().scope_ref.0 = Some(NonNull::from(scope).cast());
        let lent = ClearsScope(store);
        run(lent.0)
    }

    pub fn is_active(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn with<R>(&self, borrower: impl FnOnce(&mut Scope<'_, '_>) -> R) -> Option<R> {
        // SAFETY: the pointer is set only while `during` borrows the scope. `borrower` must accept
        // any lifetimes, so it can neither keep a reference nor swap one in.
        self.0.map(|scope| borrower(&mut unsafe { scope.as_ref() }.borrow_mut()))
    }
}

/// The guest's memory and the [`Host`].
pub(super) type View<'a> = StoreContext<'a, Host>;

/// Defines the functions of one interface that belong to a call.
pub(super) struct Imports<'a>(LinkerInstance<'a, Host>);

impl<'a> Imports<'a> {
    pub fn of(linker: &'a mut Linker<Host>, name: &str) -> wasmtime::Result<Self> {
        linker.instance(&interface(name)).map(Self)
    }

    /// For the functions that belong to `open`.
    pub fn instance(&mut self) -> &mut LinkerInstance<'a, Host> {
        &mut self.0
    }

    pub fn define<P, R>(
        &mut self,
        name: &'static str,
        import: impl Fn(&View<'_>, &mut Scope<'_, '_>, P) -> CallResult<R> + Send + Sync + 'static,
    ) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        self.0.func_wrap(name, move |store, params| {
            match store.data().scope_ref.with(|scope| import(&store.as_context(), scope, params)) {
                Some(outcome) => outcome.map_err(trap),
                None => Err(Stop::Refused(format!("`{name}` cannot be used in `open`, which has no key")).into()),
            }
        })
    }

    /// Defines a function whose result goes straight from the call's bytes to the guest's memory.
    pub fn define_reader<P: ComponentNamedList + Lift + 'static>(
        &mut self,
        name: &'static str,
        read: impl for<'s> Fn(&View<'_>, &'s mut Scope<'_, '_>, P) -> CallResult<Option<&'s [u8]>> + Send + Sync + 'static,
    ) -> wasmtime::Result<()> {
        // SAFETY: the bytes are this import's result.
        self.define(name, move |view, scope, params| {
            Ok((read(view, scope, params)?.map(|bytes| unsafe { reply(bytes) }),))
        })
    }

    pub fn define_key(&mut self, name: &'static str) -> wasmtime::Result<()> {
        // SAFETY: the bytes are this import's result.
        self.define(name, |_, scope, (): ()| Ok((unsafe { reply(scope.call().key()) },)))
    }
}

/// # Safety
///
/// The bytes must be borrowed from the scope and returned from an import. wasmtime copies them at
/// once. Only the guest's allocator runs in between, and it traps if it calls an import, so nothing
/// can change them.
#[inline]
unsafe fn reply(bytes: &[u8]) -> &'static [u8] {
    // SAFETY: see above.
    unsafe { &*std::ptr::from_ref(bytes) }
}
