package recipes

import (
	"context"
	"os"
	"strings"

	"github.com/quorum/quorum/pool"
	"github.com/quorum/quorum/redlock"
)

func invoiceOnPastedNodes(ctx context.Context) error {
	addresses, err := pool.Split(os.Getenv("REDLOCK_NODES"))
	if err != nil {
		return err
	}
	locks, err := redlock.Dial(addresses)
	if err != nil {
		return err
	}
	defer locks.Close()
	return sendInvoice(ctx, locks)
}

func invoiceOnRecord(ctx context.Context) error {
	locks, err := redlock.Dial(strings.Split(os.Getenv("REDLOCK_NODES"), ","), redlock.WithHistory())
	if err != nil {
		return err
	}
	defer locks.Close()
	return sendInvoice(ctx, locks)
}
