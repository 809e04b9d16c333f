package history

import (
	"fmt"
	"slices"
	"time"
)

// The figures in the promise that a lease survives.
const (
	// settling is how long a new lease may take to put its key on the nodes that
	// refused or missed it.
	settling = 500 * time.Millisecond
	// redialValidity is the least validity that survives the loss of all connections.
	redialValidity = 2 * time.Second
	// lookInterval is the longest that a client leaves a node unexamined.
	lookInterval = 5 * time.Second
)

// Terms are the options under which a lease was asked for.
type Terms struct {
	TTL       time.Duration
	Grace     time.Duration
	MinHold   time.Duration
	MaxHold   time.Duration
	NoRenewal bool
}

// A loss is a lease that was lost although it was meant to be renewed.
type loss struct {
	*Result
	call     *Call
	validity time.Duration // of one round of votes
	// window runs from the sending of the last round that succeeded until the
	// loss is known. The lease had a majority at its start, so an earlier outage
	// is no excuse.
	window span
}

// checkSurvival reports each lease that was lost while its client could reach a
// majority of voting nodes throughout. The majority need not stay the same.
func (res *Result) checkSurvival() {
	if res.run.RejoinWithin == 0 {
		return
	}
	for i := range res.run.Calls {
		c := &res.run.Calls[i]
		// An inner lease is lost with its outer one, which is judged in its place.
		if !c.held() || !c.Lost || c.Terms.NoRenewal || c.Parent != (ID{}) {
			continue
		}
		l := loss{Result: res, call: c, validity: c.Terms.TTL}
		if res.run.Guard > 0 {
			l.validity = min(l.validity, res.run.Guard)
		}
		// Unlock can be the first to learn of the loss, a moment after Ended.
		l.window = span{c.Until.Add(-l.validity), c.heldUntil().Add(settling)}
		if !l.reachedMaxHold() && !l.broken() && !l.paused() && !l.lackedMajority() {
			res.violate(Survival, fmt.Sprintf("%v lost %q, although it could reach a majority of voting nodes from %s to %s",
				c.ID, c.Names, res.clock(l.window.from), res.clock(l.window.to)), c)
		}
	}
}

func (s span) touches(other span) bool { return !s.from.After(other.to) && !other.from.After(s.to) }

// reachedMaxHold allows for a client's clock that is as fast as the library permits.
func (l loss) reachedMaxHold() bool {
	limit := l.call.Terms.MaxHold
	return limit > 0 && l.window.to.Sub(l.call.Granted) >= limit*3/4
}

// broken reports whether a forced release may have seen the lease's token, which
// exists from the start of the attempt that won.
func (l loss) broken() bool {
	token := span{l.call.Granted.Add(-l.validity), l.window.to}
	return slices.ContainsFunc(l.rivals(), func(c *Call) bool { return c.Kind == Break && l.wait(c).touches(token) })
}

func (l loss) paused() bool {
	return slices.ContainsFunc(l.absences(l.call), l.window.touches)
}

// rivals are the other calls for any of the lease's names.
func (l loss) rivals() (calls []*Call) {
	for i := range l.run.Calls {
		c := &l.run.Calls[i]
		if c != l.call && slices.ContainsFunc(c.Names, func(name string) bool { return slices.Contains(l.call.Names, name) }) {
			calls = append(calls, c)
		}
	}
	return calls
}

// lackedMajority reports whether, at some instant of the window, the nodes that
// were out and those that may have lacked the key left no majority. One of them
// must be out: while none is, the nodes of the last round still vote for the lease.
func (l loss) lackedMajority() bool {
	var anyOut, useless []span
	leftBehind := l.leftBehind()
	for node := range l.run.Nodes {
		out := l.outages(node)
		anyOut = append(anyOut, out...)
		useless = append(useless, merge(append(l.keyless(node, out, leftBehind), out...))...)
	}
	anyOut = within(merge(anyOut), l.window)
	return slices.ContainsFunc(overlaps(l.run.Nodes-l.run.Nodes/2, useless), func(s span) bool {
		return s.touches(l.window) && slices.ContainsFunc(anyOut, s.touches)
	})
}

// outages is when the lease's client could not reach the node, or the node could
// not vote. A fault in another client's path is none. Neither is a single loss
// of connections, if the lease has the time to make new ones.
func (l loss) outages(node int) []span {
	var out []span
	for _, f := range l.run.Faults {
		if f.cuts(l.call.ID.Client, node) && (f.Effect != Disconnected || !l.canRedial()) {
			out = append(out, l.outage(f, node))
		}
	}
	return out
}

func (f Fault) cuts(client string, node int) bool {
	return slices.Contains(f.Nodes, node) && (f.Client == "" || f.Client == client)
}

// outage lasts until a client that the fault hit counts the node's vote again.
func (res *Result) outage(f Fault, node int) span {
	end := f.To
	switch f.Effect {
	case Forgetful:
		end = res.seen(f, node).Add(res.run.Guard + uptimeError)
	case Disconnected:
		end = end.Add(lookInterval) // an idle client does not know before then
	}
	return span{f.From, end.Add(res.run.RejoinWithin)}
}

func (l loss) canRedial() bool {
	drops := 0
	for _, f := range l.run.Faults {
		mine := f.Client == "" || f.Client == l.call.ID.Client
		if f.Effect == Disconnected && mine && l.window.touches(span{f.From, f.To.Add(l.run.RejoinWithin)}) {
			drops++
		}
	}
	return drops <= 1 && l.validity-l.call.Terms.Grace >= redialValidity
}

// keyless is when the node may lack the lease's key through no fault of the
// library. The key can be missing after the grant and after an outage. It is then
// put back, unless another key stands in its place that nobody will release: in
// that case it is put back by the first renewal after that key has expired.
func (l loss) keyless(node int, outages, leftBehind []span) []span {
	fresh := span{l.call.Granted, l.call.Granted.Add(settling)}
	orphans := slices.Clone(leftBehind)
	for _, f := range l.run.Faults {
		// A fault in anybody's path to the node can swallow a release.
		if slices.Contains(f.Nodes, node) && (f.Effect != Forgetful || f.Orphans) {
			orphans = append(orphans, span{f.From, f.To.Add(l.run.RejoinWithin + l.run.TTL)})
		}
	}
	orphans = merge(orphans)

	keyless := []span{fresh}
	for _, missing := range append(slices.Clone(outages), fresh) {
		for _, orphan := range within(orphans, missing) {
			keyless = append(keyless, span{missing.from, orphan.to.Add(l.validity / 2)})
		}
	}
	return keyless
}

// leftBehind is when any node may have a key that was left to expire: that of a
// client that stopped, of a lease that was lost, was detached or has a minimum
// hold, or a tombstone.
func (l loss) leftBehind() []span {
	spans := l.abandoned()
	for _, c := range l.rivals() {
		switch {
		case c.Kind == Break:
			spans = append(spans, span{c.Asked, l.wait(c).to.Add(l.run.TTL)})
		case !c.held():
		case c.Lost:
			spans = append(spans, span{c.Granted, c.heldUntil().Add(l.run.TTL)})
		case c.lingersUntil().After(c.heldUntil()):
			spans = append(spans, span{c.Granted, c.lingersUntil().Add(settling)})
		}
	}
	return spans
}

// lingersUntil is how long a hold asked to keep its keys, unlocked or not.
func (c *Call) lingersUntil() time.Time {
	until := c.Granted.Add(c.Terms.MinHold)
	if c.Keep > 0 {
		until = later(until, c.Ended.Add(c.Keep))
	}
	return until
}

// seen is the latest time at which the first client learns that the node has lost
// data. The node's guard runs from then. Any client does that has run undisturbed
// for one look.
func (res *Result) seen(forgetting Fault, node int) time.Time {
	first := later(res.end, forgetting.To)
	for client, life := range res.lives() {
		disturbed := res.absences(&Call{ID: ID{Client: client}})
		for _, f := range res.run.Faults {
			if f.cuts(client, node) {
				disturbed = append(disturbed, span{f.From, f.To.Add(res.run.RejoinWithin)})
			}
		}
		from := later(life.from, forgetting.To)
		for _, s := range merge(disturbed) {
			if s.touches(span{from, from.Add(lookInterval)}) {
				from = s.to
			}
		}
		if looked := from.Add(lookInterval); !looked.After(life.to) {
			first = earlier(first, looked)
		}
	}
	return first
}

// lives is when each client is known to have run.
func (res *Result) lives() map[string]span {
	lives := map[string]span{}
	for i := range res.run.Calls {
		c := &res.run.Calls[i]
		life, known := lives[c.ID.Client]
		if !known {
			life.from = c.Asked
		}
		lives[c.ID.Client] = span{earlier(life.from, c.Asked), later(later(life.to, c.Asked), later(c.Alive, c.Ended))}
	}
	return lives
}
