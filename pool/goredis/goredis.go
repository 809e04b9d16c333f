// Package goredis lets a service that has go-redis v9 clients lock on the same
// servers, with the same settings:
//
//	pools, err := goredis.Pools(client1, client2, client3)
//	...
//	locks, err := redlock.New(pools)
package goredis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	redigo "github.com/gomodule/redigo/redis"
	"github.com/redis/go-redis/v9"

	"github.com/quorum/quorum/pool"
	"github.com/quorum/quorum/redlock"
)

// failoverAddr is the address that go-redis gives a Sentinel client, whose type
// is that of any other client.
const failoverAddr = "FailoverClient"

const useMasters = "run three or five standalone masters without replicas, and pass a redis.NewClient for each"

// Pools returns a pool for each client, to pass to [redlock.New]. Each client
// must lead to one standalone master. A Sentinel, Cluster or Ring client is
// [redlock.ErrInvalid], and so is one with an OnConnect function.
//
// The pools open connections of their own, with the client's network, address,
// dialer, TLS, credentials and database. As in go-redis, a custom Dialer is in
// charge of TLS. Hooks, retries, pool sizes and read and write timeouts do not
// carry over. Pools does not touch the network, and the clients may be closed.
func Pools[Client redis.UniversalClient](clients ...Client) ([]*redigo.Pool, error) {
	pools := make([]*redigo.Pool, len(clients))
	for i, client := range clients {
		options, err := optionsOf(client)
		if err == nil {
			pools[i], err = newPool(options)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: go-redis client %d: %w", redlock.ErrInvalid, i+1, err)
		}
	}
	return pools, nil
}

// optionsOf returns the options of a client that leads to one fixed server.
// Clients are told apart by their methods, so that a struct may embed one.
func optionsOf(client redis.UniversalClient) (*redis.Options, error) {
	if client == nil || client == (*redis.Client)(nil) {
		return nil, errors.New("it is nil")
	}
	switch client := client.(type) {
	case interface{ Options() *redis.ClusterOptions }:
		return nil, errors.New("a Cluster client keeps each key on one master, " +
			"and a replica that replaces it may lack the lock and grant it again: " + useMasters)
	case interface{ Options() *redis.RingOptions }:
		return nil, errors.New("a Ring client keeps each key on one shard, " +
			"and turns to another, which lacks the lock, when that one fails: " + useMasters)
	case interface{ Options() *redis.Options }:
		options := client.Options()
		if options.Addr == failoverAddr {
			return nil, errors.New("a Sentinel (failover) client talks to one master, " +
				"and a replica that replaces it may lack the lock and grant it again: " + useMasters)
		}
		return options, nil
	}
	return nil, fmt.Errorf("a %T does not show its options: pass the *redis.Client inside it", client)
}

func newPool(options *redis.Options) (*redigo.Pool, error) {
	// Skipping a SELECT there would put our locks beside the client's, not in their way.
	if options.OnConnect != nil {
		return nil, errors.New("its OnConnect may log in or select a database, and cannot run on a lock's connection: " +
			"pass a client without it, and with any login or database in its options")
	}
	// The dialer knows the server and does TLS, so the address is plain and only
	// its database counts. go-redis reads a negative database as 0.
	address, err := pool.Parse(fmt.Sprintf("redis://go-redis/%d", max(options.DB, 0)))
	if err != nil {
		return nil, err
	}
	return pool.New(address, pool.Config{
		Credentials: func(ctx context.Context, _ string) (string, string, error) { return login(ctx, options) },
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			socket, err := options.Dialer(ctx, options.Network, options.Addr)
			if encrypted, ok := socket.(*tls.Conn); ok && err == nil {
				return promptTLS{encrypted}, nil
			}
			return socket, err
		},
	}), nil
}

// promptTLS closes at once. A [tls.Conn] first sends an alert, which takes up
// to 5 s when the server has stopped reading.
type promptTLS struct{ *tls.Conn }

func (c promptTLS) Close() error { return c.NetConn().Close() }
