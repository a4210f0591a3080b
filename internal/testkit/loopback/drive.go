package loopback

import (
	"os"
	"sync"
	"testing"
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
	must(d.t, os.Rename(d.dir, d.aside()))
	must(d.t, os.Mkdir(d.dir, 0o700))
	d.unmounted = true
}

func (d *drive) mount() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.unmounted {
		return
	}
	must(d.t, os.RemoveAll(d.dir))
	must(d.t, os.Rename(d.aside(), d.dir))
	d.unmounted = false
}

func (d *drive) aside() string { return d.dir + ".unmounted" }
