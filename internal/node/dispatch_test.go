package node

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// unwritten returns a cluster of two nodes whose sessions have neither writer nor reader.
func unwritten() *Cluster {
	c := newCluster(Config{Clock: clock.System{}, Timeout: time.Hour})
	for i := range 2 {
		l := newLink(c, i, Endpoint{})
		l.session = &session{link: l, pipeline: protocol.NewPipeline(nil, "")}
		c.links = append(c.links, l)
	}
	return c
}

// owed returns the rounds that a node has in flight, and those that it has queued.
func owed(c *Cluster, node int) (flying, queued []*Round) {
	synctest.Wait()
	l := c.links[node]
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.flight {
		for _, c := range b.calls {
			flying = append(flying, c.round)
		}
	}
	for _, c := range l.queue {
		queued = append(queued, c.round)
	}
	return flying, queued
}

func ping(c *Cluster) *Round { return c.Ask(protocol.Ping(), vote.Confirm, Permit{}) }

func TestOnlyANodeThatIsWellAndIdleTakesTheSharedBatch(t *testing.T) {
	for name, row := range map[string]struct {
		state             func(*link)
		queued, abstained int
	}{
		"late":           {func(l *link) { l.fault = errNoAnswerYet }, 0, 1},
		"barred":         {func(l *link) { l.barred = errNoAnswerYet }, 0, 1},
		"far behind":     {func(l *link) { l.backlog = maxBacklog }, 0, 1},
		"not connected":  {func(l *link) { l.session = nil }, 1, 0},
		"being replaced": {func(l *link) { l.session.drained = make(chan struct{}) }, 1, 0},
		"still writing":  {func(l *link) { l.session.outgoing = new(batch) }, 1, 0},
		"with a queue":   {func(l *link) { l.push(call{command: new(protocol.Ping())}) }, 2, 0},
		"pausing": {func(l *link) {
			for i := range batchesPerTrip {
				l.flight = append(l.flight, &batch{started: time.Now().Add(time.Duration(i+1-batchesPerTrip) * time.Second)})
			}
		}, 1, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := unwritten()
			row.state(c.links[1])
			r := ping(c)
			if flying, queued := owed(c, 0); len(flying) != 1 || len(queued) != 0 {
				t.Errorf("beside a node that is %s, a sound one has %d calls in flight and %d queued", name, len(flying), len(queued))
			}
			if flying, queued := owed(c, 1); len(flying) != 0 || len(queued) != row.queued || r.Result().Abstained != row.abstained {
				t.Errorf("a node that is %s has %d calls in flight and %d queued, and the round is %+v", name, len(flying), len(queued), r.Result())
			}
		})
	}
}

func TestPostsKeepTheirOrderAndTheirNodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := unwritten()
		var want [2][]*Round
		for i := range 3 * maxBatch {
			if i%700 == 1 {
				want[1] = append(want[1], c.AskOne(1, protocol.Ping()))
			} else {
				r := ping(c)
				want[0], want[1] = append(want[0], r), append(want[1], r)
			}
		}
		for node := range want {
			if flying, queued := owed(c, node); !slices.Equal(slices.Concat(flying, queued), want[node]) {
				t.Errorf("node %d has other calls than its own, in order", node)
			}
		}
	})
}

func TestAWithdrawnPostIsNotLaunched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := unwritten()
		c.dispatcher.beginWaking()
		ping(c).Withdraw()
		c.dispatcher.endWaking()
		if flying, _ := owed(c, 0); len(flying) != 0 {
			t.Error("it is in flight")
		}
	})
}

func TestPostsWaitForWakingCallersUnlessTheyFillABatch(t *testing.T) {
	for _, end := range []func(*Cluster){func(c *Cluster) { c.dispatcher.endWaking() }, func(c *Cluster) { ping(c) }} {
		synctest.Test(t, func(t *testing.T) {
			c := unwritten()
			c.dispatcher.beginWaking()
			for range maxBatch - 1 {
				ping(c)
			}
			if flying, _ := owed(c, 0); len(flying) != 0 || c.dispatcher.isIdle() {
				t.Errorf("%d calls are in flight while a caller is waking", len(flying))
			}
			end(c)
			if flying, _ := owed(c, 0); len(flying) < maxBatch-1 || !c.dispatcher.isIdle() {
				t.Errorf("only %d calls are in flight", len(flying))
			}
		})
	}
}

// A count that stayed above zero would stop every later call.
func TestNoWayOutOfWaitLeavesACallerWaking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for i := range 300 {
			r := roundOfThree()
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%3)*time.Second)
			if i%2 == 0 {
				ctx = context.WithoutCancel(ctx)
			}
			time.AfterFunc(time.Second, func() {
				r.count(new(yes(0)))
				r.count(new(yes(1)))
			})
			r.Wait(ctx)
			time.Sleep(time.Minute)
			if waking := r.dispatcher.waking.Load(); waking != 0 {
				t.Fatalf("case %d leaves %d callers waking", i, waking)
			}
			cancel()
		}
	})
}

func TestCloseWaitsForPostsThatAreKeptBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := unwritten(), time.Now()
		for _, l := range c.links {
			l.fault = errNoAnswerYet
		}
		c.dispatcher.beginWaking()
		r := ping(c)
		time.AfterFunc(time.Second, c.dispatcher.endWaking)
		c.Close(t.Context())
		if took := time.Since(start); took != time.Second || r.Wait(t.Context()).Abstained != 2 {
			t.Errorf("closed after %v, with the round at %+v", took, r.Result())
		}
	})
}

func TestSharedVotesHaveTheirCheckBehindThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := unwritten()
		c.config.Guard = guard
		ping(c)
		if flying, _ := owed(c, 0); len(flying) != 1 || c.links[0].flight[0].check < protocol.CheckData {
			t.Error("no vote is in flight with a check for a loss of data")
		}
	})
}

func TestWhatALinkHasToPackItself(t *testing.T) {
	for name, commands := range map[string][]protocol.Command{
		"a digest that it lacks": {protocol.Leave("id", "a"), protocol.Leave("id", "b")},
		"a batch of many keys":   {protocol.Leave("id", make([]string, maxSharedKeys+1)...)},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := unwritten()
			c.dispatcher.beginWaking()
			for _, command := range commands {
				c.TellAll(command)
			}
			c.dispatcher.endWaking()
			if _, queued := owed(c, 0); len(queued) != len(commands) {
				t.Errorf("it has copied %s", name)
			}
		})
	}
}

type stuckListener chan struct{}

func (l stuckListener) Decided(Result) { <-l }
func (l stuckListener) Trailed(Reply)  { <-l }

// A listener that ends a lease cancels its users' contexts, which can take any time.
func TestAStuckListenerKeepsNoPostBack(t *testing.T) {
	for name, decide := range map[string]func(*Cluster, *Round){
		"a reply": func(c *Cluster, r *Round) {
			r.result.Nodes, r.dispatcher = 1, &c.dispatcher
			go c.links[0].session.deliver(&landing{calls: []call{{command: &r.Command, round: r}}, replies: make([]protocol.Reply, 1)})
		},
		"an abstention": func(c *Cluster, r *Round) {
			r.Rule = func(vote.Tally) vote.Outcome { return vote.NoQuorum }
			c.links[1].fault = errNoAnswerYet
			c.Post(r)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, listener := unwritten(), make(stuckListener)
			defer close(listener)
			stuck := &Round{Command: protocol.Ping(), Rule: vote.Confirm, Listener: listener}
			decide(c, stuck)
			synctest.Wait()
			next := ping(c)
			if flying, queued := owed(c, 0); stuck.Result().Outcome == vote.Pending || !slices.Contains(slices.Concat(flying, queued), next) {
				t.Errorf("after %s, the next post has not reached the node", name)
			}
		})
	}
}
