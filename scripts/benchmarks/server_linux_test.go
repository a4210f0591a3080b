package benchmarks_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// far is the delay at which the targets apply.
const far = 50 * time.Millisecond

// server is `rclone serve` behind a proxy that counts and delays requests. Unlike those of
// internal/testkit/loopback it keeps its listings, which would otherwise cost more than the client's
// work, and has its own process, since a child's peak memory counts that of its parent.
type server struct {
	link
	remote   string
	requests atomic.Int64
}

// link is a way to reach a remote.
type link struct {
	protocol string
	delay    time.Duration
}

func eachLink(b *testing.B, measure func(*testing.B, link)) {
	for _, l := range []link{{"s3", 0}, {"s3", far}, {"webdav", 0}, {"webdav", far}} {
		b.Run(fmt.Sprintf("%s+%dms", l.protocol, l.delay.Milliseconds()), func(b *testing.B) { measure(b, l) })
	}
}

// serve starts a server over dir. It may not see what is put there from then on.
func (l link) serve(b *testing.B, dir string) *server {
	s, forward := &server{link: l}, forwardTo(startServer(b, l.protocol, filepath.Dir(dir)))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.requests.Add(1)
		time.Sleep(l.delay)
		// Otherwise an answer that begins at once can cut off the forwarding of the request.
		_ = http.NewResponseController(w).EnableFullDuplex()
		forward.ServeHTTP(w, r)
	}))
	b.Cleanup(proxy.Close)
	s.remote = remoteAt(l.protocol, proxy.Listener.Addr().String(), filepath.Base(dir))
	return s
}

func forwardTo(address string) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", address },
		Transport: &http.Transport{MaxIdleConnsPerHost: 128, DisableCompression: true},
	}
}

// serveS3 has no proxy, which would slow a large transfer and hide what its client costs.
func (c *crowd) serveS3() *server { return c.s3At(startServer(c.b, "s3", filepath.Dir(c.dir))) }

func (c *crowd) s3At(address string) *server {
	return &server{remote: remoteAt("s3", address, filepath.Base(c.dir))}
}

func rclone(b *testing.B, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.Context(), "rclone", args...)
	cmd.Env = []string{"HOME=" + b.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

func startServer(b *testing.B, protocol, dir string) (address string) {
	server := rclone(b, "serve", protocol, dir, "--addr", "127.0.0.1:0")
	if protocol == "s3" {
		server.Args = append(server.Args, "--auth-key", "loopback,not-a-secret")
	}
	stderr, err := server.StderrPipe()
	testkit.Must(b, err)
	testkit.Must(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() }) // The benchmark's context has killed it.
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(lines.Text()); address != "" {
			go io.Copy(io.Discard, stderr) //nolint:errcheck // It ends with the server.
			return address
		}
	}
	b.Fatalf("rclone serve %s did not start", protocol)
	return ""
}

func remoteAt(protocol, address, folder string) string {
	if protocol == "s3" {
		return fmt.Sprintf(":s3,provider=Other,endpoint='http://%s',access_key_id=loopback,secret_access_key=not-a-secret:%s/", address, folder)
	}
	return fmt.Sprintf(":webdav,vendor=other,url='http://%s':%s/", address, folder)
}

// sync runs a cycle of m through the server.
func (s *server) sync(b *testing.B, m machine) run { return s.fleet(b, m, "sync") }

// fleet runs a command of m through the server, and starts the count of requests again.
func (s *server) fleet(b *testing.B, m machine, args ...string) run {
	s.requests.Store(0)
	return finish(b, s.command(m, args...))
}

func (s *server) command(m machine, args ...string) *exec.Cmd {
	cmd := m.command(args...)
	cmd.Env = append(cmd.Env, "RCLONE_REMOTE="+s.remote)
	return cmd
}

// describe logs what the last cycle cost, which a benchmark that misses its target would not report.
func (s *server) describe(b *testing.B, cycle run) {
	b.Helper()
	b.Logf("fleet: %s, %d requests", cycle.cost(), s.requests.Load())
}

// speedUp reports how many times faster ours is. Only a far remote is held to the target.
func (s *server) speedUp(b *testing.B, ours, theirs time.Duration, least float64, unit string) {
	b.Helper()
	times := theirs.Seconds() / ours.Seconds()
	b.Logf("rclone: %.0f ms, %d requests, %.1f times as long", milliseconds(theirs), s.requests.Load(), times)
	if report(b, times, unit); s.delay == far && times < least {
		b.Errorf("%s is %.3g, under the target of %g", unit, times, least)
	}
}

const maxMiB = 150

func (r run) peakMiB() float64 { return float64(r.SysUsage().(*syscall.Rusage).Maxrss) / 1024 }

func (r run) cost() string {
	return fmt.Sprintf("%.0f ms, %.0f on the processor, %.0f MiB", milliseconds(r.took), processorTime(r)*1000, r.peakMiB())
}
