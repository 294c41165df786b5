package main

import "slices"

// A region is the segments from first to last: the whole function, a loop or one segment.
type region struct {
	first, last int
	isLoop      bool
}

func (r region) holds(segment int) bool { return r.first <= segment && segment <= r.last }

// A label is an open block or loop. A branch to it leads to the start of its region.
type label struct {
	region
	isBackward bool
}

type writer struct {
	*function
	code
	// For each segment, the last one of the loop that starts there, or -1.
	loopEnds []int
	// The innermost is last.
	labels []label
}

func (f *function) write() []byte {
	w := writer{function: f, code: f.prologue, loopEnds: f.findLoops()}
	w.writeRegion(region{first: 0, last: len(f.segments) - 1})
	return append(w.code, f.epilogue...)
}

// findLoops gives every backward jump a loop, and lengthens those that overlap until they nest.
func (f *function) findLoops() []int {
	ends := slices.Repeat([]int{-1}, len(f.segments))
	for segment, steps := range f.segments {
		for _, step := range steps {
			if step.kind == jump && step.target <= segment {
				ends[step.target] = segment
			}
		}
	}
	for first := len(ends) - 1; first >= 0; first-- {
		for inner := first + 1; inner <= ends[first]; inner++ {
			ends[first] = max(ends[first], ends[inner])
		}
	}
	return ends
}

func (w *writer) parts(whole region) (parts []region) {
	for first := whole.first; first <= whole.last; first = parts[len(parts)-1].last + 1 {
		if end := w.loopEnds[first]; end >= 0 && !(whole.isLoop && first == whole.first) {
			parts = append(parts, region{first, end, true})
		} else {
			parts = append(parts, region{first, first, false})
		}
	}
	return parts
}

// writeRegion writes the function or a loop. Whatever enters one has set the position.
func (w *writer) writeRegion(whole region) {
	parts := w.parts(whole)
	for _, part := range slices.Backward(parts) {
		w.open(opBlock, label{region: part})
	}
	w.writeDispatch(whole)
	for i, part := range parts {
		if part.isLoop && i > 0 {
			w.setPosition(part.first)
		}
		w.close()
		if part.isLoop {
			w.open(opLoop, label{part, true})
			w.writeRegion(part)
			w.close()
		} else {
			w.writeSegment(part.first)
		}
	}
}

// writeDispatch branches to the part that holds the position, which is nearly always the first.
func (w *writer) writeDispatch(whole region) {
	start, end := w.positionOf(whole.first), w.positionOf(whole.last+1)
	w.put(opLocalGet, position)
	w.constant(start)
	w.put(opI32Eq, opBrIf, 0, opLocalGet, position)
	w.constant(start)
	w.put(opI32Sub, opBrTable)
	w.number(end - start - 1)
	for _, segment := range w.table[start:end] {
		depth, _ := w.find(segment, false)
		w.number(depth)
	}
}

func (w *writer) writeSegment(segment int) {
	for _, step := range w.segments[segment] {
		switch step.kind {
		case plain:
			w.put(step.encoded...)
		case unwind:
			w.branch(step.op, step.depth+len(w.labels))
		case jump:
			depth, to := w.find(step.target, step.target <= segment)
			if to.isLoop {
				w.setPosition(step.target)
			}
			w.branch(opBr, step.depth+depth)
		}
	}
}

// find gives the innermost label that leads to a segment.
func (w *writer) find(segment int, isBackward bool) (depth int, found label) {
	for i, each := range slices.Backward(w.labels) {
		if each.isBackward == isBackward && each.holds(segment) {
			return len(w.labels) - 1 - i, each
		}
	}
	panic("every later part has an open block, and every backward jump an open loop")
}

func (w *writer) positionOf(segment int) int {
	first, _ := slices.BinarySearch(w.table, segment)
	return first
}

func (w *writer) setPosition(segment int) {
	w.constant(w.positionOf(segment))
	w.put(opLocalSet, position)
}

func (w *writer) open(op byte, opened label) {
	w.put(op, void)
	w.labels = append(w.labels, opened)
}

func (w *writer) close() {
	w.put(opEnd)
	w.labels = w.labels[:len(w.labels)-1]
}
