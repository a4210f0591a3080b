package fleet_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// inMountNamespace is set for a test that has started itself again, to mount a small disk.
const inMountNamespace = "FLEET_TEST_IN_MOUNT_NAMESPACE"

func TestMain(m *testing.M) {
	if exit, isChild := fleet.RunChild(os.Args[1:]); isChild {
		os.Exit(exit)
	}
	home, err := os.MkdirTemp("", "fleet-test-")
	if err == nil {
		// The tests mostly wait for rclone's pacers, so more can run than there are cores.
		err = errors.Join(isolate(home), flag.Set("test.parallel", "6"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(home) //nolint:errcheck // It is only a temporary folder.
	debug.SetGCPercent(400)
	testkit.Shortlist(
		"TestRequestIsRead",
		"TestInitSeeds",
		"TestMissingLetter",
		"TestActionByMail",
		"TestJobsLife",
		"TestCancelThatArrivesFirst",
		"TestAQueuedLetterCarries",
		"TestReleased",
		"TestAJobDoesNotRunAgainAfterARestore",
	)
	m.Run()
}

// isolate keeps the developer's own settings out of the tests.
func isolate(home string) error {
	var errs []error
	// Each cycle also searches the whole environment for secrets, so a small one is quicker.
	kept := []string{"PATH", "PATHEXT", "COMSPEC", "SYSTEMROOT", "TMPDIR", "TMP", "TEMP", "GORACE", "KEEP_RELEASE", inMountNamespace}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "" && !slices.Contains(kept, strings.ToUpper(name)) {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	errs = append(errs, os.Setenv("HOME", home), os.Setenv("USERPROFILE", home), os.Setenv("AWS_EC2_METADATA_DISABLED", "true"),
		os.Setenv("RCLONE_CONFIG", filepath.Join(home, "rclone.conf")))
	// This sets rclone's globals, which must not change once a server is reading them.
	remote.New(home).Secrets()
	return errors.Join(errs...)
}

// rig is a shared folder. Its file methods act as a person would, past every machine,
// and take paths inside the folder. Like those of [machine], they end the test on failure.
type rig struct {
	*loopback.Remote
	t      *testing.T
	shared *remote.Remote
	// sealOff is set if the machines that join take plain mail.
	sealOff bool

	mu       sync.Mutex
	machines []*machine
}

func newRig(t *testing.T, on *loopback.Remote) *rig {
	r := &rig{Remote: on, t: t, shared: remote.New(on.Path + settings.DefaultCoordDir)}
	t.Cleanup(r.shared.Close)
	return r
}

// localRig is for behaviour that does not depend on the kind of remote.
func localRig(t *testing.T) *rig { return newRig(t, loopback.Local(t)) }

// pair is "laptop" and "desktop", each knowing the other.
func (r *rig) pair() (laptop, desktop *machine) {
	r.t.Helper()
	laptop, desktop = r.join("laptop"), r.join("desktop")
	laptop.sync()
	return laptop, desktop
}

// join sets a machine up and opens it. Lines are added to its config.env.
func (r *rig) join(name string, lines ...string) *machine {
	r.t.Helper()
	m := r.blank(name)
	// With no page, Init would start every compiler and interpreter on the PATH to ask for its version.
	testkit.WriteFile(r.t, m.local("self/capabilities.md"), "# "+name+"\n")
	if r.sealOff {
		testkit.WriteFile(r.t, m.config, "SEAL=off\n")
	}
	_, err := m.init(fleet.Setup{Force: r.sealOff})
	testkit.Must(r.t, err)
	m.configure(lines...)
	return m
}

// blank is a computer with nothing on it yet, so it is not open.
func (r *rig) blank(name string) *machine {
	home := r.t.TempDir()
	m := &machine{t: r.t, rig: r, name: name, config: filepath.Join(home, "config.env"), root: filepath.Join(home, "local")}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.machines = append(r.machines, m)
	return m
}

func (r *rig) folder() *remote.Folder {
	r.t.Helper()
	folder, err := r.shared.Visit(r.t.Context(), time.Minute)
	testkit.Must(r.t, err)
	return folder
}

func (r *rig) put(name, text string) {
	r.t.Helper()
	testkit.Must(r.t, r.folder().Write(r.t.Context(), name, []byte(text)))
}

func (r *rig) stat(name string) remote.File {
	r.t.Helper()
	file, err := r.folder().Stat(r.t.Context(), name)
	if err != nil {
		r.t.Fatalf("%s: %v", name, err)
	}
	return file
}

func (r *rig) get(name string) string {
	r.t.Helper()
	data, err := r.folder().Read(r.t.Context(), r.stat(name), 1<<30)
	testkit.Must(r.t, err)
	return string(data)
}

func (r *rig) remove(name string) {
	r.t.Helper()
	testkit.Must(r.t, r.folder().Remove(r.t.Context(), r.stat(name)))
}

func (r *rig) move(from, to string) {
	r.t.Helper()
	testkit.Must(r.t, r.folder().Move(r.t.Context(), r.stat(from), to))
}

// files names the files at the top of dir, in order.
func (r *rig) files(dir string) (names []string) {
	r.t.Helper()
	listing, err := r.folder().List(r.t.Context(), dir)
	testkit.Must(r.t, err)
	for _, file := range listing.Files {
		names = append(names, file.Name)
	}
	return names
}

// onDisk is where the server keeps a file. It does not apply to crypt.
func (r *rig) onDisk(name string) string {
	return filepath.Join(r.Dir, settings.DefaultCoordDir, filepath.FromSlash(name))
}

// machine adds to the exported methods lower-case ones that expect success.
type machine struct {
	*fleet.Machine
	t                  *testing.T
	rig                *rig
	name, config, root string
}

// init fills in where the machine lives, and opens it if that succeeds.
func (m *machine) init(setup fleet.Setup) (fleet.Installation, error) {
	m.t.Helper()
	setup.Remote, setup.Machine, setup.LocalRoot = m.rig.Path, m.name, m.root
	installation, err := fleet.Init(m.t.Context(), settings.Source{Config: m.config}, setup)
	if err == nil {
		m.reopen()
	}
	return installation, err
}

// configure adds lines to config.env, and opens the machine with them.
func (m *machine) configure(lines ...string) {
	m.t.Helper()
	old, _ := os.ReadFile(m.config)
	testkit.WriteFile(m.t, m.config, string(old)+strings.Join(lines, "\n")+"\n")
	m.reopen()
}

// reopen is a new process: no connection and nothing in memory.
func (m *machine) reopen() {
	m.t.Helper()
	opened, err := fleet.Open(settings.Source{Config: m.config})
	testkit.Must(m.t, err)
	m.t.Cleanup(opened.Close)
	m.Machine = opened
}

// local is a path inside LOCAL_ROOT.
func (m *machine) local(name string) string { return filepath.Join(m.root, filepath.FromSlash(name)) }

// inbox is the path of a file in this machine's inbox in the shared folder.
func (m *machine) inbox(name string) string { return path.Join(m.name, "inbox", name) }

// plant copies a file into this machine's inbox by hand.
func (m *machine) plant(name, text string) {
	m.t.Helper()
	m.rig.put(m.inbox(name), text)
}

func (m *machine) id() fleet.Identity {
	m.t.Helper()
	id, err := m.ID()
	testkit.Must(m.t, err)
	return id
}

func (m *machine) sync() fleet.SyncResult {
	m.t.Helper()
	result, err := m.Sync(m.t.Context())
	testkit.Must(m.t, err)
	return result
}

func (m *machine) status() fleet.Status {
	m.t.Helper()
	status, err := m.Status(fleet.Page{})
	testkit.Must(m.t, err)
	return status
}

// request is a complete one, valid for three days.
func request(to, topic string) fleet.Request {
	return fleet.Request{To: []string{to}, Topic: topic, Want: "Please see to " + topic, Done: "It is seen to.", Until: "3d"}
}

func (m *machine) send(to, topic string) fleet.Receipt {
	m.t.Helper()
	receipt, err := m.Mail.Send(m.t.Context(), request(to, topic))
	testkit.Must(m.t, err)
	return receipt
}

func (m *machine) read(ref string) fleet.Reading {
	m.t.Helper()
	reading, err := m.Mail.Read(ref, fleet.Page{})
	testkit.Must(m.t, err)
	return reading
}

func (m *machine) reply(ref, text string) fleet.Receipt {
	m.t.Helper()
	receipt, err := m.Mail.Reply(m.t.Context(), fleet.Answer{Letter: ref, Text: text})
	testkit.Must(m.t, err)
	return receipt
}

func (m *machine) handle(refs ...string) fleet.Handling {
	m.t.Helper()
	handling, err := m.Mail.Handle(m.t.Context(), refs...)
	testkit.Must(m.t, err)
	return handling
}

// trust confirms the key of other, and gives it grants.
func (m *machine) trust(other *machine, grants ...string) {
	m.t.Helper()
	_, err := m.Peers.TrustAdd(m.t.Context(), other.name, other.id().Fingerprint, grants)
	testkit.Must(m.t, err)
}

// waiting names the letters that are not yet handled, in order.
func (m *machine) waiting() (names []string) {
	m.t.Helper()
	for _, summary := range m.status().PendingRequests {
		names = append(names, summary.Name)
	}
	slices.Sort(names)
	return names
}

// stateOf is the sender's view of a letter, named by id or file name, for its first recipient.
func (m *machine) stateOf(ref string) mailbox.State {
	m.t.Helper()
	for _, send := range m.status().OutstandingSends {
		if send.ID == ref || send.Name == ref {
			return send.State
		}
	}
	m.t.Fatalf("%s does not list %s among its sends", m.name, ref)
	return ""
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// holds checks that got has exactly the wanted items, in any order.
func holds[T ~string](t testing.TB, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func mentions(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// refused checks that err has the code, and that its message or hint has each part.
func refused(t testing.TB, err error, code fault.Code, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want %s", code)
	}
	described := fault.From(err)
	equal(t, fmt.Sprintf("code of %q", err), described.Code, code)
	mentions(t, described.Message+"\n"+described.Hint, parts...)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
