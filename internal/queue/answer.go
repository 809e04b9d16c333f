package queue

import (
	"slices"
	"time"

	"github.com/quorum/quorum/internal/node"
	"github.com/quorum/quorum/internal/protocol"
	"github.com/quorum/quorum/internal/vote"
)

// readAnswer adds up the replies to a question for a caller of that mode.
// longestWait is when the entry needs refreshing.
func readAnswer(result node.Result, mode protocol.Mode, longestWait time.Duration) Answer {
	a := Answer{Agreed: true, Turn: result.Outcome == vote.Won, Wait: longestWait}
	var waits []time.Duration
	var offers []protocol.Offer
	var answers, firsts, hopeless int
	for _, reply := range result.Replies {
		standing, ok := reply.Standing()
		if !ok || reply.Vote == vote.Abstain {
			continue
		}
		a.Agreed = a.Agreed && (answers == 0 || standing.Highest == a.Highest)
		a.Highest, a.Poll = max(a.Highest, standing.Highest), a.Poll || standing.Foreign
		if answers++; standing.First {
			firsts++
		}
		switch {
		case reply.Status < protocol.Refused:
			hopeless++
		case reply.Vote == vote.No:
			waits = append(waits, standing.Wait)
		default:
			offers = append(offers, standing.Offer)
			if a.Rival == 0 || standing.Rival != 0 && standing.Rival < a.Rival {
				a.Rival = standing.Rival
			}
		}
	}
	a.Usable, a.First = answers >= result.Quorum() && !result.Blocks(hopeless), firsts >= result.Quorum()
	if limit := mode.Limit(); limit > 0 {
		a.Slots = protocol.LikelySlots(offers, result.Missing(), limit, result.Quorum())
	}

	// The turn can come once enough refusals have lapsed to make a majority
	// with the nodes that said yes or have yet to answer.
	slices.Sort(waits)
	if needed := max(result.Quorum()-result.Yes-result.Missing(), 1); needed <= len(waits) {
		a.Wait = min(a.Wait, waits[needed-1])
	}
	return a
}
