package alarm

import (
	"testing"
	"time"

	"github.com/quorum/quorum/clock"
)

func TestCancelledAlarmsLeaveOneBucketAtMost(t *testing.T) {
	s := NewSchedule(clock.System{})
	defer s.Close()
	var a Alarm
	for i := range 100 {
		s.Set(&a, nil, time.Now().Add(time.Hour+time.Duration(i%7)*time.Second))
		s.Cancel(&a)
		if len(s.byTime) > 1 || len(s.byNumber) > 1 {
			t.Fatalf("%d buckets are left after %d alarms", len(s.byTime), i+1)
		}
	}
}
