package cmd_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestACycleDeletesWhatKilledWritersLeft(t *testing.T) {
	t.Parallel()
	laptop := join(t, loopback.Local(t), "laptop")
	files := []struct {
		name  string
		age   time.Duration
		stays bool
	}{
		{"state/.tmp-1", 25 * time.Hour, false},
		{"outbox/.tmp-2", 25 * time.Hour, false},
		{"state/.tmp-3", time.Hour, true},
		{"state/notes", 25 * time.Hour, true},
	}
	for _, file := range files {
		path, written := laptop.local(file.name), time.Now().Add(-file.age)
		testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		testkit.Must(t, os.WriteFile(path, nil, 0o600))
		testkit.Must(t, os.Chtimes(path, written, written))
	}
	laptop.sync()
	for _, file := range files {
		if _, err := os.Stat(laptop.local(file.name)); (err == nil) != file.stays {
			t.Errorf("%s: want it to stay: %v, got %v", file.name, file.stays, err)
		}
	}
}

func TestAPeersHeartbeatKeepsNothingOfALongerOne(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	laptop := join(t, remote, "laptop")
	join(t, remote, "desktop")
	path := laptop.local("fleet", "desktop", "last-sync.txt")
	testkit.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(t, os.WriteFile(path, []byte("2020-01-01T00:00:00+00:00\r\n"), 0o600))
	laptop.sync()
	heartbeat, err := os.ReadFile(path)
	testkit.Must(t, err)
	if at, err := time.Parse("2006-01-02T15:04:05Z\n", string(heartbeat)); err != nil || time.Since(at) > time.Hour {
		t.Errorf("the heartbeat is %q", heartbeat)
	}
}
