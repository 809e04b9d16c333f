package redlock

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/vote"
)

// Match these with [errors.Is].
var (
	// ErrHeld means that somebody else has the name, or is next in line for it.
	ErrHeld = errors.New("redlock: held")
	// ErrNoQuorum means that too few nodes could vote. The error gives each one's cause.
	ErrNoQuorum = errors.New("redlock: no quorum")
	// ErrWarmingUp is an ErrNoQuorum that passes once the nodes are older than
	// the restart guard. The error says when.
	ErrWarmingUp = fmt.Errorf("%w while nodes warm up", ErrNoQuorum)
	// ErrLost means that a lease ended before it was unlocked.
	ErrLost = errors.New("redlock: lease lost")
	// ErrUnlocked is the [context.Cause] of a lease that was unlocked in time.
	ErrUnlocked = errors.New("redlock: lease unlocked")
	// ErrClosed means that the coordinator was closed, or is shutting down.
	ErrClosed = errors.New("redlock: coordinator closed")
	// ErrNotLock means that the name is the key of somebody's data.
	ErrNotLock = errors.New("redlock: not a lock")
	// ErrInvalid means that the call or the configuration is wrong.
	ErrInvalid = errors.New("redlock: invalid")
)

func invalidf(format string, args ...any) error {
	return fmt.Errorf("%w %w", ErrInvalid, fmt.Errorf(format, args...))
}

func notLock(name string) error {
	return fmt.Errorf("%w: %q is a key with no expiry, so it is somebody's data", ErrNotLock, name)
}

// gaveUp is the error of a wait that ended with ctx. It leaves out the
// context's cause: an outer lease's ErrLost would say that the work had run.
func gaveUp(ctx context.Context, reason error) error {
	if reason == nil {
		return ctx.Err()
	}
	return &gaveUpError{ctx.Err(), reason}
}

// A gaveUpError is put into words only when asked. Under overload, callers give
// up in such numbers that doing so at once would slow those that are served.
type gaveUpError struct{ ended, reason error }

func (e *gaveUpError) Error() string   { return e.ended.Error() + ": " + e.reason.Error() }
func (e *gaveUpError) Unwrap() []error { return []error{e.ended, e.reason} }

// A roundError explains a round node by node. It does so only when asked, as most
// refusals are never printed.
type roundError struct {
	kind    error
	action  string   // such as "locking", or ""
	names   []string // that it concerns, if any
	outcome string   // in place of the count of nodes that it needs
	refusal string   // what a node's no means
	nodes   *node.Cluster
	result  node.Result
}

func (e *roundError) Error() string {
	subject := strings.TrimSpace(e.action + " " + describe(e.names))
	if e.outcome != "" {
		subject = e.outcome
	} else if e.action != "" {
		subject += fmt.Sprintf(" needs %d of %d nodes", e.result.Quorum(), e.result.Nodes)
	}
	text := fmt.Sprintf("%v: %s", e.kind, subject)
	if causes := e.causes(); causes != nil {
		text += " (" + causes.Error() + ")"
	}
	return text
}

func (e *roundError) Unwrap() []error {
	if causes := e.causes(); causes != nil {
		return []error{e.kind, causes}
	}
	return []error{e.kind}
}

func (e *roundError) causes() error {
	causes := &multierror.Error{ErrorFormat: oneLine}
	for _, reply := range slices.SortedStableFunc(slices.Values(e.result.Replies), byNode) {
		if name := e.nodes.Name(reply.Node); reply.Err != nil {
			causes = multierror.Append(causes, fmt.Errorf("%s: %w", name, reply.Err))
		} else if reply.Vote == vote.No {
			causes = multierror.Append(causes, fmt.Errorf("%s: %s", name, e.refusal))
		}
	}
	if e.result.Outcome == vote.Pending {
		causes = multierror.Append(causes, fmt.Errorf("no answer yet from %d of %d nodes", e.result.Missing(), e.result.Nodes))
	}
	return causes.ErrorOrNil()
}

func byNode(a, b node.Reply) int { return a.Node - b.Node }

func oneLine(errs []error) string {
	texts := make([]string, len(errs))
	for i, err := range errs {
		texts[i] = err.Error()
	}
	return strings.Join(texts, "; ")
}

// noQuorum is the error of a round that too few nodes answered.
func (c *Coordinator) noQuorum(action string, names []string, result node.Result) *roundError {
	return &roundError{kind: ErrNoQuorum, action: action, names: names, refusal: "does not have the lock", nodes: c.nodes, result: result}
}

func describe(names []string) string {
	switch len(names) {
	case 0:
		return ""
	case 1:
		return strconv.Quote(names[0])
	default:
		return fmt.Sprintf("%q and %d more", names[0], len(names)-1)
	}
}

// A lostError is the cause of a lease that was lost. Nothing may delay the end
// of a lease, so it too is put into words only when asked.
type lostError struct {
	names []string
	how   string
	// detail is not wrapped, as its ErrNoQuorum would say that the work never started.
	detail any
}

func (e *lostError) Unwrap() error { return ErrLost }

func (e *lostError) Error() string {
	text := fmt.Sprintf("%v: %s %s", ErrLost, describe(e.names), e.how)
	if e.detail != nil {
		text += fmt.Sprint(" ", e.detail)
	}
	return text
}
