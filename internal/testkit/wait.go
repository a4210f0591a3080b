package testkit

import (
	"testing"
	"time"
)

// Timeout is how long a test waits for what should happen, on a machine that may be very busy.
const Timeout = 3 * time.Minute

// Poll repeats holds until it is true, and reports whether that happened within [Timeout].
// It is for code that has no test to fail, such as a child process.
func Poll(holds func() bool) bool {
	deadline := time.Now().Add(Timeout)
	// The pause grows, so that a short wait ends promptly and a long one costs little.
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Eventually waits until holds is true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	if !Poll(holds) {
		t.Fatalf("still waiting for %s", what)
	}
}

// EventuallyEqual waits until get gives want.
func EventuallyEqual[T comparable](t testing.TB, want T, get func() T) {
	t.Helper()
	var got T
	if !Poll(func() bool { got = get(); return got == want }) {
		t.Fatalf("waited for %v, and it is still %v", want, got)
	}
}

// Receive waits for a value from a channel, or for it to be closed.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Timeout):
		t.Fatal("still waiting to receive from a channel")
	}
	return value
}
