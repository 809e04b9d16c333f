// Command prometheus takes a lock in a loop and serves the metrics of doing so.
//
//	go run -C examples ./prometheus 127.0.0.1:6381 127.0.0.1:6382 127.0.0.1:6383
//	curl http://127.0.0.1:9464/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/otelredlock"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:9464", "the `address` to serve /metrics on")
	flag.Parse()
	if flag.NArg() == 0 {
		log.Fatal("usage: prometheus [-listen ADDRESS] NODE...")
	}
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("serving http://%s/metrics", listener.Addr())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, listener, flag.Args())
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves metrics until ctx ends.
func run(ctx context.Context, listener net.Listener, nodes []string) error {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return err
	}
	observer, err := otelredlock.NewObserver(otelredlock.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter))))
	if err != nil {
		return err
	}
	locks, err := redlock.Dial(nodes, redlock.WithTTL(time.Second), redlock.WithObserver(observer))
	if err != nil {
		return err
	}
	defer locks.Close()
	go work(ctx, locks)

	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// work gives the metrics something to show: holds that are long enough to be renewed.
func work(ctx context.Context, locks *redlock.Coordinator) {
	for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
		err := locks.Do(ctx, "example:prometheus", func(ctx context.Context) error {
			select {
			case <-time.After(500 * time.Millisecond):
			case <-ctx.Done():
			}
			return nil
		})
		if err != nil && ctx.Err() == nil {
			log.Print(err)
		}
	}
}
