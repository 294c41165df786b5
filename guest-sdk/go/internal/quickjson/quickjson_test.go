package quickjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
)

type plain struct {
	A      int64   `json:"a"`
	Small  int8    `json:"small,omitempty"`
	U      uint16  `json:",omitempty"`
	F      float64 `json:"f,omitempty"`
	K      string  `json:"k"`
	B      bool    `json:"b,omitempty"`
	Pair   *[2]int `json:"pair,omitempty"`
	List   []plain `json:"list"`
	Any    any     `json:"any,omitempty"`
	Map    map[string]any
	Hidden int `json:"-"`
	hidden int
}

// byPointer has methods that count only where it is addressable.
type byPointer struct{ Text string }

func (b *byPointer) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "[ %q ]", b.Text), nil }

func (b *byPointer) UnmarshalJSON(data []byte) error {
	b.Text += string(data)
	return nil
}

type custom struct {
	A    byPointer       `json:"a"`
	Pair *byPointer      `json:"pair"`
	K    json.RawMessage `json:"k,omitempty"`
	At   time.Time       `json:"at,omitempty"`
	F    json.Number     `json:"f"`
	List []byte          `json:"list"`
	Any  fmt.Stringer    `json:"any"`
}

type unusual struct {
	plain
	A int `json:"a,string"`
}

type clashing struct {
	Lower int `json:"a"`
	Upper int `json:"A"`
}

var types = []reflect.Type{
	reflect.TypeFor[plain](), reflect.TypeFor[*plain](), reflect.TypeFor[custom](), reflect.TypeFor[unusual](),
	reflect.TypeFor[clashing](), reflect.TypeFor[any](), reflect.TypeFor[map[string]any](),
	reflect.TypeFor[map[string]int](), reflect.TypeFor[[]*int64](), reflect.TypeFor[[2]byPointer](),
	reflect.TypeFor[string](), reflect.TypeFor[float32](), reflect.TypeFor[uint64](), reflect.TypeFor[[2]uint8](),
}

const usual = `{"a":-12,"small":127,"u":7,"f":2.5e3,"K":"é\n\ud83d\ude00<","b":true,"pair":[1,2,3],"x":[{"y":null}],` +
	` "list":[{"list":[]},null],"any":[1.0,{"a":false},"s",[]],"map":{"b":1,"a":{}},"hidden":1}`

var texts = []string{
	usual, `{"a":1,"A":2}`, `{"pair":[1,2],"pair":[3]}`, `{"\u0061":1}`, "{\"\u212a\":\"kelvin\"}", `{"small":128}`,
	`{"a":null,"pair":null,"k":null}`, `{"at":"2025-01-01T00:00:00Z","k":[ 1 ]}`, `{"a":"1"}`, `{"u":-0,"f":-0}`,
	`{"a":9223372036854775807}`, `{"a":9223372036854775808}`, `{"f":1e21}`, `{"f":1e-7}`, `{"f":1e999}`, `[1,null]`,
	`18446744073709551615`, "\"\xff\u2028\x7f\"", `"\ud800"`, `"\u12g4"`, ` null `, `01`, `1.`, `[1,]`, `{"a":1,}`,
	`{} x`, "{}\x00", ``, strings.Repeat("[", 200) + strings.Repeat("]", 200),
}

func agreesOnWriting(t *testing.T, value any) {
	t.Helper()
	got, err := Append([]byte("kept"), value)
	want, wantedErr := appendSlowly([]byte("kept"), value)
	if !bytes.Equal(got, want) || fmt.Sprint(err) != fmt.Sprint(wantedErr) {
		t.Fatalf("%T: wrote %s (%v), not %s (%v)", value, got, err, want, wantedErr)
	}
}

func agrees(t *testing.T, data []byte) {
	for _, each := range types {
		got, want := reflect.New(each), reflect.New(each)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		err := decoder.Decode(want.Interface())
		if !Read(data, got.Interface()) {
			if !got.Elem().IsZero() {
				t.Fatalf("%v of %q: gave up, but left %#v", each, data, got.Elem())
			}
		} else if err != nil || !json.Valid(data) || !reflect.DeepEqual(got.Interface(), want.Interface()) {
			t.Fatalf("%v of %q: read %#v, not %#v (%v)", each, data, got.Elem(), want.Elem(), err)
		}
		agreesOnWriting(t, want.Interface())
		agreesOnWriting(t, want.Elem().Interface())
	}
	agreesOnWriting(t, []any{json.RawMessage(data), (*time.Time)(nil)})
	agreesOnWriting(t, map[string]any{string(data): string(data)})
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, text := range texts {
		f.Add([]byte(text))
	}
	f.Fuzz(agrees)
}

func TestAgreesOnEveryDamagedByte(t *testing.T) {
	for at := range len(usual) {
		agrees(t, []byte(usual[:at]))
		for _, replacement := range []string{"", " ", `"`, `\`, ",", "0", "}", "]", "\x01"} {
			agrees(t, []byte(usual[:at]+replacement+usual[at+1:]))
		}
	}
}

func TestReadsUsualTextItself(t *testing.T) {
	if !Read([]byte(usual), new(plain)) || !Read([]byte(usual), new(any)) {
		t.Fatal("gave up")
	}
}

func TestLeavesATargetWithDefaultsAlone(t *testing.T) {
	if target := (plain{A: 1}); Read([]byte(`{"a":2}`), &target) || target.A != 1 {
		t.Fatalf("read into %+v", target)
	}
}

func TestFailsAsEncodingJSONDoes(t *testing.T) {
	cycle := map[string]any{}
	cycle["self"] = cycle
	for _, value := range []any{cycle, plain{F: math.NaN()}, []any{1, func() {}}, &custom{K: []byte("{")}} {
		if _, err := Append(nil, value); err == nil {
			t.Fatalf("wrote a %T", value)
		}
		agreesOnWriting(t, value)
	}
}
