//go:build unix

package main

import (
	"errors"
	"slices"
	"syscall"
	"time"
)

const familyPollInterval = 10 * time.Millisecond

// A family is the process group of a command, and the groups that its
// descendants have made, as timeout(1) and interactive shells do.
type family []int

func (f *family) send(s syscall.Signal) {
	f.refresh()
	for _, group := range *f {
		_ = syscall.Kill(-group, s)
	}
}

// awaitEnd reports whether the family was gone by the deadline.
func (f *family) awaitEnd(deadline time.Time) bool {
	for f.refresh(); len(*f) > 0 && time.Now().Before(deadline); f.refresh() {
		time.Sleep(min(familyPollInterval, time.Until(deadline)))
	}
	return len(*f) == 0
}

// refresh also forgets the groups that are gone, whose numbers may be reused.
func (f *family) refresh() {
	*f = slices.DeleteFunc(*f, func(group int) bool { return errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) })
	if len(*f) > 0 {
		*f = withDescendants(*f)
	}
}
