package queue

import (
	"slices"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// This file models the rounds of package node in the small world.

func (w *world) send(p int8, c command) {
	for n := range w.servers {
		w.servers[n].commands[p].push(c)
	}
}

// forget ends the round of process p's question, or of the attempt with that token.
func (w *world) forget(p, token int8) {
	for n := range w.servers {
		s := &w.servers[n]
		*s.ballot(p, token) = ballot{}
		for i := 0; s.commands[p][i].verb != 0; i++ {
			if c := &s.commands[p][i]; c.token == token {
				c.awaited = false
			}
		}
	}
}

func (s *server) ballot(p, token int8) *ballot {
	if token == 0 {
		return &s.answers[p]
	}
	return &s.votes[token-1]
}

// count is Round.count.
func (w *world) count(n int, p int8, c command, reply ballot) {
	if !c.awaited {
		return
	}
	*w.servers[n].ballot(p, c.token) = reply
	tally := vote.Tally{Nodes: nodeCount}
	var replies [nodeCount]ballot
	for n := range replies {
		if replies[n] = *w.servers[n].ballot(p, c.token); replies[n].cast {
			tally.Add(replies[n].vote)
		}
	}
	switch {
	case c.verb == verbWait && vote.Confirm(tally) != vote.Pending:
		slices.SortFunc(replies[:], func(a, b ballot) int { return a.order() - b.order() })
		w.processes[p].replies = replies
	case c.verb != verbWait && vote.Grant(tally) != vote.Pending:
		w.lockers[c.token-1].outcome = vote.Grant(tally)
	default:
		return
	}
	w.forget(p, c.token)
}

func (b ballot) order() int {
	return int(b.wait)<<16 | int(b.highest)<<8 | int(b.vote)<<2 | bit(b.first)<<1 | bit(b.cast)
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// answerTo has the real readAnswer add up the replies.
func (x *explorer) answerTo(replies [nodeCount]ballot) Answer {
	if answer, known := x.answers[replies]; known {
		return answer
	}
	result := node.Result{Tally: vote.Tally{Nodes: nodeCount}}
	for _, b := range replies {
		if b.cast {
			result.Add(b.vote)
			reply := decodeStanding(int64(bit(b.vote == vote.Yes)), int64(b.highest), int64(b.wait), 0, int64(bit(b.first)), 0)
			result.Replies = append(result.Replies, node.Reply{Reply: reply, Vote: b.vote})
		}
	}
	result.Outcome = vote.Confirm(result.Tally)
	x.answers[replies] = readAnswer(result, protocol.Exclusive, entryLife.duration()/refreshesPerLife)
	return x.answers[replies]
}

func decodeStanding(numbers ...int64) protocol.Reply {
	var values []any
	for _, number := range numbers {
		values = append(values, number)
	}
	var batch protocol.Batch
	replies := make([]protocol.Reply, 1)
	pipeline := protocol.NewPipeline(nil, "")
	pipeline.Add(&batch, new(protocol.Question{}.Ask("name")), true)
	if err := pipeline.Decode(&batch, 0, values, replies); err != nil {
		panic(err)
	}
	return replies[0]
}
