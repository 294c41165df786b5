package mortise

// The functions that the host calls, in the canonical ABI. wit-bindgen's would pin each result, and
// need a second call from the host to unpin it.

import "unsafe"

// A span is a string or a list.
type span struct{ address, size uint32 }

func spanOf(data []byte) span {
	return span{uint32(uintptr(unsafe.Pointer(unsafe.SliceData(data)))), uint32(len(data))}
}

func (s span) bytes() []byte { return unsafe.Slice((*byte)(unsafe.Add(nil, s.address)), s.size) }

// A rowSlot is an option<row>.
type rowSlot struct {
	isPresent bool
	at        int64
	value     span
}

var (
	// What every export returns: a result whose cases hold a span or nothing.
	result struct {
		isError uint32
		payload span
	}
	// Keeps the payload from the collector until the host has read it.
	returned []byte
)

func respond(isError uint32, payload []byte) unsafe.Pointer {
	returned, result.isError, result.payload = payload, isError, spanOf(payload)
	return unsafe.Pointer(&result)
}

//go:wasmexport mortise:plugin/lifecycle@1.1.0#open
func exportOpen(config string, inputs unsafe.Pointer, count uint32) unsafe.Pointer {
	names := make([]string, count)
	for i, name := range unsafe.Slice((*span)(inputs), count) {
		names[i] = string(name.bytes())
	}
	return guard(func() error { return open(config, names) })
}

//go:wasmexport mortise:plugin/packed@1.1.0#handle
func exportHandle(request *byte, size uint32) unsafe.Pointer {
	return guard(func() error { return handleRequest(unsafe.Slice(request, size)) })
}

//go:wasmexport mortise:plugin/processor@1.1.0#process-element
func exportProcessElement(input uint32, at int64, hasValue bool, value *byte, size uint32) unsafe.Pointer {
	record := Record{Input: inputNames[input], At: Timestamp(at)}
	if hasValue {
		record.Value = unsafe.Slice(value, size)
	}
	return guard(func() error { return processElement(record) })
}

//go:wasmexport mortise:plugin/processor@1.1.0#on-timer
func exportOnTimer(clock uint32, at int64, hasName bool, name string) unsafe.Pointer {
	timer := Timer{Clock: Clock(clock), At: Timestamp(at)}
	if hasName {
		timer.Name = name
	}
	return guard(func() error { return onTimer(timer) })
}

//go:wasmexport mortise:plugin/merger@1.1.0#merge
func exportMerge(slots unsafe.Pointer, count uint32) unsafe.Pointer {
	rows := make([]*Row, count)
	for i, slot := range unsafe.Slice((*rowSlot)(slots), count) {
		if slot.isPresent {
			rows[i] = &Row{Timestamp(slot.at), slot.value.bytes()}
		}
	}
	return guard(func() error { return merge(rows) })
}

//go:wasmexport mortise:plugin/migrator@1.1.0#migrate
func exportMigrate(stored uint32) unsafe.Pointer {
	return guard(func() error { return plugin.(Migrator).Migrate(stored) })
}

//go:wasmexport mortise:plugin/revisitor@1.1.0#revisit
func exportRevisit() unsafe.Pointer {
	return guard(func() error { return plugin.(Revisitor).Revisit() })
}
