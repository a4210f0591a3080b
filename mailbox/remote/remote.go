// Package remote reaches a folder on any rclone backend. It adds what a mailbox
// needs and rclone leaves open: a silent remote ends a call, a slow one does
// not, a half-written file never has its final name, and every failure has a fix.
//
// A program chooses its backends by importing them.
package remote

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config"
	"github.com/rclone/rclone/fs/fspath"

	"github.com/fleetpost/fleetpost/internal/damage"
)

// Remote is a folder's address. It keeps its connections from one visit to the next.
type Remote struct {
	path string
	// local is nil until [Remote.KeepStateIn].
	local  *damage.Log
	pauses pauses

	mu         sync.Mutex
	connection *connection
	feed       *feed
}

// New takes an rclone path such as "gdrive:mail", or a local one. It makes no request.
func New(path string) *Remote {
	r := &Remote{path: path}
	r.pauses.remote = r
	return r
}

// KeepStateIn names the local folder, for what must outlast a process: a pause that the remote has
// asked for, and its host key. Without one, no host key is pinned. Call it before any visit.
func (r *Remote) KeepStateIn(localRoot string) {
	r.local, r.pauses.path = new(damage.Open(localRoot)), filepath.Join(localRoot, "state", "pause.json")
}

// IsLocal reports whether path is on this machine's own file system.
func IsLocal(path string) bool {
	parsed, err := fspath.Parse(path)
	return err == nil && parsed.Name == ""
}

// IsDefined reports whether rclone's settings or the environment have a remote of that name.
func IsDefined(name string) bool {
	_, fromToken := unkept.remotes.Load(name)
	return fromToken || loadConfig() == nil && slices.Contains(config.GetRemoteNames(), name)
}

// String is the path without the options of a connection string, which may hold secrets.
func (r *Remote) String() string {
	parsed, err := fspath.Parse(r.path)
	switch {
	case err != nil:
		return "the remote"
	case parsed.Name == "":
		return r.path
	}
	return parsed.Name + ":" + parsed.Path
}

// Visit connects. Once the remote has been silent for the given time, has refused the login
// or has asked for a pause, every call of the visit fails, those still to come included.
// During a pause, which any process may have begun, it fails without a request.
func (r *Remote) Visit(ctx context.Context, timeout time.Duration) (*Folder, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	last := r.pauses.reload()
	if err := r.stillRefused(last); err != nil {
		return nil, err
	}
	if err := r.pauses.await(ctx); err != nil {
		return nil, err
	}
	if last.Refusal != nil || r.connection != nil && r.connection.provisional {
		r.disconnect()
	}
	folder := &Folder{remote: r, watchdog: watchdog{timeout: timeout}, reused: r.connection != nil}
	if !folder.reused {
		connected, err := call(ctx, folder, r.connect)
		if err != nil {
			return nil, err
		}
		r.connection = connected
		r.startFeed()
	}
	folder.connection, folder.backend = r.connection, r.connection.backend
	if last.Refusal != nil {
		// One request tries the login, where the visit would begin with several at once.
		if _, err := folder.List(ctx, ""); err != nil {
			return nil, err
		}
		r.pauses.clear()
	}
	return folder, nil
}

func (r *Remote) connect(ctx context.Context, p *progress) (*connection, error) {
	connected, err := r.dial(r.path, false)
	if err == nil && connected.has("ftp") {
		connected, err = r.findDotFiles(ctx, p, connected)
	}
	if err != nil {
		return nil, r.explainConnecting(err)
	}
	return connected, nil
}

// Close drops the connections. The next visit connects anew.
func (r *Remote) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.disconnect()
}

func (r *Remote) disconnect() {
	if r.connection != nil {
		r.connection.close()
	}
	r.connection = nil
}

// ConfigPath is where rclone's own settings are, or would be.
func ConfigPath() string {
	_ = loadConfig() // The path is set even if the file cannot be read.
	return config.GetConfigPath()
}

// feed is a subscription to changes.
type feed struct {
	ctx     context.Context
	every   time.Duration
	changed func(name string)
}

// OnChange calls changed with the path of each file that the backend says has changed, until ctx ends.
// It uses the visits' connection, since a backend reports only on the folders that it has listed, and by
// the ids that it found then. So it is silent from [Remote.Close] to the next visit, and on most backends.
func (r *Remote) OnChange(ctx context.Context, every time.Duration, changed func(name string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.feed = &feed{ctx, every, changed}
	r.disconnect()
}

// startFeed subscribes on a new connection, under r.mu.
func (r *Remote) startFeed() {
	subscribe, feed := r.connection.backend.Features().ChangeNotify, r.feed
	if subscribe == nil || feed == nil || feed.ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(feed.ctx)
	r.connection.stopFeed = stop
	// The backend starts on being given an interval, and stops when the channel closes.
	intervals := make(chan time.Duration, 1)
	intervals <- feed.every
	subscribe(ctx, func(name string, _ fs.EntryType) { feed.changed(name) }, intervals)
	context.AfterFunc(ctx, func() { close(intervals) })
}
