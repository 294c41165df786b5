// Uses every part of the Go SDK, as each record's `do` says. Its siblings answer alike.
package main

import (
	"encoding/json"
	"fmt"
	"iter"
	"runtime"
	"slices"

	"github.com/segmentio/fasthash/fnv1a"

	"mortise"
)

func init() { mortise.Register(open) }

func main() {}

type row = map[string]any

type features struct {
	last, recent mortise.Value[int64]
	flood        mortise.List[int]
	highest      mortise.Reducing[int64]
	mean         mortise.Aggregating[int64, [2]int64, int64]
	history      mortise.List[int64]
	squares      mortise.Map[int64, int64]
	names        mortise.Map[string, []byte]
	main, side   mortise.Output
	levels       mortise.Lookup
	delay        mortise.Duration
	total        mortise.Counter
	half         mortise.Gauge
	sizes        mortise.Histogram
	merged       mortise.Counter
}

func open(setup *mortise.Setup) (*features, error) {
	var config struct {
		Delay   mortise.Duration
		Version int
	}
	if err := setup.Config(&config); err != nil {
		return nil, err
	}
	if config.Version == 2 {
		setup.StateVersion(2, 1)
	}
	levels, _ := setup.Lookup("levels")
	higher := func(stored, added int64) int64 { return max(stored, added) }
	sumAndCount := func(totals [2]int64, n int64) [2]int64 {
		return [2]int64{totals[0] + n, totals[1] + 1}
	}
	divide := func(totals [2]int64) int64 { return totals[0] / totals[1] }
	briefly := mortise.TTL(mortise.EventTime, mortise.Second)
	return &features{
		last:    mortise.NewValue[int64](setup, "last"),
		recent:  mortise.NewValue[int64](setup, "recent", briefly),
		highest: mortise.NewReducing(setup, "highest", higher),
		mean:    mortise.NewAggregating(setup, "mean", sumAndCount, divide),
		history: mortise.NewList[int64](setup, "history"),
		flood:   mortise.NewList[int](setup, "flood"),
		squares: mortise.NewMap[int64, int64](setup, "squares"),
		names:   mortise.NewMap[string, []byte](setup, "names"),
		main:    setup.Output("main"),
		side:    setup.Output("side"),
		levels:  levels,
		delay:   config.Delay,
		total:   setup.Counter("total"),
		half:    setup.Gauge("half"),
		sizes:   setup.Histogram("sizes", 1.5, 4, 10),
		merged:  setup.Counter("merged"),
	}, nil
}

func (f *features) ProcessElement(record mortise.Record) error {
	if operation := record.Operation(); operation != mortise.OpNone {
		change := row{"operation": operation, "row_id": nil}
		if id := record.RowID(); id != nil {
			change["row_id"] = string(id)
		}
		f.main.Emit(change)
		return nil
	}
	var command struct {
		Do, Text string
		N        int64
	}
	if err := record.Decode(&command); err != nil {
		return err
	}
	switch command.Do {
	case "add":
		f.add(command.N)
	case "measure":
		f.measure(command.N)
	case "remove":
		f.squares.Delete(command.N)
	case "report":
		f.report()
	case "clear":
		for _, state := range []interface{ Clear() }{
			f.last, f.recent, f.highest, f.mean, f.history, f.squares, f.names,
		} {
			state.Clear()
		}
	case "describe":
		f.describe(record)
	case "echo":
		return f.echo(record)
	case "timers":
		f.setTimers(record.At)
	case "retime":
		f.side.Forward()
		mortise.SetRowTime(mortise.Timestamp(command.N))
		f.side.Forward()
	case "route":
		headers := []mortise.Header{{Name: "trace", Value: []byte("1")}, {Name: "null"}}
		f.side.Forward()
		f.side.EmitMessage(mortise.Message{Key: []byte("own"), Value: row{"own": true}, Headers: headers})
	case "lookup":
		var found row
		_, err := f.levels.Get(&found)
		f.main.Emit(row{"level": found["level"]})
		return err
	case "log":
		mortise.Logf(mortise.Warn, "logged %d \xff", command.N)
		fmt.Println("printed", command.N)
	case "library":
		f.main.Emit(row{"library": fnv1a.HashString64(command.Text)})
	case "churn":
		return f.churn(command.Text)
	case "fail":
		f.add(command.N)
		f.measure(command.N)
		return mortise.Errorf("failed on %d", command.N)
	case "crash":
		f.add(command.N)
		f.measure(command.N)
		panic("crashed on purpose")
	case "undeclared":
		mortise.Output{}.Forward()
	default:
		return mortise.Errorf("cannot do %q", command.Do)
	}
	return nil
}

func (f *features) add(n int64) {
	f.last.Set(n)
	f.recent.Set(n)
	f.highest.Add(n)
	f.mean.Add(n)
	f.history.Append(n)
	f.squares.Set(n, n*n)
	f.names.Set(fmt.Sprint("n", n), fmt.Append(nil, n))
}

func (f *features) measure(n int64) {
	f.total.Add(float64(n))
	f.half.Set(float64(n) / 2)
	f.sizes.Observe(float64(n))
}

func orNull[T any](value T, ok bool) any {
	if !ok {
		return nil
	}
	return value
}

func keys(entries iter.Seq2[int64, int64]) []int64 {
	keys := []int64{}
	for key := range entries {
		keys = append(keys, key)
	}
	return keys
}

func (f *features) report() {
	down := mortise.Range[int64]{From: new(int64(-2)), Before: new(int64(30)), Descending: true}
	named, ok := f.names.Get("n7")
	f.main.Emit(row{
		"last":    orNull(f.last.Get()),
		"recent":  orNull(f.recent.Get()),
		"highest": orNull(f.highest.Get()),
		"mean":    orNull(f.mean.Get()),
		"history": slices.AppendSeq([]int64{}, f.history.All()),
		"keys":    keys(f.squares.All()),
		"down":    keys(f.squares.Scan(down)),
		"square":  orNull(f.squares.Get(-3)),
		"named":   orNull(json.RawMessage(named), ok),
	})
}

func (f *features) describe(record mortise.Record) {
	f.main.Emit(row{
		"key":         mortise.Key(),
		"input":       record.Input,
		"at":          record.At,
		"watermark":   mortise.Watermark(),
		"partition":   record.Partition(),
		"offset":      record.Offset(),
		"headers":     len(record.Headers()),
		"message_key": record.MessageKey(),
		"before":      json.RawMessage(record.Before()),
		"clock_runs":  mortise.Now().Time().Year() > 1970,
	})
}

func (f *features) echo(record mortise.Record) error {
	var fields struct {
		ID       int64   `json:"id"`
		Unsigned uint64  `json:"unsigned"`
		Ratio    float64 `json:"ratio"`
		Flag     bool    `json:"flag"`
		Text     string  `json:"text"`
		Any      row     `json:"any"`
		Members  int     `json:"members"`
	}
	if err := record.Decode(&fields); err != nil {
		return err
	}
	fields.Members = len(fields.Any)
	f.main.Emit(fields)
	return nil
}

func (f *features) setTimers(at mortise.Timestamp) {
	mortise.SetTimer(mortise.EventTime, at.Add(f.delay))
	mortise.SetTimer(mortise.EventTime, at+20)
	mortise.CancelTimer(mortise.EventTime, at+20)
	mortise.SetNamedTimer("moved", mortise.EventTime, at+5)
	mortise.SetNamedTimer("moved", mortise.EventTime, at+30)
	mortise.SetNamedTimer("cancelled", mortise.EventTime, at+40)
	mortise.CancelNamedTimer("cancelled")
	mortise.SetNamedTimer("wall", mortise.ProcessingTime, mortise.MaxTimestamp.Add(1))
}

// churn passes the text through state and back, so that the host allocates in the middle of the call.
func (f *features) churn(text string) error {
	f.names.Set("churned", []byte(text))
	if stored, _ := f.names.Get("churned"); string(stored) != text {
		return mortise.Errorf("stored %d bytes and read back other ones", len(text))
	}
	return f.readOwnWrites()
}

func (f *features) readOwnWrites() error {
	before, _ := f.last.Get()
	f.last.Clear()
	_, isKept := f.last.Get()
	f.last.Set(before)
	if after, _ := f.last.Get(); isKept || after != before {
		return mortise.Errorf("did not read its own writes")
	}
	// More effects than the SDK holds back.
	var appended []int
	for n := range countTo(4000) {
		f.flood.Append(n)
		appended = append(appended, n)
	}
	if len(appended) != 4000 || !slices.Equal(slices.Collect(f.flood.All()), appended) {
		return mortise.Errorf("did not read back its list")
	}
	f.flood.Clear()
	return nil
}

// countTo switches goroutines and collects, so that functions are resumed in the middle of loops.
func countTo(end int) <-chan int {
	numbers := make(chan int)
	go func() {
		defer close(numbers)
		for n := range end {
			if numbers <- n; n%1000 == 0 {
				runtime.GC()
			}
		}
	}()
	return numbers
}

func (f *features) OnTimer(timer mortise.Timer) error {
	f.main.Emit(row{"timer": timer.Name, "event_time": timer.Clock == mortise.EventTime, "at": timer.At})
	return nil
}

func (f *features) Revisit() error {
	n, _ := f.last.Get()
	f.last.Set(n + 1)
	mortise.SetNamedTimer("revisited", mortise.EventTime, mortise.Watermark().Add(f.delay))
	f.main.Emit(row{"revisited": mortise.Key(), "last": n})
	if n < 0 {
		return mortise.Errorf("cannot revisit %d", n)
	}
	return nil
}

func (f *features) Merge(match mortise.Match) error {
	var left, right struct{ N *int64 }
	if err := match.Rows[0].Decode(&left); err != nil {
		return err
	}
	if side := match.Row("right"); side != nil {
		if err := side.Decode(&right); err != nil || *right.N < 0 {
			return err
		}
	}
	var found row
	if _, err := f.levels.Get(&found); err != nil {
		return err
	}
	f.merged.Add(1)
	start, end, hasWindow := match.Window()
	_, versioned := match.Version()
	f.main.Emit(row{
		"left":       left.N,
		"right":      right.N,
		"at":         match.Rows[0].At,
		"level":      found["level"],
		"window":     orNull([]mortise.Timestamp{start, end}, hasWindow),
		"correction": match.IsCorrection(),
		"versioned":  versioned,
	})
	return nil
}

func (f *features) Migrate(stored uint32) error {
	last, _ := f.last.Get()
	f.last.Set(last*100 + int64(stored))
	return nil
}
