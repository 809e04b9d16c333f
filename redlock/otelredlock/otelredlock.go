// Package otelredlock reports what a redlock coordinator does as OpenTelemetry
// metrics and spans.
//
// Every attribute has a small, fixed set of values. Lock names can be anything,
// so they are left out unless [WithNames] asks for them.
package otelredlock

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/quorum/quorum/redlock"
)

const scope = "github.com/quorum/quorum/redlock/otelredlock"

// An Option configures [NewObserver].
type Option func(*config)

type config struct {
	meters  metric.MeterProvider
	tracers trace.TracerProvider
	label   func(name string) string
}

// WithMeterProvider sends metrics to provider instead of the global one.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *config) { c.meters = provider }
}

// WithTracerProvider sends spans to provider instead of the global one.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return func(c *config) { c.tracers = provider }
}

// WithNames adds label(name) to metrics and spans as redlock.name. Each result
// is a time series of its own, so label should map names to a few families:
// "order:1234" to "order". It is called concurrently.
func WithNames(label func(name string) string) Option {
	return func(c *config) { c.label = label }
}

type observer struct {
	attributes attributeCache
	tracer     trace.Tracer

	attempts, waits, holds, renewals metric.Float64Histogram
	held                             metric.Int64UpDownCounter
	losses                           metric.Int64Counter
	nodeState                        metric.Int64Gauge
}

// NewObserver returns an observer to pass to [redlock.WithObserver].
func NewObserver(opts ...Option) (redlock.Observer, error) {
	c := config{meters: otel.GetMeterProvider(), tracers: otel.GetTracerProvider()}
	for _, opt := range opts {
		opt(&c)
	}
	if c.meters == nil || c.tracers == nil {
		return nil, errors.New("otelredlock: a provider is nil: omit the option to use the global one")
	}
	o := &observer{attributes: attributeCache{label: c.label}, tracer: c.tracers.Tracer(scope)}
	if err := o.createInstruments(c.meters.Meter(scope)); err != nil {
		return nil, err
	}
	return o.observe, nil
}

func (o *observer) createInstruments(meter metric.Meter) error {
	// The SDK's default buckets suit milliseconds. These span a round trip on a LAN to a long job.
	buckets := metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800)
	seconds := func(name, description string) (metric.Float64Histogram, error) {
		return meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"), buckets)
	}
	var errs [7]error
	o.attempts, errs[0] = seconds("redlock.attempt.duration", "One round of asking the nodes for a lock.")
	o.waits, errs[1] = seconds("redlock.wait.duration", "A whole call for a lock, until it is granted or gives up.")
	o.holds, errs[2] = seconds("redlock.hold.duration", "The time from a grant to its unlock or loss.")
	o.renewals, errs[3] = seconds("redlock.renewal.duration", "One round of extending a lease.")
	o.held, errs[4] = meter.Int64UpDownCounter("redlock.leases.held",
		metric.WithDescription("Leases held now."), metric.WithUnit("{lease}"))
	o.losses, errs[5] = meter.Int64Counter("redlock.leases.lost",
		metric.WithDescription("Leases lost before they were unlocked."), metric.WithUnit("{lease}"))
	o.nodeState, errs[6] = meter.Int64Gauge("redlock.node.state",
		metric.WithDescription("1 for the state that a node is in, 0 for the others."), metric.WithUnit("{node}"))
	return errors.Join(errs[:]...)
}

func (o *observer) observe(ctx context.Context, e redlock.Event) {
	seconds := e.Duration.Seconds()
	switch e.Type {
	case redlock.EventNode:
		o.recordNode(ctx, e.Node)
	case redlock.EventAttempt:
		o.attempts.Record(ctx, seconds, o.attributes.of(e).withOutcome...)
	case redlock.EventRenewal:
		o.renewals.Record(ctx, seconds, o.attributes.of(e).withOutcome...)
	case redlock.EventLoss:
		o.losses.Add(ctx, 1, o.attributes.of(e).withoutOutcome...)
	case redlock.EventWait:
		attrs := o.attributes.of(e)
		o.waits.Record(ctx, seconds, attrs.withOutcome...)
		if e.Err == nil {
			o.held.Add(ctx, 1, attrs.withoutOutcome...)
		}
		o.recordSpan(ctx, "redlock.wait", e, attrs)
	case redlock.EventHold:
		attrs := o.attributes.of(e)
		o.holds.Record(ctx, seconds, attrs.withOutcome...)
		o.held.Add(ctx, -1, attrs.withoutOutcome...)
		o.recordSpan(ctx, "redlock.hold", e, attrs)
	}
}

// recordSpan backdates a span, since events are reported once they are over.
func (o *observer) recordSpan(ctx context.Context, name string, e redlock.Event, attrs *attributes) {
	_, span := o.tracer.Start(ctx, name, trace.WithTimestamp(e.Start))
	if !span.IsRecording() {
		span.End()
		return
	}
	span.SetAttributes(attrs.all...)
	if attrs.failed {
		span.SetStatus(codes.Error, string(attrs.outcome))
	}
	span.End(trace.WithTimestamp(e.Start.Add(e.Duration)))
}

func (o *observer) recordNode(ctx context.Context, node redlock.NodeStatus) {
	for _, state := range []redlock.NodeState{redlock.NodeConnecting, redlock.NodeWarmingUp, redlock.NodeVoting, redlock.NodeDown} {
		var value int64
		if state == node.State {
			value = 1
		}
		o.nodeState.Record(ctx, value, metric.WithAttributes(
			attribute.String("redlock.node", node.Node), attribute.String("redlock.state", string(state))))
	}
}
