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
	// Open and Settled are the time of creation.
	Open    *mortise.Timestamp `json:"open,omitempty"`
	Settled *mortise.Timestamp `json:"settled,omitempty"`
}

// An event is stored as a pair: ["PAY",5000].
type event struct {
	Type string
	At   mortise.Timestamp
}

func (e event) MarshalJSON() ([]byte, error) {
	return json.Marshal([]any{e.Type, e.At})
}

func (e *event) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{&e.Type, &e.At})
}
