package parcel

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Fetch writes a parcel's bytes.
type Fetch func(to io.Writer) error

// Checked makes a fetch fail unless it gives exactly the bytes that the letter names.
// It stops one that gives more.
func Checked(a letter.Attachment, fetch Fetch) Fetch {
	return func(to io.Writer) error {
		hash := sha256.New()
		room := &allowance{a.Size, Damaged(a)}
		err := fetch(io.MultiWriter(room, to, hash))
		if fault.Is(err, fault.TooLarge) || err == nil && (room.left != 0 || hex.EncodeToString(hash.Sum(nil)) != a.SHA256) {
			return Damaged(a)
		}
		return err
	}
}

// Damaged is the error for a parcel that differs from what its letter says.
func Damaged(a letter.Attachment) error {
	return fault.New(fault.Damaged, "the attachment %q is not the file that its letter names: it was changed or damaged", a.Name).
		Fix("It was not saved. Ask the sender to send it again.")
}

// allowance takes so many bytes, and then fails.
type allowance struct {
	left     int64
	exceeded error
}

func (a *allowance) Write(data []byte) (int, error) {
	a.left -= int64(len(data))
	if a.left < 0 {
		return 0, a.exceeded
	}
	return len(data), nil
}

// Holds reports whether dir already has this very file or folder. It fails if the name is otherwise taken.
func Holds(ctx context.Context, dir *os.Root, a letter.Attachment) (bool, error) {
	if err := CheckName(a.Name); err != nil {
		return false, err
	}
	info, err := dir.Lstat(a.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, cannotSave(a, err)
	}
	repack := func(to io.Writer) error {
		_, err := Source{Root: dir, Path: a.Name, Name: a.Name}.Pack(ctx, to)
		return err
	}
	alike := a.Folder && info.IsDir() || !a.Folder && info.Mode().IsRegular() && info.Size() == a.Size
	if alike && Checked(a, repack)(io.Discard) == nil {
		return true, nil
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}
	return false, taken(dir, a.Name)
}

// FromFile fetches a local file.
func FromFile(open func(string) (*os.File, error), name string) Fetch {
	return func(to io.Writer) error {
		file, err := open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(to, file)
		return err
	}
}

func taken(dir *os.Root, name string) error {
	return fault.New(fault.Exists, "%s exists, and was left as it is", filepath.Join(dir.Name(), name)).Fix("Move it away, or save to another folder.")
}

// cannotSave gives a fix to a failure of the local disk, which comes with none.
func cannotSave(a letter.Attachment, err error) error {
	if err == nil || errors.Is(err, context.Canceled) || fault.From(err).Hint != "" {
		return err
	}
	return fault.New(fault.Failed, "cannot save %q: %w", a.Name, err).Fix("Check the folder's free space and permissions, then save it again.")
}

// Save puts an attachment in dir under its name: whole or not at all, and never over another file.
func Save(dir *os.Root, a letter.Attachment, fetch Fetch) error {
	if err := CheckName(a.Name); err != nil {
		return err
	}
	return cannotSave(a, save(dir, a, fetch))
}

func save(dir *os.Root, a letter.Attachment, fetch Fetch) (err error) {
	scratch := ".fleetpost-" + rand.Text()[:10] + ".partial"
	if err := dir.Mkdir(scratch, 0o700); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.RemoveAll(scratch)) }()

	staged := path.Join(scratch, "parcel")
	if err := writeNew(dir, staged, a.Executable, fetch); err != nil {
		return err
	}
	if a.Folder {
		archive := staged
		staged = path.Join(scratch, "folder")
		if err := unpack(dir, archive, staged, a); err != nil {
			return err
		}
	}
	// A link cannot replace a file, as a rename could. Folders and FAT have no links.
	if dir.Link(staged, a.Name) == nil {
		return nil
	}
	if _, err := dir.Lstat(a.Name); !errors.Is(err, fs.ErrNotExist) {
		return taken(dir, a.Name)
	}
	return dir.Rename(staged, a.Name)
}

func writeNew(dir *os.Root, name string, executable bool, fetch Fetch) error {
	mode := fs.FileMode(0o666)
	if executable {
		mode = 0o777
	}
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(fetch(file), file.Close())
}

func unpack(dir *os.Root, archivePath, into string, a letter.Attachment) error {
	file, err := dir.Open(archivePath)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := dir.Mkdir(into, 0o777); err != nil {
		return err
	}
	refuse := func(why string, args ...any) error {
		return fault.New(fault.Damaged, "the attached folder %q was not saved: "+why, append([]any{a.Name}, args...)...).
			Fix("Ask the sender to send it again.")
	}
	archive, room := tar.NewReader(bufio.NewReader(file)), a.Size
	for range maxEntries + 1 {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return refuse("%w", err)
		}
		// A sparse entry could be far larger than the archive.
		room -= entry.Size
		if room < 0 || !staysInside(entry.Name) || entry.Typeflag != tar.TypeDir && entry.Typeflag != tar.TypeReg {
			return refuse("its entry %q is not a plain file or folder inside it", entry.Name)
		}
		switch err := unpackEntry(dir, path.Join(into, entry.Name), entry, archive); {
		case errors.Is(err, fs.ErrExist) || errors.Is(err, syscall.ENOTDIR):
			return refuse("its entry %q clashes with another on this file system", entry.Name)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return refuse("its entry %q is cut short", entry.Name)
		case err != nil:
			return err
		}
	}
	return refuse("it has over %d entries", maxEntries)
}

func staysInside(name string) bool {
	for element := range strings.SplitSeq(strings.TrimSuffix(name, "/"), "/") {
		if CheckName(element) != nil {
			return false
		}
	}
	return true
}

func unpackEntry(dir *os.Root, name string, entry *tar.Header, content io.Reader) error {
	if entry.Typeflag == tar.TypeDir {
		return dir.MkdirAll(name, 0o777)
	}
	if err := dir.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if err := writeNew(dir, name, entry.Mode&0o100 != 0, func(to io.Writer) error {
		_, err := io.Copy(to, content)
		return err
	}); err != nil {
		return err
	}
	return dir.Chtimes(name, entry.ModTime, entry.ModTime)
}
