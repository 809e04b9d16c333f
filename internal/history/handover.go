package history

import (
	"fmt"
	"slices"
)

// checkHandovers takes the holds of one name in the order of their grants. The
// rule of fencing sees to it that the one who resumes has the higher token.
func (res *Result) checkHandovers(name string, holds []*Call) {
	for i, next := range holds {
		if next.Resumes == (ID{}) {
			continue
		}
		// A rival that resumed first is a holder in between, like any other.
		for _, c := range slices.Backward(holds[:i]) {
			if c.ID == next.Resumes {
				break
			}
			if c.held() {
				res.violateAt(Handover, name, next.lease(), fmt.Sprintf("%v resumed %v, although %v had held %q since", next.ID, next.Resumes, c.ID, name), c, next)
				break
			}
		}
	}
	for _, c := range holds {
		if c.Detached {
			res.checkResumed(c)
		}
	}
}

// checkResumed reports a lock that its rivals lost between them: each was told
// that it is gone, one of them in good time, and nothing else can have ended it.
func (res *Result) checkResumed(detached *Call) {
	kept := span{detached.Granted, detached.Ended.Add(detached.Keep)}
	inTime := detached.Ended.Add(detached.Keep / 2)
	var rivals []*Call
	for i := range res.run.Calls {
		switch c := &res.run.Calls[i]; {
		case c.Kind == Break && c.Names[0] == detached.Names[0] && res.wait(c).touches(span{detached.Asked, kept.to}):
			return
		case c.Resumes != detached.ID:
		case !c.Granted.IsZero() || !c.Lost:
			return
		default:
			rivals = append(rivals, c)
		}
	}
	if !res.disturbed(kept) && slices.ContainsFunc(rivals, func(c *Call) bool { return c.Ended.Before(inTime) }) {
		res.violate(Handover, fmt.Sprintf("none of %d callers could resume %v", len(rivals), detached.ID), append([]*Call{detached}, rivals...)...)
	}
}
