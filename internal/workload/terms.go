package workload

import (
	"github.com/quorum/quorum/internal/history"
	"github.com/quorum/quorum/redlock"
)

// Options returns the options that make the terms a coordinator's defaults.
func Options(terms history.Terms) []redlock.Option {
	var opts []redlock.Option
	for _, opt := range changes(history.Terms{}, terms) {
		opts = append(opts, opt)
	}
	return opts
}

// overrides returns the options of a call on those terms. It names only what
// differs, so that most calls run on the coordinator's defaults.
func (w *worker) overrides(terms history.Terms) []redlock.LockOption {
	return changes(w.Defaults, terms)
}

func changes(from, to history.Terms) (opts []redlock.LockOption) {
	add := func(differs bool, opt redlock.LockOption) {
		if differs {
			opts = append(opts, opt)
		}
	}
	add(to.TTL != from.TTL, redlock.WithTTL(to.TTL))
	add(to.Grace != from.Grace, redlock.WithGracePeriod(to.Grace))
	add(to.MinHold != from.MinHold, redlock.WithMinHold(to.MinHold))
	add(to.MaxHold != from.MaxHold, redlock.WithMaxHold(to.MaxHold))
	add(to.NoRenewal && !from.NoRenewal, redlock.WithoutRenewal())
	return opts
}

// terms now and then changes the TTL, or makes the lease one that runs out or
// one that lingers.
func (w *worker) terms() history.Terms {
	terms := w.Defaults
	switch {
	case w.oneIn(4):
		terms.TTL = w.TTL / 2
	case w.LongTTL > 0 && w.oneIn(6):
		terms.TTL = w.LongTTL
	}
	switch w.random.IntN(20) {
	case 0, 1, 2:
		terms.NoRenewal = true
	case 3, 4:
		terms.MaxHold = w.TTL
	case 5:
		terms.MinHold = w.MinHold
	}
	return terms
}
