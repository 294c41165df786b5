package mortise

import "encoding/binary"

// The kinds of request in the contract's `packed`. A timer's kind is its clock plus one.
const recordRequest, matchRequest = 0, 3

// facts is what the host has said of the call in progress, so that it need not be asked.
type facts struct {
	// In a call that is not packed, every other field is zero.
	isPacked      bool
	isPlainRecord bool
	isMatch       bool
	hasWindow     bool
	hasValues     bool
	watermark     Timestamp
	start, end    Timestamp
	key           []byte
}

// A toldValue is a value state as the request gave it.
type toldValue struct {
	// Nil if nothing is stored.
	stored []byte
	// Only the host knows whether a time-to-live lets a call see what it wrote.
	isWritten bool
}

var (
	call facts
	// By state id.
	toldValues []toldValue
)

// request reads the fields of a packed call, in order.
type request struct {
	data []byte
	at   int
}

func (r *request) number() int64 {
	r.at += 8
	return int64(binary.LittleEndian.Uint64(r.data[r.at-8:]))
}

// bytes gives nil for an absent string. Appending to the result cannot reach the next field.
func (r *request) bytes() []byte {
	size := int(r.number())
	if size < 0 {
		return nil
	}
	r.at += size
	return r.data[r.at-size : r.at : r.at]
}

// readValues leaves the maps' entries, which come last, unread.
func (r *request) readValues() {
	count := r.number()
	call.hasValues = count >= 0
	for range count {
		id := r.number()
		toldValues[id].stored = r.bytes()
	}
}

func handleRequest(data []byte) error {
	from := request{data: data}
	kind := from.number()
	call.isPacked, call.watermark = true, Timestamp(from.number())
	call.key = from.bytes()
	switch kind {
	case recordRequest:
		record := Record{Input: inputNames[from.number()], At: Timestamp(from.number())}
		call.isPlainRecord = from.number() == 0
		record.Value = from.bytes()
		from.readValues()
		return processElement(record)
	case matchRequest:
		call.isMatch, call.hasWindow = true, from.number() == 1
		call.start, call.end = Timestamp(from.number()), Timestamp(from.number())
		rows := make([]*Row, len(inputNames))
		for i := range rows {
			if at, value := from.number(), from.bytes(); value != nil {
				rows[i] = &Row{Timestamp(at), value}
			}
		}
		return merge(rows)
	default:
		timer := Timer{Clock: Clock(kind - 1), At: Timestamp(from.number()), Name: string(from.bytes())}
		from.readValues()
		return onTimer(timer)
	}
}

func forgetRequest() {
	call = facts{}
	for id := range toldValues {
		toldValues[id] = toldValue{}
	}
}
