//go:build unix

package sim

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// The newcomer joined last. The others have yet to see its key, and grant it nothing.
const (
	laptop   = "laptop"
	desktop  = "Desktop"
	newcomer = "pi"
)

func granted(from string) bool { return from != newcomer }

// machine is a computer. Its LOCAL_ROOT is a link to its disk, so that a kill can take the disk away in one step.
type machine struct {
	t          *testing.T
	name, home string
	// The clock is off by both. People who see a leap send nothing until it is corrected.
	skew, leap        time.Duration
	kills             int
	page, fingerprint string
	clone             *machine
	// upheaved is set by any upheaval, and mayRefuse by one that costs it its grants or its memory of jobs.
	upheaved, mayRefuse bool
	wasRestored         bool
	// lostHistory is set once its history may no longer say how each letter ended.
	lostHistory bool
	// mayRepeatSignal is set once it has lost its record of the signal, or a cycle may have failed to file statuses.
	mayRepeatSignal bool
	// lostIndex is set once its mail index was damaged, and lostResults once a job's file was.
	lostIndex, lostResults bool
	// lostArchive is set once a closed letter's copy was damaged. A receipt is made anew from two of those.
	lostArchive bool
	seal        settings.Seal
	// newest is the date of the last descriptor that it has believed of each machine. forgotKeys is set once it may have lost one.
	newest     map[string]time.Time
	forgotKeys bool
	// forgotItself is set once it may not know its own latest descriptor, and rolledBack once the drive has put an earlier one back.
	forgotItself, rolledBack bool
	// checkedStarts is how many starts of its actions have been checked.
	checkedStarts int
	// verdictsRead has each verdict file that it has ever downloaded.
	verdictsRead []version
	membership
}

func (m *machine) path(name string) string { return filepath.Join(m.home, name) }

func newMachine(t *testing.T, dir, name string) *machine {
	m := &machine{t: t, name: name, home: filepath.Join(dir, name), newest: make(map[string]time.Time), membership: newMembership()}
	m.setSeal(settings.SealOn)
	m.writeActions()
	m.plugIn()
	return m
}

// setSeal writes the settings. A process that is under way keeps those that it has read.
func (m *machine) setSeal(to settings.Seal) {
	m.seal = to
	m.write("config.env", fmt.Sprintf("RCLONE_REMOTE=:sim:\nCOORD_DIR=fleet\nMACHINE_NAME=%s\nLOCAL_ROOT='%s'\nACTIONS_FILE='%s'\nSEAL=%s\n",
		m.name, m.path("root"), m.path("actions.yaml"), to))
}

// forgetKeys follows the loss of what it knew of the others' descriptors.
func (m *machine) forgetKeys() {
	m.forgotKeys = true
	clear(m.newest)
}

func (m *machine) write(name, text string) {
	testkit.Must(m.t, statefile.Write(m.path(name), []byte(text)))
}

func (m *machine) read(name string) string {
	data, err := os.ReadFile(m.path(name))
	testkit.Must(m.t, err)
	return string(data)
}

func (m *machine) source() settings.Source { return settings.Source{Config: m.path("config.env")} }

// command is the work of a process that opens this machine.
func (m *machine) command(work func(context.Context, *fleet.Machine) error) func(context.Context) error {
	return func(ctx context.Context) error {
		opened, err := fleet.Open(m.source())
		if err != nil {
			return err
		}
		defer opened.Close()
		return work(ctx, opened)
	}
}

func (m *machine) unplug() { m.link(os.DevNull) }
func (m *machine) plugIn() { m.link("disk") }

func (m *machine) link(target string) {
	testkit.Must(m.t, errors.Join(statefile.Remove(m.path("root")), os.Symlink(target, m.path("root"))))
}

func (m *machine) unplugged() bool {
	target, _ := os.Readlink(m.path("root"))
	return target == os.DevNull
}

// ledger gives the state file and its log by name, and whether they mention a job.
func (m *machine) ledger(job string) (files map[string]string, hasJob bool) {
	files = make(map[string]string)
	const name = "disk/state/ledger.json"
	logs := statefile.LogPaths(name)
	for _, name := range append(logs[:], name) {
		if data, err := os.ReadFile(m.path(name)); err == nil {
			files[name], hasJob = string(data), hasJob || strings.Contains(string(data), job)
		}
	}
	return files, hasJob
}

type outboxFile struct {
	name string
	signedLetter
}

// isPromised reports whether the letter was sealed for all its recipients from the start, as its name then says.
func (f outboxFile) isPromised() bool { return strings.HasSuffix(f.name, letter.SealedName(f.Header)) }

func (f outboxFile) mayHavePlainParcels() bool { return len(f.Attachments) > 0 && !f.isPromised() }

// outbox gives the whole letters in it.
func (m *machine) outbox() (letters []outboxFile) {
	entries, _ := os.ReadDir(m.path("disk/outbox")) // There is none before the first letter.
	for _, entry := range entries {
		data, _ := os.ReadFile(m.path("disk/outbox/" + entry.Name())) // A folder holds no letter.
		if l := letter.Parse(entry.Name(), data); l.Form == letter.Signed {
			letters = append(letters, outboxFile{entry.Name(), signedLetter{l, data}})
		}
	}
	return letters
}

func copyDisk(t *testing.T, from, to string) {
	testkit.Must(t, os.RemoveAll(to))
	testkit.Must(t, os.CopyFS(to, os.DirFS(from)))
}

// holdLock makes a process stop just before it commits that file, as another process's commit would.
func (m *machine) holdLock(file string) (release func()) {
	unlock, err := statefile.TryLock(m.path("disk/state/" + file + ".lock"))
	if testkit.Must(m.t, err); unlock == nil {
		return func() {}
	}
	return unlock
}

// jamHistory makes a commit break off after its other files are written, as a kill there would.
func (m *machine) jamHistory() (release func()) {
	log, aside := m.path("disk/state/history.v1.log"), m.path("history")
	rename := func(from, to string) {
		if err := os.Rename(from, to); !errors.Is(err, fs.ErrNotExist) {
			testkit.Must(m.t, err)
		}
	}
	rename(log, aside)
	m.mayRepeatSignal = true
	testkit.Must(m.t, os.Mkdir(log, 0o700))
	return func() {
		testkit.Must(m.t, os.Remove(log))
		rename(aside, log)
	}
}
