// Package chaos attacks the library on real servers. Clients in processes of
// their own take every kind of lock while nodes, networks and the clients
// themselves fail, and package history judges what they report.
//
// The tests on server processes run with "go test", those on containers with
// "make chaos", and the long one with "make soak". They read these variables:
//
//	QUORUM_CHAOS_SEED     repeats the faults of a run, though not their timing
//	QUORUM_CHAOS_SOAK     how long TestSoak lasts, such as 15m
//	QUORUM_CHAOS_PROJECT  the running Compose project to attack
//
// To attack nodes that you have brought up yourself, which wipes them:
//
//	QUORUM_CHAOS_PROJECT=quorum go test -tags chaos -run Container ./integration/chaos
package chaos
