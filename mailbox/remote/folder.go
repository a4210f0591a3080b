package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/accounting"
	"github.com/rclone/rclone/fs/list"
	"github.com/rclone/rclone/fs/object"

	"github.com/fleetpost/fleetpost/internal/fault"
)

const (
	wideParallel   = 32
	narrowParallel = 6
)

// Folder is a remote for the length of one visit. Paths are slash-separated and
// relative to it. Its methods may be called concurrently.
type Folder struct {
	remote     *Remote
	connection *connection
	backend    fs.Fs
	watchdog   watchdog
	// reused says that the connection is that of an earlier visit.
	reused bool
}

// File is a file as a listing showed it.
type File struct {
	Name     string
	Size     int64
	Modified time.Time

	object fs.Object
}

// Stamp changes when the file is replaced, as far as a listing can tell.
func (f File) Stamp() string {
	return fmt.Sprintf("%d@%d", f.Size, f.Modified.UnixNano())
}

// HasTime reports whether Modified means anything. Backends with no times give the start of some epoch.
func (f File) HasTime() bool { return f.Modified.Year() > 2001 }

// Is reports whether two names lead to one file. Where names can repeat, a file is known
// by an id, so one from a stale listing is the same as it is in the folder that it has moved to.
func (f File) Is(other File) bool {
	return idOf(f.object) != "" && idOf(f.object) == idOf(other.object)
}

// IsNot reports whether two files are known to be different ones, which only ids can show.
func (f File) IsNot(other File) bool {
	return idOf(f.object) != "" && idOf(other.object) != "" && !f.Is(other)
}

func idOf(object fs.Object) string {
	if known, ok := object.(fs.IDer); ok {
		return known.ID()
	}
	return ""
}

// Listing is a folder's top level. Some backends let a name occur twice.
type Listing struct {
	Files   []File
	Folders []string
}

// File finds a file by name; of two, the newer.
func (l Listing) File(name string) (newest File, found bool) {
	for _, file := range l.Files {
		if file.Name == name && (!found || file.Modified.After(newest.Modified)) {
			newest, found = file, true
		}
	}
	return newest, found
}

// Named gives every file of that name.
func (l Listing) Named(name string) []File {
	return slices.DeleteFunc(slices.Clone(l.Files), func(f File) bool { return f.Name != name })
}

// String names the remote, without secrets.
func (f *Folder) String() string { return f.remote.String() }

// Parallel is how many calls to make at once. Object stores take many; other
// backends open a connection for each or ration them.
func (f *Folder) Parallel() int {
	switch {
	case f.connection.slots != nil:
		return cap(f.connection.slots)
	case f.backend.Features().BucketBased:
		return wideParallel
	}
	return narrowParallel
}

// List reads a folder. A missing one is empty, as object stores cannot tell the two apart.
func (f *Folder) List(ctx context.Context, dir string) (Listing, error) {
	return call(ctx, f, func(ctx context.Context, p *progress) (listing Listing, err error) {
		entries, err := f.entries(p.awaitingBody(ctx), dir)
		// rclone learns that a kept FTP connection has died only by using it, and each visit begins with a listing.
		for try := 0; try < maxLogins && err != nil && f.reused && f.connection.has("ftp") && lostConnection(err); try++ {
			entries, err = f.entries(ctx, dir)
		}
		for _, entry := range entries {
			if object, ok := entry.(fs.Object); !ok {
				listing.Folders = append(listing.Folders, path.Base(entry.Remote()))
			} else if object.Storable() {
				listing.Files = append(listing.Files, describe(ctx, object))
			}
		}
		return listing, err
	})
}

func (f *Folder) entries(ctx context.Context, dir string) (fs.DirEntries, error) {
	// The local backend lists a folder that it may not read as empty, and only counts an error.
	if fs.UnWrapFs(f.backend).Features().IsLocal {
		ctx = accounting.WithStatsGroup(ctx, path.Join(f.remote.path, dir))
	}
	_, counted := accounting.StatsGroupFromContext(ctx)
	stats := accounting.Stats(ctx)
	failures := stats.GetErrors()
	// Unlike the backend's own List, this drops entries that lie outside dir.
	entries, err := list.DirSorted(ctx, f.backend, true, dir)
	switch {
	case errors.Is(err, fs.ErrorDirNotFound):
		return nil, nil
	case err == nil && len(entries) == 0 && counted && stats.GetErrors() > failures:
		return nil, stats.GetLastError()
	}
	return entries, err
}

func describe(ctx context.Context, object fs.Object) File {
	modified := object.ModTime(ctx).UTC()
	if modified.Year() < 1 || modified.Year() > 9999 {
		modified = time.Time{} // JSON could not store it.
	}
	return File{storableName(path.Base(object.Remote())), object.Size(), modified, object}
}

// storableName spells out bytes that are not UTF-8. JSON would change them, and a
// file recorded under such a name would never be recognised again.
func storableName(name string) string {
	var valid strings.Builder
	for name != "" {
		r, size := utf8.DecodeRuneInString(name)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&valid, "%%%02X", name[0])
		} else {
			valid.WriteRune(r)
		}
		name = name[size:]
	}
	return valid.String()
}

// Stat looks one file up by name, or fails with [ErrNotFound].
func (f *Folder) Stat(ctx context.Context, name string) (File, error) {
	return call(ctx, f, func(ctx context.Context, _ *progress) (File, error) {
		object, err := f.backend.NewObject(ctx, name)
		if err == nil {
			err = f.confirm(ctx, object)
		}
		if err != nil {
			return File{}, notFound(err)
		}
		return describe(ctx, object), nil
	})
}

// Read fetches a file of at most limit bytes.
func (f *Folder) Read(ctx context.Context, file File, limit int64) ([]byte, error) {
	if file.Size > limit {
		return nil, tooLarge(file, limit)
	}
	var data bytes.Buffer
	data.Grow(int(max(file.Size, 0)) + bytes.MinRead)
	if err := f.Download(ctx, file, limit, &data); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

// Download streams a file of at most limit bytes. After a failure, to may still be written to.
func (f *Folder) Download(ctx context.Context, file File, limit int64, to io.Writer) error {
	return f.do(ctx, func(ctx context.Context, p *progress) error {
		p.transfers(file.Size)
		body, err := file.object.Open(ctx)
		if errors.Is(err, os.ErrNotExist) {
			return ErrNotFound
		}
		if err != nil {
			return notFound(err)
		}
		defer body.Close()
		expected := file.Size
		if expected < 0 {
			expected = smallTransfer
		}
		n, err := io.CopyBuffer(localWriter{to}, io.LimitReader(&meter{Reader: body, progress: p}, limit+1),
			make([]byte, min(max(expected, 512), 1<<20)))
		if n > limit {
			return tooLarge(file, limit)
		}
		return err
	})
}

// localWriter keeps a full disk from being blamed on the remote.
type localWriter struct{ io.Writer }

func (w localWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if err != nil {
		return n, fault.From(err)
	}
	return n, nil
}

func tooLarge(file File, limit int64) error {
	return fault.New(fault.TooLarge, "%s is larger than %d bytes", file.Name, limit)
}

// ServerTime asks the storage for the time, by writing and removing a file of that name.
// It gives the zero time where files keep the time that their writer names, or have none.
func (f *Folder) ServerTime(ctx context.Context, name string) (time.Time, error) {
	const text = "What time is it?\n"
	// No clock shows this date, so a file with any other was stamped by the server.
	named := time.Date(2003, time.February, 1, 12, 0, 0, 0, time.UTC)
	err := f.do(ctx, func(ctx context.Context, _ *progress) error {
		_, err := f.backend.Put(ctx, strings.NewReader(text), object.NewStaticObjectInfo(name, named, int64(len(text)), true, nil, f.backend))
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	file, err := f.Stat(ctx, name)
	if err != nil {
		return time.Time{}, err
	}
	if err := f.Remove(ctx, file); err != nil {
		return time.Time{}, err
	}
	if !file.HasTime() || file.Modified.Year() == named.Year() {
		return time.Time{}, nil
	}
	return file.Modified, nil
}
