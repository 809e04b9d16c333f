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

	"github.com/quorum/quorum/internal/protocol"
)

// ErrBroken is the cause of a reply that was lost with its connection. The
// next connection may well work.
var ErrBroken = errors.New("connection lost")

var (
	errNoAnswerYet = errors.New("no answer yet")
	errBacklog     = errors.New("too far behind on its commands")
	errClosed      = errors.New("coordinator closed")
	errReplaced    = fmt.Errorf("%w: it went silent, and was replaced", ErrBroken)
	errDuplicate   = errors.New("a server votes only once")
	errMoving      = errors.New("now leads to the server of another node")
)

// A YoungError is the cause of a vote that does not count, because the node may
// have forgotten a holder.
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
	if unfit, ok := errors.AsType[*UnfitError](err); ok {
		return !unfit.passing
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || errors.Is(err, errDuplicate) || protocol.Forbidden(err) || protocol.BadLogin(err) || protocol.Sharded(err)
}

// A caller's own pool may quote its URL, and a server may echo AUTH's arguments.
var secrets = regexp.MustCompile(`(?s)\b(redis|valkey)s?:\S.*@|, with args beginning with.*`)

// A sanitizedError has a text that is fit for a log: one line, no password.
type sanitizedError struct {
	text  string
	cause error
}

func (e *sanitizedError) Error() string { return e.text }
func (e *sanitizedError) Unwrap() error { return e.cause }

func sanitize(err error) error {
	if _, ok := errors.AsType[*url.Error](err); ok {
		return errors.New("the pool could not use a URL, which is left out as it may hold a password")
	}
	text := printable(secrets.ReplaceAllString(err.Error(), ""))
	// Callers must be able to tell their own context's end from a node's.
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return errors.New(text)
	}
	return &sanitizedError{text, err}
}

func printable(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}
