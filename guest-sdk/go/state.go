package mortise

import (
	"bytes"
	"fmt"

	setup "mortise/internal/bindings/mortise_plugin_setup"
	state "mortise/internal/bindings/mortise_plugin_state"
	wit "mortise/internal/wit/types"
)

// A StateOption adjusts a state as it is declared.
type StateOption struct{ apply func(id uint32) }

// TTL makes a value, or each entry of a list or map, expire this long after it was last written.
func TTL(clock Clock, lifetime Duration) StateOption {
	if lifetime < 0 {
		panic("a time-to-live cannot be negative")
	}
	return StateOption{func(id uint32) { setup.DeclareTtl(id, uint8(clock), uint64(lifetime)) }}
}

// A slot is a declared state that holds values of type T.
type slot[T any] struct {
	handle handle
	name   string
}

func declare[T any](kind func(string) uint32, name string, options []StateOption) slot[T] {
	id := kind(name)
	for len(toldValues) <= int(id) {
		toldValues = append(toldValues, toldValue{})
	}
	for _, option := range options {
		option.apply(id)
	}
	return slot[T]{handleOf(id), name}
}

// Clear removes everything that the current key holds in this state.
func (s slot[T]) Clear() {
	id := s.handle.id()
	toldValues[id] = toldValue{}
	if defers(0) {
		pending.on(clearEffect, id).keep()
	} else {
		state.Clear(id)
	}
}

func (s slot[T]) decode(stored []byte) (value T) {
	if raw, ok := any(&value).(*[]byte); ok {
		// A copy, since a rule may change it and then read the state again.
		*raw = bytes.Clone(stored)
	} else if err := decode(stored, &value); err != nil {
		panic(fmt.Errorf("state %q does not hold a %T; if its type changed, add a migration: %w",
			s.name, value, err))
	}
	return value
}

func (s slot[T]) decodeIfPresent(stored wit.Option[[]byte]) (value T, ok bool) {
	if !stored.Present {
		return value, false
	}
	return s.decode(stored.Value), true
}

// A Value holds one T per key.
//
// All state is stored as compact JSON, except that a []byte is stored as it is. A stored value that
// does not fit its type panics, which fails the call.
type Value[T any] struct{ slot[T] }

// NewValue declares a [Value].
func NewValue[T any](_ *Setup, name string, options ...StateOption) Value[T] {
	return Value[T]{declare[T](setup.DeclareValue, name, options)}
}

// Get returns the value and whether there is one.
func (v Value[T]) Get() (T, bool) { return v.decodeIfPresent(getValue(v.handle.id())) }

// Set replaces the value.
func (v Value[T]) Set(value T) { putValue(v.handle.id(), encode(value)) }

func getValue(id uint32) wit.Option[[]byte] {
	if told := &toldValues[id]; call.hasValues && !told.isWritten {
		return unlessNil(told.stored)
	}
	applyPending()
	return state.Get(id)
}

func putValue(id uint32, data []byte) {
	toldValues[id].isWritten = true
	if defers(len(data)) {
		pending.on(putEffect, id).bytes(data).keep()
	} else {
		state.Put(id, data)
	}
}

// Reducing holds, per key, all the values added so far combined into one.
type Reducing[T any] struct {
	Value[T]
	reduce func(T, T) T
}

// NewReducing declares a [Reducing]. The first value added is stored as it is.
func NewReducing[T any](
	s *Setup, name string, reduce func(stored, added T) T, options ...StateOption,
) Reducing[T] {
	return Reducing[T]{NewValue[T](s, name, options...), reduce}
}

// Add combines value with the stored one.
func (r Reducing[T]) Add(value T) {
	if stored, ok := r.Get(); ok {
		value = r.reduce(stored, value)
	}
	r.Set(value)
}

// Aggregating folds values of type In into an accumulator per key, and reads as an Out.
type Aggregating[In, Acc, Out any] struct {
	accumulator Value[Acc]
	add         func(Acc, In) Acc
	result      func(Acc) Out
}

// NewAggregating declares an [Aggregating], whose accumulator starts as the zero Acc.
func NewAggregating[In, Acc, Out any](
	s *Setup, name string, add func(Acc, In) Acc, result func(Acc) Out, options ...StateOption,
) Aggregating[In, Acc, Out] {
	return Aggregating[In, Acc, Out]{NewValue[Acc](s, name, options...), add, result}
}

// Add folds value into the accumulator.
func (a Aggregating[In, Acc, Out]) Add(value In) {
	accumulator, _ := a.accumulator.Get()
	a.accumulator.Set(a.add(accumulator, value))
}

// Get returns the result and whether anything was added.
func (a Aggregating[In, Acc, Out]) Get() (result Out, ok bool) {
	accumulator, ok := a.accumulator.Get()
	if ok {
		result = a.result(accumulator)
	}
	return result, ok
}

// Clear removes the accumulator.
func (a Aggregating[In, Acc, Out]) Clear() { a.accumulator.Clear() }
