package mortise

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"mortise/internal/quickjson"
)

// newDecoder stands in for Unmarshal, which would round a number in an `any` to a float64.
func newDecoder(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder
}

// decode reads JSON, or hands the bytes over if target is a *[]byte.
func decode(data []byte, target any) error {
	if raw, ok := target.(*[]byte); ok {
		*raw = data
		return nil
	}
	if quickjson.Read(data, target) {
		return nil
	}
	decoder := newDecoder(data)
	if err := decoder.Decode(target); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[decoder.InputOffset():])) > 0 {
		return errors.New("text follows the JSON value")
	}
	return nil
}

func decodeFor(what string, data []byte, target any) error {
	if err := decode(data, target); err != nil {
		return Errorf("cannot decode %s: %w", what, err)
	}
	return nil
}

// What encode writes into, unless the JSON is longer.
var encoded = make([]byte, 0, 4096)

// encode gives compact JSON, which lasts until the next use, or a []byte as it is. It panics on a
// value that JSON cannot hold.
func encode(value any) []byte {
	if raw, ok := value.([]byte); ok {
		return raw
	}
	// Taken meanwhile, since a MarshalJSON method may use the SDK.
	buffer := encoded
	encoded = nil
	defer func() { encoded = buffer }()
	data, err := quickjson.Append(buffer, value)
	if err != nil {
		panic(fmt.Errorf("cannot encode %T: %w", value, err))
	}
	return data
}
