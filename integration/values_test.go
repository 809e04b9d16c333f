package integration_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/quorum/quorum/internal/testing/testbed"
	"github.com/quorum/quorum/redlock"
)

func TestAnOwnerCanBeGivenForOneCall(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.Addrs(), append(steady, redlock.WithOwner("process"))...)
		for _, test := range []struct {
			opts []redlock.LockOption
			want string
		}{{[]redlock.LockOption{redlock.WithOwner("job: 7")}, "job: 7"}, {nil, "process"}} {
			lease := take.now(t, c, test.opts...)
			if got := inspect(t, c, "name").Holders[0].Owner; got != test.want {
				t.Errorf("the owner is %q, want %q", got, test.want)
			}
			unlock(t, lease)
		}
		for _, owner := range []string{"", strings.Repeat("x", redlock.MaxOwnerLength+1)} {
			wantErr(t, errOf(take(t.Context(), c, redlock.WithOwner(owner))), redlock.ErrInvalid)
		}
	})
}

func TestStatusesMarshalToJSONWithTheTextOfTheirErrors(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	servers := testbed.Start(t, 3, testbed.Password(password))
	var urls []string
	for _, addr := range servers.Addrs() {
		urls = append(urls, "redis://:"+password+"@"+addr)
	}
	c := connect(t, urls, append(steady, redlock.WithOwner("me"))...)
	lockEverywhere(t, c, servers, "name")
	servers[2].Kill()
	awaitNodes(t, c, redlock.NodeDown, 1)

	type node struct {
		Node, State string
		Err         *string
		Holders     []struct{ Owner string }
	}
	var page struct {
		Nodes []node
		Lock  struct {
			Name, State, Kind string
			Holders           []struct{ Owner string }
			Nodes             []node
		}
	}
	text, err := json.Marshal(map[string]any{"Nodes": c.Nodes(), "Lock": inspect(t, c, "name")})
	must(t, err, json.Unmarshal(text, &page))
	if got := page.Lock; got.Name != "name" || got.State != "held" || got.Kind != "exclusive" || got.Holders[0].Owner != "me" ||
		got.Nodes[0].Holders[0].Owner != "me" || page.Nodes[2].State != string(redlock.NodeDown) || strings.Contains(string(text), password) {
		t.Errorf("got %s", text)
	}
	for _, nodes := range [][]node{page.Nodes, page.Lock.Nodes} {
		if !strings.Contains(nodes[0].Node, servers[0].Addr()) || nodes[0].Err != nil || nodes[2].Err == nil || *nodes[2].Err == "" {
			t.Errorf("got %s, want an error's text for the last node alone", text)
		}
	}
}

func TestEqualHoldersCompareEqual(t *testing.T) {
	eachKind(t, func(t *testing.T, servers testbed.Servers, take taker) {
		c := connect(t, servers.Addrs(), steady...)
		distinct := map[redlock.Holder]bool{}
		for grants := 1; grants <= 2; grants++ {
			lease := take.now(t, c)
			for _, status := range []redlock.Status{inspect(t, c, "name"), inspect(t, c, "name")} {
				for _, holder := range append(status.Holders, status.Nodes[0].Holders...) {
					holder.TimeLeft = 0
					distinct[holder] = true
				}
			}
			if len(distinct) != grants {
				t.Fatalf("%d grants gave the holders %+v", grants, distinct)
			}
			unlock(t, lease)
		}
	})
}

func TestANilOrZeroLeaseGivesErrors(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for _, lease := range []*redlock.Lease{redlock.FromContext(ctx), {}} {
		for _, err := range []error{
			lease.Unlock(ctx), lease.Extend(ctx), errOf(lease.Fence(ctx)), errOf(lease.Detach(ctx, longTTL)),
			lease.Run(ctx, nothing), context.Cause(lease.Context()),
		} {
			wantErr(t, err, redlock.ErrInvalid)
		}
		if lease.Names() != nil || lease.Slot() != -1 || !lease.Until().IsZero() {
			t.Errorf("it has the names %q and slot %d until %v", lease.Names(), lease.Slot(), lease.Until())
		}
	}
}

func TestAReadOnlyCoordinatorWritesNothingAndRefusesWhatWould(t *testing.T) {
	t.Parallel()
	servers := testbed.Start(t, 3)
	writer := connect(t, servers.Addrs(), steady...)
	handle := detachEverywhere(t, writer, servers, asWriter)
	must(t, writer.Close())
	// A coordinator that may write would add the witness, and copy this counter.
	servers[0].Do("SET", "redlock:fence", 7)
	writes := func() (all string) {
		for _, s := range servers {
			all += " " + s.Info("rdb_changes_since_last_save")
		}
		return all
	}
	before := writes()

	ctx, c := within(t, patience), open(t, servers.Addrs(), append(steady, redlock.WithReadOnly())...)
	awaitNodes(t, c, redlock.NodeConnecting, 0)
	wantState(t, c, "name", redlock.StateHeld, redlock.KindExclusive)
	must(t, errOf(c.List(ctx, "")), errOf(c.Leader(ctx, "name")))
	refusals := []error{
		c.Do(ctx, "free", nothing), c.Lead(ctx, "free", nothing), c.Ready(ctx),
		errOf(c.Resume(ctx, handle)), errOf(c.ForceRelease(ctx, "name")),
	}
	for _, take := range kinds {
		refusals = append(refusals, take.try(t, c))
	}
	for _, err := range refusals {
		wantErr(t, err, redlock.ErrInvalid)
		wantText(t, err, "WithReadOnly")
	}
	must(t, c.Shutdown(ctx))
	if after := writes(); after != before {
		t.Errorf("the nodes' counts of writes went from%s to%s", before, after)
	}
}
