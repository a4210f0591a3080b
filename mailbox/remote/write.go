package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"github.com/pkg/sftp"
	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/fserrors"
	"github.com/rclone/rclone/fs/object"
)

// Content is what a file is written from. Each try opens it anew, and must read exactly Size bytes.
type Content struct {
	Size int64
	Open func() (io.Reader, error)
}

// Bytes gives data as content.
func Bytes(data []byte) Content {
	return Content{int64(len(data)), func() (io.Reader, error) { return bytes.NewReader(data), nil }}
}

// Write replaces a small file in place. A reader may catch it half written.
// Given the files that a listing showed under that name, it leaves only one of them.
func (f *Folder) Write(ctx context.Context, name string, data []byte, listed ...File) error {
	stored, err := call(ctx, f, func(ctx context.Context, p *progress) (fs.Object, error) {
		return f.put(ctx, p, name, Bytes(data))
	})
	if err != nil || len(listed) < 2 || idOf(stored) == "" {
		return err
	}
	for _, twin := range listed {
		if !twin.Is(File{object: stored}) {
			err = errors.Join(err, f.Remove(ctx, twin))
		}
	}
	return err
}

// Upload is [Folder.Write] for a file that must appear whole or not at all.
func (f *Folder) Upload(ctx context.Context, name string, content Content) error {
	return f.do(ctx, func(ctx context.Context, p *progress) error {
		features := f.backend.Features()
		if !features.PartialUploads || features.Move == nil {
			_, err := f.put(ctx, p, name, content)
			return err
		}
		// Always the same name, so that a second try replaces what a killed one left.
		hash := sha256.Sum256([]byte(name))
		partial, err := f.put(ctx, p, path.Join(path.Dir(name), fmt.Sprintf(".keep-%x", hash[:8])), content)
		if err != nil {
			return err
		}
		_, err = features.Move(ctx, partial, name)
		if err == nil {
			return nil
		}
		// It may have worked, and only its answer have been lost. The file that is there must then stay.
		if _, lookErr := f.backend.NewObject(ctx, partial.Remote()); lookErr != nil {
			return err
		}
		// Some backends will not move over a file.
		if old, lookErr := f.backend.NewObject(ctx, name); lookErr == nil && old.Remove(ctx) == nil {
			_, err = features.Move(ctx, partial, name)
		}
		return err
	})
}

// retry repeats a write that met a passing fault, such as another writer's lock on a
// WebDAV folder. Backends do not retry a stream, and the next cycle may be an hour off.
func retry(ctx context.Context, write func() error) error {
	const firstPause = 50 * time.Millisecond
	for pause := firstPause; ; pause *= 2 {
		err := write()
		if pause > time.Second || !fserrors.IsRetryError(err) && !fserrors.ShouldRetry(err) || IsOutage(err) {
			return err
		}
		// Throttling gets one more try, which the transport holds back for as long as the server has asked.
		if cause := classify(err); cause == loginRefused || cause == storageFull || cause == throttled && pause > firstPause {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return err
		}
	}
}

func (f *Folder) put(ctx context.Context, p *progress, name string, content Content) (stored fs.Object, err error) {
	size := content.Size
	p.transfers(size)
	err = retry(ctx, func() error {
		from, err := content.Open()
		if err != nil {
			return err
		}
		info := object.NewStaticObjectInfo(name, time.Now(), size, true, nil, f.backend)
		stored, err = f.backend.Put(ctx, &meter{Reader: from, progress: p, sending: true}, info)
		return err
	})
	if err != nil {
		return nil, f.blameSpace(ctx, err, size)
	}
	if stored.Size() >= 0 && stored.Size() != size {
		return nil, fmt.Errorf("%s arrived as %d bytes instead of %d", path.Base(name), stored.Size(), size)
	}
	return stored, nil
}

// blameSpace asks an SFTP server whether it has room, since it gives a full disk as a bare failure.
func (f *Folder) blameSpace(ctx context.Context, err error, size int64) error {
	const block = 4 << 10
	about := f.backend.Features().About
	if _, refused := errors.AsType[*sftp.StatusError](err); !refused || about == nil {
		return err
	}
	if usage, aboutErr := about(ctx); aboutErr == nil && usage.Free != nil && *usage.Free < size+block {
		return fmt.Errorf("%w: %w", syscall.ENOSPC, err)
	}
	return err
}

// Move renames a file. The caller makes sure that the new name is free. Where the
// backend has no move, a failure can leave the file in both places.
func (f *Folder) Move(ctx context.Context, file File, to string) error {
	return f.do(ctx, func(ctx context.Context, p *progress) error {
		features := f.backend.Features()
		if features.Move != nil {
			err := retry(ctx, func() error {
				_, err := features.Move(ctx, file.object, to)
				return err
			})
			if !errors.Is(err, fs.ErrorCantMove) {
				return err
			}
		}
		if err := f.copy(ctx, p, file, to); err != nil {
			return err
		}
		return file.object.Remove(ctx)
	})
}

func (f *Folder) copy(ctx context.Context, p *progress, file File, to string) error {
	if onServer := f.backend.Features().Copy; onServer != nil {
		p.grace.Store(file.Size >> 22 * int64(time.Second)) // The server is silent while it copies, at 4 MiB a second or more.
		copied, err := onServer(ctx, file.object, to)
		if err == nil {
			return f.confirm(ctx, copied) // The original is about to be deleted.
		}
		if !errors.Is(err, fs.ErrorCantCopy) {
			return err
		}
	}
	body, err := file.object.Open(ctx)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = f.backend.Put(ctx, &meter{Reader: body, progress: p, sending: true}, fs.NewOverrideRemote(file.object, to))
	return err
}

// Remove deletes a file. One that is already gone is no error.
func (f *Folder) Remove(ctx context.Context, file File) error {
	return f.do(ctx, func(ctx context.Context, _ *progress) error {
		if err := file.object.Remove(ctx); !errors.Is(notFound(err), ErrNotFound) && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	})
}

// Mkdir makes a folder and its parents, on backends that have empty folders.
func (f *Folder) Mkdir(ctx context.Context, dir string) error {
	return f.do(ctx, func(ctx context.Context, _ *progress) error { return f.backend.Mkdir(ctx, dir) })
}

func (f *Folder) do(ctx context.Context, work func(context.Context, *progress) error) error {
	_, err := call(ctx, f, func(ctx context.Context, p *progress) (struct{}, error) { return struct{}{}, work(ctx, p) })
	return err
}

// Twice names the folders that occur more than once in a listing, as Drive allows.
func (l Listing) Twice() (names []string) {
	sorted := slices.Sorted(slices.Values(l.Folders))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			names = append(names, sorted[i])
		}
	}
	return slices.Compact(names)
}

// Merge moves the contents of all folders of one name into one. It reports
// false if the backend cannot.
func (f *Folder) Merge(ctx context.Context, dir string) (bool, error) {
	features := f.backend.Features()
	if features.MergeDirs == nil {
		return false, nil
	}
	return true, f.do(ctx, func(ctx context.Context, p *progress) error {
		parent, _ := path.Split(dir)
		entries, err := f.entries(p.awaitingBody(ctx), path.Clean("/" + parent)[1:])
		var twins []fs.Directory
		entries.ForDir(func(folder fs.Directory) {
			if folder.Remote() == dir {
				twins = append(twins, folder)
			}
		})
		if err != nil || len(twins) < 2 {
			return err
		}
		// Two machines that merge at once must keep the same one.
		slices.SortFunc(twins, func(a, b fs.Directory) int { return cmp.Compare(a.ID(), b.ID()) })
		if features.DirCacheFlush != nil {
			defer features.DirCacheFlush()
		}
		return features.MergeDirs(p.awaitingBody(ctx), twins)
	})
}

// ForgetFolders makes the backend look its folders up again. Drive and its like keep a folder's id
// for ever, and list one that was replaced as empty. [Remote.OnChange] reports nothing in a folder until it is listed again.
func (f *Folder) ForgetFolders(ctx context.Context) error {
	flush := f.backend.Features().DirCacheFlush
	if flush == nil || !f.reused {
		return nil
	}
	return f.do(ctx, func(context.Context, *progress) error {
		flush() // It waits for any look-up that is under way.
		return nil
	})
}

// RemoveFolder deletes a folder's files, and the folder too unless it holds other folders.
func (f *Folder) RemoveFolder(ctx context.Context, dir string) error {
	listing, err := f.List(ctx, dir)
	if err == nil && len(listing.Folders) == 0 && f.purgeVersions(ctx, dir) {
		return nil
	}
	for _, file := range listing.Files {
		err = errors.Join(err, f.Remove(ctx, file))
	}
	if err != nil || len(listing.Folders) > 0 || !f.backend.Features().CanHaveEmptyDirectories {
		return err
	}
	return f.do(ctx, func(ctx context.Context, _ *progress) error { return f.backend.Rmdir(ctx, dir) })
}

// purgeVersions deletes a folder on B2 with every version of its files, where removing them only
// hides them. It reports false for other backends, and for a key that may hide but not delete.
func (f *Folder) purgeVersions(ctx context.Context, dir string) bool {
	purge := f.backend.Features().Purge
	if purge == nil || !f.connection.has("b2") {
		return false
	}
	purged, _ := call(ctx, f, func(ctx context.Context, _ *progress) (bool, error) { return purge(ctx, dir) == nil, nil })
	return purged
}
