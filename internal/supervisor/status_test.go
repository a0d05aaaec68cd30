package supervisor

import (
	"testing"
	"time"

	"github.com/penstock-io/penstock/fault"
	"github.com/penstock-io/penstock/internal/engine"
	"github.com/penstock-io/penstock/internal/store"
)

func TestARunThatWaitsTooLongForAnEndIsNotRunning(t *testing.T) {
	at := now()
	for _, c := range []struct {
		engine.Health
		want State
	}{
		{engine.Health{}, Running},
		{engine.Health{WaitingSince: at.Add(-29 * time.Second)}, Running},
		{engine.Health{WaitingSince: at.Add(-31 * time.Second)}, Retrying},
		{engine.Health{SourceDueAt: at.Add(time.Hour)}, Running},
		{engine.Health{SourceDueAt: at.Add(-59 * time.Second)}, Running},
		{engine.Health{SourceDueAt: at.Add(-61 * time.Second)}, Retrying},
	} {
		status := &Status{Deployment: &store.Deployment{}, Run: &store.Run{UpdatedAt: at, Report: store.Report{Health: c.Health}}}
		got := status.stateOfRun(&store.Task{Node: "n", LeaseUntil: at.Add(leaseTime)}, at)
		if stalled := status.Problem != nil && status.Problem.Code == fault.RunStalled; got != c.want || stalled != (c.want == Retrying) {
			t.Errorf("%+v: got %s, %v", c.Health, got, status.Problem)
		}
	}
}
