package otelredlock_test

import (
	"log"
	"strings"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/otelredlock"
)

// family maps "order:1234" to "order".
func family(name string) string {
	prefix, _, _ := strings.Cut(name, ":")
	return prefix
}

func ExampleNewObserver() {
	observer, err := otelredlock.NewObserver(otelredlock.WithNames(family))
	if err != nil {
		log.Fatal(err)
	}
	locks, err := redlock.Dial([]string{"localhost:7001", "localhost:7002", "localhost:7003"}, redlock.WithObserver(observer))
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()
}
