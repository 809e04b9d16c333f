// Package simulation runs the real coordinator and the real Lua in fake time,
// on in-process nodes, under seeded schedules of faults. Its clients differ in
// their TTLs and options, and come and go during a run.
//
// These variables steer TestSchedules:
//
//	QUORUM_SIM_SEED       the first seed (1)
//	QUORUM_SIM_SCHEDULES  how many seeds to run (100)
//	QUORUM_SIM_DURATION   how long to run, such as 15m, in place of a count
//
// A seed fixes the cluster, its clocks, the faults and what each caller draws.
// It does not fix the order of goroutines or the library's own jitter, so a
// failure may take some repeats to show again:
//
//	QUORUM_SIM_SEED=42 QUORUM_SIM_SCHEDULES=1 go test -count 100 -run 'TestSchedules$'
package simulation
