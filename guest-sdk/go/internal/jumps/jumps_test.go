package main

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

const opReturn = 0x0f

// randomBody writes a function as Go's assembler does. Each segment calls the function of its own
// number, whose result decides whether it jumps or unwinds.
func randomBody(random *rand.Rand, segments int) (body code, positions int) {
	var table []int
	for segment := range segments {
		table = append(table, slices.Repeat([]int{segment}, 1+random.IntN(8))...)
	}
	body.put(0, opBlock, void, opLoop, void)
	body.put(bytes.Repeat([]byte{opBlock, void}, segments)...)
	body.put(opLocalGet, position, opBrTable)
	body.number(len(table) - 1)
	for _, segment := range table {
		body.number(segment)
	}
	for segment := range segments {
		loop := segments - 1 - segment
		body.put(opEnd, opCall, byte(segment))
		if random.IntN(10) == 0 {
			body.branch(opBrIf, loop+1)
			continue
		}
		body.put(opIf, void)
		body.constant(random.IntN(len(table)))
		body.put(opLocalSet, position)
		body.branch(opBr, loop+1)
		body.put(opEnd)
	}
	body.put(opReturn, opEnd, opUnreachable, opEnd, opCall, byte(segments), opEnd)
	return body, len(table)
}

// run gives the first calls that a body makes from a position, and how many tables it went through.
func run(body []byte, local int, random *rand.Rand) (calls []int, tables int) {
	var all []instruction
	var open, stack []int
	ends := map[int]int{}
	for from := (reader{data: body, at: 1}); !from.isEmpty(); {
		next, _ := from.instruction()
		if within(next.op, opBlock, opIf) {
			open = append(open, len(all))
		} else if next.op == opEnd && len(open) > 0 {
			ends[pop(&open)] = len(all)
		}
		all = append(all, next)
	}
	for at := 0; len(calls) < 100 && all[at].op != opReturn && at < len(all)-1; at++ {
		label := -1
		switch next := all[at]; next.op {
		case opBlock, opLoop, opIf:
			if open = append(open, at); next.op == opIf && pop(&stack) == 0 {
				label = 0
			}
		case opEnd:
			pop(&open)
		case opBr, opBrIf:
			if next.op == opBr || pop(&stack) != 0 {
				label = next.argument
			}
		case opBrTable:
			label, tables = next.labels[min(pop(&stack), len(next.labels)-1)], tables+1
		case opCall:
			calls, stack = append(calls, next.argument), append(stack, random.IntN(2))
		case opLocalGet:
			stack = append(stack, local)
		case opLocalSet:
			local = pop(&stack)
		case opI32Const:
			stack = append(stack, next.argument)
		case opI32Eq:
			stack = append(stack, map[bool]int{true: 1}[pop(&stack) == pop(&stack)])
		case opI32Sub:
			stack = append(stack, -pop(&stack)+pop(&stack))
		default:
			panic("unreachable code was reached")
		}
		if label >= 0 {
			open = open[:len(open)-label]
			if at = open[len(open)-1]; all[at].op != opLoop {
				at = ends[pop(&open)]
			}
		}
	}
	return calls, tables
}

func pop(stack *[]int) int {
	top := (*stack)[len(*stack)-1]
	*stack = (*stack)[:len(*stack)-1]
	return top
}

func TestTakesTheSamePathFromEveryPositionWithFewerTables(t *testing.T) {
	seeded := func(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }
	var tablesBefore, tablesAfter int
	for seed := range 100 {
		before, positions := randomBody(seeded(seed), 1+seed%20)
		parsed, ok := parseFunction(before)
		if !ok {
			t.Fatalf("seed %d was not parsed", seed)
		}
		after := parsed.write()
		for start := range positions + 1 {
			want, had := run(before, start, seeded(start))
			got, has := run(after, start, seeded(start))
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d, from %d: called %v, not %v", seed, start, got, want)
			}
			tablesBefore, tablesAfter = tablesBefore+had, tablesAfter+has
		}
	}
	if tablesAfter >= tablesBefore {
		t.Fatalf("went through %d tables, and %d before", tablesAfter, tablesBefore)
	}
}

func TestLeavesAFunctionWithAnUnknownInstructionAlone(t *testing.T) {
	body, _ := randomBody(rand.New(rand.NewPCG(1, 0)), 5)
	const vectorPrefix = 0xfd
	section := appendSized([]byte{1}, slices.Insert(body, len(body)-1, vectorPrefix, 0))
	if !bytes.Equal(rewriteCode(section), section) {
		t.Fatal("it was changed")
	}
}
