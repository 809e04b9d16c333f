package history

import (
	"fmt"
	"time"
)

// unwinding is how long a process that wakes from a pause may take to notice
// its loss and unlock, on a machine that is busy.
const unwinding = time.Second

// An overrunJudge judges the work under one name that outlasted its lease and
// went on into a rival's.
//
// A pause is no excuse in itself. The history cannot show what a process wrote
// in the instant after it woke, and no look at the context prevents that write.
// A fencing token does, so a pause excuses only the holds that could not have one.
type overrunJudge struct {
	res   *Result
	name  string
	holds []*Call

	// These are filled in on first use.
	fenced bool           // some hold of the name had a token
	habits map[string]int // by client: its holds with a token, less those finished in time without
}

func (j *overrunJudge) judge(c, next *Call) {
	overlap := span{next.Granted, c.Unlocked}
	what := fmt.Sprintf("%v worked under %q until %v after its lease had ended and %v after the grant to %v",
		c.ID, j.name, c.Unlocked.Sub(c.LeaseEnd()).Round(time.Microsecond), overlap.length().Round(time.Microsecond), next.ID)
	paused, prompt := j.res.wokeFromPause(c)
	if paused {
		what += "; it had been paused"
	}
	var excuse string
	switch {
	case c.Fence != 0:
		excuse = fmt.Sprintf("it had the fencing token %d", c.Fence)
	case prompt && c.Kind != Exclusive:
		excuse = fmt.Sprintf("it stopped on waking, and a %s lease has no fencing token", c.Kind)
	case prompt && j.usesTokens(c.ID.Client):
		excuse = "it stopped on waking, before it had got its fencing token"
	default:
		j.res.violateAt(Overrun, j.name, overlap, what+"; it had no fencing token", c, next)
		return
	}
	j.res.Excused = append(j.res.Excused, Violation{Overrun, what + "; " + excuse, []*Call{c, next}, j.name, overlap.from, overlap.to})
}

// usesTokens reports whether the client would have had a token, had its lease
// lasted. A request for a token that fails leaves no trace in the history, so
// this goes by the client's other holds of the name, or else by other clients'.
func (j *overrunJudge) usesTokens(client string) bool {
	if j.habits == nil {
		j.habits = map[string]int{}
		for _, c := range j.holds {
			switch {
			case c.Fence != 0:
				j.fenced = true
				j.habits[c.ID.Client]++
			case c.Kind == Exclusive && !c.Lost && c.Unlocked.Equal(c.LeaseEnd()):
				j.habits[c.ID.Client]--
			}
		}
	}
	return j.fenced && j.habits[client] >= 0
}

// wokeFromPause reports whether the holder was paused when its lease ended, and
// whether it then unlocked as soon as it could.
func (res *Result) wokeFromPause(c *Call) (paused, prompt bool) {
	for _, f := range res.run.Faults {
		if f.Effect == Paused && f.strikes(c) && f.From.Before(c.LeaseEnd().Add(unwinding)) && f.To.Add(unwinding).After(c.LeaseEnd()) {
			paused, prompt = true, prompt || c.Unlocked.Before(f.To.Add(unwinding))
		}
	}
	return paused, prompt
}
