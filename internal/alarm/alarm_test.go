package alarm_test

import (
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorum/quorum/clock"
	"github.com/quorum/quorum/internal/alarm"
)

type sleeper struct {
	alarm alarm.Alarm
	want  time.Time
	rings []time.Time
}

func (s *sleeper) Ring() { s.rings = append(s.rings, time.Now()) }

func TestEachAlarmRingsOnceAtItsLastSetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		schedule := alarm.NewSchedule(clock.System{})
		sleepers := make([]sleeper, 200)
		for range 1000 {
			s := &sleepers[random.IntN(len(sleepers))]
			if s.want = (time.Time{}); random.IntN(4) == 0 {
				schedule.Cancel(&s.alarm)
				continue
			}
			s.want = time.Now().Add(time.Duration(1+random.IntN(5000)) * time.Millisecond)
			schedule.Set(&s.alarm, s, s.want)
		}
		time.Sleep(time.Minute)
		schedule.Close()
		for i, s := range sleepers {
			if s.want.IsZero() && len(s.rings) != 0 || !s.want.IsZero() && (len(s.rings) != 1 || !s.rings[0].Equal(s.want)) {
				t.Errorf("alarm %d rang at %v, want %v", i, s.rings, s.want)
			}
		}
	})
}

// suspendable jumps ahead without firing timers, as a machine that resumes does.
type suspendable struct {
	clock.System
	slept atomic.Int64
}

func (c *suspendable) Now() time.Time { return time.Now().Add(time.Duration(c.slept.Load())) }

func TestAlarmRingsSoonAfterASuspend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var source suspendable
		var s sleeper
		schedule := alarm.NewSchedule(&source)
		schedule.Set(&s.alarm, &s, source.Now().Add(time.Hour))
		source.slept.Store(int64(time.Hour))
		time.Sleep(300 * time.Millisecond)
		schedule.Cancel(&s.alarm)
		schedule.Close()
		if len(s.rings) != 1 {
			t.Errorf("rang %d times, want once", len(s.rings))
		}
	})
}

func TestCloseRingsWhatIsSetAndRefusesMore(t *testing.T) {
	var s sleeper
	schedule := alarm.NewSchedule(clock.System{})
	schedule.Set(&s.alarm, &s, time.Now().Add(time.Hour))
	schedule.Close()
	if len(s.rings) != 1 || schedule.Set(&s.alarm, &s, time.Now()) {
		t.Errorf("rang %d times, or was set after Close", len(s.rings))
	}
}
