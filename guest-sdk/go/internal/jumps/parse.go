package main

import "slices"

// The local that holds the position to go on from, which Go calls PC_B.
const position = 0

// A function is a body of the form that Go's assembler writes:
//
//	prologue
//	block                  if it calls; left in order to unwind the stack
//	  loop                 if it jumps
//	    block ... block    one for each segment
//	      br_table         by position
//	    end, segment 0 ... end, the last segment
//	  end
//	  epilogue
type function struct {
	// The locals and all before the loop, and all after it.
	prologue, epilogue []byte
	// The segment of each position, in rising order.
	table    []int
	segments [][]step
}

// A step is an instruction, or a jump: `i32.const`, `local.set` of the position and `br` to the loop.
type step struct {
	instruction
	kind stepKind
	// How many of the segment's own blocks are open.
	depth int
	// A jump's segment.
	target int
}

type stepKind int

const (
	plain stepKind = iota
	jump
	// A branch to the block around the loop.
	unwind
)

// parseFunction reports false for a body without jumps or of any other form, which is left as it is.
func parseFunction(body []byte) (f function, ok bool) {
	from := reader{data: body}
	for range from.number() {
		from.number()
		from.byte()
	}
	f.prologue = slices.Clone(body[:from.at])
	var all []instruction
	for !from.isEmpty() {
		next, ok := from.instruction()
		if !ok {
			return f, false
		}
		all = append(all, next)
	}

	loop := slices.IndexFunc(all, func(i instruction) bool { return i.op == opLoop })
	table := slices.IndexFunc(all, func(i instruction) bool { return i.op == opBrTable })
	count := table - loop - 2
	if loop < 0 || count < 1 || !all[loop].is(opLoop, void) || !all[table-1].is(opLocalGet, position) ||
		slices.ContainsFunc(all[loop+1:table-1], func(i instruction) bool { return !i.is(opBlock, void) }) {
		return f, false
	}
	if f.table = all[table].labels; !coversInOrder(f.table, count) || all[table+1].op != opEnd {
		return f, false
	}
	rest := all[table+2:]
	for later := count - 1; later >= 0; later-- {
		if rest, ok = f.parseSegment(rest, later); !ok {
			return f, false
		}
	}
	for _, each := range all[:loop] {
		f.prologue = append(f.prologue, each.encoded...)
	}
	for _, each := range rest {
		f.epilogue = append(f.epilogue, each.encoded...)
	}
	return f, true
}

func coversInOrder(table []int, segments int) bool {
	return slices.IsSorted(table) && table[len(table)-1] == segments-1 &&
		len(slices.Compact(slices.Clone(table))) == segments
}

// parseSegment reads through the `end` of a segment that has this many after it.
func (f *function) parseSegment(from []instruction, later int) (rest []instruction, ok bool) {
	var steps []step
	depth := 0
	for i, each := range from {
		next := step{instruction: each, depth: depth}
		switch loop := depth + later; {
		case within(each.op, opBlock, opIf):
			depth++
		case each.op == opEnd && depth == 0:
			f.segments = append(f.segments, steps)
			return from[i+1:], true
		case each.op == opEnd:
			depth--
		case each.op == opBrTable:
			return nil, false
		case each.op != opBr && each.op != opBrIf, each.argument < depth:
		case each.argument == loop+1:
			next.kind = unwind
		case each.is(opBr, loop) && i >= 2 && from[i-2].op == opI32Const && from[i-1].is(opLocalSet, position):
			next.kind, next.target = jump, f.table[min(from[i-2].argument, len(f.table)-1)]
			steps = steps[:len(steps)-2]
		default:
			return nil, false
		}
		steps = append(steps, next)
	}
	return nil, false
}
