package cmd_test

import (
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

func TestAnUnreachableRemoteHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	// These mostly wait, so they all run at once, whatever -parallel allows.
	var all sync.WaitGroup
	for kind, start := range map[string]func(testing.TB) *loopback.Remote{"s3": loopback.S3, "webdav": loopback.WebDAV, "sftp": loopback.SFTP} {
		for how, cutOff := range map[string]func(*loopback.Remote){"refusing": (*loopback.Remote).Refuse, "silent": (*loopback.Remote).Hang} {
			all.Go(func() {
				t.Run(kind+"/"+how, func(t *testing.T) { rideOut(t, start(t), cutOff) })
			})
		}
	}
	all.Wait()
}

func rideOut(t *testing.T, remote *loopback.Remote, cutOff func(*loopback.Remote)) {
	desktop, laptop := join(t, remote, "desktop"), join(t, remote, "laptop")
	cutOff(remote)

	began := time.Now()
	within := func(limit time.Duration, what string) {
		t.Helper()
		if took := time.Since(began); took > limit {
			t.Errorf("%s took %s, and is promised to end within %s", what, took, limit)
		}
	}
	cycle := laptop.start("sync", "--json")
	receipt := laptop.send("desktop", "Build", "Build main")
	within(10*time.Second, "send")
	if receipt.State != mailbox.Queued || receipt.Note == "" {
		t.Errorf("the letter is %s, with the note %q", receipt.State, receipt.Note)
	}
	failure := document[fault.Document](cycle.wait().exits(exitError)).Error
	within(20*time.Second, "sync")
	if failure.Code != fault.Unreachable || failure.Hint == "" {
		t.Errorf("sync failed with %+v", *failure)
	}
	if status := laptop.status(); status.QueuedCount != 1 || status.LastFailure == nil {
		t.Errorf("status tells of neither the queue nor the failure: %+v", status)
	}

	remote.Restore()
	laptop.sync()
	wantWaiting(t, document[fleet.SyncResult](desktop.fleet("sync", "--json").exits(exitNews)).Status, receipt.ID)
}
