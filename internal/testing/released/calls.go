package released

import "time"

// A Claim says what to lock, and by which method of the coordinator.
type Claim struct {
	Method string // Lock, RLock, Acquire or LockAll
	Names  []string
	Limit  int           // for Acquire
	Wait   time.Duration // 0 means WithoutWait
}

// A Lease lives in the process. Its errors keep only their text.
type Lease struct {
	ID, Slot int

	process *Process
}

// Take asks for a lock.
func (p *Process) Take(claim Claim) (Lease, error) {
	lease := Lease{process: p}
	err := p.call("take", claim, &lease)
	return lease, err
}

// Unlock unlocks the lease.
func (l Lease) Unlock() error { return l.process.call("unlock", l, nil) }

// Extend renews the lease.
func (l Lease) Extend() error { return l.process.call("extend", l, nil) }

// Fence returns the lease's fencing token.
func (l Lease) Fence() (fence uint64, err error) {
	err = l.process.call("fence", l, &fence)
	return fence, err
}

// A Status is the part of a name's status that both libraries must agree on.
type Status struct {
	State, Kind    string
	Limit, Waiters int
	Holders        []Holder
}

// A Holder is one grant of a name.
type Holder struct {
	ID, Owner string
	Slot      int
	Broken    bool
}

// Inspect describes a name.
func (p *Process) Inspect(name string) (status Status, err error) {
	err = p.call("inspect", Claim{Names: []string{name}}, &status)
	return status, err
}

// List returns the name of every lock.
func (p *Process) List() (names []string, err error) {
	err = p.call("list", nil, &names)
	return names, err
}

// ForceRelease takes a name away from its holders.
func (p *Process) ForceRelease(name string) error {
	return p.call("force", Claim{Names: []string{name}}, nil)
}

// KeepBusy has callers hold a lock for a millisecond, again and again until the
// test ends. It returns once they have had a few grants each.
func (p *Process) KeepBusy(claim Claim, callers int) error {
	return p.call("busy", struct {
		Claim
		Callers int
	}{claim, callers}, nil)
}
