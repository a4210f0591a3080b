//go:build unix

package runtimes_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/actortest"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// theNameFollowsTheLiveRelease is for containers, which find each other by service name.
func theNameFollowsTheLiveRelease(t *testing.T, s subject) {
	t.Cleanup(func() { // After the last image has gone.
		testkit.Equal(t, actortest.Docker(t, "network", "ls", "--quiet", "--filter", "name="+runtimes.Namespace(s.root)), "")
	})
	replaced, gated := web(), web()
	replaced.Replace = true
	gated.Data, gated.Env = []string{"/gate"}, map[string]string{"GATE": "/gate/open"}
	client := start(t, s.build(t, "client", "web", "c1", replaced), nil).healthy(t)
	old := start(t, s.build(t, "web", "web", "v1", gated), nil).healthy(t)
	testkit.Must(t, old.TakeName(t.Context(), true))
	next := start(t, s.build(t, "web", "web", "v2", gated), nil).healthy(t)
	leadsTo := func(version string) {
		t.Helper()
		testkit.EventuallyEqual(t, version, func() string { return client.get("/get?web:8080") })
		for range 10 { // A name with two addresses would show.
			testkit.Equal(t, client.get("/get?web:8080"), version)
		}
	}
	move := func(from, to started) {
		t.Helper()
		testkit.Must(t, from.TakeName(t.Context(), false))
		testkit.Must(t, to.TakeName(t.Context(), true))
	}
	leadsTo("v1")
	testkit.Equal(t, next.get("/get?web:8080")+next.get("/get?client:8080"), "v1c1")

	// Requests that are under way outlast the moves: one at the published port, and one between containers.
	direct, err := http.Get("http://" + next.Address + "/stream")
	testkit.Must(t, err)
	defer direct.Body.Close()
	between := make(chan string, 1)
	go func() { between <- next.get("/get?web:8080/stream") }()
	testkit.EventuallyEqual(t, true, func() bool { return strings.Contains(next.get("/read?/proc/net/tcp"), ":1F90 01 ") })
	move(old, next)
	leadsTo("v2")
	move(next, old)
	leadsTo("v1")

	testkit.Must(t, os.WriteFile(filepath.Join(s.root, "data", "web", "gate", "open"), nil, 0o600))
	streamed, err := io.ReadAll(direct.Body)
	testkit.Must(t, err)
	testkit.Equal(t, string(streamed), "begun\nv2")
	testkit.Equal(t, <-between, "begun\nv1")

	old.get("/crash")
	<-old.Exited()
	move(old, next)
	leadsTo("v2")
}
