package loopback

import (
	"os"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// drive is a local folder that can be unmounted, which leaves an empty mount point.
type drive struct {
	t   testing.TB
	dir string

	mu        sync.Mutex
	unmounted bool
}

func (d *drive) unmount() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.unmounted {
		return
	}
	testkit.Must(d.t, os.Rename(d.dir, d.aside()))
	testkit.Must(d.t, os.Mkdir(d.dir, 0o700))
	d.unmounted = true
}

func (d *drive) mount() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.unmounted {
		return
	}
	testkit.Must(d.t, os.RemoveAll(d.dir))
	testkit.Must(d.t, os.Rename(d.aside(), d.dir))
	d.unmounted = false
}

func (d *drive) aside() string { return d.dir + ".unmounted" }
