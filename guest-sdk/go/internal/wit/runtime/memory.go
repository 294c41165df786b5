// Package runtime gives the host memory to write arguments and results into.
//
// It stands in for wit-bindgen's own support package, so that a project downloads nothing and the
// collector never runs in cabi_realloc. A component traps if it calls an import from there, and
// the collector reads the wall clock at the end of every cycle.
package runtime

import (
	"runtime"
	"unsafe"
)

// Words keep every allocation aligned for any WIT type.
const (
	wordBytes  = 8
	chunkWords = 4096
)

var (
	// The unused end of the newest chunk. Chunks are ordinary garbage and are never reused, so a
	// rule may keep what the host handed it.
	spare []uint64
	// The chunks that the host may have written into since the last Unpin. Until the bindings
	// lift a value, only an integer refers to it.
	held [][]uint64
)

// take never returns nil, so an empty byte string differs from an absent one.
func take(size uintptr) unsafe.Pointer {
	words := max(1, int((size+wordBytes-1)/wordBytes))
	if words > len(spare) {
		grow(words)
	}
	pointer := unsafe.Pointer(&spare[0])
	spare = spare[words:]
	return pointer
}

func grow(words int) {
	spare = make([]uint64, max(words, chunkWords))
	held = append(held, spare)
}

// Allocate returns memory that lives until the pinner is released.
func Allocate(pinner *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	pointer := take(size)
	pinner.Pin(pointer)
	return pointer
}

// Unpin lets go of what the host has written so far, which must have been lifted.
func Unpin() {
	if len(held) == 1 && len(spare) >= chunkWords/8 {
		return
	}
	clear(held)
	held = held[:0]
	// Allocating here gives the collector the turn that cabi_realloc denies it.
	grow(chunkWords)
}
