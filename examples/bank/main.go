//go:build unix

// Command bank is a small service to try redlock chaos on. It starts PostgreSQL
// and two replicas of itself, sends them transfers, and then checks the books.
//
//	redlock chaos -- ./bank            # passes
//	redlock chaos -- ./bank -careless  # is caught
//
// The service is transfer.go, books.go, schema.sql and replica.go. The other
// files run it. See docs/bank.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

func main() {
	careless := flag.Bool("careless", false, "ignore the end of the lease, and take no fencing token")
	duration := flag.Duration("duration", 0, "how long to send transfers (default: until interrupted)")
	replica := flag.String("replica", "", "be the replica of this `name`, as the bank asks of its own children")
	flag.Parse()
	log.SetFlags(log.Lmsgprefix)
	log.SetPrefix("bank: ")
	if flag.NArg() > 0 || *duration < 0 {
		flag.Usage()
		os.Exit(2)
	}
	if os.Getenv("REDLOCK_NODES") == "" {
		log.Fatal("REDLOCK_NODES is not set: list the nodes in it, or run this under redlock chaos")
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *replica != "" {
		log.SetPrefix(*replica + ": ")
		err = runReplica(ctx, *replica, *careless)
	} else {
		err = run(ctx, *duration, *careless)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run opens the bank, puts it under load, and checks its books.
func run(ctx context.Context, duration time.Duration, careless bool) (err error) {
	url, postgres, err := startPostgres()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.stop()) }()

	// An interrupt ends the load, and the books are still checked.
	always := context.WithoutCancel(ctx)
	db, err := pgxpool.New(always, url)
	if err != nil {
		return err
	}
	defer db.Close()
	books := books{db}
	if err := books.create(always, accounts, openingBalance); err != nil {
		return err
	}

	confirmed, err := trade(ctx, url, duration, careless)
	if err != nil {
		return err
	}
	posted, err := books.audit(always)
	switch {
	case err != nil:
		return err
	case posted < confirmed:
		return fmt.Errorf("%d transfers were confirmed, but the ledger has %d", confirmed, posted)
	case posted == 0:
		return errors.New("no transfer was made")
	}
	log.Printf("the books balance after %d transfers", posted)
	return nil
}

// trade runs two replicas under load. They have ended when it returns, so the
// books are final.
func trade(ctx context.Context, database string, duration time.Duration, careless bool) (confirmed int, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	var urls []string
	for _, name := range []string{"east", "west"} {
		cmd := exec.Command(self, "-replica", name, fmt.Sprint("-careless=", careless))
		cmd.Env = append(os.Environ(), "DATABASE_URL="+database)
		replica, url, startErr := startChild(cmd)
		if startErr != nil {
			return 0, fmt.Errorf("starting replica %s: %w", name, startErr)
		}
		defer func() { err = errors.Join(err, replica.stop()) }()
		urls = append(urls, url)
	}
	log.Printf("sending transfers between %d accounts to replicas east and west", accounts)

	if duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, duration)
		defer cancel()
	}
	return load(ctx, urls), nil
}

// runReplica serves as a child: it prints its address, and ends with its input.
func runReplica(ctx context.Context, name string, careless bool) error {
	b, err := openBank(ctx, name, careless)
	if err != nil {
		return err
	}
	defer b.close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())

	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	return b.serve(ctx, listener)
}
