package vote_test

import (
	"testing"

	"github.com/quorum/quorum/internal/vote"
)

// Each model judges a complete tally, in the words of the documentation.
var rules = map[string]struct {
	rule  vote.Rule
	model func(n, yes, no int) vote.Outcome
}{
	"Grant":   {vote.Grant, grantModel},
	"Confirm": {vote.Confirm, confirmModel},
	"Census":  {vote.Census, confirmModel},
}

func grantModel(n, yes, no int) vote.Outcome {
	switch {
	case 2*yes > n:
		return vote.Won
	case 2*(n-no) <= n, 2*(yes+no) > n:
		return vote.Refused
	}
	return vote.NoQuorum
}

func confirmModel(n, yes, no int) vote.Outcome {
	switch {
	case 2*yes > n:
		return vote.Won
	case 2*no > n:
		return vote.Refused
	case 2*(yes+no) > n:
		return vote.Divided
	}
	return vote.NoQuorum
}

// endings returns the outcomes that the missing votes can still lead to.
func endings(t vote.Tally, model func(n, yes, no int) vote.Outcome) map[vote.Outcome]bool {
	possible := map[vote.Outcome]bool{}
	for yes := 0; yes <= t.Missing(); yes++ {
		for no := 0; yes+no <= t.Missing(); no++ {
			possible[model(t.Nodes, t.Yes+yes, t.No+no)] = true
		}
	}
	return possible
}

func eachTally(visit func(vote.Tally)) {
	for n := 1; n <= 9; n++ {
		for yes := 0; yes <= n; yes++ {
			for no := 0; yes+no <= n; no++ {
				for abstained := 0; yes+no+abstained <= n; abstained++ {
					visit(vote.Tally{Nodes: n, Yes: yes, No: no, Abstained: abstained})
				}
			}
		}
	}
}

func TestNoLaterVoteChangesAnOutcome(t *testing.T) {
	for name, test := range rules {
		eachTally(func(tally vote.Tally) {
			got, possible := test.rule(tally), endings(tally, test.model)
			if got == vote.Pending && tally.Missing() == 0 || got != vote.Pending && (len(possible) != 1 || !possible[got]) {
				t.Errorf("%s(%+v) = %v, but it can end as %v", name, tally, got, possible)
			}
		})
	}
}

func TestGrantAndRefusalComeAsSoonAsTheyAreCertain(t *testing.T) {
	eachTally(func(tally vote.Tally) {
		possible := endings(tally, grantModel)
		if len(possible) == 1 && !possible[vote.NoQuorum] && vote.Grant(tally) == vote.Pending {
			t.Errorf("Grant(%+v) is pending, but can only end as %v", tally, possible)
		}
	})
}
