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
	order                           mortise.Value[order]
	main, timedOut, unmatched, late mortise.Output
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
	var config struct {
		Timeout *mortise.Duration `json:"timeout"`
	}
	if err := setup.Config(&config); err != nil {
		return nil, err
	}
	if config.Timeout == nil || *config.Timeout < 0 {
		return nil, errors.New(`plugin.config.timeout must be a duration such as "30m", and not negative`)
	}
	return &rule{
		timeout:   *config.Timeout,
		order:     mortise.NewValue[order](setup, "order"),
		main:      setup.Output("main"),
		timedOut:  setup.Output("timeout"),
		unmatched: setup.Output("unmatched"),
		late:      setup.Output("late"),
	}, nil
}

func (r *rule) ProcessElement(record mortise.Record) error {
	var fields struct {
		Type string `json:"type"`
	}
	if err := record.Decode(&fields); err != nil {
		return err
	}
	switch fields.Type {
	case "CREATE":
		r.create(record.At)
	case "PAY", "CANCEL":
		r.close(event{fields.Type, record.At, record.At.Add(r.timeout)})
	default:
		return mortise.Errorf("type is %q, not CREATE, PAY or CANCEL", fields.Type)
	}
	return nil
}

func (r *rule) OnTimer(timer mortise.Timer) error {
	switch stored, _ := r.order.Get(); {
	case stored.Held != nil:
		r.reject(*stored.Held)
	case stored.Open != nil:
		r.timedOut.Emit(outcome{mortise.Key(), "TIMEOUT", stored.Open[0], timer.At})
	}
	r.order.Clear()
	return nil
}

func (r *rule) create(at mortise.Timestamp) {
	deadline := at.Add(r.timeout)
	opened := order{Open: &[2]mortise.Timestamp{at, deadline}}
	switch stored, known := r.order.Get(); {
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

func (r *rule) close(closing event) {
	switch stored, known := r.order.Get(); {
	case !known:
		r.wait(order{Held: &closing}, closing.Until)
	case stored.Open != nil:
		r.settle(stored.Open[0], stored.Open[1], closing)
	default:
		r.reject(closing)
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
}

func (r *rule) reject(closing event) {
	r.unmatched.Emit(rejection{mortise.Key(), closing.Type, closing.At})
}
