package mortise

import (
	output "mortise/internal/bindings/mortise_plugin_output"
	wit "mortise/internal/wit/types"
)

// An Output takes a plugin's results. It comes from [Setup.Output].
type Output struct{ handle handle }

// A Message is a row in full.
type Message struct {
	// Key replaces the default key, unless it is nil.
	Key []byte
	// Value is encoded as by [Output.Emit]. Nil makes a tombstone.
	Value any
	// Headers may not have names that start with "mortise-".
	Headers []Header
}

// Emit sends row under the default key: a []byte as it is, and anything else as JSON. It panics if
// JSON cannot hold the row.
func (o Output) Emit(row any) {
	if id, data := o.handle.id(), encode(row); defers(len(data)) {
		pending.on(emitEffect, id).bytes(data).keep()
	} else {
		output.Emit(id, data)
	}
}

// EmitMessage sends a row with a key or headers of its own, or a tombstone.
func (o Output) EmitMessage(message Message) {
	value := wit.None[[]byte]()
	if raw, ok := message.Value.([]byte); ok {
		value = unlessNil(raw)
	} else if message.Value != nil {
		value = wit.Some(encode(message.Value))
	}
	headers := make([]wit.Tuple2[string, wit.Option[[]byte]], len(message.Headers))
	for i, header := range message.Headers {
		headers[i].F0, headers[i].F1 = header.Name, unlessNil(header.Value)
	}
	applyPending()
	output.EmitMessage(o.handle.id(), unlessNil(message.Key), value, headers)
}

// Forward sends the record being processed, unchanged.
func (o Output) Forward() {
	applyPending()
	output.Forward(o.handle.id())
}

// SetRowTime gives the rows that this call emits from here on, to any output, the event time that a
// later stage sees. It is not for a merge.
func SetRowTime(at Timestamp) {
	applyPending()
	output.SetRowTime(int64(at))
}

func unlessNil(data []byte) wit.Option[[]byte] {
	return wit.Option[[]byte]{Value: data, Present: data != nil}
}
