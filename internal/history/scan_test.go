package history

import (
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzScanAgreesWithEncodingJSON(f *testing.F) {
	const plain = `{"client":"p", "id": 1,"pid":2,"owner":"é","kind":"read","names":["a", "b"],"limit":3,"slot":0,` +
		`"asked":4,"granted":5,"until":6,"ended":7,"unlocked":8,"fence":18446744073709551615}` + "\n"
	if !new(line).scan(plain) {
		f.Error("a plain line was not scanned")
	}
	for _, text := range []string{plain, `{"id":01}`, `{"id":1.5}`, `{"id":1,}`, `{"id":1}}`, `{"client":"\n"}`, "{\"client\":\"\xff\"}", `{"names":[]}`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var got, want line
		if got.scan(text) && (json.Unmarshal([]byte(text), &want) != nil || !reflect.DeepEqual(got, want)) {
			t.Errorf("%q gave %+v, want %+v", text, got, want)
		}
	})
}
