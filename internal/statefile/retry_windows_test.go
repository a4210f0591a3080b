package statefile_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/windows"

	"github.com/fleetpost/fleetpost/internal/dotenv"
	"github.com/fleetpost/fleetpost/internal/logfile"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// scan opens path as a virus scanner may, sharing it with nobody.
func scan(t *testing.T, path string) (finish func()) {
	t.Helper()
	name, err := windows.UTF16PtrFromString(path)
	testkit.Must(t, err)
	handle, err := windows.CreateFile(name, windows.GENERIC_READ, 0, nil, windows.OPEN_EXISTING, 0, 0)
	testkit.Must(t, err)
	if _, err := os.ReadFile(path); !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
		t.Fatalf("the scan is in nobody's way: %v", err)
	}
	return func() { testkit.Must(t, windows.CloseHandle(handle)) }
}

func TestEveryOperationWaitsForAFileThatIsInUse(t *testing.T) {
	for name, operation := range map[string]func(path string) error{
		"load": func(path string) error {
			_, _, err := countFormat.Load(path)
			return err
		},
		"open": func(path string) error {
			file, err := statefile.Open(path)
			return errors.Join(err, file.Close())
		},
		"read settings": func(path string) error {
			_, err := dotenv.ReadText(path)
			return err
		},
		"save":       func(path string) error { return countFormat.Save(path, 2) },
		"rename":     func(path string) error { return statefile.Rename(path, path+".old") },
		"remove":     statefile.Remove,
		"remove all": func(path string) error { return statefile.RemoveAll(filepath.Dir(path)) },
		"rotate a log": func(path string) error {
			log := logfile.Log{Path: path, Files: 2, FileBytes: 1}
			file, err := log.Open()
			_, rotateErr := os.Stat(log.Paths()[1])
			return errors.Join(err, file.Close(), rotateErr)
		},
	} {
		t.Run(name, func(t *testing.T) {
			// The bubble's clock moves only once the operation has met the scan and waits.
			synctest.Test(t, func(t *testing.T) {
				path := filepath.Join(t.TempDir(), "state", "a.json")
				testkit.Must(t, countFormat.Save(path, 1))
				finish := scan(t, path)
				result := make(chan error, 1)
				go func() { result <- operation(path) }()
				time.Sleep(time.Second)
				finish()
				testkit.Must(t, <-result)
			})
		})
	}
}

func TestFileThatStaysInUseIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "a.json")
		testkit.Must(t, countFormat.Save(path, 1))
		defer scan(t, path)()
		if _, _, err := countFormat.Load(path); !errors.Is(err, windows.ERROR_SHARING_VIOLATION) {
			t.Errorf("got %v", err)
		}
	})
}
