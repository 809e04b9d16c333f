package goredis

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/auth"
)

// login tries the sources of credentials in the order that go-redis does. It
// runs for each new connection, so passwords can rotate.
func login(ctx context.Context, options *redis.Options) (user, password string, err error) {
	switch {
	case options.StreamingCredentialsProvider != nil:
		return currentLogin(options.StreamingCredentialsProvider)
	case options.CredentialsProviderContext != nil:
		return options.CredentialsProviderContext(ctx)
	case options.CredentialsProvider != nil:
		user, password = options.CredentialsProvider()
		return user, password, nil
	}
	return options.Username, options.Password, nil
}

// currentLogin takes one login from a stream. A server that closes a connection
// once its token has expired causes a new dial, and so a new login.
func currentLogin(provider auth.StreamingCredentialsProvider) (user, password string, err error) {
	credentials, unsubscribe, err := provider.Subscribe(new(idleListener))
	if err != nil {
		return "", "", err
	}
	if unsubscribe != nil {
		defer unsubscribe() //nolint:errcheck // The login is good either way.
	}
	if credentials == nil {
		return "", "", errors.New("the StreamingCredentialsProvider returned no credentials")
	}
	user, password = credentials.BasicAuth()
	return user, password, nil
}

// An idleListener ignores updates. Providers tell listeners apart by address,
// and values without a size may share one.
type idleListener struct{ _ byte }

func (*idleListener) OnNext(auth.Credentials) {}
func (*idleListener) OnError(error)           {}
