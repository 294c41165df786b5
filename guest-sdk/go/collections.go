package mortise

import (
	"encoding/binary"
	"fmt"
	"iter"
	"reflect"

	setup "mortise/internal/bindings/mortise_plugin_setup"
	state "mortise/internal/bindings/mortise_plugin_state"
	memory "mortise/internal/wit/runtime"
)

// A List holds a sequence of T per key, stored as a [Value] is.
type List[T any] struct{ slot[T] }

// NewList declares a [List].
func NewList[T any](_ *Setup, name string, options ...StateOption) List[T] {
	return List[T]{declare[T](setup.DeclareMap, name, options)}
}

// Append adds value at the end, without reading the list.
func (l List[T]) Append(value T) {
	if id, data := l.handle.id(), encode(value); defers(len(data)) {
		pending.on(mapAppendEffect, id).bytes(data).keep()
	} else {
		state.MapAppend(id, data)
	}
}

// All yields the values, oldest first.
func (l List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		scan(l.handle, nil, nil, false, func(_, value []byte) bool { return yield(l.decode(value)) })
	}
}

// MapKey is what a [Map] may be keyed by. Strings sort as bytes, and integers by value.
type MapKey interface {
	~string | ~int | ~int64 | ~uint64
}

// A Map holds an ordered map per key, whose values are stored as a [Value] is. It may be changed
// while it is being iterated over; the iteration need not see the change.
type Map[K MapKey, V any] struct{ slot[V] }

// NewMap declares a [Map].
func NewMap[K MapKey, V any](_ *Setup, name string, options ...StateOption) Map[K, V] {
	return Map[K, V]{declare[V](setup.DeclareMap, name, options)}
}

// Get returns the value under key and whether there is one.
func (m Map[K, V]) Get(key K) (V, bool) {
	applyPending()
	return m.decodeIfPresent(state.MapGet(m.handle.id(), encodeKey(key)))
}

// Set adds or replaces an entry.
func (m Map[K, V]) Set(key K, value V) {
	if id, name, data := m.handle.id(), encodeKey(key), encode(value); defers(len(name) + len(data)) {
		pending.on(mapPutEffect, id).bytes(name).bytes(data).keep()
	} else {
		state.MapPut(id, name, data)
	}
}

// Delete removes an entry, if it is there.
func (m Map[K, V]) Delete(key K) {
	if id, name := m.handle.id(), encodeKey(key); defers(len(name)) {
		pending.on(mapRemoveEffect, id).bytes(name).keep()
	} else {
		state.MapRemove(id, name)
	}
}

// All yields every entry, from the lowest key.
func (m Map[K, V]) All() iter.Seq2[K, V] { return m.Scan(Range[K]{}) }

// A Range selects the entries with From <= key < Before. A nil bound is open.
type Range[K MapKey] struct {
	From, Before *K
	// Descending starts from the highest key.
	Descending bool
}

// Scan yields the entries in a range. They are read a page at a time, so stopping early is cheap.
func (m Map[K, V]) Scan(keys Range[K]) iter.Seq2[K, V] {
	lower, upper := encodeBound(keys.From), encodeBound(keys.Before)
	return func(yield func(K, V) bool) {
		scan(m.handle, lower, upper, keys.Descending, func(key, value []byte) bool {
			return yield(decodeKey[K](m.name, key), m.decode(value))
		})
	}
}

// Pages start small, as many scans want only the first entry.
const firstPageEntries, largestPageEntries = 4, 256

func scan(h handle, lower, upper []byte, descending bool, visit func(key, value []byte) bool) {
	for limit := uint32(firstPageEntries); ; limit = min(limit*4, largestPageEntries) {
		applyPending()
		page := state.MapScan(h.id(), unlessNil(lower), unlessNil(upper), descending, limit)
		// Otherwise a long scan would keep all its pages until the call ends.
		memory.Unpin()
		for _, entry := range page.Entries {
			if !visit(entry.F0, entry.F1) {
				return
			}
		}
		if !page.More {
			return
		}
		if last := page.Entries[len(page.Entries)-1].F0; descending {
			upper = last
		} else {
			lower = append(last, 0)
		}
	}
}

// With this bit flipped, signed numbers sort as their big-endian bytes do.
const signBit = 1 << 63

func encodeKey[K MapKey](key K) []byte {
	switch value := reflect.ValueOf(key); value.Kind() {
	case reflect.String:
		return []byte(value.String())
	case reflect.Uint64:
		return binary.BigEndian.AppendUint64(nil, value.Uint())
	default:
		return binary.BigEndian.AppendUint64(nil, uint64(value.Int())^signBit)
	}
}

func encodeBound[K MapKey](bound *K) []byte {
	if bound == nil {
		return nil
	}
	return encodeKey(*bound)
}

func decodeKey[K MapKey](name string, stored []byte) (key K) {
	switch value := reflect.ValueOf(&key).Elem(); {
	case value.Kind() == reflect.String:
		value.SetString(string(stored))
	case len(stored) != 8:
		panic(fmt.Errorf("state %q has a key that is no %T; if its type changed, add a migration",
			name, key))
	case value.Kind() == reflect.Uint64:
		value.SetUint(binary.BigEndian.Uint64(stored))
	default:
		value.SetInt(int64(binary.BigEndian.Uint64(stored) ^ signBit))
	}
	return key
}
