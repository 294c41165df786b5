// Package mortise is the SDK for writing a Mortise plugin in Go.
//
// A plugin calls [Register] from init. The function it registers declares state and outputs, and
// returns a value that implements [Processor] or [Merger], and perhaps [TimerHandler],
// [Migrator] and [Revisitor].
//
// Every call belongs to one key and is a transaction: if it returns an error or panics, its writes,
// timers and outputs are dropped. The host may replace the instance between any two calls, so keep
// in memory only what opening can rebuild. Use this package from the calling goroutine only.
package mortise

import (
	"errors"
	"fmt"

	host "mortise/internal/bindings/mortise_plugin_setup"
)

// A Processor handles the records of a job that has no join.
type Processor interface {
	ProcessElement(record Record) error
}

// A TimerHandler handles the timers that a [Processor] sets.
type TimerHandler interface {
	OnTimer(timer Timer) error
}

// A Merger shapes the matches of a join. It emits one row to accept a match, or none to reject it.
type Merger interface {
	Merge(match Match) error
}

// A Migrator converts the current key's state and timers from version stored to the one given to
// [Setup.StateVersion]. It cannot emit.
type Migrator interface {
	Migrate(stored uint32) error
}

// A Revisitor brings the current key up to date, when an operator asks for it with `mortise revisit`.
// It may do all that a [TimerHandler] may.
type Revisitor interface {
	Revisit() error
}

var (
	openPlugin func(*Setup) (any, error)
	plugin     any
	inputNames []string
)

// Register names the function that opens the plugin, once in each instance. Call it from init:
// main never runs. An error from open refuses the plugin.
func Register[P any](open func(*Setup) (P, error)) {
	openPlugin = func(setup *Setup) (any, error) { return open(setup) }
}

func processElement(record Record) error { return plugin.(Processor).ProcessElement(record) }

func onTimer(timer Timer) error {
	handler, ok := plugin.(TimerHandler)
	if !ok {
		return lacks("a timer fired", "OnTimer(mortise.Timer) error")
	}
	return handler.OnTimer(timer)
}

func merge(rows []*Row) error { return plugin.(Merger).Merge(Match{rows}) }

func open(config string, inputs []string) (err error) {
	if openPlugin == nil {
		return errors.New("no plugin is registered: call mortise.Register from init, as main never runs")
	}
	inputNames = inputs
	setup := &Setup{config: config}
	if plugin, err = openPlugin(setup); err != nil {
		return err
	}
	kind := setup.JoinKind()
	if _, ok := plugin.(Merger); !ok && kind != "" {
		return lacks("the job has a join of kind "+kind, "Merge(mortise.Match) error")
	}
	if _, ok := plugin.(Processor); !ok && kind == "" {
		return lacks("the job has no [join]", "ProcessElement(mortise.Record) error")
	}
	if _, ok := plugin.(Migrator); !ok && setup.migrates {
		return lacks("older state versions are declared", "Migrate(uint32) error")
	}
	if _, ok := plugin.(Revisitor); ok && kind == "" {
		host.DeclareRevisit()
	}
	return nil
}

func lacks(need, method string) error {
	return fmt.Errorf("%s, but %T has no method %s", need, plugin, method)
}
