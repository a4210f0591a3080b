package ledger_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestAJobIsForgottenOnlyLongAfterItsExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, now := ledger.Open(t.TempDir()), time.Now()
		h := letter.Header{Created: now, Expires: now.Add(ledger.LongestLife)}
		update := func(add ...*ledger.Entry) (book ledger.Book) {
			if err := l.Update(func(book *ledger.Book) error {
				book.Jobs = append(book.Jobs, add...)
				return nil
			}); err != nil {
				t.Fatal(err)
			}
			if err := l.Forget(time.Now()); err != nil {
				t.Fatal(err)
			}
			book, _, _ = l.Read()
			return book
		}
		update(
			&ledger.Entry{Key: "answered", Side: ledger.Received, Letter: h, State: ledger.Succeeded, Recorded: now, Answered: true},
			&ledger.Entry{Key: "owed", Side: ledger.Received, Letter: h, State: ledger.Succeeded, Recorded: now},
		)
		if err := os.MkdirAll(l.Path("answered", "out"), 0o700); err != nil {
			t.Fatal(err)
		}
		time.Sleep(ledger.LongestLife + ledger.Memory)
		if book := update(); len(book.Jobs) != 2 {
			t.Fatalf("on the last day it has %d jobs", len(book.Jobs))
		}
		time.Sleep(time.Second)
		book := update()
		if _, err := os.Stat(l.Path("answered", "")); len(book.Jobs) != 1 || book.ByKey("owed") == nil || err == nil {
			t.Errorf("afterwards it has %d jobs, and of the forgotten one's folder: %v", len(book.Jobs), err)
		}
	})
}

func TestTheLedgerStaysInFormat1WhileAJobRuns(t *testing.T) {
	t.Run("in a worker", func(t *testing.T) { staysInFormat1(t, ledger.Received, "state/workers/actions.lock") })
	t.Run("in a command", func(t *testing.T) { staysInFormat1(t, ledger.Local, "jobs/job/lock") })
}

func staysInFormat1(t *testing.T, side ledger.Side, lock string) {
	const format1 statefile.Format[ledger.Book] = 1
	root, begun := t.TempDir(), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	l, path := ledger.Open(root), filepath.Join(root, ledger.File().Name)
	want := ledger.Book{Begun: begun, Jobs: []*ledger.Entry{{Key: "job", Side: side, State: ledger.Running}}, Cancels: []ledger.Cancel{{ID: "early"}}}
	testkit.Must(t, format1.Save(path, want))
	change := func(change func(*ledger.Entry)) {
		change(want.Jobs[0])
		_, err := l.Change("job", change)
		testkit.Must(t, err)
	}

	exit, err := statefile.Lock(t.Context(), filepath.Join(root, lock))
	testkit.Must(t, err)
	change(func(e *ledger.Entry) { e.CancelAsked = true })
	got, _, err := format1.Load(path)
	testkit.Must(t, err)
	testkit.DeepEqual(t, got, want)

	exit()
	change(func(e *ledger.Entry) { e.State = ledger.Cancelled })
	_, _, err = format1.Load(path)
	testkit.Equal(t, fault.Is(err, fault.NewerFormat), true)
	got, _, err = ledger.Open(root).Read()
	testkit.Must(t, err)
	testkit.DeepEqual(t, []any{got.Begun, got.Jobs, got.Cancels}, []any{want.Begun, want.Jobs, want.Cancels})
}
