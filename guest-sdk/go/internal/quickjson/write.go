package quickjson

import (
	"bytes"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Append adds value as compact JSON, without escaping <, > and &.
func Append(out []byte, value any) ([]byte, error) {
	w := writer{out: out}
	if w.dynamic(value, 0); w.hasFailed {
		// Once more as a whole, so that the error is the one that encoding/json gives.
		return appendSlowly(out, value)
	}
	return w.out, nil
}

func appendSlowly(out []byte, value any) ([]byte, error) {
	buffer := bytes.NewBuffer(out)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	// Without the line break that Encode adds.
	return buffer.Bytes()[:buffer.Len()-1], nil
}

type writer struct {
	out       []byte
	hasFailed bool
}

func (w *writer) put(text string) { w.out = append(w.out, text...) }

func (w *writer) putByte(c byte) { w.out = append(w.out, c) }

func (w *writer) dynamic(value any, depth int) {
	if value == nil {
		w.put("null")
		return
	}
	v := reflect.ValueOf(value)
	w.value(planOf(v.Type()), v, depth)
}

func (w *writer) value(p *plan, v reflect.Value, depth int) {
	if depth++; depth > maxDepth || w.hasFailed {
		w.hasFailed = true
		return
	}
	switch form := p.writing; {
	case form == signed:
		w.out = strconv.AppendInt(w.out, v.Int(), 10)
	case form == text:
		w.text(v.String())
	case form == object:
		w.object(p, v, depth)
	case form == unsigned:
		w.out = strconv.AppendUint(w.out, v.Uint(), 10)
	case form == boolean:
		w.out = strconv.AppendBool(w.out, v.Bool())
	case form == float && hasNoExponent(v.Float()):
		w.out = strconv.AppendFloat(w.out, v.Float(), 'f', -1, 64)
	case form == dynamic:
		w.dynamic(v.Interface(), depth)
	case (form == pointer || form == slice || form == dynamicObject) && v.IsNil():
		w.put("null")
	case form == pointer:
		w.value(p.element, v.Elem(), depth)
	case form == array || form == slice:
		w.putByte('[')
		for i := range v.Len() {
			if i > 0 {
				w.putByte(',')
			}
			w.value(p.element, v.Index(i), depth)
		}
		w.putByte(']')
	case form == dynamicObject:
		w.dynamicObject(v.Interface().(map[string]any), depth)
	case form == marshaler:
		w.marshaled(v.Interface().(json.Marshaler).MarshalJSON())
	case v.CanAddr():
		// Only then do the methods of its pointer count.
		w.slowly(v.Addr().Interface())
	case v.Kind() == reflect.Interface:
		// Interface would lose the declared type, which decides which method is called.
		w.hasFailed = true
	default:
		w.slowly(v.Interface())
	}
}

func hasNoExponent(number float64) bool {
	size := math.Abs(number)
	return size == 0 || size >= 1e-6 && size < 1e21
}

func (w *writer) slowly(value any) {
	out, err := appendSlowly(w.out, value)
	w.out, w.hasFailed = out, w.hasFailed || err != nil
}

func (w *writer) marshaled(data []byte, err error) {
	s := scanner{data: data}
	switch {
	case err != nil || !s.skip() || !s.isAtEnd():
		w.hasFailed = true
	case s.hasSpaces:
		w.slowly(json.RawMessage(data))
	default:
		w.out = append(w.out, data...)
	}
}

func (w *writer) text(text string) {
	var union byte
	for i := range len(text) {
		c := text[i]
		if endsPlainText[c] {
			w.slowly(text)
			return
		}
		union |= c
	}
	// encoding/json escapes the separators of lines and of paragraphs.
	if union >= utf8.RuneSelf && (!utf8.ValidString(text) || strings.ContainsAny(text, "\u2028\u2029")) {
		w.slowly(text)
		return
	}
	w.out = append(append(append(w.out, '"'), text...), '"')
}

func (w *writer) object(p *plan, v reflect.Value, depth int) {
	w.putByte('{')
	start := len(w.out)
	for i := range p.fields {
		field := &p.fields[i]
		member := v.Field(field.index)
		if field.omitsEmpty && isEmpty(member) {
			continue
		}
		if len(w.out) > start {
			w.putByte(',')
		}
		w.out = append(append(append(w.out, '"'), field.name...), '"', ':')
		w.value(field.plan, member, depth)
	}
	w.putByte('}')
}

func isEmpty(v reflect.Value) bool {
	switch kind := v.Kind(); kind {
	case reflect.Pointer, reflect.Interface:
		return v.IsNil()
	case reflect.Array, reflect.Map, reflect.Slice, reflect.String:
		return v.Len() == 0
	default:
		return kind <= reflect.Float64 && v.IsZero()
	}
}

func (w *writer) dynamicObject(members map[string]any, depth int) {
	names := make([]string, 0, 16)
	for name := range members {
		names = append(names, name)
	}
	slices.Sort(names)
	w.putByte('{')
	for i, name := range names {
		if i > 0 {
			w.putByte(',')
		}
		w.text(name)
		w.putByte(':')
		w.dynamic(members[name], depth)
	}
	w.putByte('}')
}
