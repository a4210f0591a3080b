//go:build unix

package sim

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rclone/rclone/backend/overview"
	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/fs/config/configmap"
	"github.com/rclone/rclone/fs/hash"
)

// running is the one process that is not stopped. rclone makes a backend from a string, and this says whose it is.
var running atomic.Pointer[process]

func init() {
	fs.Register(&fs.RegInfo{
		Name: "sim", Overview: new(overview.BackendConfig),
		NewFs: func(context.Context, string, string, configmap.Mapper) (fs.Fs, error) {
			p := running.Load()
			return &backend{p, p.world.drive}, nil
		},
	})
}

// backend is the drive as an rclone remote. Each call waits until the simulation serves it.
type backend struct {
	*process
	drive *drive
}

func (b *backend) Name() string             { return "sim" }
func (b *backend) Root() string             { return "" }
func (b *backend) String() string           { return "sim" }
func (b *backend) Hashes() hash.Set         { return hash.Set(hash.None) }
func (b *backend) Precision() time.Duration { return cmp.Or(b.drive.Times, fs.ModTimeNotSupported) }

func (b *backend) Features() *fs.Features {
	t := b.drive.traits
	features := &fs.Features{DuplicateFiles: t.ByID, CaseInsensitive: t.FoldsCase, PartialUploads: t.AdmitsPartial, BucketBased: t.NoMove}
	if !t.NoMove {
		features.Move = b.move
	}
	if !t.NoCopy {
		features.Copy = b.copy
	}
	return features
}

func (b *backend) List(ctx context.Context, dir string) (fs.DirEntries, error) {
	return ask(ctx, b.process, list, dir+"/", func(a access) (entries fs.DirEntries, _ error) {
		files := b.drive.list(a, dir)
		if dir == ".pulse" {
			b.outlook.notePulses(files)
		}
		b.looks.noteListing(dir, files)
		for _, v := range files {
			entries = append(entries, &object{b, v})
		}
		for _, name := range b.drive.subfolders(dir) {
			entries = append(entries, fs.NewDir(name, time.Time{}))
		}
		return entries, nil
	})
}

func (b *backend) NewObject(ctx context.Context, name string) (fs.Object, error) {
	return ask(ctx, b.process, stat, name, func(a access) (fs.Object, error) {
		if v, found := b.drive.lookUp(a, name); found {
			b.looks.note(name, &v)
			return &object{b, v}, nil
		}
		b.looks.note(name, nil)
		return nil, fs.ErrorObjectNotFound
	})
}

func (b *backend) Put(ctx context.Context, in io.Reader, info fs.ObjectInfo, _ ...fs.OpenOption) (fs.Object, error) {
	put := func(v verb, data []byte) (fs.Object, error) {
		return ask(ctx, b.process, v, info.Remote(), func(a access) (fs.Object, error) {
			a.clock, a.half, a.uploader = info.ModTime(ctx), v == writeHalf, b.name
			return b.store(a, info.Remote(), data), nil
		})
	}
	data, err := io.ReadAll(in)
	if err == nil && b.drive.Partial {
		_, err = put(writeHalf, data[:len(data)/2])
	}
	if err != nil {
		return nil, err
	}
	return put(write, data)
}

func (b *backend) store(a access, name string, data []byte) fs.Object {
	old := b.drive.occupant(a, name)
	writeRules{b.world}.checkWrite(a.by, name, data, old)
	return &object{b, b.drive.write(a, name, data, old)}
}

// onFile asks for something to be done to a listed file, if it is still there.
func onFile[T any](ctx context.Context, o *object, v verb, to string, do func(access, *version) T) (T, error) {
	what := o.path
	if o.backend.drive.ByID {
		what += " #" + o.ID()
	}
	if to != "" {
		what += " to " + to
	}
	return ask(ctx, o.backend.process, v, what, func(a access) (none T, _ error) {
		file := o.backend.drive.current(o.version)
		if v == read {
			o.backend.looks.note(o.path, file)
		}
		if file != nil {
			return do(a, file), nil
		}
		return none, fs.ErrorObjectNotFound
	})
}

func (b *backend) copy(ctx context.Context, from fs.Object, to string) (fs.Object, error) {
	return onFile(ctx, from.(*object), copyFile, to, func(a access, file *version) fs.Object { return b.store(a, to, file.data) })
}

func (b *backend) move(ctx context.Context, from fs.Object, to string) (fs.Object, error) {
	return onFile(ctx, from.(*object), move, to, func(a access, file *version) fs.Object {
		var old *version
		if !b.drive.ByID {
			old = b.drive.occupant(a, to)
		}
		writeRules{b.world}.checkMove(a.by, *file, to, old)
		moved := *file
		moved.path = to
		// A file can be seen to leave before it is seen to arrive.
		b.drive.remove(access{by: a.by, now: a.now}, file)
		return &object{b, b.drive.add(a, moved, old)}
	})
}

func (b *backend) Mkdir(ctx context.Context, dir string) error {
	_, err := ask(ctx, b.process, mkdir, dir, func(access) (struct{}, error) {
		b.drive.mkdir(dir)
		return struct{}{}, nil
	})
	return err
}

func (b *backend) Rmdir(context.Context, string) error { return fs.ErrorNotImplemented }

// object is a file as a listing showed it.
type object struct {
	backend *backend
	version
}

func (o *object) Fs() fs.Info    { return o.backend }
func (o *object) String() string { return o.path }
func (o *object) Remote() string { return o.path }
func (o *object) Storable() bool { return true }

func (o *object) Size() int64 {
	if o.exported {
		return -1
	}
	return int64(len(o.data))
}

func (o *object) ID() string {
	if !o.backend.drive.ByID {
		return ""
	}
	return strconv.Itoa(o.id)
}

func (o *object) ModTime(context.Context) time.Time {
	if o.backend.drive.Times == 0 {
		return time.Unix(0, 0)
	}
	return o.modified.Truncate(o.backend.drive.Times)
}

func (o *object) Hash(context.Context, hash.Type) (string, error) { return "", hash.ErrUnsupported }
func (o *object) SetModTime(context.Context, time.Time) error     { return fs.ErrorCantSetModTime }

func (o *object) Update(context.Context, io.Reader, fs.ObjectInfo, ...fs.OpenOption) error {
	return fs.ErrorNotImplemented
}

func (o *object) Open(ctx context.Context, _ ...fs.OpenOption) (io.ReadCloser, error) {
	return onFile(ctx, o, read, "", func(a access, file *version) io.ReadCloser {
		o.backend.world.secrecy.noteRead(o.backend.process, *file)
		o.backend.machine.noteRead(*file)
		if file.exported {
			return io.NopCloser(strings.NewReader(string(file.data) + "\nExported at " + a.now.String()))
		}
		return io.NopCloser(bytes.NewReader(file.data))
	})
}

func (o *object) Remove(ctx context.Context) error {
	_, err := onFile(ctx, o, remove, "", func(a access, file *version) struct{} {
		writeRules{o.backend.world}.checkRemove(a.by, *file)
		o.backend.drive.remove(a, file)
		return struct{}{}
	})
	return err
}
