package benchmarks_test

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// killAndResume kills an upload and then a download at 90%, and counts what the next try of each moves.
func killAndResume(b *testing.B, program string) {
	c, v := newCrowd(b, program), newVideo(b)
	behind := startServer(b, "s3", filepath.Dir(c.dir))
	resume := func(direction string, m machine, first, next []string) {
		before := c.killPartWay(behind, m, first...)
		after := &meter{}
		s, closeProxy := after.proxy(c, behind)
		finished := s.fleet(b, m, next...)
		closeProxy()
		b.Logf("The %s was killed after %d MiB. The next try moved %d MiB: %s.", direction, before>>20, after.moved.Load()>>20, finished.cost())
		target(b, 100*float64(after.moved.Load())/videoSize, 20, direction+"-percent")
	}

	resume("upload", c.desktop, sendArgs("laptop", "--attach", v.source), []string{"sync"})
	waiting := decode[fleet.SyncResult](b, c.s3At(behind).fleet(b, c.laptop, "sync", "--json")).Status.PendingRequests
	if len(waiting) != 1 {
		b.Fatalf("%d letters came, want 1", len(waiting))
	}
	save := []string{"read", waiting[0].ID, "--save", v.saved}
	resume("download", c.laptop, save, save)
	v.checkAndClear(b)
}

// killPartWay runs a command until 90% of the video's size has passed the proxy, and gives how much did.
func (c *crowd) killPartWay(behind string, m machine, args ...string) (moved int64) {
	started := make(chan *exec.Cmd, 1)
	cut := &meter{limit: videoSize * 9 / 10, atLimit: func() {
		cmd := <-started
		_ = cmd.Process.Kill() // How it ended is checked below.
		started <- cmd
	}}
	s, closeProxy := cut.proxy(c, behind)
	cmd := s.command(m, args...)
	testkit.Must(c.b, cmd.Start())
	started <- cmd
	err := cmd.Wait()
	closeProxy()
	if cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL || cut.moved.Load() < cut.limit {
		c.b.Fatalf("fleet %s was not killed part way: %v, after %d bytes", args[0], err, cut.moved.Load())
	}
	return cut.moved.Load()
}

// meter counts the bodies of requests and of answers. If it has a limit, nothing passes beyond that.
type meter struct {
	moved   atomic.Int64
	limit   int64
	atLimit func()
}

// proxy puts the meter in front of a server. Closing it waits for the requests that are under way.
func (m *meter) proxy(c *crowd, behind string) (s *server, closeProxy func()) {
	forward := forwardTo(behind)
	forward.ErrorLog = log.New(io.Discard, "", 0) // A kill breaks every request that is under way.
	forward.ModifyResponse = func(answer *http.Response) error {
		answer.Body = meteredBody{answer.Body, m}
		return nil
	}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex() // As in link.serve.
		metered := r.Clone(r.Context())
		metered.Body = meteredBody{r.Body, m}
		forward.ServeHTTP(w, metered)
	}))
	c.b.Cleanup(proxy.Close)
	return c.s3At(proxy.Listener.Addr().String()), proxy.Close
}

type meteredBody struct {
	io.ReadCloser
	meter *meter
}

func (body meteredBody) Read(buffer []byte) (int, error) {
	m := body.meter
	if m.limit > 0 && m.moved.Load() >= m.limit {
		m.atLimit()
		return 0, errors.New("the link is cut")
	}
	n, err := body.ReadCloser.Read(buffer)
	m.moved.Add(int64(n))
	return n, err
}
