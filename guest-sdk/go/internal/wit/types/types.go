// Package types holds the generic WIT types, under the names that the generated bindings use.
package types

// The cases of an [Option] and of a [Result], as the canonical ABI numbers them.
const (
	OptionNone = 0
	OptionSome = 1
	ResultOk   = 0
	ResultErr  = 1
)

// Unit stands for a missing payload.
type Unit struct{}

// Tuple2 is a pair.
type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

// Option is a value that may be absent.
type Option[T any] struct {
	Value   T
	Present bool
}

// None returns the absent option.
func None[T any]() Option[T] { return Option[T]{} }

// Some returns the option that holds value.
func Some[T any](value T) Option[T] { return Option[T]{value, true} }

// Tag returns the option's case.
func (o Option[T]) Tag() uint8 {
	if o.Present {
		return OptionSome
	}
	return OptionNone
}

// Some returns the value.
func (o Option[T]) Some() T { return o.Value }

// Result is a value or a failure.
type Result[T, E any] struct {
	tag     uint8
	value   T
	failure E
}

// Ok returns a successful result.
func Ok[T, E any](value T) Result[T, E] { return Result[T, E]{tag: ResultOk, value: value} }

// Err returns a failed result.
func Err[T, E any](failure E) Result[T, E] { return Result[T, E]{tag: ResultErr, failure: failure} }

// Tag returns the result's case.
func (r Result[T, E]) Tag() uint8 { return r.tag }

// Ok returns the value.
func (r Result[T, E]) Ok() T { return r.value }

// Err returns the failure.
func (r Result[T, E]) Err() E { return r.failure }
