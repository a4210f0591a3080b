package fleet

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
)

// trigger wakes a waiter. Any number of sends before it wakes count as one.
type trigger chan struct{}

func newTrigger() trigger { return make(trigger, 1) }

func (n trigger) send() {
	select {
	case n <- struct{}{}:
	default:
	}
}

func (n trigger) clear() {
	select {
	case <-n:
	default:
	}
}

// watchFolders fires wake for each event that matters, until ctx ends. Call watch
// with the folders, and again whenever they may have been made anew. Where the system
// cannot watch, nothing happens: every caller polls as well.
func watchFolders(ctx context.Context, wake trigger, matters func(fsnotify.Event) bool) (watch func(dirs ...string)) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return func(...string) {}
	}
	go func() {
		defer watcher.Close()
		for {
			select {
			case event := <-watcher.Events:
				if matters(event) {
					wake.send()
				}
			case <-watcher.Errors:
				wake.send() // Events were lost.
			case <-ctx.Done():
				return
			}
		}
	}()
	return func(dirs ...string) {
		for _, dir := range dirs {
			_ = watcher.Add(dir) // One that is missing is tried again next time.
		}
	}
}

// Changes signals whenever any process may have changed this machine's mail, until ctx ends.
func (m *Machine) Changes(ctx context.Context) <-chan struct{} {
	const poll = 2 * time.Second
	wake, file := newTrigger(), m.self.Box.StateFile()
	_ = os.MkdirAll(filepath.Dir(file), 0o700) // Without it there is only polling.
	watchFolders(ctx, wake, func(event fsnotify.Event) bool { return event.Name == file })(filepath.Dir(file))
	go func() {
		for local.Sleep(ctx, poll, nil) {
			wake.send()
		}
	}()
	return wake
}
