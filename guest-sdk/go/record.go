package mortise

import (
	element "mortise/internal/bindings/mortise_plugin_element"
)

// A Record is one element of an input. Its methods work only during the call that received it.
type Record struct {
	// Input is the name of the input that it came from.
	Input string
	// At is its event time.
	At Timestamp
	// Value is JSON, unless the input is raw. It is nil for a tombstone or a deleted row.
	Value []byte
}

// A Header is a Kafka header. Names may repeat, and a nil Value is null.
type Header struct {
	Name  string
	Value []byte
}

// Decode reads the value into target with encoding/json. A number that lands in an `any` becomes a
// json.Number, and so keeps every digit.
func (r Record) Decode(target any) error {
	if r.Value == nil {
		return Errorf("cannot decode the record: it is a tombstone or a deleted row")
	}
	return decodeFor("the record", r.Value, target)
}

// Headers returns the record's headers, in order. A file's records have none.
func (Record) Headers() []Header {
	var headers []Header
	for _, header := range element.Headers() {
		headers = append(headers, Header{header.F0, header.F1.Value})
	}
	return headers
}

// MessageKey returns the record's Kafka key, which need not be the current key, or nil.
func (Record) MessageKey() []byte { return element.MessageKey().Value }

// Partition returns the partition that the record was first read from: 0 for a file.
func (Record) Partition() uint32 { return element.Partition() }

// Offset returns the record's offset in its partition: for a file, its line number.
func (Record) Offset() uint64 { return element.Offset() }

// Before returns the row that this record updates or deletes, or nil if its input does not say.
func (Record) Before() []byte { return element.Before().Value }

// An Operation is what a change did to its row. A row that moves to another key is an [OpDelete]
// under the old key, and an [OpUpdate] under the new one.
type Operation string

const (
	// OpNone is for a record whose input is not a change stream.
	OpNone Operation = ""
	// OpInsert adds a row.
	OpInsert Operation = "insert"
	// OpUpdate changes a row. An upsert input reports its inserts as updates too.
	OpUpdate Operation = "update"
	// OpDelete removes a row, so the record has no value.
	OpDelete Operation = "delete"
	// OpSnapshot is for a row that was read from the table, and not from its log.
	OpSnapshot Operation = "snapshot"
)

// In the order of the contract's enum.
var operations = [...]Operation{OpInsert, OpUpdate, OpDelete, OpSnapshot}

// Operation returns what the record did to its row.
func (Record) Operation() Operation {
	if call.isPlainRecord {
		return OpNone
	}
	if operation := element.ChangeOperation(); operation.Present {
		return operations[operation.Value]
	}
	return OpNone
}

// RowID returns which row of its table the record is, written like a key, or nil if its input has
// no `id`. A delete has it too.
func (Record) RowID() []byte { return element.RowId().Value }
