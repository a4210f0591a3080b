package statefile_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// pathVariable makes a test play the other process, on that file.
const pathVariable = "STATEFILE_TEST_PATH"

// again runs this test in another process, which ends with the test at the latest.
func again(t *testing.T, path string) *exec.Cmd {
	t.Helper()
	program, err := os.Executable()
	testkit.Must(t, err)
	cmd := exec.CommandContext(t.Context(), program, "-test.run=^"+t.Name()+"$")
	cmd.Env = append(cmd.Environ(), pathVariable+"="+path)
	return cmd
}

func TestLockKeepsOthersOutAndDiesWithItsHolder(t *testing.T) {
	if path := os.Getenv(pathVariable); path != "" {
		unlock, err := statefile.Lock(t.Context(), path)
		testkit.Must(t, err)
		defer unlock()
		fmt.Println("locked")
		_, err = io.ReadAll(os.Stdin)
		testkit.Must(t, err)
		return
	}
	path := filepath.Join(t.TempDir(), "new", "a.lock")
	holder := again(t, path)
	_, err := holder.StdinPipe()
	testkit.Must(t, err)
	output, err := holder.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, holder.Start())
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "locked\n" {
		t.Fatalf("the holder said %q: %v", line, err)
	}
	if unlock, err := statefile.TryLock(path); unlock != nil || err != nil {
		t.Fatalf("a held lock was taken, or failed: %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := statefile.Lock(ended, path); !errors.Is(err, context.Canceled) {
		t.Fatalf("a wait that was given up gave %v", err)
	}

	testkit.Must(t, holder.Process.Kill())
	if holder.Wait() == nil {
		t.Fatal("the holder let go by itself")
	}
	unlock, err := statefile.Lock(t.Context(), path)
	testkit.Must(t, err)
	unlock()
}

func TestProcessesLoseNoUpdateAndReadersSeeOnlyWholeFiles(t *testing.T) {
	const writers, updates = 3, 30
	if path := os.Getenv(pathVariable); path != "" {
		for range updates {
			testkit.Must(t, statefile.Locked(path, func() error {
				count, _, err := countFormat.Load(path)
				testkit.Must(t, err)
				return countFormat.Save(path, count+1)
			}))
			// Unlocked, this read meets the others' writes.
			if count, _, err := countFormat.Load(path); count == 0 {
				t.Fatalf("read nothing: %v", err)
			}
		}
		return
	}
	path := filepath.Join(t.TempDir(), "count.json")
	failures := make(chan error, writers)
	for range writers {
		writer := again(t, path)
		go func() {
			output, err := writer.CombinedOutput()
			if err != nil {
				err = fmt.Errorf("%w: %s", err, output)
			}
			failures <- err
		}()
	}
	for range writers {
		testkit.Must(t, <-failures)
	}
	if count, _, err := countFormat.Load(path); count != writers*updates {
		t.Errorf("got %d, %v", count, err)
	}
}

func TestAFreeLockIsTakenThoughTheWaitIsOver(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	over, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	unlock, err := statefile.Lock(over, path)
	testkit.Must(t, err)
	defer unlock()
	_, err = statefile.Lock(over, path)
	testkit.Equal(t, errors.Is(err, context.DeadlineExceeded), true)
}
