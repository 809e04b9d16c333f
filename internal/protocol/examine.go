package protocol

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

// An Examination is all that a handshake learns of a node. Each error is the
// node's refusal of one question.
type Examination struct {
	Server  Server
	InfoErr error

	// ScriptErr refused a script with no keys, and SeveralKeysErr one with two.
	ScriptErr, SeveralKeysErr error
	// SideKeysErr refused a script the side keys, which it does not declare.
	SideKeysErr error
	// Denied lists the commands that were tried and that the user may not run.
	Denied []string

	// Time is zero if the user may not read it.
	Time       time.Time
	Witness    string
	WitnessErr error // refused the update
	Counter    int64
}

// Examine asks a node about itself in one round trip, and tries the commands.
// It writes nothing but update, which may be nil. receive reads one reply, and
// returns a server's error as a value.
func (k Keyspace) Examine(conn redis.Conn, receive func() (any, error), commands []string, update *WitnessUpdate) (e Examination, err error) {
	type question struct {
		verb    string
		args    []any
		refusal *error
		read    func(any) error
	}
	var ignored error
	var questions []question
	if update != nil {
		questions = append(questions, question{"EVAL", update.args(k), &e.WitnessErr, nil})
	}
	// The witness is read before INFO, so the count of commands in it can be no
	// higher than the one in INFO unless the statistics were reset.
	questions = append(questions,
		question{"EVAL", append([]any{examineScript.source, 0, k.side()}, trialsOf(commands)...), &e.ScriptErr, e.readScript},
		question{"EVAL", []any{pingScript.source, 2, k.witnessKey(), k.fenceKey()}, &e.SeveralKeysErr, nil},
		question{"INFO", nil, &e.InfoErr, e.readInfo},
		question{"INFO", []any{"commandstats"}, &ignored, e.readInfo},
	)

	ask := func(questions ...question) error {
		for _, q := range questions {
			if err := conn.Send(q.verb, q.args...); err != nil {
				return err
			}
		}
		err := conn.Flush()
		for i := 0; i < len(questions) && err == nil; i++ {
			var value any
			value, err = receive()
			if refusal, refused := value.(redis.Error); refused {
				*questions[i].refusal = refusal
			} else if read := questions[i].read; read != nil && err == nil {
				err = read(value)
			}
		}
		return err
	}
	if err = ask(questions...); err == nil && Forbidden(e.InfoErr) {
		// HELLO gives the role and the mode to any user.
		err = ask(question{"HELLO", []any{2}, &ignored, e.readHello})
	}
	if err != nil {
		// A server that hangs up has often said why.
		err = cmp.Or(e.ScriptErr, err)
	}
	return e, err
}

func (e *Examination) readInfo(value any) error {
	text, isText := value.([]byte)
	if !isText {
		return ErrGarbage
	}
	e.Server.ReadInfo(string(text))
	return nil
}

func (e *Examination) readHello(value any) error {
	fields, _ := value.([]any)
	e.Server.readHello(fields)
	return nil
}

func (e *Examination) readScript(value any) error {
	values, _ := value.([]any)
	var now int64
	var counter []byte
	var sideKeys string
	rest, scanErr := redis.Scan(values, &now, &e.Witness, &counter, &sideKeys)
	denied, err := redis.Strings(rest, nil)
	if errors.Join(scanErr, err) != nil {
		return ErrGarbage
	}
	if now > 0 {
		e.Time = time.UnixMilli(now)
	}
	if sideKeys != "" {
		e.SideKeysErr = redis.Error(sideKeys)
	}
	for _, command := range denied {
		e.Denied = append(e.Denied, strings.ToLower(command))
	}
	e.Counter, _ = parseCounter(counter)
	return nil
}
