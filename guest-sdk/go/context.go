package mortise

import (
	"fmt"

	context "mortise/internal/bindings/mortise_plugin_context"
	logging "mortise/internal/bindings/mortise_plugin_logging"
	wit "mortise/internal/wit/types"
)

// Key returns the current key: the key field's text, a JSON array of strings for several fields,
// or the Kafka key's own bytes.
func Key() string {
	if call.isPacked {
		return string(call.key)
	}
	return string(context.Key())
}

// Watermark returns the watermark. A record at or below it is late.
func Watermark() Timestamp {
	if call.isPacked {
		return call.watermark
	}
	return Timestamp(context.Watermark())
}

// Now returns the time on the [ProcessingTime] clock. It stands still during a call.
func Now() Timestamp { return Timestamp(context.ProcessingTime()) }

// A Lookup is one of the job's lookups, from [Setup.Lookup].
type Lookup struct {
	handle handle
	name   string
}

// Get decodes what the host fetched for this call into target, and reports whether it found
// anything. It never waits. It fails if the fetch did and the job's policy is to carry on.
func (l Lookup) Get(target any) (found bool, err error) {
	result := context.Lookup(l.handle.id())
	if result.Tag() == wit.ResultErr {
		return false, Errorf("%s", result.Err())
	}
	if !result.Ok().Present {
		return false, nil
	}
	err = decodeFor("lookup "+l.name, result.Ok().Value, target)
	return err == nil, err
}

// Level says how much a log line matters.
type Level uint8

// The levels, from the least to the most severe.
const (
	Trace Level = iota
	Debug
	Info
	Warn
	Error
)

// Logf writes one line to the plugin's log. The host adds the job, the version and the key.
func Logf(level Level, format string, args ...any) {
	logging.Log(uint8(level), validText(fmt.Sprintf(format, args...)))
}
