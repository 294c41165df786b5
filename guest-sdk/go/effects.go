package mortise

import (
	"encoding/binary"

	host "mortise/internal/bindings/mortise_plugin_effects"
)

// In the order of the contract's `packed`.
const (
	putEffect = iota
	clearEffect
	setAtEffect
	cancelAtEffect
	setNamedEffect
	cancelNamedEffect
	emitEffect
	observeEffect
	mapPutEffect
	mapRemoveEffect
	mapAppendEffect
)

// More than this is applied at once, so that a flood meets the host's limits before memory runs out.
const maxPendingBytes = 64 * 1024

// effects is a run of effects in the packed form.
type effects []byte

// pending is what the call in progress has done, and the host has yet to see.
var pending effects

// defers reports whether an effect with this many bytes of strings may join the pending ones. If not,
// they have been applied, and the caller must use the import.
func defers(size int) bool {
	if call.isPacked && size <= maxPendingBytes {
		return true
	}
	applyPending()
	return false
}

// applyPending must precede an import whose result or order depends on this call's effects.
func applyPending() {
	if len(pending) > 0 {
		host.Apply(pending)
		pending = pending[:0]
	}
}

func (e effects) number(number int64) effects {
	return binary.LittleEndian.AppendUint64(e, uint64(number))
}

func (e effects) on(effect int64, id uint32) effects { return e.number(effect).number(int64(id)) }

func (e effects) bytes(data []byte) effects { return append(e.number(int64(len(data))), data...) }

// keep makes these the pending effects.
func (e effects) keep() {
	if pending = e; len(e) > maxPendingBytes {
		applyPending()
	}
}
