package report

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
)

// A column is one field of many records: either numbers, as signed varints, or
// lines of text. In JSON it is the base64 of its gzip, which browsers unpack by
// themselves.
type column []byte

func (c *column) addNumber(n int64) { *c = binary.AppendVarint(*c, n) }

// addLine takes the result of label or text, which has no line break.
func (c *column) addLine(line string) { *c = append(append(*c, line...), '\n') }

// MarshalJSON implements [json.Marshaler].
func (c column) MarshalJSON() ([]byte, error) {
	var packed bytes.Buffer
	// Higher levels take several times as long, and gain little on times.
	w, err := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if _, err := w.Write(c); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return json.Marshal(packed.Bytes())
}
