package mortise

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Timestamp counts milliseconds since 1970-01-01T00:00:00Z. In JSON it is a number.
type Timestamp int64

const (
	// MinTimestamp is the watermark before any record.
	MinTimestamp Timestamp = math.MinInt64
	// MaxTimestamp is the watermark once every input has ended.
	MaxTimestamp Timestamp = math.MaxInt64
)

// Add returns t + d, stopping at [MinTimestamp] or [MaxTimestamp] rather than overflowing.
func (t Timestamp) Add(d Duration) Timestamp {
	switch sum := t + Timestamp(d); {
	case d > 0 && sum < t:
		return MaxTimestamp
	case d < 0 && sum > t:
		return MinTimestamp
	default:
		return sum
	}
}

// Time converts t to UTC.
func (t Timestamp) Time() time.Time { return time.UnixMilli(int64(t)).UTC() }

// A Duration counts milliseconds, and may be negative. In JSON it is text such as "30m" or "1.5s".
// It is no time.Duration, which has no days and ends at 292 years.
type Duration int64

// The units of a [Duration].
const (
	Millisecond Duration = 1
	Second               = 1000 * Millisecond
	Minute               = 60 * Second
	Hour                 = 60 * Minute
	Day                  = 24 * Hour
)

var units = map[string]Duration{"ms": Millisecond, "s": Second, "m": Minute, "h": Hour, "d": Day}

// MarshalText writes the duration in milliseconds.
func (d Duration) MarshalText() ([]byte, error) {
	return append(strconv.AppendInt(nil, int64(d), 10), "ms"...), nil
}

// UnmarshalJSON reads a duration as the job file writes it.
func (d *Duration) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		if parsed, ok := parseDuration(text); ok {
			*d = parsed
			return nil
		}
	}
	return fmt.Errorf(
		`%s is not a duration in whole milliseconds, such as "30m" (units: ms, s, m, h, d)`, data)
}

func parseDuration(text string) (Duration, bool) {
	number := strings.TrimRight(text, "msdh")
	unit, ok := units[text[len(number):]]
	whole, fraction, _ := strings.Cut(strings.TrimSpace(number), ".")
	digits, err := strconv.ParseInt(whole+fraction, 10, 64)
	millis := Duration(digits) * unit
	if !ok || err != nil || millis/unit != Duration(digits) || strings.ContainsAny(fraction, "+-") {
		return 0, false
	}
	for range fraction {
		if millis%10 != 0 {
			return 0, false
		}
		millis /= 10
	}
	return millis, true
}
