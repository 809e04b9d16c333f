package otelredlock_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/otelredlock"
	"github.com/quorum/quorum/redlock/redlocktest"
)

// A recorder is an observer and what it has reported.
type recorder struct {
	observe redlock.Observer
	reader  *sdkmetric.ManualReader
	spans   *tracetest.SpanRecorder
	tracer  trace.Tracer
}

func newRecorder(tb testing.TB, opts ...otelredlock.Option) *recorder {
	tb.Helper()
	r := &recorder{reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.tracer = tracers.Tracer("test")
	var err error
	r.observe, err = otelredlock.NewObserver(append([]otelredlock.Option{
		otelredlock.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))),
		otelredlock.WithTracerProvider(tracers),
	}, opts...)...)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

// series maps "metric attribute-values" to a sum, a gauge's value or a histogram's count.
func (r *recorder) series(t *testing.T) map[string]int64 {
	t.Helper()
	var collected metricdata.ResourceMetrics
	if err := r.reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	got := map[string]int64{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(attrs attribute.Set, value int64) { got[m.Name+" "+values(attrs.ToSlice())] = value }
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, int64(p.Count))
				}
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					add(p.Attributes, p.Value)
				}
			}
		}
	}
	return got
}

func (r *recorder) wantSeries(t *testing.T, want map[string]int64) {
	t.Helper()
	if got := r.series(t); !maps.Equal(got, want) {
		t.Errorf("series:\n got %v\nwant %v", got, want)
	}
}

// values joins the attributes' values in the order of their keys.
func values(attrs []attribute.KeyValue) string {
	var words []string
	set := attribute.NewSet(attrs...)
	for _, kv := range set.ToSlice() {
		words = append(words, kv.Value.AsString())
	}
	return strings.Join(words, ",")
}

func event(typ redlock.EventType, name string, err error) redlock.Event {
	return redlock.Event{Type: typ, Name: name, Kind: redlock.KindExclusive, Start: time.Unix(1000, 0), Duration: time.Second, Err: err}
}

func TestEachEventFeedsItsMetric(t *testing.T) {
	r := newRecorder(t)
	for _, e := range []redlock.Event{
		event(redlock.EventAttempt, "a", nil), event(redlock.EventWait, "a", nil),
		event(redlock.EventAttempt, "b", nil), event(redlock.EventWait, "b", nil),
		event(redlock.EventAttempt, "a", redlock.ErrHeld), event(redlock.EventWait, "a", redlock.ErrHeld),
		event(redlock.EventRenewal, "a", redlock.ErrNoQuorum),
		event(redlock.EventLoss, "a", redlock.ErrLost), event(redlock.EventHold, "a", redlock.ErrLost),
	} {
		r.observe(t.Context(), e)
	}
	r.wantSeries(t, map[string]int64{
		"redlock.attempt.duration exclusive,ok":                  2,
		"redlock.attempt.duration exclusive,held":                1,
		"redlock.wait.duration exclusive,ok":                     2,
		"redlock.wait.duration exclusive,held":                   1,
		"redlock.renewal.duration no_quorum,exclusive,no_quorum": 1,
		"redlock.hold.duration lost,exclusive,lost":              1,
		"redlock.leases.lost exclusive":                          1,
		"redlock.leases.held exclusive":                          1,
	})
}

func TestFencingAndUnlockingAddNothingToTheCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRecorder(t)
		locks := redlocktest.New(t, redlock.WithObserver(r.observe))
		for _, lose := range []bool{false, true} {
			err := locks.Do(t.Context(), "a", func(ctx context.Context) error {
				if _, err := redlock.FromContext(ctx).Fence(ctx); err != nil || !lose {
					return err
				}
				return locks.Lose("a")
			})
			if (err != nil) != lose {
				t.Fatal(err)
			}
		}
		synctest.Wait() // The events of a loss come on a background goroutine.
		got := r.series(t)
		maps.DeleteFunc(got, func(series string, _ int64) bool {
			return strings.HasPrefix(series, "redlock.node.") || strings.HasPrefix(series, "redlock.renewal.")
		})
		want := map[string]int64{
			"redlock.attempt.duration exclusive,ok":     2,
			"redlock.wait.duration exclusive,ok":        2,
			"redlock.hold.duration exclusive,ok":        1,
			"redlock.hold.duration lost,exclusive,lost": 1,
			"redlock.leases.lost exclusive":             1,
			"redlock.leases.held exclusive":             0,
		}
		if spans := len(r.spans.Ended()); !maps.Equal(got, want) || spans != 4 {
			t.Errorf("%d spans and %v, want 4 and %v", spans, got, want)
		}
	})
}

func TestOnlyFaultsHaveAnErrorTypeAndStatus(t *testing.T) {
	for _, tc := range []struct {
		err       error
		outcome   string
		errorType string
		status    codes.Code
	}{
		{nil, "ok", "", codes.Unset},
		{errors.Join(context.DeadlineExceeded, redlock.ErrHeld), "held", "", codes.Unset},
		{context.Canceled, "canceled", "", codes.Unset},
		{redlock.ErrClosed, "closed", "", codes.Unset},
		{errors.Join(context.Canceled, redlock.ErrNoQuorum), "no_quorum", "no_quorum", codes.Error},
		{errors.Join(redlock.ErrNoQuorum, redlock.ErrWarmingUp), "warming_up", "warming_up", codes.Error},
		{errors.Join(redlock.ErrNoQuorum, redlock.ErrLost), "lost", "lost", codes.Error},
		{fmt.Errorf("secret-name: %w", redlock.ErrNotLock), "error", "not_lock", codes.Error},
		{redlock.ErrInvalid, "error", "invalid", codes.Error},
		{errors.New("secret-name"), "error", "_OTHER", codes.Error},
	} {
		r := newRecorder(t)
		r.observe(t.Context(), event(redlock.EventWait, "secret-name", tc.err))
		span := r.spans.Ended()[0]
		want := []attribute.KeyValue{attribute.String("redlock.kind", "exclusive"), attribute.String("redlock.outcome", tc.outcome)}
		if tc.errorType != "" {
			want = append(want, attribute.String("error.type", tc.errorType))
		}
		if got := attribute.NewSet(span.Attributes()...); !got.Equals(new(attribute.NewSet(want...))) || span.Status().Code != tc.status {
			t.Errorf("%v: attributes %v and status %v, want %v and %v", tc.err, got.ToSlice(), span.Status().Code, want, tc.status)
		}
		if key := "redlock.wait.duration " + values(want); r.series(t)[key] != 1 {
			t.Errorf("%v: %q is not among %v", tc.err, key, r.series(t))
		}
		if strings.Contains(span.Status().Description, "secret-name") {
			t.Errorf("%v: the status gives the name away: %s", tc.err, span.Status().Description)
		}
	}
}

func TestSpansAreBackdatedChildrenOfTheCallersSpan(t *testing.T) {
	r := newRecorder(t)
	ctx, parent := r.tracer.Start(t.Context(), "request")
	defer parent.End()
	for i, typ := range []redlock.EventType{redlock.EventWait, redlock.EventHold} {
		e := event(typ, "a", nil)
		r.observe(ctx, e)
		span := r.spans.Ended()[i]
		if want := []string{"redlock.wait", "redlock.hold"}[i]; span.Name() != want || !span.Parent().Equal(parent.SpanContext()) {
			t.Errorf("span %q under %v, want %q under the caller's", span.Name(), span.Parent(), want)
		}
		if !span.StartTime().Equal(e.Start) || span.EndTime().Sub(e.Start) != e.Duration {
			t.Errorf("%s runs from %v to %v, want %v from %v", span.Name(), span.StartTime(), span.EndTime(), e.Duration, e.Start)
		}
	}
}

func TestNamesAddNoSeriesByDefault(t *testing.T) {
	r := newRecorder(t)
	for i := range 100 {
		r.observe(t.Context(), event(redlock.EventAttempt, strconv.Itoa(i), nil))
	}
	r.wantSeries(t, map[string]int64{"redlock.attempt.duration exclusive,ok": 100})
}

func TestWithNamesLabelsByFamilyInValidUTF8(t *testing.T) {
	r := newRecorder(t, otelredlock.WithNames(family))
	for _, name := range []string{"order:1", "order:2", "bad\xff:1"} {
		r.observe(t.Context(), event(redlock.EventAttempt, name, nil))
	}
	r.wantSeries(t, map[string]int64{
		"redlock.attempt.duration exclusive,order,ok":     2,
		"redlock.attempt.duration exclusive,bad\uFFFD,ok": 1,
	})
}

func TestANodeIsInOneStateAtATime(t *testing.T) {
	r := newRecorder(t)
	for _, state := range []redlock.NodeState{redlock.NodeVoting, redlock.NodeDown} {
		r.observe(t.Context(), redlock.Event{Type: redlock.EventNode, Node: redlock.NodeStatus{Node: "a:6379", State: state}})
	}
	const gauge = "redlock.node.state a:6379,"
	r.wantSeries(t, map[string]int64{
		gauge + string(redlock.NodeConnecting): 0,
		gauge + string(redlock.NodeWarmingUp):  0,
		gauge + string(redlock.NodeVoting):     0,
		gauge + string(redlock.NodeDown):       1,
	})
}

func TestANilProviderIsRefused(t *testing.T) {
	for _, opt := range []otelredlock.Option{otelredlock.WithMeterProvider(nil), otelredlock.WithTracerProvider(nil)} {
		if _, err := otelredlock.NewObserver(opt); err == nil {
			t.Error("NewObserver took a nil provider")
		}
	}
}

// BenchmarkObserve times the four events of one uncontended lock and unlock.
func BenchmarkObserve(b *testing.B) {
	r := newRecorder(b, otelredlock.WithTracerProvider(noop.NewTracerProvider()))
	b.ReportAllocs()
	for b.Loop() {
		for _, typ := range []redlock.EventType{redlock.EventAttempt, redlock.EventWait, redlock.EventUnlock, redlock.EventHold} {
			r.observe(b.Context(), event(typ, "a", nil))
		}
	}
}
