package quickjson

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
)

// Read decodes data into the zero value that target points to, as a json.Decoder with UseNumber does.
// If it reports false, target is as it was, and encoding/json must decide.
func Read(data []byte, target any) bool {
	v := reflect.ValueOf(target)
	if v.Kind() != reflect.Pointer || v.IsNil() {
		return false
	}
	p := planOf(v.Type())
	if v = v.Elem(); p.reading != pointer || !v.IsZero() {
		return false
	}
	s := scanner{data: data}
	if s.value(p.element, v) && s.isAtEnd() {
		return true
	}
	v.SetZero()
	return false
}

// value relies on v being zero, which is also what null leaves.
func (s *scanner) value(p *plan, v reflect.Value) bool {
	switch form, first := p.reading, s.peek(); {
	case form == other:
		return false
	case form == unmarshaler:
		start := s.at
		// A copy, which the method may change.
		return s.skip() && v.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(bytes.Clone(s.data[start:s.at])) == nil
	case first == 'n':
		return s.word("null")
	case form == signed:
		number, ok := parseInt(s.number())
		v.SetInt(number)
		return ok && v.Int() == number
	case form == text:
		text, ok := s.text()
		v.SetString(text)
		return ok
	case form == object:
		return first == '{' && s.object(p, v)
	case form == pointer:
		v.Set(reflect.New(p.elementType))
		return s.value(p.element, v.Elem())
	case form == array || form == slice:
		return first == '[' && s.elements(p, v)
	case form == unsigned:
		number, err := strconv.ParseUint(string(s.number()), 10, 64)
		v.SetUint(number)
		return err == nil && v.Uint() == number
	case form == float:
		number, err := strconv.ParseFloat(string(s.number()), 64)
		v.SetFloat(number)
		return err == nil
	case form == boolean:
		v.SetBool(first == 't')
		return s.word(strconv.FormatBool(first == 't'))
	case form == dynamicObject && first != '{':
		return false
	default:
		value, ok := s.dynamic()
		if ok {
			v.Set(reflect.ValueOf(value))
		}
		return ok
	}
}

// This many digits cannot overflow.
const maxSafeDigits = 18

func parseInt(text []byte) (number int64, ok bool) {
	if len(text) == 0 || len(text) > maxSafeDigits || text[0] == '-' {
		number, err := strconv.ParseInt(string(text), 10, 64)
		return number, err == nil
	}
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		number = number*10 + int64(c-'0')
	}
	return number, true
}

func (s *scanner) object(p *plan, v reflect.Value) bool {
	var seen uint64
	return s.each('}', func() bool {
		// Other names need Unicode's case folding.
		quoted, isPlain, _ := s.quoted()
		if !isPlain || !s.colon() {
			return false
		}
		for i := range p.fields {
			if field := &p.fields[i]; isNamed(quoted[1:len(quoted)-1], field.name) {
				// A repeated member is merged into the earlier one.
				isFirst := seen&(1<<i) == 0
				seen |= 1 << i
				return isFirst && s.value(field.plan, v.Field(field.index))
			}
		}
		return s.skip()
	})
}

// isNamed compares ASCII, whatever its case.
func isNamed(member []byte, name string) bool {
	if len(member) != len(name) {
		return false
	}
	for i, c := range member {
		if c != name[i] && (c^name[i] != 0x20 || (c|0x20)-'a' > 'z'-'a') {
			return false
		}
	}
	return true
}

func (s *scanner) elements(p *plan, v reflect.Value) bool {
	count := 0
	ok := s.each(']', func() bool {
		if count++; p.reading == slice {
			v.Grow(1)
			v.SetLen(count)
		} else if count > v.Len() {
			return s.skip()
		}
		return s.value(p.element, v.Index(count-1))
	})
	if count == 0 && p.reading == slice {
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	}
	return ok
}

func (s *scanner) dynamic() (any, bool) {
	switch s.peek() {
	case '"':
		return s.text()
	case '{':
		members := map[string]any{}
		return members, s.each('}', func() bool {
			name, ok := s.text()
			if ok = ok && s.colon(); ok {
				members[name], ok = s.dynamic()
			}
			return ok
		})
	case '[':
		elements := []any{}
		ok := s.each(']', func() bool {
			element, ok := s.dynamic()
			elements = append(elements, element)
			return ok
		})
		return elements, ok
	case 't':
		return true, s.word("true")
	case 'f':
		return false, s.word("false")
	case 'n':
		return nil, s.word("null")
	default:
		number := s.number()
		return json.Number(number), number != nil
	}
}
