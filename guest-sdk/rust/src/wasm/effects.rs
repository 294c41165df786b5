//! The effects of the call in progress that the host has yet to see, in the contract's packed form.

use std::cell::RefCell;

use super::bindings::mortise::plugin::effects;

/// More than this is applied at once, so that a flood meets the host's limits before memory runs out.
const MAX_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy)]
pub(super) enum Effect {
    Put,
    Clear,
    SetAt,
    CancelAt,
    SetNamed,
    CancelNamed,
    Emit,
    Observe,
    MapPut,
    MapRemove,
    MapAppend,
}

#[derive(Clone, Copy)]
pub(super) enum Argument<'a> {
    Number(i64),
    String(&'a [u8]),
}

#[derive(Default)]
pub(super) struct Effects(RefCell<Vec<u8>>);

impl Effects {
    #[inline(always)]
    pub fn push<const N: usize>(&self, effect: Effect, arguments: [Argument<'_>; N]) {
        let mut packed = self.0.borrow_mut();
        packed.extend_from_slice(&(effect as i64).to_le_bytes());
        for argument in arguments {
            match argument {
                Argument::Number(number) => packed.extend_from_slice(&number.to_le_bytes()),
                Argument::String(bytes) => {
                    packed.extend_from_slice(&(bytes.len() as i64).to_le_bytes());
                    packed.extend_from_slice(bytes);
                }
            }
        }
        if packed.len() > MAX_BYTES {
            drop(packed);
            self.apply();
        }
    }

    pub fn apply(&self) {
        let mut packed = self.0.borrow_mut();
        if !packed.is_empty() {
            effects::apply(&packed);
            packed.clear();
        }
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.0.borrow().clone()
    }

    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }
}
