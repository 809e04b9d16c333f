package protocol

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gomodule/redigo/redis"
)

// An Offer is the slots of a semaphore that one node says are free.
type Offer struct {
	Slots []int
	// Partial says that the node has other free slots too.
	Partial bool
}

func readOffer(values []any) Offer {
	numbers, err := redis.Ints(values, nil)
	if err != nil || len(numbers) == 0 {
		return Offer{}
	}
	return Offer{Slots: numbers[1:], Partial: numbers[0] > 0}
}

// LikelySlots returns the slots below limit that may be free on a majority, those
// that most nodes offer first. unheard counts the nodes of which nothing is known.
//
// A node's first free slot can be one that a majority holds, and trying it again
// and again would be a livelock. So a slot is left out if too many nodes have
// listed all their free slots without it.
func LikelySlots(offers []Offer, unheard, limit, quorum int) []int {
	listed, possible := map[int]int{}, map[int]int{}
	for _, offer := range offers {
		unheard += bit(offer.Partial)
		for _, slot := range offer.Slots {
			listed[slot]++
			possible[slot] += bit(!offer.Partial)
		}
	}
	maps.DeleteFunc(listed, func(slot, _ int) bool { return slot < 0 || slot >= limit || possible[slot]+unheard < quorum })
	slots := slices.SortedFunc(maps.Keys(listed), func(a, b int) int { return cmp.Or(listed[b]-listed[a], a-b) })
	if len(slots) == 0 {
		return nil
	}
	enough := min(listed[slots[0]], quorum)
	return slices.DeleteFunc(slots, func(slot int) bool { return listed[slot] < enough })
}
