package loopback

import (
	"context"
	"sync"
	"time"

	"github.com/rclone/rclone/fs"
)

// disk is the folder that a server serves. It expires the server's cached listings
// before each request, so that what a test plants there shows at once.
//
// Setting dir_cache_time to 0 is no substitute: the server then lists a folder again for
// each of its entries, 11 s for 900 over WebDAV, and its timers spin while a file is open.
type disk struct {
	fs.Fs

	expiring sync.Mutex // makes a request wait for an expiry that another began
	notify   func(dir string, kind fs.EntryType)

	mu     sync.Mutex
	cached []string
}

// Features claims to report changes, which is how a server hands over the means to expire.
func (d *disk) Features() *fs.Features {
	features := *d.Fs.Features()
	features.ChangeNotify = func(_ context.Context, notify func(string, fs.EntryType), intervals <-chan time.Duration) {
		d.notify = notify
		go func() { <-intervals }()
	}
	return &features
}

func (d *disk) List(ctx context.Context, dir string) (fs.DirEntries, error) {
	d.mu.Lock()
	d.cached = append(d.cached, dir)
	d.mu.Unlock()
	return d.Fs.List(ctx, dir)
}

func (d *disk) expireListings() {
	d.expiring.Lock()
	defer d.expiring.Unlock()
	d.mu.Lock()
	cached := d.cached
	d.cached = nil
	d.mu.Unlock()
	for _, dir := range cached {
		d.notify(dir, fs.EntryDirectory)
	}
}
