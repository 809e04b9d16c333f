package node

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

func yes(node int) Reply {
	return Reply{Reply: protocol.Reply{Status: protocol.Done}, Node: node, Vote: vote.Yes}
}
func no(node int) Reply     { return Reply{Node: node, Vote: vote.No} }
func silent(node int) Reply { return Reply{Reply: protocol.Reply{Err: errNoAnswerYet}, Node: node} }

func late(reply Reply) Reply {
	reply.late = true
	return reply
}

type recorder struct {
	decided []vote.Outcome
	trailed int
}

func (r *recorder) Decided(result Result) { r.decided = append(r.decided, result.Outcome) }
func (r *recorder) Trailed(Reply)         { r.trailed++ }

func roundOfThree() *Round {
	return &Round{Rule: vote.Confirm, dispatcher: new(dispatcher), result: Result{Tally: vote.Tally{Nodes: 3}}}
}

func TestALateVoteCanOnlyWinARound(t *testing.T) {
	type outcomes = []vote.Outcome
	for name, row := range map[string]struct {
		replies []Reply
		decided outcomes
		trailed int
	}{
		"a plain yes trails unseen":     {[]Reply{yes(0), yes(1), yes(2)}, outcomes{vote.Won}, 0},
		"a no trails":                   {[]Reply{yes(0), yes(1), no(2)}, outcomes{vote.Won}, 1},
		"a late yes before the outcome": {[]Reply{silent(0), late(yes(0)), yes(1), yes(2)}, outcomes{vote.Won}, 0},
		"late yeses after it":           {[]Reply{silent(0), silent(1), silent(2), late(yes(0)), late(yes(1)), late(yes(2))}, outcomes{vote.NoQuorum, vote.Won}, 0},
		"one late yes is one vote":      {[]Reply{silent(0), silent(1), silent(2), late(yes(0))}, outcomes{vote.NoQuorum}, 0},
		"late noes":                     {[]Reply{silent(0), silent(1), yes(2), late(no(0)), late(no(1))}, outcomes{vote.NoQuorum}, 2},
		"ahead of its own abstention":   {[]Reply{late(yes(0)), no(1), silent(0), yes(2)}, outcomes{vote.Won}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			var heard recorder
			c, r := admitting(), roundOfThree()
			r.Listener, r.Permit = &heard, fill(t, c, Renewals)
			for _, reply := range row.replies {
				r.count(&reply)
			}
			if result := r.Wait(t.Context()); !slices.Equal(heard.decided, row.decided) || heard.trailed != row.trailed || result.Missing() != 0 {
				t.Errorf("the listener heard %+v of %+v", heard, result)
			}
			if left := c.admission.budgets[Renewals].used; left != 0 {
				t.Errorf("%d keys are in use, want the permit returned once", left)
			}
		})
	}
}

func TestAYesFromAnotherSessionDoesNotCount(t *testing.T) {
	r := roundOfThree()
	r.Sessions = []int32{1, 1, 1}
	for node, session := range []int32{1, 2, 2} {
		reply := []Reply{yes(0), yes(1), no(2)}[node]
		reply.Session = session
		r.count(&reply)
	}
	if result := r.Result(); result.Yes != 1 || result.No != 1 || !errors.Is(result.Replies[0].Err, errOtherSession) {
		t.Errorf("got %+v", result)
	}
}

func TestWaitEndsWithItsContextOrTheDecidingVote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := roundOfThree(), time.Now()
		r.count(new(yes(0)))
		time.AfterFunc(2*time.Second, func() { r.count(new(yes(1))) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if result := r.Wait(ctx); result.Outcome != vote.Pending || time.Since(start) != time.Second {
			t.Errorf("got %+v after %v", result, time.Since(start))
		}
		if result := r.Wait(context.Background()); result.Outcome != vote.Won || time.Since(start) != 2*time.Second {
			t.Errorf("got %+v after %v", result, time.Since(start))
		}
	})
}

func TestWhichAnswersOfAYoungNodeCount(t *testing.T) {
	var claim protocol.Claim
	claim.Init([]string{"a"}, protocol.Exclusive, protocol.NoSlot, guard, "owner", noon)
	for name, row := range map[string]struct {
		command protocol.Command
		status  protocol.Status
		want    vote.Vote
	}{
		"a grant":           {claim.Take(nil), protocol.Done, vote.Abstain},
		"a refused grant":   {claim.Take(nil), protocol.Refused, vote.No},
		"a renewal":         {claim.Renew(guard), protocol.Done, vote.Abstain},
		"a refused renewal": {claim.Renew(guard), protocol.Refused, vote.Abstain},
		"a release":         {claim.Release(), protocol.Done, vote.Yes},
	} {
		r, want := roundOfThree(), vote.Tally{Nodes: 3}
		s := unwritten().links[0].session
		s.deliver(&landing{calls: []call{{command: &row.command, round: r}}, replies: []protocol.Reply{{Status: row.status}}, void: new(YoungError)})
		if want.Add(row.want); r.Result().Tally != want {
			t.Errorf("%s: got %+v, want %+v", name, r.Result().Tally, want)
		}
	}
}
