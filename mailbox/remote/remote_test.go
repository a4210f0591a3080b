package remote_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// timeout is short, yet more than a busy machine takes to answer.
const timeout = 3 * time.Second

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "remote-test-")
	// The tests mostly wait, so more can run than there are cores.
	if err := errors.Join(err, flag.Set("test.parallel", "8"), os.Setenv("HOME", home),
		os.Setenv("RCLONE_CONFIG", filepath.Join(home, "rclone.conf")), os.Setenv("AWS_EC2_METADATA_DISABLED", "true")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(home) //nolint:errcheck // It is only a temporary folder.
	// This sets rclone's globals, which must not change once a server is reading them.
	remote.New(home).Secrets()
	m.Run()
}

func visit(t *testing.T, on *loopback.Remote, timeout time.Duration) *remote.Folder {
	t.Helper()
	r := remote.New(on.Path + "shared")
	t.Cleanup(r.Close)
	// Connecting is no part of these tests, and crypt derives its key slowly on a busy machine.
	_, err := r.Visit(t.Context(), time.Minute)
	testkit.Must(t, err)
	folder, err := r.Visit(t.Context(), timeout)
	testkit.Must(t, err)
	return folder
}

func overHTTP(t *testing.T, test func(*testing.T, *loopback.Remote)) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *loopback.Remote{"s3": loopback.S3, "webdav": loopback.WebDAV, "crypt": loopback.Crypt} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

func TestSlowTransferIsLeftToFinish(t *testing.T) {
	overHTTP(t, func(t *testing.T, on *loopback.Remote) {
		const rate = 256 << 10
		data := make([]byte, rate*2*timeout/time.Second)
		_, _ = rand.Read(data)
		folder := visit(t, on, timeout)
		on.Throttle(rate)

		began := time.Now()
		testkit.Must(t, folder.Upload(t.Context(), "large", remote.Bytes(data)))
		up := time.Since(began)
		file, err := folder.Stat(t.Context(), "large")
		testkit.Must(t, err)
		began = time.Now()
		fetched, err := folder.Read(t.Context(), file, file.Size)
		testkit.Must(t, err)
		if down := time.Since(began); up < timeout || down < timeout {
			t.Errorf("the transfers took %s and %s, so neither outlasted the timeout", up, down)
		}
		if !bytes.Equal(fetched, data) {
			t.Error("the file came back changed")
		}
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestStalledTransferEndsTheVisit(t *testing.T) {
	overHTTP(t, func(t *testing.T, on *loopback.Remote) {
		folder := visit(t, on, timeout)
		testkit.Must(t, folder.Write(t.Context(), "large", make([]byte, 2<<20)))
		file, err := folder.Stat(t.Context(), "large")
		testkit.Must(t, err)
		on.Throttle(256 << 10)
		err = folder.Download(t.Context(), file, file.Size, writerFunc(func(data []byte) (int, error) {
			on.Hang()
			return len(data), nil
		}))
		if !fault.Is(err, fault.Unreachable) || !strings.Contains(err.Error(), "no answer") {
			t.Fatalf("a stalled download gave %v", err)
		}
		on.Restore()
		if _, err := folder.List(t.Context(), ""); !fault.Is(err, fault.Unreachable) {
			t.Errorf("the visit went on: %v", err)
		}
	})
}

func TestCouldNotLookIsNotNothingThere(t *testing.T) {
	overHTTP(t, func(t *testing.T, on *loopback.Remote) {
		folder := visit(t, on, time.Minute)
		if listing, err := folder.List(t.Context(), "absent"); err != nil || len(listing.Files)+len(listing.Folders) > 0 {
			t.Errorf("an absent folder gave %v, %v", listing, err)
		}
		if _, err := folder.Stat(t.Context(), "absent/file"); !errors.Is(err, remote.ErrNotFound) {
			t.Errorf("an absent file gave %v", err)
		}
		on.Refuse()
		_, listErr := folder.List(t.Context(), "absent")
		_, statErr := folder.Stat(t.Context(), "absent/file")
		for _, err := range []error{listErr, statErr} {
			if !fault.Is(err, fault.Unreachable) || strings.Contains(err.Error(), "not-a-secret") {
				t.Errorf("a refusing remote gave %v", err)
			}
		}
	})
}

// watchedFile is a file of zeros that calls look each time that it is read.
type watchedFile struct{ look func() }

func (f watchedFile) Read(data []byte) (int, error) {
	f.look()
	clear(data)
	return len(data), nil
}

func TestHalfAnUploadNeverHasItsName(t *testing.T) {
	t.Parallel()
	for _, on := range []*loopback.Remote{loopback.Local(t), loopback.SFTP(t)} {
		folder := visit(t, on, time.Minute)
		watched := io.LimitReader(watchedFile{func() {
			entries, _ := os.ReadDir(filepath.Join(on.Dir, "shared", "inbox"))
			for _, entry := range entries {
				if !strings.HasPrefix(entry.Name(), ".keep-") {
					t.Errorf("%s showed during the upload", entry.Name())
				}
			}
		}}, 1<<20)
		testkit.Must(t, folder.Upload(t.Context(), "inbox/letter.md", remote.Content{Size: 1 << 20, Open: func() (io.Reader, error) { return watched, nil }}))
		listing, err := folder.List(t.Context(), "inbox")
		testkit.Must(t, err)
		if file, _ := listing.File("letter.md"); len(listing.Files) != 1 || file.Size != 1<<20 {
			t.Errorf("the inbox holds %v", listing.Files)
		}
	}
}

func TestFileThatGrewPastTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	folder := visit(t, loopback.WebDAV(t), time.Minute)
	testkit.Must(t, folder.Write(t.Context(), "note", []byte("small")))
	file, err := folder.Stat(t.Context(), "note")
	testkit.Must(t, err)
	testkit.Must(t, folder.Write(t.Context(), "note", make([]byte, 1000)))
	if err := folder.Download(t.Context(), file, 100, io.Discard); !fault.Is(err, fault.TooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestAMistakeInTheRemoteComesWithItsFix(t *testing.T) {
	t.Parallel()
	noHosts := filepath.Join(t.TempDir(), "known_hosts")
	testkit.Must(t, os.WriteFile(noHosts, nil, 0o600))
	for fix, path := range map[string]string{
		"Create the bucket": strings.Replace(loopback.S3(t).Path, ":bucket/", ",no_check_bucket:absent/", 1),
		"host key":          loopback.SFTP(t).With("known_hosts_file='" + noHosts + "'").Path,
	} {
		r := remote.New(path + "shared")
		t.Cleanup(r.Close)
		folder, err := r.Visit(t.Context(), time.Minute)
		if err == nil {
			err = folder.Write(t.Context(), "file", []byte("Text"))
		}
		if err == nil || !strings.Contains(fault.From(err).Hint, fix) {
			t.Errorf("got %v, want a hint with %q", err, fix)
		}
	}
}

func TestReadingByName(t *testing.T) {
	overHTTP(t, func(t *testing.T, on *loopback.Remote) {
		folder := visit(t, on, time.Minute)
		testkit.Must(t, folder.Write(t.Context(), "a/b/file", []byte("12345")))
		testkit.Must(t, folder.Write(t.Context(), "a/empty", nil))
		on.Requests()
		data, err := folder.ReadNamed(t.Context(), "a/b/file", 5)
		testkit.Must(t, err)
		testkit.Equal(t, string(data), "12345")
		if requests := on.Requests(); len(requests) > 2 || folder.ReadsByName() != (len(requests) == 1) {
			t.Errorf("ReadsByName is %v, and it took %q", folder.ReadsByName(), requests)
		}
		if strings.HasSuffix(t.Name(), "/s3") && !folder.ReadsByName() {
			t.Error("S3 takes more than one request")
		}
		if data, err := folder.ReadNamed(t.Context(), "a/empty", 5); err != nil || len(data) > 0 {
			t.Errorf("an empty file gave %q, %v", data, err)
		}
		if _, err := folder.ReadNamed(t.Context(), "a/b/file", 4); !fault.Is(err, fault.TooLarge) {
			t.Errorf("a file over the limit gave %v", err)
		}
		for _, name := range []string{"a/b/absent", "absent/file"} {
			if _, err := folder.ReadNamed(t.Context(), name, 5); !errors.Is(err, remote.ErrNotFound) {
				t.Errorf("%s gave %v", name, err)
			}
		}
		file, err := folder.Stat(t.Context(), "a/b/file")
		if err != nil || file.Size != 5 || !file.HasTime() {
			t.Errorf("Stat gave %+v, %v", file, err)
		}
		on.Refuse()
		if _, err := folder.ReadNamed(t.Context(), "a/b/file", 5); !fault.Is(err, fault.Unreachable) {
			t.Errorf("a refusing remote gave %v", err)
		}
	})
}
