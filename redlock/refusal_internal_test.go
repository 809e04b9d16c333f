package redlock

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

var errSilent = errors.New("silent")

// unconnected returns a coordinator that knows its nodes' names, and no more.
func unconnected(t *testing.T) *Coordinator {
	pool := &redis.Pool{Dial: func() (redis.Conn, error) { return nil, errSilent }}
	endpoints := []node.Endpoint{{Name: "n0", Pool: pool}, {Name: "n1", Pool: pool}, {Name: "n2", Pool: pool}}
	nodes := node.Connect(endpoints, node.Config{Clock: clock.System{}, ConnectTimeout: time.Second, OnChange: func(node.State, node.Status) {}})
	nodes.Close(t.Context())
	return &Coordinator{nodes: nodes}
}

// attempted counts a status or an error from each node, the last node's first.
func attempted(answers ...any) node.Result {
	result := node.Result{Tally: vote.Tally{Nodes: 3}}
	for i, answer := range answers {
		reply := node.Reply{Node: 2 - i}
		if reply.Err, _ = answer.(error); reply.Err == nil {
			if reply.Status, reply.Vote = answer.(protocol.Status), vote.No; reply.Status == protocol.Done {
				reply.Vote = vote.Yes
			}
		}
		result.Add(reply.Vote)
		result.Replies = append(result.Replies, reply)
	}
	result.Outcome = vote.Grant(result.Tally)
	return result
}

func young(left time.Duration) error {
	return &node.YoungError{Reason: "it has just started", Left: left}
}

func TestWhatAFailedAttemptMeans(t *testing.T) {
	const granted, taken = protocol.Done, protocol.Refused
	c, wrongPassword := unconnected(t), redis.Error("WRONGPASS invalid password")
	for name, row := range map[string]struct {
		result node.Result
		want   error
		final  bool
		warmUp time.Duration
	}{
		"held":                   {attempted(taken, taken), ErrHeld, false, 0},
		"split":                  {attempted(granted, taken, errSilent), ErrHeld, false, 0},
		"data on a minority":     {attempted(protocol.Data, taken), ErrHeld, false, 0},
		"data":                   {attempted(protocol.Data, protocol.Data), ErrNotLock, true, 0},
		"another limit":          {attempted(protocol.OtherLimit, protocol.OtherLimit), ErrInvalid, true, 0},
		"a void handle":          {attempted(protocol.Gone, protocol.Gone), ErrLost, true, 0},
		"a silent majority":      {attempted(taken, errSilent, errSilent), ErrNoQuorum, false, 0},
		"one wrong password":     {attempted(granted, wrongPassword, errSilent), ErrNoQuorum, false, 0},
		"two wrong passwords":    {attempted(granted, wrongPassword, wrongPassword), ErrNoQuorum, true, 0},
		"all young":              {attempted(young(9), young(2), young(5)), ErrWarmingUp, false, 5},
		"two young":              {attempted(young(9), granted, young(5)), ErrWarmingUp, false, 5},
		"young, but too few":     {attempted(young(9), errSilent, errSilent), ErrNoQuorum, false, 0},
		"young, and one unheard": {attempted(young(9), young(5)), ErrNoQuorum, false, 0},
	} {
		r := c.refuse(&request{names: []string{"a"}}, row.result)
		if r.final != row.final || r.warmUp != row.warmUp || r.held != errors.Is(row.want, ErrHeld) {
			t.Errorf("%s: got %+v", name, r)
		}
		for _, kind := range []error{ErrHeld, ErrNotLock, ErrInvalid, ErrLost, ErrNoQuorum, ErrWarmingUp} {
			if errors.Is(r.err, kind) != errors.Is(row.want, kind) {
				t.Errorf("%s: %q should match %q and no other kind", name, r.err, row.want)
			}
		}
	}
}

func TestAWaitIsHopelessOnlyIfItEndsBeforeTheWarmUp(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	short, long := refusal{warmUp: time.Second}, refusal{warmUp: 2 * time.Hour}
	if short.hopeless(ctx) || !long.hopeless(ctx) || long.hopeless(t.Context()) {
		t.Error("a wait is given up too early or too late")
	}
}

func TestErrorsNameEachNodesCauseOnOneLine(t *testing.T) {
	c := unconnected(t)
	refuse := func(result node.Result, names ...string) error { return c.refuse(&request{names: names}, result).err }
	for want, err := range map[string]error{
		`redlock: held: "a\nb" (n0: silent; n1: held)`: refuse(attempted(protocol.Done, protocol.Refused, errSilent), "a\nb"),

		`redlock: no quorum: locking "a" and 1 more needs 2 of 3 nodes (n2: silent; no answer yet from 2 of 3 nodes)`: refuse(attempted(errSilent), "a", "b"),

		`redlock: lease lost: "a" ran out of validity silent`: &lostError{[]string{"a"}, "ran out of validity", errSilent},
	} {
		if err.Error() != want {
			t.Errorf("got  %s\nwant %s", err, want)
		}
	}
	if !errors.Is(refuse(attempted(errSilent), "a"), errSilent) {
		t.Error("a node's cause cannot be matched")
	}
}

// ErrLost says that the work ran and ErrNoQuorum that it did not, so no error is both.
func TestOneKindOfErrorDoesNotLeakIntoAnother(t *testing.T) {
	if lost := (&lostError{detail: ErrNoQuorum}); !errors.Is(lost, ErrLost) || errors.Is(lost, ErrNoQuorum) {
		t.Errorf("a loss matches the wrong kinds: %v", lost)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(ErrLost)
	if err := gaveUp(ctx, ErrHeld); !errors.Is(err, context.Canceled) || !errors.Is(err, ErrHeld) || errors.Is(err, ErrLost) {
		t.Errorf("a wait under a lost lease matches the wrong kinds: %v", err)
	}
}
