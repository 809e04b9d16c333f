package node

import (
	"context"
	"slices"
	"sync"

	"github.com/quorum/quorum/internal/vote"
)

// A Result is the state of a poll.
type Result struct {
	vote.Tally
	Outcome vote.Outcome
	// Replies leaves out each bare yes, so that success allocates nothing.
	Replies []Reply
}

// A Poll counts the replies to one command. The nodes' readers do the counting,
// and the vote that decides the poll wakes whoever waits for it.
type Poll struct {
	rule    vote.Rule
	decided chan struct{}

	mu     sync.Mutex
	result Result
}

// Open readies p for the replies of c's nodes.
func (p *Poll) Open(c *Cluster, rule vote.Rule) {
	p.rule, p.decided, p.result.Nodes = rule, make(chan struct{}), c.Size()
}

// Receive counts a reply.
func (p *Poll) Receive(reply Reply) {
	if _, decisive := p.Count(reply); decisive {
		p.Announce()
	}
}

// Count is Receive for a caller that acts on the outcome before it calls Announce.
func (p *Poll) Count(reply Reply) (outcome vote.Outcome, decisive bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	result := &p.result
	result.Add(reply.Vote)
	if reply.Vote != vote.Yes || reply.Values != nil {
		if result.Replies == nil {
			result.Replies = make([]Reply, 0, result.Missing()+1)
		}
		result.Replies = append(result.Replies, reply)
	}
	if result.Outcome == vote.Pending {
		result.Outcome = p.rule(result.Tally)
		decisive = result.Outcome != vote.Pending
	}
	return result.Outcome, decisive
}

// Announce ends Wait.
func (p *Poll) Announce() { close(p.decided) }

// Wait returns the result once it is certain, or as it stands when ctx ends.
// Node timeouts bound the wait.
func (p *Poll) Wait(ctx context.Context) Result {
	if done := ctx.Done(); done == nil {
		<-p.decided
	} else {
		select {
		case <-p.decided:
		case <-done:
		}
	}
	return p.Result()
}

// Result returns the votes so far, which go on arriving after the outcome.
func (p *Poll) Result() Result {
	p.mu.Lock()
	defer p.mu.Unlock()
	result := p.result
	result.Replies = slices.Clip(result.Replies)
	return result
}

// Ask sends command to every node at once.
func (c *Cluster) Ask(command Command, rule vote.Rule) *Poll {
	// One allocation for both.
	asked := &struct {
		command Command
		poll    Poll
	}{command: command}
	asked.poll.Open(c, rule)
	c.Broadcast(&asked.command, &asked.poll)
	return &asked.poll
}
