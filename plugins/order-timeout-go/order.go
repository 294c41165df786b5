package main

import (
	"encoding/json"

	"mortise"
)

// An order has exactly one of these fields. The versions of this rule in other languages store the
// same JSON, so a job can swap among them.
type order struct {
	// Held is a payment or cancellation that came before its order.
	Held *event `json:"held,omitempty"`
	// Open is the time of creation and the deadline, which only a revisit moves to another timeout.
	Open *[2]mortise.Timestamp `json:"open,omitempty"`
	// Settled is the time of creation.
	Settled *mortise.Timestamp `json:"settled,omitempty"`
}

// An event is stored as a list, with the time until which it is held: ["PAY",5000,15000].
type event struct {
	Type      string
	At, Until mortise.Timestamp
}

func (e event) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{e.Type, e.At, e.Until})
}

func (e *event) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&e.Type, &e.At, &e.Until})
}
