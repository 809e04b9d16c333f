package protocol

import (
	"math"
	"strconv"
)

// Fence raises the node's fence counter to proposal if the claim holds its keys there.
func (c *Claim) Fence(proposal int64) Command {
	args := c.forEachKey([]any{c.token(), strconv.FormatInt(proposal, 10)})
	return Command{script: fenceScript, keys: c.keys, args: args, Votes: true, AsksAfterOwn: true}
}

// A FenceReading is what a node had before it ran a Fence.
type FenceReading struct {
	Counter int64
	// Time is the node's, in microseconds.
	Time int64
}

// FenceReading reads the reply to Fence. It reports false for a counter that
// cannot be raised.
func (r *Reply) FenceReading() (FenceReading, bool) {
	if len(r.details) != fenceScript.shared {
		return FenceReading{}, false
	}
	counter, usable := parseCounter(r.details[0])
	time, timed := r.details[1].(int64)
	return FenceReading{Counter: counter, Time: time}, usable && timed
}

// RestoreCounter raises a node's fence counter, whoever holds what.
func RestoreCounter(counter int64) Command {
	return Command{script: fenceRestoreScript, args: []any{counter}}
}

func parseCounter(value any) (int64, bool) {
	text, _ := value.([]byte)
	counter, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || counter < 0 || counter == math.MaxInt64 {
		return 0, false
	}
	return counter, true
}
