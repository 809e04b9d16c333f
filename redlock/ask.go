package redlock

import (
	"context"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// admit waits until a majority is connected and has room for that many keys. A
// round's clock starts afterwards, so that waiting here costs no validity.
func (c *Coordinator) admit(ctx context.Context, class node.Class, keys int) (node.Permit, *refusal) {
	c.nodes.Await(ctx, c.closing)
	if err := c.misconfigured(); err != nil {
		return node.Permit{}, finalRefusal(err)
	}
	permit, admitted := c.nodes.Admit(ctx, class, keys)
	switch {
	case c.isClosing():
		permit.Return()
		return node.Permit{}, finalRefusal(ErrClosed)
	case !admitted || ctx.Err() != nil:
		permit.Return()
		return node.Permit{}, &refusal{err: c.unreached()}
	}
	return permit, nil
}

// census asks every node, and waits for all their answers.
func (c *Coordinator) census(ctx context.Context, command protocol.Command) (node.Result, *refusal) {
	permit, r := c.admit(ctx, node.NewWork, protocol.QuestionWeight)
	if r != nil {
		return node.Result{}, r
	}
	return c.nodes.Ask(command, vote.Census, permit).Wait(ctx), nil
}

// askEach is census for n commands, as many at once as the nodes have room for.
// It hands their results to use in order, until that fails.
func (c *Coordinator) askEach(ctx context.Context, n int, command func(int) protocol.Command, use func(int, node.Result) error) error {
	const atOnce = 128
	for first := 0; first < n; first += atOnce {
		var rounds []*node.Round
		for i := first; i < min(first+atOnce, n); i++ {
			permit, r := c.admit(ctx, node.NewWork, protocol.QuestionWeight)
			if r != nil {
				return c.explain(ctx, r.err)
			}
			rounds = append(rounds, c.nodes.Ask(command(i), vote.Census, permit))
		}
		for i, round := range rounds {
			if err := use(first+i, round.Wait(ctx)); err != nil {
				return err
			}
		}
	}
	return nil
}
