package protocol

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLikelySlots(t *testing.T) {
	all := func(slots ...int) Offer { return Offer{Slots: slots} }
	some := func(slots ...int) Offer { return Offer{Slots: slots, Partial: true} }
	for name, row := range map[string]struct {
		offers  []Offer
		unheard int
		want    []int
	}{
		"nothing is free":                       {[]Offer{all(), all(), all()}, 0, nil},
		"one node's first is held by the rest":  {[]Offer{all(0, 1), all(1), all(1)}, 0, []int{1}},
		"each node has a slot of its own":       {[]Offer{all(0), all(1), all(2)}, 0, nil},
		"the most offered comes first":          {[]Offer{all(0, 3), all(0, 3), all(3)}, 0, []int{3, 0}},
		"an unheard node may have it":           {[]Offer{all(2), all()}, 1, []int{2}},
		"a partial list may have it":            {[]Offer{all(2), some(1), all()}, 0, []int{2}},
		"a sure slot pushes out the guesses":    {[]Offer{some(0, 1), some(1, 2)}, 1, []int{1}},
		"a node's slot beyond the limit is cut": {[]Offer{all(-1, 3, 4), all(-1, 3, 4)}, 1, []int{3}},
	} {
		if got := LikelySlots(row.offers, row.unheard, 4, 2); !slices.Equal(got, row.want) {
			t.Errorf("%s: got %v, want %v", name, got, row.want)
		}
	}
}

func TestWholeListsYieldExactlyTheSlotsThatAMajorityHasFree(t *testing.T) {
	const nodes, limit, quorum = 5, 6, 3
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		offers := make([]Offer, nodes)
		var want []int
		for slot := range limit {
			free := random.Perm(nodes)[:random.IntN(nodes+1)]
			for _, node := range free {
				offers[node].Slots = append(offers[node].Slots, slot)
			}
			if len(free) >= quorum {
				want = append(want, slot)
			}
		}
		if got := LikelySlots(offers, 0, limit, quorum); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Fatalf("%v: got %v, want %v", offers, got, want)
		}
	}
}
