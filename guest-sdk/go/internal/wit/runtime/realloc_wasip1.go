package runtime

import "unsafe"

// While a goroutine is pinned to its processor, allocating neither starts nor assists a collection.
// The Go project keeps these two linkable: see go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// Growing the heap reads the monotonic clock. While that is paused, the adapter answers by itself.
//
//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// Strings are UTF-8 on both sides, so the host never resizes an allocation.
//
//go:wasmexport cabi_realloc
func reallocForHost(_ unsafe.Pointer, _, _, size uintptr) unsafe.Pointer {
	if size < uintptr(len(spare))*wordBytes {
		return take(size)
	}
	procPin()
	pauseClock(true)
	pointer := take(size)
	pauseClock(false)
	procUnpin()
	return pointer
}

// The WASI adapter asks for two Wasm pages, its stack and its state, before Go has a heap.
var (
	adapterPages [2][65536 / wordBytes]uint64
	adapterUsed  int
)

//go:wasmexport cabi_realloc_adapter
func reallocForAdapter(_ unsafe.Pointer, _, _, size uintptr) unsafe.Pointer {
	page := adapterPages[adapterUsed][:(size+wordBytes-1)/wordBytes]
	adapterUsed++
	return unsafe.Pointer(&page[0])
}
