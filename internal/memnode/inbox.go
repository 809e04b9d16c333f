package memnode

import (
	"bytes"
	"os"
	"sync"
	"time"
)

// An inbox is a socket's receive buffer. net.Pipe has none, so a paused node
// would stop its clients' writes instead of running them late.
type inbox struct {
	mu       sync.Mutex
	changed  sync.Cond
	data     bytes.Buffer
	err      error // what Read returns once the data is used up
	deadline time.Time
	timer    *time.Timer
}

func newInbox() *inbox {
	in := new(inbox)
	in.changed.L = &in.mu
	return in
}

func (in *inbox) Read(data []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.data.Len() == 0 {
		if in.err != nil {
			return 0, in.err
		}
		if !in.deadline.IsZero() && time.Until(in.deadline) <= 0 {
			return 0, os.ErrDeadlineExceeded
		}
		in.changed.Wait()
	}
	return in.data.Read(data)
}

func (in *inbox) add(data []byte) {
	in.change(func() {
		if in.err == nil {
			in.data.Write(data)
		}
	})
}

func (in *inbox) close(err error) { in.change(func() { in.err = err }) }

func (in *inbox) closed() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.err
}

func (in *inbox) setDeadline(t time.Time) {
	in.change(func() {
		if in.timer != nil {
			in.timer.Stop()
		}
		if in.deadline, in.timer = t, nil; !t.IsZero() {
			in.timer = time.AfterFunc(time.Until(t), func() { in.change(func() {}) })
		}
	})
}

// change wakes the reader to look at what f did.
func (in *inbox) change(f func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	f()
	in.changed.Broadcast()
}
