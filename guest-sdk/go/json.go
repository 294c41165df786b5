package mortise

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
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

// encode gives compact JSON, or a []byte as it is. It panics on a value that JSON cannot hold.
func encode(value any) []byte {
	if raw, ok := value.([]byte); ok {
		return raw
	}
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	// Marshal would escape <, > and &, and so store other bytes than the other SDKs do.
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Errorf("cannot encode %T: %w", value, err))
	}
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
