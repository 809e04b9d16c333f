package history_test

import (
	"testing"
	"time"

	"github.com/quorum/quorum/internal/history"
)

func TestHandover(t *testing.T) {
	detached := hold("p", 0, 10, fence(5), func(c *history.Call) { c.Keep, c.Detached = time.Second, true })
	resuming := func(c *history.Call) { c.Resumes = detached.ID }
	tooLate := func(client string, ms int) history.Call {
		return hold(client, ms, ms+1, resuming, refused, func(c *history.Call) { c.Lost = true })
	}
	broke := hold("s", 12, 13, refused, func(c *history.Call) { c.Kind = history.Break })

	for name, tc := range map[string]struct {
		calls  calls
		faults faults
		want   history.Rule
	}{
		"one of two resumes":     {calls{hold("q", 20, 30, resuming, fence(6)), tooLate("r", 20)}, nil, ""},
		"with the old token":     {calls{hold("q", 20, 30, resuming, fence(5))}, nil, history.Fencing},
		"two resume in turn":     {calls{hold("q", 20, 30, resuming), hold("r", 40, 50, resuming)}, nil, history.Handover},
		"a holder in between":    {calls{hold("q", 20, 30, reading), hold("r", 40, 50, resuming)}, nil, history.Handover},
		"nobody tries":           {nil, nil, ""},
		"rivals destroy it":      {calls{tooLate("q", 20), tooLate("r", 20)}, nil, history.Handover},
		"its keys may have gone": {calls{tooLate("q", 900)}, nil, ""},
		"a rival gave up":        {calls{tooLate("q", 20), hold("r", 20, 21, resuming, refused)}, nil, ""},
		"it was broken":          {calls{broke, tooLate("q", 20)}, nil, ""},
		"a node forgot it":       {calls{tooLate("q", 20)}, faults{onNodes(history.Forgetful, 15, 15, 0)}, ""},
		"a waiter behind it":     {calls{hold("q", 1010, 1020, waitingSince(0))}, nil, ""},
	} {
		t.Run(name, func(t *testing.T) { expect(t, run(append(tc.calls, detached), tc.faults), tc.want) })
	}
}
