package claim

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gomodule/redigo/redis"
)

// Offers counts, for each slot of a semaphore, the nodes that say it is free.
type Offers map[int]int

// Add counts one node's free slots.
func (o Offers) Add(slots []any) {
	for _, value := range slots {
		if slot, err := redis.Int(value, nil); err == nil {
			o[slot]++
		}
	}
}

// Best returns the slots below limit that a quorum offers. Failing that, it
// returns those that most nodes do, as nodes may name different free slots.
func (o Offers) Best(limit, quorum int) []int {
	maps.DeleteFunc(o, func(slot, _ int) bool { return slot < 0 || slot >= limit })
	slots := slices.SortedFunc(maps.Keys(o), func(a, b int) int { return cmp.Or(o[b]-o[a], a-b) })
	if len(slots) == 0 {
		return nil
	}
	enough := min(o[slots[0]], quorum)
	return slices.DeleteFunc(slots, func(slot int) bool { return o[slot] < enough })
}
