package mortise

import (
	"unicode/utf8"

	timers "mortise/internal/bindings/mortise_plugin_timers"
)

// A Clock is what a timer or a time-to-live follows.
type Clock uint8

const (
	// EventTime is the records' timestamps, as the watermark tracks them.
	EventTime Clock = iota
	// ProcessingTime is the host's wall clock.
	ProcessingTime
)

// A Timer is one that has fired. It is gone by now, and may be set again.
type Timer struct {
	Clock Clock
	// At is the time that it was set for.
	At Timestamp
	// Name is "" for an unnamed timer.
	Name string
}

// SetTimer sets the current key's unnamed timer of this clock and time, unless it is set.
func SetTimer(clock Clock, at Timestamp) {
	if defers(0) {
		pending.on(setAtEffect, uint32(clock)).number(int64(at)).keep()
	} else {
		timers.SetAt(uint8(clock), int64(at))
	}
}

// CancelTimer cancels the unnamed timer of this clock and time, if it is set.
func CancelTimer(clock Clock, at Timestamp) {
	if defers(0) {
		pending.on(cancelAtEffect, uint32(clock)).number(int64(at)).keep()
	} else {
		timers.CancelAt(uint8(clock), int64(at))
	}
}

// SetNamedTimer sets the current key's timer of this name, moving it if it is set.
func SetNamedTimer(name string, clock Clock, at Timestamp) {
	if defersName(name) {
		pending.number(setNamedEffect).bytes([]byte(name)).number(int64(clock)).number(int64(at)).keep()
	} else {
		timers.SetNamed(name, uint8(clock), int64(at))
	}
}

// CancelNamedTimer cancels the timer of this name, if it is set.
func CancelNamedTimer(name string) {
	if defersName(name) {
		pending.number(cancelNamedEffect).bytes([]byte(name)).keep()
	} else {
		timers.CancelNamed(name)
	}
}

// The import refuses a name that is not UTF-8 with the clearer cause.
func defersName(name string) bool { return utf8.ValidString(name) && defers(len(name)) }
