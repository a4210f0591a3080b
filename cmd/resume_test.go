package cmd_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

func TestAKilledTransferMovesOnlyTheMissingParts(t *testing.T) {
	t.Parallel()
	remote := loopback.S3(t)
	laptop, desktop := pair(t, remote)
	writeFourParts(t, filepath.Join(laptop.home, "image"))
	// Parts move side by side, so what a kill leaves need not be the first ones.
	whole, missing := []string{"1-0001.age", "1-0003.age"}, []string{"1-0002.age", "1-0004.age"}
	holdsWhole := func(folders string) func() bool {
		return func() bool { return slices.Equal(fullParts(t, folders), whole) }
	}
	cache := desktop.local("parcels", "*", "*.parts")

	killMidway(remote, laptop, missing, holdsWhole(shared(remote, "laptop", "parcels", "*")),
		append(sendArgs("desktop", "Image", "Keep it"), "--attach", "image")...)
	wantFiles(t, inbox(remote, "desktop"), 0)
	remote.Requests()
	sends := laptop.sync().Status.OutstandingSends
	testkit.DeepEqual(t, partsMoved(remote, http.MethodPut), missing)
	if len(sends) != 1 || !sends[0].Sealed {
		t.Fatalf("sent: %+v", sends)
	}

	wantWaiting(t, desktop.sync().Status, sends[0].ID)
	save := []string{"read", sends[0].ID, "--save", "saved"}
	killMidway(remote, desktop, missing, holdsWhole(cache), save...)
	testkit.Equal(t, desktop.has("saved/image"), false)
	remote.Requests()
	desktop.fleet(save...).exits(0)
	testkit.DeepEqual(t, partsMoved(remote, http.MethodGet), missing)
	testkit.Equal(t, digestOf(t, filepath.Join(desktop.home, "saved", "image")), digestOf(t, filepath.Join(laptop.home, "image")))
	wantFiles(t, filepath.Join(desktop.home, "saved"), 1)
	testkit.Equal(t, len(fullParts(t, cache)), 0)
}

// writeFourParts makes a sparse file, in which each part begins with its number.
func writeFourParts(t *testing.T, name string) {
	t.Helper()
	file, err := os.Create(name)
	testkit.Must(t, err)
	for i := range int64(4) {
		_, err := file.WriteAt(fmt.Append(nil, "part ", i), i*letter.PartSize)
		testkit.Must(t, err)
	}
	testkit.Must(t, file.Close())
}

// killMidway runs a command while the server holds some parts back. It kills it when it has asked for those, and the rest have moved.
func killMidway(remote *loopback.Remote, m *machine, held []string, restHaveMoved func() bool, args ...string) {
	m.t.Helper()
	var asked sync.Map
	killed := make(chan struct{})
	defer close(killed)
	remote.Intercept(func(req *http.Request, _ func() int) int {
		part := path.Base(req.URL.Path)
		if req.Method == http.MethodHead || !slices.Contains(held, part) {
			return 0
		}
		asked.Store(part, true)
		<-killed
		return http.StatusServiceUnavailable
	})
	defer remote.Intercept(nil)
	run := m.start(args...)
	testkit.Eventually(m.t, "the transfer to get that far", func() bool {
		return restHaveMoved() && !slices.ContainsFunc(held, func(part string) bool {
			_, found := asked.Load(part)
			return !found
		})
	})
	testkit.Must(m.t, run.cmd.Process.Kill())
	if !run.wait().wasKilled() {
		m.t.Fatalf("the kill did not land: %v", run.cmd.ProcessState)
	}
}

// fullParts names the sealed parts of the full size in the folders that match.
func fullParts(t *testing.T, folders string) (parts []string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folders, "*.age"))
	testkit.Must(t, err)
	for _, name := range paths {
		if info, err := os.Stat(name); err == nil && info.Size() == sealing.Size(letter.PartSize) {
			parts = append(parts, info.Name())
		}
	}
	return parts
}

// partsMoved names the part of each request with that method, since the requests were last taken.
func partsMoved(remote *loopback.Remote, method string) (parts []string) {
	for _, request := range remote.Requests() {
		target, _, _ := strings.Cut(request, "?")
		if strings.HasPrefix(target, method+" ") && strings.Contains(target, "/parcels/") {
			parts = append(parts, path.Base(target))
		}
	}
	slices.Sort(parts)
	return parts
}

func digestOf(t *testing.T, name string) string {
	t.Helper()
	file, err := os.Open(name)
	testkit.Must(t, err)
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	testkit.Must(t, err)
	return fmt.Sprintf("%x", hash.Sum(nil))
}
