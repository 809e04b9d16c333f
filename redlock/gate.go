package redlock

import "context"

// maxPolls bounds the callers' polls that are open at once. It is well below
// what a node may owe, so that a burst waits here instead of failing there.
const maxPolls = 4096

// A gate paces callers by the majority of the nodes.
type gate struct {
	inside chan struct{}
	closed <-chan struct{}
}

// enter reports false if ctx has ended or the coordinator is closed.
func (g gate) enter(ctx context.Context) bool {
	select {
	case <-g.closed:
		return false
	default:
	}
	if ctx.Err() != nil {
		return false
	}
	// The plain case first: a select on shared channels would lock them all.
	select {
	case g.inside <- struct{}{}:
		return true
	default:
	}
	select {
	case g.inside <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-g.closed:
	}
	return false
}

func (g gate) leave() { <-g.inside }

// drain waits until nobody is inside, or until ctx ends.
func (g gate) drain(ctx context.Context) {
	for range maxPolls {
		select {
		case g.inside <- struct{}{}:
		case <-ctx.Done():
			return
		}
	}
}
