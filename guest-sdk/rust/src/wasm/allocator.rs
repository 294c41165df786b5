//! Every call allocates and frees the same few small buffers (record, key, state). Keeping them on
//! a free list per size spares the general allocator's splitting and merging.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

use super::OneThread;

/// Block sizes are the powers of two from `SMALLEST` to `LARGEST`.
const SMALLEST: usize = 32;
const LARGEST: usize = 2048;
const SIZES: usize = (LARGEST / SMALLEST).ilog2() as usize + 1;
const ALIGN: usize = 8;
/// Blocks past this many go back to the general allocator, so under 128 KiB lies idle.
const KEPT_PER_SIZE: usize = 32;

/// Free blocks of one size, each starting with the address of the next.
struct FreeList {
    head: Cell<*mut u8>,
    length: Cell<usize>,
}

#[global_allocator]
static ALLOCATOR: OneThread<[FreeList; SIZES]> =
    OneThread([const { FreeList { head: Cell::new(ptr::null_mut()), length: Cell::new(0) } }; SIZES]);

impl OneThread<[FreeList; SIZES]> {
    /// The list that serves `layout` and the layout of its blocks, if `layout` is small.
    fn list(&self, layout: Layout) -> Option<(&FreeList, Layout)> {
        if layout.size() > LARGEST || layout.align() > ALIGN {
            return None;
        }
        let size = layout.size().max(SMALLEST).next_power_of_two();
        let list = &self.0[(size / SMALLEST).trailing_zeros() as usize];
        Some((list, Layout::from_size_align(size, ALIGN).ok()?))
    }
}

// SAFETY: every block comes from `System` and returns to it under the same layout, which is at
// least as large and as aligned as the one asked for. A block is on a list only while it is free.
unsafe impl GlobalAlloc for OneThread<[FreeList; SIZES]> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match self.list(layout) {
            Some((list, _)) if list.length.get() > 0 => {
                let block = list.head.get();
                // SAFETY: `dealloc` wrote the next address here.
                list.head.set(unsafe { block.cast::<*mut u8>().read() });
                list.length.set(list.length.get() - 1);
                block
            }
            // SAFETY: neither layout is empty.
            small => unsafe { System.alloc(small.map_or(layout, |(_, block)| block)) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match self.list(layout) {
            Some((list, _)) if list.length.get() < KEPT_PER_SIZE => {
                // SAFETY: the block is unused, and is large and aligned enough for an address.
                unsafe { block.cast::<*mut u8>().write(list.head.replace(block)) };
                list.length.set(list.length.get() + 1);
            }
            // SAFETY: this is the layout that `alloc` gave `System`.
            small => unsafe { System.dealloc(block, small.map_or(layout, |(_, block)| block)) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises a valid new size, and a live block of layout `old`.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (self.list(old), self.list(new)) {
                (None, None) => System.realloc(block, old, size),
                (Some((_, from)), Some((_, to))) if from == to => block,
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        ptr::copy_nonoverlapping(block, moved, old.size().min(size));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
        }
    }
}
