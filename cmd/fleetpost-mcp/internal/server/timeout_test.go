package server

import (
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/mcplimit"
)

var defaultLimits = mcplimit.Limits{Timeout: mcplimit.DefaultTimeout, ResultBytes: mcplimit.DefaultResultBytes}

func TestAWaitReturnsBeforeClientsGiveUp(t *testing.T) {
	for seconds, want := range map[float64]time.Duration{
		0: 50 * time.Second, -1: 50 * time.Second, 1e-12: time.Millisecond, 9: 9 * time.Second, 90: 50 * time.Second, 1e300: 50 * time.Second,
	} {
		if got := (timeout{seconds}).or(defaultWait, defaultLimits); got != want {
			t.Errorf("asked for %g s, waits %s, want %s", seconds, got, want)
		}
	}
	if got := (timeout{280}).or(defaultWait, mcplimit.Limits{Timeout: 285 * time.Second}); got != 280*time.Second {
		t.Errorf("with a longer --call-timeout, waits %s", got)
	}
}
