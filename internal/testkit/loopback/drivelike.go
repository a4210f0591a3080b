package loopback

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rclone/rclone/backend/overview"
	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config/configmap"
	"github.com/rclone/rclone/fs/object"
)

// Twin ends the name on disk of a folder that a [DriveLike] remote lists under the name before it.
// As on Drive, a path leads only into the other one.
const Twin = ".twin"

// Quirk is a way in which a [DriveLike] remote misbehaves once [Remote.Develop] is called.
type Quirk string

// The quirks.
const (
	ReadOnly     Quirk = "read-only"
	MergeRefused Quirk = "merge-refused"
	// HourAhead stamps new files with the server's clock, which is an hour fast.
	HourAhead Quirk = "hour-ahead"
	// KeepsFolderIDs makes a backend know a folder as the one that it first listed, until its cache
	// is flushed. It lists a replaced one as empty, and its feed tells only of the folders that it knows.
	KeepsFolderIDs Quirk = "keeps-folder-ids"
)

const (
	feedFile    = "feed"
	trashPrefix = "trash-"
)

func init() {
	fs.Register(&fs.RegInfo{Name: "drivelike", NewFs: newDriveLike, Overview: new(overview.BackendConfig), Options: fs.Options{
		{Name: "controls"}, {Name: "use_trash", Default: true}, {Name: "batch_mode", Default: "sync"},
	}})
}

// DriveLike is a folder with what Google Drive has and rclone's servers lack: folders that
// share a name, a way to merge them, a feed of changes and a trash. It also has Dropbox's
// batch_mode, and commits no async batch. It works in this process only.
func DriveLike(t testing.TB) *Remote {
	t.Helper()
	prepareRclone()
	dir := newFolder(t, "drive")
	return &Remote{Path: fmt.Sprintf(":drivelike,controls='%s':%s/", filepath.Dir(dir), dir), Dir: dir}
}

// Develop gives a [DriveLike] remote a quirk.
func (r *Remote) Develop(quirk Quirk) error {
	return os.WriteFile(filepath.Join(filepath.Dir(r.Dir), string(quirk)), nil, 0o600)
}

// Announce puts a changed file's path in the feed of a [DriveLike] remote, in place of any unread one.
func (r *Remote) Announce(name string) error {
	feed := filepath.Join(filepath.Dir(r.Dir), feedFile)
	return errors.Join(os.WriteFile(feed+".new", []byte(name), 0o600), os.Rename(feed+".new", feed))
}

// driveLike takes its orders from files in controls, since rclone makes it from a string.
type driveLike struct {
	fs.Fs
	root, controls  string
	useTrash, async bool
	folders         sync.Map // of os.FileInfo, by path
}

func newDriveLike(ctx context.Context, _, root string, options configmap.Mapper) (fs.Fs, error) {
	controls, _ := options.Get("controls")
	local, err := fs.NewFs(ctx, root)
	useTrash, _ := options.Get("use_trash")
	batchMode, _ := options.Get("batch_mode")
	return &driveLike{Fs: local, root: root, controls: controls, useTrash: useTrash == "true", async: batchMode == "async"}, err
}

func (d *driveLike) has(quirk Quirk) bool {
	_, err := os.Stat(filepath.Join(d.controls, string(quirk)))
	return err == nil
}

func (d *driveLike) Features() *fs.Features {
	features := *d.Fs.Features()
	features.DuplicateFiles, features.MergeDirs, features.ChangeNotify = true, d.mergeDirs, d.changeNotify
	features.DirCacheFlush, features.Move = d.folders.Clear, d.move
	return &features
}

// knows reports whether the folder at dir is the one that was first listed there.
func (d *driveLike) knows(dir string) bool {
	first, listed := d.folders.Load(dir)
	now, err := os.Stat(filepath.Join(d.root, dir))
	return !d.has(KeepsFolderIDs) || listed && err == nil && os.SameFile(first.(os.FileInfo), now)
}

func (d *driveLike) List(ctx context.Context, dir string) (fs.DirEntries, error) {
	if folder, err := os.Stat(filepath.Join(d.root, dir)); err == nil {
		d.folders.LoadOrStore(dir, folder)
		if !d.knows(dir) {
			return nil, nil
		}
	}
	entries, err := d.Fs.List(ctx, dir)
	for i, entry := range entries {
		if file, isFile := entry.(fs.Object); isFile {
			entries[i] = driveFile{file, d}
		} else {
			entries[i] = fs.NewDir(strings.TrimSuffix(entry.Remote(), Twin), entry.ModTime(ctx)).SetID(entry.Remote())
		}
	}
	return entries, err
}

func (d *driveLike) Put(ctx context.Context, in io.Reader, file fs.ObjectInfo, options ...fs.OpenOption) (fs.Object, error) {
	if d.has(ReadOnly) {
		return nil, fs.ErrorPermissionDenied
	}
	if d.async {
		data, err := io.ReadAll(in)
		return object.NewMemoryObject(file.Remote(), time.Now(), data), err
	}
	if d.has(HourAhead) {
		file = object.NewStaticObjectInfo(file.Remote(), time.Now().Add(time.Hour), file.Size(), true, nil, d)
	}
	return d.Fs.Put(ctx, in, file, options...)
}

// driveFile is a file from a listing.
type driveFile struct {
	fs.Object
	drive *driveLike
}

func (f driveFile) Remove(ctx context.Context) error {
	if !f.drive.useTrash {
		return f.Object.Remove(ctx)
	}
	return os.Rename(filepath.Join(f.drive.root, f.Remote()), filepath.Join(f.drive.controls, trashPrefix+rand.Text()))
}

// Trash counts the files in that of a [DriveLike] remote.
func (r *Remote) Trash() int {
	files, _ := filepath.Glob(filepath.Join(filepath.Dir(r.Dir), trashPrefix+"*")) // The pattern is well formed.
	return len(files)
}

func (d *driveLike) move(ctx context.Context, file fs.Object, to string) (fs.Object, error) {
	if listed, ok := file.(driveFile); ok {
		file = listed.Object
	}
	return d.Fs.Features().Move(ctx, file, to)
}

// mergeDirs moves entries as Drive does: two folders of one name inside stay two.
func (d *driveLike) mergeDirs(_ context.Context, dirs []fs.Directory) error {
	if d.has(MergeRefused) {
		return fs.ErrorPermissionDenied
	}
	into, from := filepath.Join(d.root, dirs[0].ID()), filepath.Join(d.root, dirs[1].ID())
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		target := filepath.Join(into, entry.Name())
		if _, lookErr := os.Stat(target); lookErr == nil && entry.IsDir() {
			target += Twin
		}
		err = errors.Join(err, os.Rename(filepath.Join(from, entry.Name()), target))
	}
	return errors.Join(err, os.Remove(from))
}

// changeNotify starts on being given an interval, though it keeps its own, and stops when the channel closes.
func (d *driveLike) changeNotify(_ context.Context, notify func(string, fs.EntryType), intervals <-chan time.Duration) {
	feed := filepath.Join(d.controls, feedFile)
	go func() {
		for _, open := <-intervals; open; {
			select {
			case _, open = <-intervals:
			case <-time.After(10 * time.Millisecond):
				if name, err := os.ReadFile(feed); err == nil && os.Remove(feed) == nil && d.knows(path.Dir(string(name))) {
					notify(string(name), fs.EntryObject)
				}
			}
		}
	}()
}
