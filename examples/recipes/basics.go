package recipes

import (
	"context"
	"os"
	"strings"

	"github.com/quorum/quorum/redlock"
)

func sendInvoice(ctx context.Context, locks *redlock.Coordinator) error {
	return locks.Do(ctx, "invoice:42", func(ctx context.Context) error {
		// One holder at a time, across all processes. The lock renews
		// itself, and ctx ends if it is about to be lost.
		return work(ctx)
	})
}

// Once for the process. Close it on shutdown.
func connect() (*redlock.Coordinator, error) {
	return redlock.Dial([]string{"127.0.0.1:6381", "127.0.0.1:6382", "127.0.0.1:6383", "127.0.0.1:6384", "127.0.0.1:6385"})
}

// No test calls connect, as its ports belong to whoever runs docker-compose.yml.
var _ = connect

func transfer(ctx context.Context, locks *redlock.Coordinator, from, to string) error {
	lease, err := locks.LockAll(ctx, []string{"account:" + from, "account:" + to})
	if err != nil {
		return err
	}
	return lease.Run(ctx, work)
}

func dialWithRotation(nodes []string, secretFile string) (*redlock.Coordinator, error) {
	return redlock.Dial(nodes, redlock.WithCredentials(func(context.Context, string) (user, password string, err error) {
		secret, err := os.ReadFile(secretFile)
		return "app", strings.TrimSpace(string(secret)), err
	}))
}
