// Package queue decides who tries next for a name that is held: in order of
// arrival, within and across processes, and without polling. Exclusion never
// depends on it.
//
// The callers of one coordinator stand in a [Line], each with a ticket from the
// nodes. The line has a single entry in each node's queue, under the ticket of
// its first caller. So a thousand callers cost the nodes no more than one, and a
// frozen process holds the others up only once. A release calls the first entry,
// whose first caller then has its turn.
//
// A Line is a state machine that does no I/O and reads no clock. [Lines] drives
// one for each name that is waited for.
package queue
