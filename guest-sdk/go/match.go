package mortise

import (
	"slices"

	join "mortise/internal/bindings/mortise_plugin_join"
)

// A Match is what a join has paired. Its methods work only during the call that received it.
type Match struct {
	// Rows has a slot per input, in the job's order. The missing side of an outer row is nil.
	Rows []*Row
}

// A Row is one input's part in a [Match].
type Row struct {
	// At is its event time.
	At Timestamp
	// Value is JSON, unless the input is raw.
	Value []byte
}

// Row returns the named input's row, or nil if that side is missing. It panics if the job has no
// such input.
func (m Match) Row(input string) *Row {
	index := slices.Index(inputNames, input)
	if index < 0 {
		panic("the job has no input named " + input)
	}
	return m.Rows[index]
}

// Window returns the start (inclusive) and end (exclusive) of a window join's window.
func (Match) Window() (start, end Timestamp, ok bool) {
	if call.isMatch {
		return call.start, call.end, call.hasWindow
	}
	bounds := join.WindowBounds()
	return Timestamp(bounds.Value.F0), Timestamp(bounds.Value.F1), bounds.Present
}

// IsCorrection reports whether a record within the allowed lateness made this match, after its
// window had fired.
func (Match) IsCorrection() bool { return join.IsCorrection() }

// Version returns the version of the row that a `latest` join is about to emit.
func (Match) Version() (version uint64, ok bool) {
	row := join.RowVersion()
	return row.Value, row.Present
}

// Decode reads the value into target, as [Record.Decode] does.
func (r *Row) Decode(target any) error {
	if r == nil {
		return Errorf("cannot decode the missing side of an outer row: check it for nil first")
	}
	return decodeFor("the row", r.Value, target)
}
