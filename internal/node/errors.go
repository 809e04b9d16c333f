package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

// ErrBroken is the cause of a reply that was lost with its connection. The
// next connection may well work.
var ErrBroken = errors.New("connection lost")

var (
	errNoAnswerYet = errors.New("no answer yet")
	errBacklog     = errors.New("too far behind on its commands")
	errClosed      = errors.New("coordinator closed")
	errGarbage     = errors.New("reply does not fit the command")
	errReplaced    = errors.New("another server now answers on it")
	errReplica     = errors.New("is a replica, and only masters vote")
	errNotAlone    = errors.New("is in cluster or sentinel mode, and only standalone masters vote")
	errDuplicate   = errors.New("a server votes only once")
)

// A YoungError is the cause of a yes that does not count, because the node may
// have forgotten an earlier holder.
type YoungError struct {
	Reason string
	Left   time.Duration
}

func (e *YoungError) Error() string {
	return fmt.Sprintf("%s, votes in %v", e.Reason, e.Left.Round(time.Millisecond))
}

// Incurable reports whether err will go on until somebody changes the
// configuration of the node or of this client.
func Incurable(err error) bool {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return true
	}
	return errors.Is(err, errNotAlone) || errors.Is(err, errDuplicate) || Forbidden(err) ||
		serverSaid(err, "WRONGPASS", "NOAUTH", "MOVED", "ERR AUTH", "ERR invalid password", "ERR DB index", "ERR SELECT")
}

// Forbidden reports whether err is a node's refusal of a command, key or
// channel to this user.
func Forbidden(err error) bool {
	return serverSaid(err, "NOPERM", "ERR unknown command", "ERR The user executing the script", "ERR ACL failure")
}

func serverSaid(err error, prefixes ...string) bool {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		for _, prefix := range prefixes {
			if strings.HasPrefix(string(reply), prefix) {
				return true
			}
		}
	}
	return false
}

// A caller's own pool may quote its URL, and a server may echo AUTH's arguments.
var secrets = regexp.MustCompile(`(?s)\b(redis|valkey)s?:\S.*@|, with args beginning with.*`)

// printable is an error whose text is fit for a log: one line, no password.
type printable struct {
	text  string
	cause error
}

func (e *printable) Error() string { return e.text }
func (e *printable) Unwrap() error { return e.cause }

func sanitize(err error) error {
	if _, ok := errors.AsType[*url.Error](err); ok {
		return errors.New("the pool could not use a URL, which is left out as it may hold a password")
	}
	quoted := strconv.Quote(secrets.ReplaceAllString(err.Error(), ""))
	text := strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	// Callers must be able to tell their own context's end from a node's.
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return errors.New(text)
	}
	return &printable{text, err}
}
