package mortise

import (
	"math"

	metrics "mortise/internal/bindings/mortise_plugin_metrics"
)

// A Counter is a sum over all keys. Like the other metrics, it takes a value once the call is
// committed, and fails the call on one that is not finite.
type Counter struct{ handle handle }

// Counter declares a [Counter].
func (*Setup) Counter(name string) Counter { return Counter{handleOf(metrics.DeclareCounter(name))} }

// Add adds to the sum. A negative amount fails the call.
func (c Counter) Add(amount float64) { observe(c.handle.id(), amount) }

// A Gauge is the value that was set last, under whichever key.
type Gauge struct{ handle handle }

// Gauge declares a [Gauge].
func (*Setup) Gauge(name string) Gauge { return Gauge{handleOf(metrics.DeclareGauge(name))} }

// Set replaces the value.
func (g Gauge) Set(value float64) { observe(g.handle.id(), value) }

// A Histogram counts the values at or below each of its bounds.
type Histogram struct{ handle handle }

// Histogram declares a [Histogram] with 1 to 32 rising bounds.
func (*Setup) Histogram(name string, bounds ...float64) Histogram {
	return Histogram{handleOf(metrics.DeclareHistogram(name, bounds))}
}

// Observe counts one value.
func (h Histogram) Observe(value float64) { observe(h.handle.id(), value) }

func observe(id uint32, value float64) {
	if defers(0) {
		pending.on(observeEffect, id).number(int64(math.Float64bits(value))).keep()
	} else {
		metrics.Observe(id, value)
	}
}
