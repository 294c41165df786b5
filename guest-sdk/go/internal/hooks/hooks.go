// Package hooks is what the generated exports call. Its functions are variables, which the SDK
// sets, because the SDK imports the generated code and so cannot be imported by it.
package hooks

import (
	merger "mortise/internal/bindings/mortise_plugin_merger"
	wit "mortise/internal/wit/types"
)

// Outcome is the result of every export.
type Outcome = wit.Result[wit.Unit, string]

// The exports of the full-plugin world.
var (
	Open           func(config string, inputs []string) Outcome
	ProcessElement func(input uint32, at int64, value wit.Option[[]byte]) Outcome
	OnTimer        func(domain uint8, at int64, name wit.Option[string]) Outcome
	Merge          func(rows []wit.Option[merger.Row]) Outcome
	Migrate        func(stored uint32) Outcome
	Revisit        func() Outcome
)
