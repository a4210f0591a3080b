// Package parcel turns a file or folder into the one stream that travels as an
// attachment, and back. A file travels as it is, a folder as a tar archive.
package parcel

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// Limits on one letter's attachments, taken together.
const (
	MaxCount   = 100
	MaxBytes   = 32 << 30
	maxEntries = 100_000
)

const chunkBytes = 1 << 20

// Inspect may refuse a file or folder, given its path under the source's name. Content
// has the very bytes that are packed, while they are, and none for a folder.
type Inspect func(name string, info fs.FileInfo, content io.Reader) error

// Source is a file or folder to attach. Nothing outside Root is read.
type Source struct {
	Root *os.Root
	// Path is slash-separated and relative to Root. Name is what the recipient sees.
	Path, Name string
	// Inspect may be nil.
	Inspect Inspect
}

// CheckName refuses a name that is not one harmless element of a path.
func CheckName(name string) error {
	if name == "." || len(name) > 255 || !filepath.IsLocal(name) || strings.ContainsAny(name, `/\`) || strings.ContainsFunc(name, plaintext.Steers) {
		return fault.New(fault.BadInput, "%q cannot be the name of an attached file", name).
			Fix("The sender must rename it, or pack it into an archive.")
	}
	return nil
}

// Measure gives the bytes that sources hold, and refuses what is past the limits without reading any.
func Measure(sources []Source) (total int64, err error) {
	if len(sources) > MaxCount {
		return 0, fault.New(fault.TooLarge, "a letter takes at most %d attachments", MaxCount).Fix("Attach the folder that holds them.")
	}
	entries, names := 0, make(map[string]bool)
	for _, source := range sources {
		if names[strings.ToLower(source.Name)] {
			return 0, fault.New(fault.BadInput, "two attachments are called %q", source.Name).Fix("Rename one, or attach their folders.")
		}
		names[strings.ToLower(source.Name)] = true
		if err := source.walk(func(_, _ string, info fs.FileInfo) error {
			entries++
			if !info.IsDir() {
				total += info.Size()
			}
			if total > MaxBytes || entries > maxEntries {
				return fault.New(fault.TooLarge, "the attachments are over the limit of %d GiB or %d files", MaxBytes>>30, maxEntries).
					Fix("Send them in several letters.")
			}
			return nil
		}); err != nil {
			return 0, err
		}
	}
	return total, nil
}

// walk visits the source and all under it, with each one's path in Root and under Name.
func (s Source) walk(visit func(file, name string, info fs.FileInfo) error) error {
	return fs.WalkDir(s.Root.FS(), s.Path, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fault.New(fault.BadInput, "cannot attach %s: %w", s.Name, err).Fix("Check the path and its permissions.")
		}
		name := s.Name
		if file != s.Path {
			name = path.Join(s.Name, strings.TrimPrefix(file, s.Path+"/"))
		}
		info, err := entry.Info()
		if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
			err = fault.New(fault.BadInput, "cannot attach %s: it is a link or a special file", name).
				Fix("Only files and folders travel. Pack the folder with tar to keep links.")
		}
		if err == nil {
			err = CheckName(path.Base(name))
		}
		if err != nil {
			return err
		}
		return visit(file, name, info)
	})
}

// Pack writes the source as one stream, and says what it was.
func (s Source) Pack(ctx context.Context, to io.Writer) (fs.FileInfo, error) {
	top, err := s.Root.Stat(s.Path)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriterSize(to, chunkBytes)
	ring := new(ring)
	if !top.IsDir() {
		return top, errors.Join(s.copyFile(ctx, buffered, s.Path, s.Name, top, ring), buffered.Flush())
	}
	archive := tar.NewWriter(buffered)
	err = s.walk(func(file, name string, info fs.FileInfo) error {
		// A header has only what saving restores, so that a saved folder packs to the same bytes.
		header := &tar.Header{Name: strings.TrimPrefix(name, s.Name+"/"), Typeflag: tar.TypeDir, Mode: 0o755}
		if info.IsDir() {
			if err := s.inspect(name, info, nil); err != nil || file == s.Path {
				return err
			}
			return archive.WriteHeader(header)
		}
		header.Typeflag, header.Size, header.ModTime = tar.TypeReg, info.Size(), info.ModTime()
		if info.Mode()&0o100 == 0 {
			header.Mode = 0o644
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		return s.copyFile(ctx, archive, file, name, info, ring)
	})
	if err != nil {
		return nil, err
	}
	return top, errors.Join(archive.Close(), buffered.Flush())
}

func (s Source) copyFile(ctx context.Context, to io.Writer, file, name string, listed fs.FileInfo, ring *ring) error {
	from, err := s.Root.Open(file)
	if err != nil {
		return fault.New(fault.BadInput, "cannot attach %s: %w", name, err).Fix("Check its permissions.")
	}
	defer from.Close()
	pass := func(chunk []byte) error {
		if err := s.inspect(name, listed, chunk); err != nil {
			return err
		}
		_, err := to.Write(chunk)
		return err
	}
	if s.Inspect == nil || listed.Size() <= chunkBytes {
		return readChunks(ctx, from, name, listed, ring, pass)
	}
	inspection := s.startInspection(name, listed)
	return inspection.finish(readChunks(ctx, from, name, listed, ring, func(chunk []byte) error { return inspection.tee(to, chunk) }))
}

// readChunks gives use all of a file, in one chunk at least, and fails if the file is not as it was listed.
func readChunks(ctx context.Context, from *os.File, name string, listed fs.FileInfo, ring *ring, use func([]byte) error) error {
	changed := fault.New(fault.BadInput, "%s changed while it was being attached", name).Fix("Send it again once it is no longer being written.")
	for offset := int64(0); offset == 0 || offset < listed.Size(); offset += chunkBytes {
		chunk := ring.buffer(offset)[:min(chunkBytes, listed.Size()-offset)]
		if _, err := io.ReadFull(from, chunk); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return changed
		} else if err := errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := use(chunk); err != nil {
			return err
		}
	}
	if now, err := from.Stat(); err != nil || !os.SameFile(now, listed) || now.Size() != listed.Size() || !now.ModTime().Equal(listed.ModTime()) {
		return changed
	}
	return nil
}

// ringChunks is how many chunks a long file is read into in turn. One is being
// packed and one inspected, and the rest let either side go on while the other stalls.
const ringChunks = 8

type ring [ringChunks][]byte

// buffer gives the room for the chunk at offset. Short files only ever need the first.
func (r *ring) buffer(offset int64) []byte {
	turn := offset / chunkBytes % ringChunks
	if r[turn] == nil {
		r[turn] = make([]byte, chunkBytes)
	}
	return r[turn]
}

func (s Source) inspect(name string, info fs.FileInfo, content []byte) error {
	if s.Inspect == nil {
		return nil
	}
	return s.Inspect(name, info, bytes.NewReader(content))
}

// inspection runs a source's Inspect on a long file while that is being packed, so that neither waits for the other.
type inspection struct {
	// chunks are lent, not copied. The queue is so short that none is filled again before it was read.
	chunks chan []byte
	unread []byte
	// end is set before chunks is closed, and verdict before done is.
	end, verdict error
	done         chan struct{}
}

func (s Source) startInspection(name string, info fs.FileInfo) *inspection {
	i := &inspection{chunks: make(chan []byte, ringChunks-2), end: io.EOF, done: make(chan struct{})}
	go func() {
		defer close(i.done)
		i.verdict = s.Inspect(name, info, i)
	}()
	return i
}

// Read gives Inspect the content.
func (i *inspection) Read(buffer []byte) (int, error) {
	if len(i.unread) == 0 {
		chunk, more := <-i.chunks
		if !more {
			return 0, i.end
		}
		i.unread = chunk
	}
	n := copy(buffer, i.unread)
	i.unread = i.unread[n:]
	return n, nil
}

// tee has chunk inspected, and writes it. It fails soon after an earlier chunk was refused.
func (i *inspection) tee(to io.Writer, chunk []byte) error {
	select {
	case i.chunks <- chunk:
	case <-i.done:
		if i.verdict != nil {
			return i.verdict
		}
	}
	_, err := to.Write(chunk)
	return err
}

// finish waits for the verdict, which counts unless the packing had failed.
func (i *inspection) finish(packErr error) error {
	if packErr != nil {
		i.end = packErr
	}
	close(i.chunks)
	<-i.done
	if packErr != nil {
		return packErr
	}
	return i.verdict
}
