package remote

import (
	"context"
	"path"

	"github.com/rclone/rclone/fs"
)

// rclone asks S3 about a file before it hands out the object that can fetch it. The option no_head_object
// stops that, but then every name seems to exist. So whatever needs to know calls [Folder.confirm].

// ReadsByName reports whether [Folder.ReadNamed] takes one request. Elsewhere it takes a [Folder.Stat] more.
func (f *Folder) ReadsByName() bool {
	s3, found := f.connection.find("s3")
	return found && s3.options["no_head_object"] == "true"
}

// ReadNamed fetches a file of at most limit bytes that no listing has shown, or fails with [ErrNotFound].
func (f *Folder) ReadNamed(ctx context.Context, name string, limit int64) ([]byte, error) {
	find := f.Stat
	if f.ReadsByName() {
		find = f.assume
	}
	file, err := find(ctx, name)
	if err != nil {
		return nil, err
	}
	return f.Read(ctx, file, limit)
}

// assume gives a file that may not be there, and whose size is unknown.
func (f *Folder) assume(ctx context.Context, name string) (File, error) {
	object, err := f.backend.NewObject(tune(ctx), name)
	return File{Name: storableName(path.Base(name)), Size: -1, object: object}, err
}

// confirm makes the request that no_head_object has left out, which also gives the object its size and time.
func (f *Folder) confirm(ctx context.Context, object fs.Object) error {
	if !f.ReadsByName() {
		return nil
	}
	_, err := fs.GetMetadata(ctx, fs.UnWrapObject(object))
	return err
}
