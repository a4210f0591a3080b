package loopback_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/fserrors"
	"github.com/rclone/rclone/fs/object"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestPutListRead(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		c := connect(t, remote)
		testkit.Must(t, c.put("a letter.md", "hello"))
		c.wantNames("a letter.md")
		c.wantText("a letter.md", "hello")
		if remote.Dir == "" {
			return
		}
		testkit.Must(t, os.Rename(filepath.Join(remote.Dir, "a letter.md"), filepath.Join(remote.Dir, "moved.md")))
		c.wantNames("moved.md")
		testkit.Must(t, os.WriteFile(filepath.Join(remote.Dir, "moved.md"), []byte("HELLO"), 0o600))
		c.wantText("moved.md", "HELLO")
	})
}

func TestCryptHidesNames(t *testing.T) {
	t.Parallel()
	remote := loopback.Crypt(t)
	testkit.Must(t, connect(t, remote).put("letter.md", "hello"))
	if got := strings.Join(remote.Requests(), "\n"); !strings.Contains(got, "PUT /bucket/") || strings.Contains(got, "letter") {
		t.Errorf("the server saw:\n%s", got)
	}
}

func TestManyClientsAtOnce(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		c := connectTrying(t, remote, 10) // WebDAV answers 423 when two make one folder at once
		var names []string
		var clients sync.WaitGroup
		for i := range 64 {
			name := fmt.Sprintf("%02d.md", i)
			names = append(names, name)
			clients.Go(func() {
				err := c.put(name, name)
				// rclone's S3 server can fail an upload while it lists that folder anew, and rclone repeats no stream.
				for try := 0; try < 3 && fserrors.IsRetryError(err); try++ {
					err = c.put(name, name)
				}
				if err != nil {
					t.Errorf("put %s: %v", name, err)
				}
				c.wantText(name, name)
			})
		}
		clients.Wait()
		c.wantNames(names...)
	})
}

func TestRefuse(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		c := connect(t, remote)
		testkit.Must(t, c.put("kept.md", "hello"))
		remote.Refuse()
		if remote.Path == remote.Dir+"/" {
			c.wantNames()
		} else if names, err := c.names(); err == nil {
			t.Errorf("listed %q while refused", names)
		}
		remote.Restore()
		connect(t, remote).wantNames("kept.md")
	})
}

func TestHang(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *loopback.Remote{"s3": loopback.S3, "sftp": loopback.SFTP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			remote := start(t)
			c := connect(t, remote)
			testkit.Must(t, c.put("kept.md", "hello"))
			remote.Hang()
			done := make(chan error, 1)
			go func() { done <- c.put("lost.md", "hello") }()
			select {
			case err := <-done:
				t.Fatalf("a hung remote answered: %v", err)
			case <-time.After(500 * time.Millisecond):
			}
			if exists(remote, "lost.md") {
				t.Error("a hung remote took a file")
			}
			remote.Restore()
			<-done
			connect(t, remote).wantText("kept.md", "hello")
		})
	}
}

func TestRequests(t *testing.T) {
	t.Parallel()
	remote := loopback.S3(t)
	connect(t, remote).wantNames()
	if got := remote.Requests(); len(got) != 1 || !strings.HasPrefix(got[0], "GET /bucket?") {
		t.Errorf("a listing made requests %q", got)
	}
	if got := remote.Requests(); len(got) != 0 {
		t.Errorf("requests %q were given twice", got)
	}
}

func TestDelayAndThrottle(t *testing.T) {
	t.Parallel()
	const least = 300 * time.Millisecond
	remote := loopback.WebDAV(t)
	c := connect(t, remote)
	wantSlow := func(what string, do func()) {
		start := time.Now()
		do()
		if took := time.Since(start); took < least {
			t.Errorf("%s took only %v", what, took)
		}
	}

	remote.Delay(least)
	wantSlow("a delayed listing", func() { c.wantNames() })
	remote.Delay(0)

	noise := make([]byte, 300_000) // the server would compress anything else
	rand.Read(noise)
	text := string(noise)
	remote.Throttle(1_000_000)
	wantSlow("a throttled upload", func() { testkit.Must(t, c.put("big", text)) })
	wantSlow("a throttled download", func() { c.wantText("big", text) })
}

func TestIntercept(t *testing.T) {
	t.Parallel()
	remote := loopback.S3(t)
	c := connect(t, remote)
	remote.Intercept(func(req *http.Request, forward func() int) int {
		switch req.Method + " " + req.URL.Path {
		case "PUT /bucket/before":
			return http.StatusForbidden
		case "PUT /bucket/after":
			if status := forward(); status != http.StatusOK {
				t.Errorf("forward gave status %d", status)
			}
			return http.StatusForbidden
		case "PUT /bucket/watched":
			forward()
		}
		return 0
	})
	for _, name := range []string{"before", "after"} {
		if c.put(name, "hello") == nil {
			t.Errorf("put %s succeeded", name)
		}
	}
	testkit.Must(t, c.put("watched", "hello"))
	testkit.Must(t, c.put("untouched", "hello"))
	c.wantNames("after", "untouched", "watched")

	remote.Intercept(nil)
	testkit.Must(t, c.put("before", "hello"))
}

func TestForwardOutlivesTheClient(t *testing.T) {
	t.Parallel()
	remote := loopback.S3(t)
	c := connect(t, remote)
	var kill context.CancelFunc
	c.ctx, kill = context.WithCancel(c.ctx)
	defer kill()
	forwarded := make(chan int, 1)
	remote.Intercept(func(req *http.Request, forward func() int) int {
		if req.URL.Path == "/bucket/last" {
			kill()
			<-req.Context().Done()
			forwarded <- forward()
		}
		return 0
	})
	if err := c.put("last", "hello"); !errors.Is(err, context.Canceled) {
		t.Fatalf("put gave %v", err)
	}
	if status := <-forwarded; status != http.StatusOK || !exists(remote, "last") {
		t.Errorf("the request had status %d and no effect", status)
	}
}

// client uses a remote through rclone.
type client struct {
	t   *testing.T
	ctx context.Context
	fs  fs.Fs
}

// connect gives a client with no retries to hide a fault.
func connect(t *testing.T, remote *loopback.Remote) *client {
	t.Helper()
	return connectTrying(t, remote, 1)
}

func connectTrying(t *testing.T, remote *loopback.Remote, tries int) *client {
	t.Helper()
	ctx, settings := fs.AddConfig(t.Context())
	settings.LowLevelRetries = tries
	f, err := fs.NewFs(ctx, remote.Path)
	testkit.Must(t, err)
	return &client{t, ctx, f}
}

func (c *client) put(name, text string) error {
	info := object.NewStaticObjectInfo(name, time.Now(), int64(len(text)), true, nil, nil)
	_, err := c.fs.Put(c.ctx, strings.NewReader(text), info)
	return err
}

func (c *client) names() ([]string, error) {
	entries, err := c.fs.List(c.ctx, "")
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Remote())
	}
	slices.Sort(names)
	return names, err
}

func (c *client) read(name string) ([]byte, error) {
	file, err := c.fs.NewObject(c.ctx, name)
	if err != nil {
		return nil, err
	}
	body, err := file.Open(c.ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (c *client) wantNames(want ...string) {
	c.t.Helper()
	if got, err := c.names(); err != nil || !slices.Equal(got, want) {
		c.t.Errorf("listed %q, %v; want %q", got, err, want)
	}
}

func (c *client) wantText(name, want string) {
	c.t.Helper()
	if got, err := c.read(name); err != nil || string(got) != want {
		c.t.Errorf("read %.20q, %v from %s; want %.20q", got, err, name, want)
	}
}

func exists(remote *loopback.Remote, name string) bool {
	_, err := os.Stat(filepath.Join(remote.Dir, name))
	return err == nil
}
