package recipes

import (
	"context"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/redis/go-redis/v9"

	"github.com/quorum/quorum/pool/goredis"
	"github.com/quorum/quorum/redlock"
)

func withRedsync(ctx context.Context, rs *redsync.Redsync) error {
	mutex := rs.NewMutex("invoice:42")
	if err := mutex.LockContext(ctx); err != nil {
		return err
	}
	defer mutex.UnlockContext(ctx)
	return work(ctx)
}

func withQuorum(ctx context.Context, locks *redlock.Coordinator) error {
	return locks.Do(ctx, "invoice:42", work)
}

func withRedislock(ctx context.Context, client *redislock.Client) error {
	lock, err := client.Obtain(ctx, "invoice:42", 10*time.Second, nil)
	if err != nil {
		return err
	}
	defer lock.Release(ctx)
	return work(ctx)
}

func tryWithQuorum(ctx context.Context, locks *redlock.Coordinator) error {
	return locks.Do(ctx, "invoice:42", work, redlock.WithoutWait())
}

func sideBySide(clients []*redis.Client, longestExpiry time.Duration) (*redlock.Coordinator, error) {
	pools, err := goredis.Pools(clients...)
	if err != nil {
		return nil, err
	}
	return redlock.New(pools,
		redlock.WithoutQueue(),
		redlock.WithRestartGuard(max(longestExpiry, 10*time.Second)))
}
