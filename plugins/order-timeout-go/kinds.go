package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"mortise"
)

// values is a string or a list of strings in the config.
type values []string

func (v *values) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(v))
}

// kinds tells whether a record is a CREATE, a PAY or a CANCEL, by the field and the values that the
// config names.
type kinds struct {
	field   string
	byValue map[string]string
	// shape is a struct of that one field, which decodes faster than a map of every field.
	shape reflect.Type
}

func newKinds(field string, configured map[string]values) (kinds, error) {
	byValue := map[string]string{}
	for kind, texts := range configured {
		for _, text := range texts {
			if byValue[text] != "" {
				return kinds{}, fmt.Errorf("the value %q is listed twice", text)
			}
			byValue[text] = kind
		}
	}
	tag := reflect.StructTag(fmt.Sprintf("json:%q", field))
	member := reflect.StructField{Name: "Value", Type: reflect.TypeFor[json.RawMessage](), Tag: tag}
	return kinds{field, byValue, reflect.StructOf([]reflect.StructField{member})}, nil
}

// of returns "" for a table's row in a status that the config does not list, such as "shipped".
func (k kinds) of(record mortise.Record) (string, error) {
	text, found := k.textIn(record.Value)
	if !found {
		return "", mortise.Errorf("the record has no `%s`", k.field)
	}
	kind := k.byValue[text]
	if kind == "" && record.Operation() == mortise.OpNone {
		return "", mortise.Errorf("`%s` is %q, not a value of create, pay or cancel", k.field, text)
	}
	return kind, nil
}

// isRepeat reports whether a change leaves its row the kind that it was. Without a before-image,
// the rule assumes so if it knows the order.
func (k kinds) isRepeat(record mortise.Record, kind string, known bool) bool {
	if op := record.Operation(); op != mortise.OpUpdate && op != mortise.OpSnapshot {
		return false
	}
	if was, found := k.textIn(record.Before()); found {
		return k.byValue[was] == kind
	}
	return known
}

func (k kinds) textIn(row []byte) (text string, found bool) {
	fields := reflect.New(k.shape)
	if json.Unmarshal(row, fields.Interface()) != nil {
		return "", false
	}
	switch value := fields.Elem().Field(0).Bytes(); {
	case len(value) == 0 || value[0] != '"':
		return string(value), len(value) > 0
	case !slices.Contains(value, '\\'):
		return string(value[1 : len(value)-1]), true
	default:
		err := json.Unmarshal(value, &text)
		return text, err == nil
	}
}
