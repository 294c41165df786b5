package mortise

import (
	"fmt"
	"slices"

	host "mortise/internal/bindings/mortise_plugin_setup"
)

// Setup is what a plugin learns and declares while it opens. It is of no use afterwards.
//
// The name of a state, an output or a metric is 1 to 64 ASCII letters, digits, '-' or '_'.
type Setup struct {
	config   string
	migrates bool
}

// Config decodes the job's [plugin.config] table into target, as [Record.Decode] does. An option
// that a struct has no field for is an error, so that a misspelt one is noticed.
func (s *Setup) Config(target any) error {
	decoder := newDecoder([]byte(s.config))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(target); err != nil {
		return fmt.Errorf("plugin.config: %w", err)
	}
	return nil
}

// Inputs returns the names of the job's inputs, in order.
func (*Setup) Inputs() []string { return slices.Clone(inputNames) }

// JoinKind returns the job's join.kind, or "" if it has no join.
func (*Setup) JoinKind() string { return host.JoinKind().Value }

// Output declares "main", "late" or a side output.
func (*Setup) Output(name string) Output { return Output{handleOf(host.DeclareOutput(name))} }

// Lookup finds the job's lookup of this name.
func (*Setup) Lookup(name string) (Lookup, error) {
	id := host.FindLookup(name)
	if !id.Present {
		return Lookup{}, Errorf("the job declares no lookup named %q", name)
	}
	return Lookup{handleOf(id.Value), name}, nil
}

// StateVersion declares the version of the state that this plugin writes, and the oldest that its
// [Migrator] can convert. Both default to 1.
func (s *Setup) StateVersion(current, oldest uint32) {
	host.DeclareStateVersion(current, oldest)
	s.migrates = oldest < current
}

// A handle is the host's id plus one, so that a field left unset is not taken for id 0.
type handle uint32

func handleOf(id uint32) handle { return handle(id + 1) }

func (h handle) id() uint32 {
	if h == 0 {
		panic("this state, output, metric or lookup was never declared: assign it while the plugin opens")
	}
	return uint32(h - 1)
}
