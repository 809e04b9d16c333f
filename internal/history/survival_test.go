package history_test

import (
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
)

// The lease of these tests is granted at 100 s, and last renewed at renewed. It
// runs out a TTL later.
const (
	granted = 100_000
	renewed = 130_000
	lostAt  = 140_000
)

func lostLease(edits ...func(*history.Call)) history.Call {
	c := hold("p", granted, lostAt, aliveAt(lostAt-1))
	c.Lost, c.Until, c.Terms = true, at(lostAt), history.Terms{TTL: 10 * time.Second}
	for _, edit := range edits {
		edit(&c)
	}
	return c
}

// neverRenewed moves the grant to the start of the last validity.
func neverRenewed(c *history.Call) { c.Asked, c.Granted = at(renewed), at(renewed) }

func under(terms history.Terms) func(*history.Call) {
	return func(c *history.Call) { c.Terms = terms }
}

func forClient(client string, f history.Fault) history.Fault {
	f.Client = client
	return f
}

func TestSurvival(t *testing.T) {
	const lost, excused = history.Survival, history.Rule("")
	cut := func(from, to int, nodes ...int) history.Fault {
		return onNodes(history.Unreachable, from, to, nodes...)
	}
	emptied := func(ms int, nodes ...int) history.Fault { return onNodes(history.Forgetful, ms, ms, nodes...) }
	dropped := func(ms int) history.Fault { return onNodes(history.Disconnected, ms, ms, 0, 1, 2) }
	crashed := func(ms int) history.Fault { return onClient(history.Killed, ms, ms, "q") }
	broke := func(ms int, name string) history.Call {
		return hold("q", ms, ms+1, refused, of(name), func(c *history.Call) { c.Kind = history.Break })
	}
	rival := func(edit func(*history.Call)) history.Call { return hold("q", renewed-900, renewed-800, edit) }
	oldSnapshot := emptied(110_000, 1)
	oldSnapshot.Orphans = true
	oneDies := cut(renewed+1000, lostAt, 0)
	lease, fresh := calls{lostLease()}, calls{lostLease(neverRenewed)}

	for name, tc := range map[string]struct {
		calls  calls
		faults faults
		want   history.Rule
	}{
		"no fault":           {lease, nil, lost},
		"a lease that lasts": {calls{lostLease(func(c *history.Call) { c.Lost = false })}, nil, excused},
		"no renewal":         {calls{lostLease(under(history.Terms{TTL: 10 * time.Second, NoRenewal: true}))}, nil, excused},
		"at its maximum":     {calls{lostLease(under(history.Terms{TTL: 10 * time.Second, MaxHold: 40 * time.Second}))}, nil, excused},
		"before its maximum": {calls{lostLease(under(history.Terms{TTL: 10 * time.Second, MaxHold: time.Minute}))}, nil, lost},

		"broken":               {calls{lostLease(), broke(135_000, "a")}, nil, excused},
		"another name broken":  {calls{lostLease(), broke(135_000, "b")}, nil, lost},
		"a predecessor broken": {calls{lostLease(), broke(80_000, "a")}, nil, lost},
		"paused":               {lease, faults{onClient(history.Paused, 135_000, 136_000, "p")}, excused},
		"paused long before":   {lease, faults{onClient(history.Paused, 110_000, 120_000, "p")}, lost},
		"another is paused":    {lease, faults{onClient(history.Paused, 135_000, 136_000, "q")}, lost},

		"a minority is out":               {lease, faults{oneDies}, lost},
		"a majority is out":               {lease, faults{cut(135_000, 135_001, 0, 1)}, excused},
		"a majority is out for another":   {lease, faults{forClient("q", cut(131_000, lostAt, 0, 1))}, lost},
		"a majority is out for it alone":  {lease, faults{forClient("p", cut(131_000, lostAt, 0, 1))}, excused},
		"an outage that it survived":      {lease, faults{cut(110_000, 115_000, 0, 1, 2)}, lost},
		"an outage within a longer TTL":   {calls{lostLease(under(history.Terms{TTL: time.Minute}))}, faults{cut(110_000, 115_000, 0, 1, 2)}, lost},
		"an outage after the loss":        {lease, faults{cut(141_000, 150_000, 0, 1, 2)}, lost},
		"one out while another is young":  {lease, faults{emptied(114_000, 1), oneDies}, excused},
		"one out once another votes":      {lease, faults{emptied(111_000, 1), oneDies}, lost},
		"a loss of data that nobody sees": {lease, faults{emptied(105_000, 1), cut(104_000, 114_000, 1), oneDies}, excused},
		"one that another client sees": {
			calls{lostLease(), hold("q", 0, lostAt, of("b"))}, faults{emptied(105_000, 1), forClient("p", cut(104_000, 114_000, 1)), oneDies}, lost,
		},
		"old keys that have expired": {lease, faults{oldSnapshot, oneDies}, lost},

		"connections dropped":          {lease, faults{dropped(131_000)}, lost},
		"connections dropped twice":    {lease, faults{dropped(131_000), dropped(134_000)}, excused},
		"too short a TTL to reconnect": {calls{lostLease(under(history.Terms{TTL: time.Second}))}, faults{dropped(139_100)}, excused},

		"a narrow win, then one dies":     {fresh, faults{oneDies}, lost},
		"one dies before it has settled":  {fresh, faults{cut(renewed+400, lostAt, 0)}, excused},
		"a crashed rival's keys":          {fresh, faults{crashed(renewed - 1000), oneDies}, excused},
		"those keys, but no node is out":  {fresh, faults{crashed(renewed - 1000)}, lost},
		"a crash whose keys have expired": {fresh, faults{crashed(renewed - 11_000), oneDies}, lost},
		"a crash after it has settled":    {fresh, faults{crashed(renewed + 600), oneDies}, lost},
		"a rival's release was swallowed": {fresh, faults{forClient("q", cut(renewed-1000, renewed-900, 1)), oneDies}, excused},
		"a lost rival's keys":             {append(calls{rival(func(c *history.Call) { c.Lost, c.Terms.NoRenewal = true, true })}, fresh...), faults{oneDies}, excused},
		"a rival's minimum hold":          {append(calls{rival(under(history.Terms{MinHold: 900 * time.Millisecond}))}, fresh...), faults{oneDies}, excused},
		"a rival that unlocked":           {append(calls{rival(reading)}, fresh...), faults{oneDies}, lost},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, &history.Run{
				Nodes: 3, TTL: 10 * time.Second, Guard: 10 * time.Second, RejoinWithin: time.Second, Calls: tc.calls, Faults: tc.faults,
			}, tc.want)
		})
	}
}

func TestOldKeysExcuseALossUntilTheyExpire(t *testing.T) {
	for orphans, want := range map[bool]history.Rule{false: history.Survival, true: ""} {
		restored := onNodes(history.Forgetful, 105_000, 105_000, 1)
		restored.Orphans = orphans
		expect(t, &history.Run{
			Nodes: 3, TTL: time.Minute, Guard: 10 * time.Second, RejoinWithin: time.Second,
			Calls: calls{lostLease()}, Faults: faults{restored, onNodes(history.Unreachable, renewed, lostAt, 0)},
		}, want)
	}
}

func TestSurvivalIsJudgedOnlyOnRequest(t *testing.T) {
	expect(t, run(calls{lostLease()}, nil), "")
}
