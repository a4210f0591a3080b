package parcel_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestAFileThatChangesWhileItIsPackedIsRefused(t *testing.T) {
	t.Parallel()
	const size = 3 << 20
	for _, newSize := range []int{1, size + 1} {
		root, err := os.OpenRoot(t.TempDir())
		if err == nil {
			defer root.Close()
			err = root.WriteFile("log", make([]byte, size), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		rewrite := writerFunc(func(data []byte) (int, error) { return len(data), root.WriteFile("log", make([]byte, newSize), 0o600) })
		readAll := func(_ string, _ fs.FileInfo, content io.Reader) error {
			_, err := io.Copy(io.Discard, content)
			return err
		}
		_, err = parcel.Source{Root: root, Path: "log", Name: "log", Inspect: readAll}.Pack(t.Context(), rewrite)
		if !fault.Is(err, fault.BadInput) {
			t.Errorf("with the new size %d: %v", newSize, err)
		}
	}
}

// gate keeps what is packed, and opens once that is 4 MiB.
type gate struct {
	packed []byte
	open   chan struct{}
}

func (g *gate) Write(data []byte) (int, error) {
	g.packed = append(g.packed, data...)
	if len(g.packed) == 4<<20 {
		close(g.open)
	}
	return len(data), nil
}

func TestPackingRunsAheadOfAnInspectionThatSeesTheSameBytes(t *testing.T) {
	t.Parallel()
	content := make([]byte, 20<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content) // It never fails.
	root, err := os.OpenRoot(t.TempDir())
	if err == nil {
		defer root.Close()
		err = root.WriteFile("log", content, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, verdict := range []error{nil, os.ErrPermission} {
		for _, size := range []int{1, len(content)} {
			to, seen := &gate{open: make(chan struct{})}, make([]byte, size)
			inspect := func(_ string, _ fs.FileInfo, from io.Reader) error {
				<-to.open
				_, err := io.ReadFull(from, seen)
				return errors.Join(err, verdict)
			}
			_, err := parcel.Source{Root: root, Path: "log", Name: "log", Inspect: inspect}.Pack(t.Context(), to)
			if !errors.Is(err, verdict) || !bytes.Equal(seen, content[:size]) || verdict == nil && !bytes.Equal(to.packed, content) {
				t.Errorf("with the verdict %v after %d bytes: packed %d, %v", verdict, size, len(to.packed), err)
			}
		}
	}
}
