//go:build ignore

// The driver is built inside the released tree. It reads a JSON array of an
// operation and its arguments from standard input, writes the outcome to
// standard output, and repeats.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"time"

	"github.com/quorum/quorum/redlock"
)

const patience = 30 * time.Second

// arguments has the fields of every operation's arguments.
type arguments struct {
	Nodes, Names       []string
	Owner, Method      string
	TTL, Guard, Wait   time.Duration
	ID, Limit, Callers int
}

type driver struct {
	locks  *redlock.Coordinator
	leases []*redlock.Lease
}

func main() {
	var d driver
	for requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var op string
		var args arguments
		if requests.Decode(&[]any{&op, &args}) != nil {
			return
		}
		result, err := d.run(op, args)
		reply := map[string]any{"Result": result}
		if err != nil {
			reply = map[string]any{"Err": err.Error()}
		}
		if replies.Encode(reply) != nil {
			return
		}
	}
}

func (d *driver) run(op string, args arguments) (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	switch op {
	case "dial":
		return nil, d.dial(ctx, args)
	case "take":
		lease, err := d.take(args)
		if err != nil {
			return nil, err
		}
		d.leases = append(d.leases, lease)
		return map[string]int{"ID": len(d.leases) - 1, "Slot": lease.Slot()}, nil
	case "unlock":
		return nil, d.leases[args.ID].Unlock(ctx)
	case "extend":
		return nil, d.leases[args.ID].Extend(ctx)
	case "fence":
		return d.leases[args.ID].Fence(ctx)
	case "inspect":
		return d.locks.Inspect(ctx, args.Names[0])
	case "list":
		statuses, err := d.locks.List(ctx, "")
		var names []string
		for _, status := range statuses {
			names = append(names, status.Name)
		}
		return names, err
	case "force":
		return d.locks.ForceRelease(ctx, args.Names[0])
	case "busy":
		return nil, d.keepBusy(ctx, args)
	}
	return nil, fmt.Errorf("no operation is called %q", op)
}

func (d *driver) dial(ctx context.Context, args arguments) (err error) {
	// The long node timeout keeps a busy machine from failing a call that does not wait.
	d.locks, err = redlock.Dial(args.Nodes, redlock.WithOwner(args.Owner), redlock.WithTTL(args.TTL),
		redlock.WithRestartGuard(args.Guard), redlock.WithNodeTimeout(args.TTL/2), redlock.WithLogger(slog.New(slog.DiscardHandler)))
	for err == nil && slices.ContainsFunc(d.locks.Nodes(), func(n redlock.NodeStatus) bool { return n.State != redlock.NodeVoting }) {
		time.Sleep(5 * time.Millisecond)
		err = ctx.Err()
	}
	return err
}

func (d *driver) take(args arguments) (*redlock.Lease, error) {
	var opts []redlock.LockOption
	if args.Wait == 0 {
		args.Wait, opts = patience, append(opts, redlock.WithoutWait())
	}
	ctx, cancel := context.WithTimeout(context.Background(), args.Wait)
	defer cancel()
	switch args.Method {
	case "Lock":
		return d.locks.Lock(ctx, args.Names[0], opts...)
	case "RLock":
		return d.locks.RLock(ctx, args.Names[0], opts...)
	case "Acquire":
		return d.locks.Acquire(ctx, args.Names[0], args.Limit, opts...)
	case "LockAll":
		return d.locks.LockAll(ctx, args.Names, opts...)
	}
	return nil, fmt.Errorf("no method is called %q", args.Method)
}

func (d *driver) keepBusy(ctx context.Context, args arguments) error {
	grants := make(chan struct{}, 1)
	for range args.Callers {
		go func() {
			for {
				if lease, err := d.take(args); err == nil {
					select {
					case grants <- struct{}{}:
					default:
					}
					time.Sleep(time.Millisecond)
					_ = lease.Unlock(context.Background())
				}
			}
		}()
	}
	for range 3 * args.Callers {
		select {
		case <-grants:
		case <-ctx.Done():
			return errors.New("the busy callers are not granted")
		}
	}
	return nil
}
