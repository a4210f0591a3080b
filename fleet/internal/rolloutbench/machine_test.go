//go:build unix

package rolloutbench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const senderName = "laptop"

// machine has its own keys and local folder. A target that sees all is one of the sample.
type machine struct {
	client
	t       testing.TB
	bucket  *bucket
	source  settings.Source
	watcher *standIn
	// quiet is one cycle before the rollout. spent is what its cycles have cost beyond that since.
	quiet  cost
	spent  tally
	cycles int
	// searchFile is where it keeps the verdicts that it has read.
	searchFile string
}

// scratch is in memory where that can be had, since machines flush every file that they write.
func scratch(t testing.TB) string {
	dir, err := os.MkdirTemp("/dev/shm", "rollout-") //nolint:usetesting // That would be on a disk.
	if err != nil {
		return t.TempDir()
	}
	t.Cleanup(func() { testkit.Must(t, os.RemoveAll(dir)) })
	return dir
}

// isolate keeps the developer's own settings out. Each cycle also searches the whole environment for secrets, so a small one is quicker.
func isolate(t testing.TB, home string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "" {
			t.Setenv(name, "") // It puts the value back in the end.
			testkit.Must(t, os.Unsetenv(name))
		}
	}
	t.Setenv("HOME", home)
	t.Setenv("RCLONE_CONFIG", filepath.Join(home, "rclone.conf"))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
}

// newMachine is `fleet init`.
func (r *rollout) newMachine(name string) *machine {
	home := filepath.Join(r.dir, name)
	m := &machine{
		client: client{name: name}, t: r.t, bucket: r.bucket,
		source: settings.Source{Config: filepath.Join(home, "config.env")}, watcher: &standIn{rollout: r},
	}
	setup := fleet.Setup{Remote: r.bucket.remote, Machine: name, LocalRoot: filepath.Join(home, "local")}
	// With no page, Init would start every compiler and interpreter on the PATH to ask for its version.
	testkit.WriteFile(r.t, filepath.Join(setup.LocalRoot, "self", "capabilities.md"), "# "+name+"\n")
	r.bucket.count(m.client, func() {
		_, err := fleet.Init(r.t.Context(), m.source, setup)
		testkit.Must(r.t, err)
	})
	return m
}

// command opens the machine anew, as a process would, and gives the requests of work.
func (m *machine) command(work func(*fleet.Machine) error) tally {
	return m.bucket.count(m.client, func() {
		opened, err := fleet.Open(m.source)
		testkit.Must(m.t, err)
		defer opened.Close()
		opened.Jobs.AddKinds(m.watcher)
		if err := work(opened); err != nil {
			m.t.Fatalf("%s: %v", m.name, err)
		}
	})
}

// sync is `fleet sync --wait`. A warning would mean that something other than the rollout is being counted.
func (m *machine) sync() tally {
	return m.command(func(opened *fleet.Machine) error {
		result, err := opened.SyncAndWait(m.t.Context())
		if len(result.Status.Warnings) > 0 {
			m.t.Errorf("%s warns: %q", m.name, result.Status.Warnings)
		}
		return err
	})
}

// cycle is one that counts towards the rollout.
func (m *machine) cycle() {
	m.spent = m.spent.plus(m.sync().beyond(m.quiet))
	m.cycles++
}

// findSearchFile follows the cycle that brings the job.
func (m *machine) findSearchFile() {
	m.command(func(opened *fleet.Machine) error {
		book, _, err := opened.Jobs.Ledger.Read()
		testkit.Must(m.t, err)
		testkit.Equal(m.t, len(book.Jobs), 1)
		m.searchFile = opened.Jobs.Ledger.Path(book.Jobs[0].Key, layout.JobLooks)
		return nil
	})
}
