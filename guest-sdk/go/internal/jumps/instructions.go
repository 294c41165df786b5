package main

import "encoding/binary"

const (
	opUnreachable  = 0x00
	opBlock        = 0x02
	opLoop         = 0x03
	opIf           = 0x04
	opEnd          = 0x0b
	opBr           = 0x0c
	opBrIf         = 0x0d
	opBrTable      = 0x0e
	opCall         = 0x10
	opCallIndirect = 0x11
	opLocalGet     = 0x20
	opLocalSet     = 0x21
	opI32Const     = 0x41
	opI32Eq        = 0x46
	opI32Sub       = 0x6b

	// The type of a block that takes and gives nothing.
	void = 0x40
)

type reader struct {
	data []byte
	at   int
}

func (r *reader) isEmpty() bool { return r.at == len(r.data) }

func (r *reader) take(size int) []byte {
	r.at += size
	return r.data[r.at-size : r.at]
}

func (r *reader) byte() byte { return r.take(1)[0] }

// number reads LEB128. It steps over a negative number too, but does not give its value.
func (r *reader) number() (number int) {
	for shift := 0; ; shift += 7 {
		next := r.byte()
		if number |= int(next&0x7f) << shift; next < 0x80 {
			return number
		}
	}
}

type instruction struct {
	op byte
	// The first immediate, if that is an integer.
	argument int
	// Of a br_table, the default last.
	labels  []int
	encoded []byte
}

func (i instruction) is(op byte, argument int) bool { return i.op == op && i.argument == argument }

// instruction reports false for one that Go 1.26 does not emit, whose length and labels are unknown.
func (r *reader) instruction() (read instruction, ok bool) {
	start := r.at
	switch read.op = r.byte(); {
	case read.op == opBrTable:
		for range r.number() + 1 {
			read.labels = append(read.labels, r.number())
		}
	case read.op == opCallIndirect, within(read.op, 0x28, 0x3e): // Loads and stores.
		r.number()
		r.number()
	case within(read.op, opBlock, opIf), read.op == opBr, read.op == opBrIf, read.op == opCall,
		within(read.op, opLocalGet, 0x24), // Locals and globals.
		within(read.op, 0x3f, 0x42):       // The memory's size, and integer constants.
		read.argument = r.number()
	case read.op == 0x43: // f32.const
		r.take(4)
	case read.op == 0x44: // f64.const
		r.take(8)
	case read.op == 0xfc:
		switch second := r.number(); {
		case second == 10: // memory.copy
			r.take(2)
		case second == 11: // memory.fill
			r.take(1)
		case second > 7: // Past the saturating conversions.
			return read, false
		}
	case read.op <= 0x01, read.op == 0x05, read.op == opEnd, read.op == 0x0f, // nop, else, return
		read.op == 0x1a, read.op == 0x1b, within(read.op, 0x45, 0xc4): // drop, select, arithmetic
	default:
		return read, false
	}
	read.encoded = r.data[start:r.at]
	return read, true
}

func within(op, first, last byte) bool { return first <= op && op <= last }

// code is instructions being written.
type code []byte

func (c *code) put(bytes ...byte) { *c = append(*c, bytes...) }

func (c *code) number(number int) { *c = binary.AppendUvarint(*c, uint64(number)) }

func (c *code) branch(op byte, label int) {
	c.put(op)
	c.number(label)
}

// constant writes an i32.const that is not negative.
func (c *code) constant(number int) {
	for c.put(opI32Const); number >= 0x40; number >>= 7 {
		c.put(byte(number) | 0x80)
	}
	c.put(byte(number))
}
