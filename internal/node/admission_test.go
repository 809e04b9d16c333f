package node

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

// admitting returns a cluster with no nodes, and so no goroutines.
func admitting() *Cluster { return newCluster(Config{}) }

func fill(t *testing.T, c *Cluster, class Class) Permit {
	t.Helper()
	permit, admitted := c.TryAdmit(class, budgets[class])
	if !admitted {
		t.Fatalf("some of the budget of class %d is in use", class)
	}
	return permit
}

func TestEachClassHasItsOwnBudget(t *testing.T) {
	c := admitting()
	for class := range Class(len(budgets)) {
		fill(t, c, class)
		if _, admitted := c.TryAdmit(class, 1); admitted {
			t.Errorf("class %d is admitted beyond its budget", class)
		}
	}
}

func TestSmallWorkDoesNotOvertakeLarge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := admitting()
		first, _ := c.TryAdmit(NewWork, 1)
		var large bool
		go func() { _, large = c.Admit(t.Context(), NewWork, budgets[NewWork]) }()
		synctest.Wait()
		_, small := c.TryAdmit(NewWork, 1)
		first.Return()
		if synctest.Wait(); small || !large {
			t.Errorf("the small one is admitted: %v; the large one: %v", small, large)
		}
	})
}

func TestNewWorkThatIsAboutToGiveUpIsNotAdmitted(t *testing.T) {
	const ms = time.Millisecond
	for _, row := range []struct {
		class         Class
		wait, timeout time.Duration
		admitted      bool
	}{
		{NewWork, 100 * ms, 50 * ms, false},
		{NewWork, 100 * ms, 149 * ms, false},
		{NewWork, 100 * ms, 150 * ms, true},
		{NewWork, time.Minute, time.Minute + longestLeeway, true},
		{HolderWork, 100 * ms, 101 * ms, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := admitting()
			time.AfterFunc(row.wait, fill(t, c, row.class).Return)
			ctx, cancel := context.WithTimeout(t.Context(), row.timeout)
			defer cancel()
			permit, admitted := c.Admit(ctx, row.class, 1)
			if admitted != row.admitted || admitted == (ctx.Err() != nil) {
				t.Errorf("%+v: admitted is %v, and the context says %v", row, admitted, ctx.Err())
			}
			permit.Return()
			time.Sleep(row.timeout + row.wait)
			fill(t, c, row.class)
		})
	}
}

func TestTheBrakeHoldsOnlyNewWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := admitting(), time.Now()
		c.Brake(true)
		fill(t, c, HolderWork)
		fill(t, c, Renewals)
		go func() {
			time.Sleep(1500 * time.Millisecond)
			c.Brake(true)
			c.Brake(false)
			c.Brake(false)
		}()

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, admitted := c.Admit(ctx, NewWork, 1); admitted {
			t.Error("new work gets past the brake")
		}
		if _, admitted := c.Admit(t.Context(), NewWork, 1); !admitted || time.Since(start) != 1500*time.Millisecond {
			t.Errorf("admitted is %v after %v", admitted, time.Since(start))
		}
	})
}
