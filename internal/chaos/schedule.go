package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/quorum/quorum/internal/history"
)

// A Step is one fault of a schedule.
type Step struct {
	Fault  Fault
	Nodes  []int
	At     time.Duration // from the schedule's start
	Length time.Duration
}

func (s Step) String() string {
	if s.Nodes == nil {
		return s.Fault.Name + " a holder"
	}
	numbers := make([]string, len(s.Nodes))
	for i, node := range s.Nodes {
		numbers[i] = fmt.Sprint(node + 1)
	}
	noun := " nodes "
	if len(s.Nodes) == 1 {
		noun = " node "
	}
	return s.Fault.Name + noun + strings.Join(numbers, ", ")
}

// Plan draws a schedule from the seed. Faults and scopes are dealt from shuffled
// decks, so each occurs before any repeats. One fault ends before the next begins.
func (c Config) Plan(faults []Fault, nodes int, length time.Duration) []Step {
	random := rand.New(rand.NewPCG(c.Seed, 0))
	ttls := func(least, most float64) time.Duration {
		return time.Duration((least + random.Float64()*(most-least)) * float64(c.TTL))
	}
	kinds := deck[Fault]{random: random, all: faults}
	scopes := deck[int]{random: random, all: []int{max((nodes-1)/2, 1), nodes/2 + 1, nodes}}
	// A freeze finds the most faults in services, so even a short run has one.
	if i := slices.IndexFunc(faults, func(f Fault) bool { return f.Name == Freeze.Name }); i >= 0 {
		kinds.shuffle()
		kinds.left = append(slices.DeleteFunc(kinds.left, func(f Fault) bool { return f.Name == Freeze.Name }), faults[i])
	}

	var steps []Step
	for at := min(ttls(0.1, 0.1), length/4); at < length && len(faults) > 0; {
		step, rest := Step{Fault: kinds.deal(), At: at}, ttls(0.2, 0.4)
		if step.Fault.Name == Freeze.Name {
			if step.Length = ttls(1.2, 1.4); at+step.Length > length && len(faults) > 1 {
				continue // cut short, it would not outlast a lease
			}
		} else {
			step.Nodes = slices.Sorted(slices.Values(random.Perm(nodes)[:scopes.deal()]))
			outage := 2*len(step.Nodes) >= nodes
			switch {
			case step.Fault.Name == Restart.Name || step.Fault.Name == Flush.Name:
			case outage && random.IntN(3) > 0:
				step.Length = ttls(1.1, 1.3)
			default:
				step.Length = ttls(0.2, 0.6)
			}
			// The service gets to work again before the next fault.
			if outage && step.Fault.Effect == history.Forgetful {
				rest += c.Guard + c.Guard/5
			}
		}
		step.Length = min(step.Length, length-at)
		steps, at = append(steps, step), at+step.Length+rest
	}
	return steps
}

type deck[T any] struct {
	random    *rand.Rand
	all, left []T
}

func (d *deck[T]) shuffle() {
	d.left = slices.Clone(d.all)
	d.random.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
}

func (d *deck[T]) deal() (card T) {
	if len(d.left) == 0 {
		d.shuffle()
	}
	card, d.left = d.left[len(d.left)-1], d.left[:len(d.left)-1]
	return card
}

// Play follows the seed's schedule, and tells progress of each step. It returns
// with every fault healed, once the length has passed or ctx has ended.
func (h *Harness) Play(ctx context.Context, faults []Fault, length time.Duration, progress func(string)) error {
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	var planned time.Duration
	for _, step := range h.Plan(faults, h.Nodes(), length) {
		// The rests are kept even if a step was slow, so later ones may not fit.
		if !sleep(ctx, step.At-planned) {
			break
		}
		if err := h.play(ctx, step, progress); err != nil {
			return err
		}
		planned = step.At + step.Length
	}
	<-ctx.Done()
	return nil
}

func (h *Harness) play(ctx context.Context, step Step, progress func(string)) (err error) {
	var heal func() error
	what := step.String()
	if step.Fault.Name == Freeze.Name {
		var holder history.Call
		if holder, heal, err = h.FreezeHolder(ctx, h.TTL/2); errors.Is(err, ErrNoHolder) {
			progress("no freeze: " + err.Error())
			return nil
		}
		what = fmt.Sprintf("freeze process %d, which holds %q,", holder.PID, strings.Join(holder.Names[:min(1, len(holder.Names))], ""))
	} else {
		heal, err = h.Inject(step.Fault, step.Nodes...)
	}
	switch {
	case err != nil:
	case step.Length == 0:
		progress(what)
	default:
		progress(fmt.Sprintf("%s for %v", what, step.Length.Round(h.TTL/100)))
		sleep(ctx, step.Length)
	}
	return errors.Join(err, heal())
}
