//go:build unix

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// Each replica has enough customers to be in the middle of a transfer whenever
// it is paused, and the accounts are few enough for the other to want the same.
const (
	accounts            = 40
	openingBalance      = 100_000
	customersPerReplica = 8
)

// load sends random transfers to each replica until ctx ends, and returns how
// many were confirmed.
func load(ctx context.Context, urls []string) int {
	var confirmed atomic.Int64
	var customers sync.WaitGroup
	for _, url := range urls {
		for range customersPerReplica {
			customers.Go(func() {
				for ctx.Err() == nil {
					if send(ctx, url, randomTransfer()) {
						confirmed.Add(1)
					} else {
						time.Sleep(100 * time.Millisecond)
					}
				}
			})
		}
	}
	customers.Wait()
	return int(confirmed.Load())
}

func randomTransfer() transfer {
	order := rand.Perm(accounts)
	return transfer{Payer: int32(order[0] + 1), Payee: int32(order[1] + 1), Amount: 1 + rand.Int64N(5000)}
}

// send reports whether the replica confirmed the transfer. The replica logs why not.
func send(ctx context.Context, url string, t transfer) bool {
	body, err := json.Marshal(t)
	if err != nil {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"/transfers", bytes.NewReader(body))
	if err != nil {
		return false
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusNoContent
}
