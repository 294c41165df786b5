// Package quickjson reads and writes plain values as encoding/json does, in one pass and with few
// calls, which are costly in Go's WebAssembly. It leaves all else, and every error, to that package.
//
// It has no locks, as the SDK is used from one goroutine.
package quickjson

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"unsafe"
)

// A form is how a type is read or written.
type form uint8

const (
	// Left to encoding/json.
	other form = iota
	boolean
	signed
	unsigned
	float
	text
	pointer
	array
	slice
	object
	// The empty interface.
	dynamic
	// map[string]any
	dynamicObject
	marshaler
	unmarshaler
)

type plan struct {
	reading, writing form
	// Of a pointer, an array or a slice.
	elementType reflect.Type
	element     *plan
	fields      []field
}

type field struct {
	*plan
	index      int
	name       string
	omitsEmpty bool
}

// The reader notes in one word which fields it has seen.
const maxFields = 64

// A value that is nested deeper, as a cycle is, is left to encoding/json.
const maxDepth = 100

// By the address of the type's descriptor, which is quicker to look up than an interface.
var plans = map[unsafe.Pointer]*plan{}

func planOf(t reflect.Type) *plan {
	address := reflect.ValueOf(t).UnsafePointer()
	if known := plans[address]; known != nil {
		return known
	}
	// Listed before it is filled in, since a type may refer to itself.
	p := &plan{}
	plans[address] = p
	p.reading = p.fill(t)
	p.writing = p.reading
	switch {
	case p.writing == pointer:
	case t.Implements(reflect.TypeFor[json.Marshaler]()) && t.Kind() != reflect.Interface:
		p.writing = marshaler
	case has[json.Marshaler](t) || has[encoding.TextMarshaler](t):
		p.writing = other
	}
	switch isCustom := has[json.Unmarshaler](t); {
	case p.reading == pointer:
	case isCustom && t.Name() != "" && t.Kind() != reflect.Interface:
		p.reading = unmarshaler
	case isCustom || has[encoding.TextUnmarshaler](t):
		p.reading = other
	}
	return p
}

func has[Methods any](t reflect.Type) bool {
	methods := reflect.TypeFor[Methods]()
	return t.Implements(methods) || reflect.PointerTo(t).Implements(methods)
}

func (p *plan) fill(t reflect.Type) form {
	of := func(container form) form {
		p.elementType, p.element = t.Elem(), planOf(t.Elem())
		return container
	}
	switch kind := t.Kind(); {
	case kind == reflect.Bool:
		return boolean
	case kind >= reflect.Int && kind <= reflect.Int64:
		return signed
	case kind >= reflect.Uint && kind <= reflect.Uint64:
		return unsigned
	case kind == reflect.Float64:
		return float
	case kind == reflect.String && t != reflect.TypeFor[json.Number]():
		return text
	case kind == reflect.Pointer && t.Name() == "":
		return of(pointer)
	case kind == reflect.Array:
		return of(array)
	case kind == reflect.Slice && t.Elem().Kind() != reflect.Uint8:
		return of(slice)
	case kind == reflect.Struct && p.fillFields(t):
		return object
	case t == reflect.TypeFor[any]():
		return dynamic
	case t == reflect.TypeFor[map[string]any]():
		return dynamicObject
	}
	return other
}

// fillFields reports false for embedding, unusual or clashing names, and options other than omitempty.
func (p *plan) fillFields(t reflect.Type) bool {
	for index := range t.NumField() {
		declared := t.Field(index)
		tag := declared.Tag.Get("json")
		if declared.Anonymous {
			return false
		}
		if !declared.IsExported() || tag == "-" {
			continue
		}
		name, options, _ := strings.Cut(tag, ",")
		if name == "" {
			name = declared.Name
		}
		clashes := func(earlier field) bool { return strings.EqualFold(earlier.name, name) }
		if options != "" && options != "omitempty" || strings.ContainsFunc(name, isUnusual) ||
			slices.ContainsFunc(p.fields, clashes) {
			return false
		}
		p.fields = append(p.fields, field{planOf(declared.Type), index, name, options != ""})
	}
	return len(p.fields) <= maxFields
}

func isUnusual(c rune) bool {
	return (c|0x20 < 'a' || c|0x20 > 'z') && (c < '0' || c > '9') && !strings.ContainsRune("_-.$@", c)
}
