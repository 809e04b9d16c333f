// Package chaos attacks the library on real servers, through package chaostest.
// Clients in processes of their own take every kind of lock while nodes, networks
// and the clients themselves fail. Beyond what chaostest checks for a service,
// these runs bound every wait, and allow no key to be left behind.
//
// The tests on server processes run with "go test", those on containers with
// "make chaos", and the long one with "make soak". They read these variables:
//
//	REDLOCK_CHAOS_SEED  repeats the faults of a run, though not their timing
//	QUORUM_CHAOS_SOAK   how long TestSoak lasts, such as 15m
package chaos
