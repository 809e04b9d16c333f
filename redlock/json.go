package redlock

import "encoding/json"

// MarshalJSON writes the fields under their own names, and Err as its text or null.
func (s NodeStatus) MarshalJSON() ([]byte, error) {
	type fields NodeStatus
	return json.Marshal(struct {
		fields
		Err *string
	}{fields(s), errorText(s.Err)})
}

// MarshalJSON writes the fields under their own names, and Err as its text or null.
func (v NodeView) MarshalJSON() ([]byte, error) {
	type fields NodeView
	return json.Marshal(struct {
		fields
		Err *string
	}{fields(v), errorText(v.Err)})
}

func errorText(err error) *string {
	if err == nil {
		return nil
	}
	return new(err.Error())
}
