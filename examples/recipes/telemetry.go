package recipes

import (
	"strings"

	"github.com/quorum/quorum/redlock"
	"github.com/quorum/quorum/redlock/otelredlock"
)

func dialObserved(nodes []string, opts ...otelredlock.Option) (*redlock.Coordinator, error) {
	observer, err := otelredlock.NewObserver(opts...)
	if err != nil {
		return nil, err
	}
	return redlock.Dial(nodes, redlock.WithObserver(observer))
}

var byFamily = otelredlock.WithNames(func(name string) string {
	family, _, _ := strings.Cut(name, ":") // "order:1234" to "order"
	return family
})
