package otelredlock

import (
	"context"
	"errors"
	"strings"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/quorum/quorum/redlock"
)

// An outcome is an event's error, reduced to one of a few words.
type outcome string

const (
	outcomeOK        outcome = "ok"
	outcomeLost      outcome = "lost"
	outcomeClosed    outcome = "closed"
	outcomeHeld      outcome = "held"
	outcomeWarmingUp outcome = "warming_up"
	outcomeNoQuorum  outcome = "no_quorum"
	outcomeCanceled  outcome = "canceled"
	outcomeError     outcome = "error"
)

// outcomeOf tries the most telling cause first, because an error can match
// several: a wait that timed out is reported by what it was waiting for.
func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return outcomeOK
	case errors.Is(err, redlock.ErrClosed):
		return outcomeClosed
	case errors.Is(err, redlock.ErrLost):
		return outcomeLost
	case errors.Is(err, redlock.ErrHeld):
		return outcomeHeld
	case errors.Is(err, redlock.ErrWarmingUp):
		return outcomeWarmingUp
	case errors.Is(err, redlock.ErrNoQuorum):
		return outcomeNoQuorum
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return outcomeCanceled
	}
	return outcomeError
}

// errorTypeOf returns OpenTelemetry's error.type for a failure. It returns ""
// for the ordinary: a grant, a held name, a caller that left, a shutdown.
func errorTypeOf(o outcome, err error) string {
	switch {
	case o == outcomeLost, o == outcomeWarmingUp, o == outcomeNoQuorum:
		return string(o)
	case o != outcomeError:
		return ""
	case errors.Is(err, redlock.ErrNotLock):
		return "not_lock"
	case errors.Is(err, redlock.ErrInvalid):
		return "invalid"
	}
	return "_OTHER"
}

// attributes are those of one time series, in the forms that instruments take.
type attributes struct {
	outcome        outcome
	failed         bool
	all            []attribute.KeyValue
	withOutcome    []metric.RecordOption
	withoutOutcome []metric.AddOption
}

type series struct {
	kind      redlock.Kind
	outcome   outcome
	errorType string
	label     string
}

// maxCachedSeries bounds memory under a label function that returns too much.
const maxCachedSeries = 2000

// attributeCache saves sorting, hashing and allocating a set for each event.
type attributeCache struct {
	label func(name string) string

	mu    sync.RWMutex
	known map[series]*attributes
}

func (c *attributeCache) of(e redlock.Event) *attributes {
	s := series{kind: e.Kind, outcome: outcomeOf(e.Err)}
	s.errorType = errorTypeOf(s.outcome, e.Err)
	if c.label != nil {
		s.label = c.label(e.Name)
	}
	c.mu.RLock()
	attrs := c.known[s]
	c.mu.RUnlock()
	if attrs != nil {
		return attrs
	}

	attrs = s.attributes()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil || len(c.known) == maxCachedSeries {
		c.known = make(map[series]*attributes)
	}
	c.known[s] = attrs
	return attrs
}

func (s series) attributes() *attributes {
	lock := []attribute.KeyValue{attribute.String("redlock.kind", string(s.kind))}
	if s.label != "" {
		// Names are any bytes, and exporters refuse a batch with invalid UTF-8 in it.
		lock = append(lock, attribute.String("redlock.name", strings.ToValidUTF8(s.label, "\uFFFD")))
	}
	all := append([]attribute.KeyValue{attribute.String("redlock.outcome", string(s.outcome))}, lock...)
	if s.errorType != "" {
		all = append(all, attribute.String("error.type", s.errorType))
	}
	return &attributes{
		outcome:        s.outcome,
		failed:         s.errorType != "",
		all:            all,
		withOutcome:    []metric.RecordOption{metric.WithAttributes(all...)},
		withoutOutcome: []metric.AddOption{metric.WithAttributes(lock...)},
	}
}
