// Package peers measures this library beside redsync and rueidislock on real
// servers, and tests that it shares locks with redsync. It is a module of its
// own, so that users of the library do not depend on its rivals.
//
//	go test                                    # sharing names with redsync
//	go test -run '^$' -bench Comparison        # the table, in about ten minutes
//	go test -run '^$' -bench Waiting           # hand-over, frozen and idle waiters
//	go test -run '^$' -bench Features          # each feature, small and large
//	go test -run '^$' -bench Cycles            # each kind of lock beside the plain one
//	go test -run '^$' -bench Pressure          # many leases and floods; -scale 0.01 shrinks them
//
// The comparison takes -rows, -contenders, -rounds, -duration, -leases and
// -chart. To profile one row:
//
//	go test -run '^$' -bench Comparison -rows 64 -contenders quorum -duration 10s -cpuprofile cpu.out
package peers
