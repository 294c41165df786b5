//! The SDK's side of the plugin contract.

#[cfg(feature = "allocator")]
mod allocator;
mod effects;
mod exports;
pub(crate) mod host;
mod request;

mod bindings {
    wit_bindgen::generate!({ path: "wit/plugin.wit", world: "packed-plugin" });

    pub(super) struct Component;
    export!(Component);
}

// The instance and the allocator live in plain statics.
#[cfg(target_feature = "atomics")]
compile_error!("a plugin has one thread: build it without the `atomics` target feature");

/// Lets a static hold what threads could not share.
struct OneThread<T>(T);

// SAFETY: without atomics, a Wasm instance has one thread.
unsafe impl<T> Sync for OneThread<T> {}
