// Reports each order as paid, cancelled or timed out, whichever of its records arrives first.
package main

import (
	"errors"

	"mortise"
)

func init() { mortise.Register(open) }

func main() {}

type rule struct {
	timeout                         mortise.Duration
	kinds                           kinds
	firstInput                      string
	order                           mortise.Value[order]
	main, timedOut, unmatched, late mortise.Output
	paid                            mortise.Counter
	secondsToPay                    mortise.Histogram
}

type outcome struct {
	OrderID   string            `json:"order_id"`
	Status    string            `json:"status"`
	CreatedAt mortise.Timestamp `json:"created_at"`
	At        mortise.Timestamp `json:"at"`
}

type rejection struct {
	OrderID string            `json:"order_id"`
	Type    string            `json:"type"`
	At      mortise.Timestamp `json:"at"`
}

var statusAfter = map[string]string{"PAY": "PAID", "CANCEL": "CANCELLED"}

func open(setup *mortise.Setup) (*rule, error) {
	config := struct {
		Timeout             *mortise.Duration
		TypeField           string `json:"type-field"`
		Create, Pay, Cancel values
	}{nil, "type", values{"CREATE"}, values{"PAY"}, values{"CANCEL"}}
	if err := setup.Config(&config); err != nil {
		return nil, err
	}
	if config.Timeout == nil || *config.Timeout < 0 {
		return nil, errors.New(`plugin.config.timeout must be a duration such as "30m", and not negative`)
	}
	configured := map[string]values{"CREATE": config.Create, "PAY": config.Pay, "CANCEL": config.Cancel}
	kinds, err := newKinds(config.TypeField, configured)
	if err != nil {
		return nil, err
	}
	return &rule{
		kinds:        kinds,
		firstInput:   setup.Inputs()[0],
		timeout:      *config.Timeout,
		order:        mortise.NewValue[order](setup, "order"),
		main:         setup.Output("main"),
		timedOut:     setup.Output("timeout"),
		unmatched:    setup.Output("unmatched"),
		late:         setup.Output("late"),
		paid:         setup.Counter("paid"),
		secondsToPay: setup.Histogram("seconds-to-pay", 10, 60, 300, 900, 3600),
	}, nil
}

func (r *rule) ProcessElement(record mortise.Record) error {
	if record.Value == nil && record.Operation() == mortise.OpDelete {
		r.delete(record)
		return nil
	}
	kind, err := r.kinds.of(record)
	switch kind {
	case "CREATE":
		r.create(record)
	case "PAY", "CANCEL":
		r.close(record, event{kind, record.At, record.At.Add(r.timeout)})
	}
	return err
}

func (r *rule) OnTimer(timer mortise.Timer) error {
	switch stored, _ := r.order.Get(); {
	case timer.Name != "":
		// A snapshot's row for an order that was closed before the job began is not unmatched.
		if stored.Held == nil || stored.Held.Until != timer.At {
			return nil
		}
	case stored.Held != nil:
		r.reject(*stored.Held)
	case stored.Open != nil:
		r.timedOut.Emit(outcome{mortise.Key(), "TIMEOUT", stored.Open[0], timer.At})
	}
	r.order.Clear()
	return nil
}

// Revisit gives an open order the deadline of the current timeout.
func (r *rule) Revisit() error {
	if stored, _ := r.order.Get(); stored.Open != nil {
		mortise.CancelTimer(mortise.EventTime, stored.Open[1])
		stored.Open[1] = stored.Open[0].Add(r.timeout)
		r.wait(stored, stored.Open[1])
	}
	return nil
}

// Deleting an open order's own row cancels it. Deleting a payment or an event changes nothing.
func (r *rule) delete(record mortise.Record) {
	id := record.RowID()
	isOrder := record.Input == r.firstInput && (id == nil || string(id) == mortise.Key())
	if stored, _ := r.order.Get(); isOrder && stored.Open != nil && record.At <= stored.Open[1] {
		r.settle(stored.Open[0], stored.Open[1], event{Type: "CANCEL", At: record.At})
	}
}

func (r *rule) create(record mortise.Record) {
	at, deadline := record.At, record.At.Add(r.timeout)
	opened := order{Open: &[2]mortise.Timestamp{at, deadline}}
	switch stored, known := r.order.Get(); {
	case !known && r.kinds.isRepeat(record, "CREATE", false):
	case !known && deadline <= mortise.Watermark():
		r.late.Forward()
	case !known:
		r.wait(opened, deadline)
	case stored.Held != nil:
		mortise.CancelTimer(mortise.EventTime, stored.Held.Until)
		r.wait(opened, deadline)
		r.settle(at, deadline, *stored.Held)
	}
}

func (r *rule) close(record mortise.Record, closing event) {
	switch stored, known := r.order.Get(); {
	case stored.Open != nil:
		r.settle(stored.Open[0], stored.Open[1], closing)
	case r.kinds.isRepeat(record, closing.Type, known):
	case known:
		r.reject(closing)
	case record.Operation() == mortise.OpSnapshot:
		r.order.Set(order{Held: &closing})
		mortise.SetNamedTimer("snapshot", mortise.EventTime, closing.Until)
	default:
		r.wait(order{Held: &closing}, closing.Until)
	}
}

func (r *rule) wait(waiting order, until mortise.Timestamp) {
	r.order.Set(waiting)
	mortise.SetTimer(mortise.EventTime, until)
}

func (r *rule) settle(createdAt, deadline mortise.Timestamp, closing event) {
	if closing.At > deadline {
		r.reject(closing)
		return
	}
	r.order.Set(order{Settled: &createdAt})
	r.main.Emit(outcome{mortise.Key(), statusAfter[closing.Type], createdAt, closing.At})
	if closing.Type == "PAY" {
		r.paid.Add(1)
		// A payment's clock may be behind its order's.
		r.secondsToPay.Observe(max(0, float64(closing.At)-float64(createdAt)) / 1000)
	}
}

func (r *rule) reject(closing event) {
	r.unmatched.Emit(rejection{mortise.Key(), closing.Type, closing.At})
}
