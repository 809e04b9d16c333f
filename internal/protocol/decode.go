package protocol

import (
	"strings"

	"github.com/gomodule/redigo/redis"
)

// A ResendError is the refusal of a frame for the way in which it was sent. The
// node has not run it, and may accept each of its calls whole and alone.
type ResendError struct{ Refusal redis.Error }

func (e *ResendError) Error() string { return e.Refusal.Error() }
func (e *ResendError) Unwrap() error { return e.Refusal }

// Decode reads the value that answers a frame into replies, which has an element
// for each command in the order of Add. Its only error is ErrGarbage.
func (p *Pipeline) Decode(b *Batch, index int, value any, replies []Reply) error {
	f := b.frames[index]
	s := f.script
	var common Reply
	var parts []any // a reply for each call or key, unless all get the common one

	switch array, isArray := value.([]any); {
	case s == nil:
		return decodeSet(value, &replies[f.first])
	case !isArray || s.merges == never:
		if err := decodeOne(value, &common); err != nil {
			return err
		}
		if refusal, refused := value.(redis.Error); refused && p.deservesResend(f, refusal) {
			common.Err = &ResendError{refusal}
		}
	default:
		want := f.calls
		if s.merges == perKey {
			want = f.keys
		}
		if len(array) != s.shared+want && (s.shared == 0 || len(array) != s.shared) {
			return ErrGarbage
		}
		if common.Status, parts = Done, array[s.shared:]; s.shared > 0 {
			common.details = array[:s.shared]
		}
	}

	for n, i := 0, f.first; n < f.calls; n, i = n+1, b.calls[i].next {
		replies[i] = common
		if len(parts) == 0 {
			continue
		}
		own := 1
		if s.merges == perKey {
			own = len(b.calls[i].command.keys)
		}
		if err := decodeWorst(parts[:own], &replies[i]); err != nil {
			return err
		}
		parts = parts[own:]
	}
	return nil
}

func decodeSet(value any, reply *Reply) error {
	switch value := value.(type) {
	case nil:
		*reply = Reply{Status: Refused}
	case string:
		if *reply = (Reply{Status: Done}); value != "OK" {
			return ErrGarbage
		}
	case redis.Error:
		*reply = Reply{Err: value}
	default:
		return ErrGarbage
	}
	return nil
}

// decodeWorst lowers reply to the worst of the parts.
func decodeWorst(parts []any, reply *Reply) error {
	for _, part := range parts {
		var one Reply
		if err := decodeOne(part, &one); err != nil {
			return err
		}
		if reply.Err == nil && (one.Err != nil || one.Status < reply.Status) {
			*reply = one
		}
	}
	return nil
}

func decodeOne(value any, reply *Reply) error {
	if refusal, refused := value.(redis.Error); refused {
		reply.Err = refusal
		return nil
	}
	if array, _ := value.([]any); len(array) > 0 {
		value, reply.details = array[0], array[1:]
	}
	status, isNumber := value.(int64)
	if !isNumber || status < int64(Gone) || status > int64(Done) {
		return ErrGarbage
	}
	reply.Status = Status(status)
	return nil
}

func (p *Pipeline) deservesResend(f frame, refusal redis.Error) bool {
	if said(refusal, "NOPERM", "ERR unknown command") {
		if strings.Contains(strings.ToLower(string(refusal)), "evalsha") {
			p.noDigests.Store(true)
		}
		// One forbidden key makes a node reject a whole merged script.
		return f.calls > 1 || f.byDigest
	}
	if f.byDigest && said(refusal, "NOSCRIPT") {
		p.flushed.Store(true)
		return true
	}
	return false
}
