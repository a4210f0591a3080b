package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// checkup runs the doctor on the machine that has those settings.
type checkup struct {
	t      *testing.T
	source settings.Source
}

func (m *machine) doctor() checkup { return checkup{m.t, settings.Source{Config: m.config}} }

func (c checkup) diagnose() fleet.Diagnosis { return fleet.Diagnose(c.t.Context(), c.source) }

// ailments are the findings that are not fine, but for the timer that no test machine has.
func ailments(d fleet.Diagnosis) []finding.Finding {
	return slices.DeleteFunc(slices.Clone(d.Findings), func(f finding.Finding) bool {
		return f.Verdict == finding.OK || strings.HasPrefix(f.Message, "no timer")
	})
}

// finds checks that the doctor reports an ailment with a fix, and that its words have each part.
func (c checkup) finds(verdict finding.Verdict, check string, parts ...string) {
	c.t.Helper()
	d := c.diagnose()
	equal(c.t, fmt.Sprint("ok with ", ailments(d)), d.OK, verdict != finding.Failed)
	if !slices.ContainsFunc(d.Findings, func(f finding.Finding) bool {
		lacks := func(part string) bool { return !strings.Contains(f.Message+"\n"+f.Fix, part) }
		return f.Check == check && f.Verdict == verdict && f.Fix != "" && !slices.ContainsFunc(parts, lacks)
	}) {
		c.t.Fatalf("no %s of %s that says %q in %q", verdict, check, parts, ailments(d))
	}
}

func (c checkup) isWell() {
	c.t.Helper()
	if d := c.diagnose(); !d.OK || len(ailments(d)) > 0 {
		c.t.Fatalf("the doctor found %q", ailments(d))
	}
}

func TestTheDoctorPassesASoundMachineOnEveryRemote(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		r := newRig(t, remote)
		laptop := r.join("laptop")
		before, d := r.files("laptop"), laptop.doctor().diagnose()
		equal(t, fmt.Sprint("ailments ", ailments(d)), len(ailments(d)), 0)
		for _, check := range strings.Fields("settings key remote layout duplicates name writing clock keys outbox timer") {
			equal(t, "checked "+check, slices.ContainsFunc(d.Findings, func(f finding.Finding) bool { return f.Check == check }), true)
		}
		holds(t, "files after the probe", r.files("laptop"), before...)
		equal(t, "a password shows", strings.Contains(fmt.Sprint(d), "not-a-secret"), false)
	})
}

func TestTheDoctorFindsWhatIsWrong(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(t *testing.T, r *rig, laptop *machine){
		"bad settings": func(t *testing.T, _ *rig, laptop *machine) {
			testkit.WriteFile(t, laptop.config, testkit.ReadFile(t, laptop.config)+"TIMER_MINUTE=77\n")
			laptop.doctor().finds(finding.Failed, "settings", "TIMER_MINUTE")
		},
		"no memory folder": func(_ *testing.T, _ *rig, laptop *machine) {
			laptop.configure("MEMORY_DIR=nowhere")
			laptop.doctor().finds(finding.Warning, "settings", "MEMORY_DIR")
			laptop.sync()
			laptop.doctor().finds(finding.Warning, "last cycle", "inventory")
		},
		"actions": func(t *testing.T, r *rig, laptop *machine) {
			file := filepath.Join(t.TempDir(), "actions.yaml")
			define := func(program string) {
				testkit.WriteFile(t, file, "version: 1\nactions:\n  sign:\n    description: Sign\n    command: ['"+program+"']\n")
			}
			laptop.trust(r.join("desktop"), "action:sign")
			laptop.doctor().finds(finding.Warning, "actions", "desktop has the grant action:sign")
			laptop.configure("ACTIONS_FILE='"+file+"'", "SIGNING_TOKEN=correct-horse-battery")
			laptop.doctor().finds(finding.Failed, "actions", file)
			testkit.WriteFile(t, file, "version: 1\nactons:\n")
			laptop.doctor().finds(finding.Failed, "actions", "line 2", "actons")
			define("./correct-horse-battery")
			laptop.doctor().finds(finding.Warning, "actions", "sign cannot start", file)
			equal(t, "a secret shows", strings.Contains(fmt.Sprint(laptop.doctor().diagnose()), "correct-horse"), false)
			define(os.Args[0])
			laptop.doctor().isWell()
		},
		"watcher": func(t *testing.T, r *rig, laptop *machine) {
			if runtime.GOOS == "windows" {
				t.Skip("the watcher does not run on Windows")
			}
			r.join("desktop")
			laptop.sync()
			laptop.configure("REPO_REMOTE=nowhere", "WATCHER_NOTIFY=desktp")
			laptop.doctor().finds(finding.Warning, "watcher", "nothing has been fetched", "fleet validate")
			laptop.doctor().finds(finding.Warning, "watcher", "WATCHER_NOTIFY", "Did you mean desktop?")
		},
		"damaged state": func(t *testing.T, _ *rig, laptop *machine) {
			testkit.WriteFile(t, laptop.local("state/mail.json"), "{")
			laptop.doctor().finds(finding.Failed, "local files", "mail.json")
		},
		"open permissions": func(t *testing.T, _ *rig, laptop *machine) {
			if runtime.GOOS == "windows" {
				t.Skip("modes do not say who can read a file")
			}
			laptop.configure("WATCHER_GITHUB_TOKEN=correct-horse-battery")
			testkit.Must(t, os.Chmod(laptop.config, 0o644))
			laptop.doctor().finds(finding.Warning, "settings", "holds secrets", "chmod 600")
			testkit.Must(t, os.Chmod(laptop.local("keys/id_ed25519"), 0o640))
			laptop.doctor().finds(finding.Failed, "key", "chmod 600")
		},
		"lost key": func(t *testing.T, _ *rig, laptop *machine) {
			testkit.Must(t, os.Remove(laptop.local("keys/id_ed25519")))
			laptop.doctor().finds(finding.Failed, "key", "Restore", "--adopt")
			equal(t, "the doctor made a key", exists(laptop.local("keys/id_ed25519")), false)
		},
		"no folder": func(t *testing.T, r *rig, laptop *machine) {
			testkit.Must(t, os.RemoveAll(r.onDisk("")))
			laptop.doctor().finds(finding.Failed, "layout", "Mount the drive")
			equal(t, "the doctor made a folder", exists(r.onDisk("")), false)
		},
		"missing pages": func(t *testing.T, r *rig, laptop *machine) {
			r.remove(mailbox.StartFile)
			r.remove("laptop/machine.json")
			testkit.Must(t, os.RemoveAll(r.onDisk(".pulse")))
			laptop.doctor().finds(finding.Warning, "layout", mailbox.StartFile, "laptop/machine.json", "pulse", "fleet init")
			_, err := laptop.init(fleet.Setup{})
			testkit.Must(t, err)
			laptop.doctor().isWell()
		},
		"read-only": func(t *testing.T, r *rig, laptop *machine) {
			testkit.Must(t, r.Develop(loopback.ReadOnly))
			laptop.doctor().finds(finding.Failed, "writing", "right to write")
		},
		"name clash and changed key": func(t *testing.T, r *rig, laptop *machine) {
			desktop := r.join("desktop")
			_, err := r.blank("laptop").init(fleet.Setup{Adopt: true})
			testkit.Must(t, err)
			laptop.doctor().finds(finding.Failed, "name", "belongs to another machine", "--machine")
			desktop.sync()
			desktop.doctor().finds(finding.Warning, "keys", "laptop", "fleet trust add")
		},
		"the remote's clock": func(t *testing.T, r *rig, laptop *machine) {
			testkit.Must(t, r.Develop(loopback.HourAhead))
			laptop.doctor().finds(finding.Warning, "clock", "remote's are 60 min apart")
		},
		"another machine's clock": func(t *testing.T, r *rig, laptop *machine) {
			r.join("desktop")
			pulses, err := filepath.Glob(r.onDisk(".pulse/desktop.*"))
			testkit.Must(t, err)
			testkit.Must(t, os.Chtimes(pulses[0], time.Time{}, time.Now().Add(210*time.Minute)))
			laptop.doctor().finds(finding.Warning, "clock", "desktop lies 3 h in the future")
		},
		"a recipient without a folder": func(t *testing.T, _ *rig, laptop *machine) {
			laptop.configure("FLEET=server")
			laptop.doctor().finds(finding.Warning, "layout", "server is in FLEET")
			_, err := laptop.Peers.Retire(t.Context(), "server")
			testkit.Must(t, err)
			laptop.doctor().isWell()
			_, err = laptop.Peers.Unretire("server")
			testkit.Must(t, err)
			laptop.doctor().finds(finding.Warning, "outbox", laptop.send("server", "Build").ID, "server has no folder")
		},
		"a letter queued long ago": func(t *testing.T, _ *rig, laptop *machine) {
			h := letter.Header{ID: letter.NewID(), From: "laptop", To: []string{"desktop"}, Created: time.Now().Add(-5 * time.Hour)}
			_, err := mailbox.Open(laptop.root, "laptop").Queue(mailbox.Outgoing{Header: h, Signed: []byte("text")})
			testkit.Must(t, err)
			laptop.doctor().finds(finding.Warning, "outbox", "queued for 5 h", "fleet sync")
		},
		"a letter that vanished": func(_ *testing.T, r *rig, laptop *machine) {
			desktop := r.join("desktop")
			r.remove(desktop.inbox(laptop.send("desktop", "Build").Filename))
			laptop.sync()
			laptop.doctor().finds(finding.Warning, "outbox", "vanished from the inbox of desktop")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, loopback.DriveLike(t))
			test(t, r, r.join("laptop"))
		})
	}
}

func TestTheDoctorFindsTheRemoteUnreachable(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.WebDAV(t))
	laptop := r.join("laptop")
	r.Refuse()
	laptop.doctor().finds(finding.Failed, "remote", "webdav")
}

func TestTheDoctorWatchesTheTimer(t *testing.T) {
	a := newAccount(t)
	laptop := localRig(t).join("laptop")
	laptop.doctor().finds(finding.Warning, "timer", "fleet timer install")
	a.install(laptop, "cron", "10m")
	laptop.sync()
	laptop.doctor().isWell()

	laptop.backdate("state/timer.json", "installed", time.Hour)
	laptop.backdate("state/cycle.json", "succeeded", 30*time.Minute)
	laptop.doctor().finds(finding.Warning, "timer", "no cycle has run for 30 min")
	laptop.sync()
	laptop.doctor().isWell()
	testkit.Must(t, os.Remove(a.program))
	laptop.doctor().finds(finding.Warning, "timer", a.program)
}

func TestMailInADoubledFolderIsFound(t *testing.T) {
	t.Parallel()
	for _, doubled := range []string{"desktop", "desktop/inbox"} {
		r := newRig(t, loopback.DriveLike(t))
		laptop, desktop := r.pair()
		seen, hidden := laptop.send("desktop", "Seen"), laptop.send("desktop", "Hidden")
		twin := strings.Replace(desktop.inbox(hidden.Filename), doubled, doubled+loopback.Twin, 1)
		testkit.Must(t, os.MkdirAll(filepath.Dir(r.onDisk(twin)), 0o700))
		testkit.Must(t, os.Rename(r.onDisk(desktop.inbox(hidden.Filename)), r.onDisk(twin)))

		desktop.doctor().finds(finding.Warning, "duplicates", "twice: "+doubled, "fleet sync")
		desktop.sync()
		holds(t, "waiting", desktop.waiting(), seen.Filename, hidden.Filename)
		desktop.doctor().isWell()
	}
}

func TestAMergeThatIsRefusedStopsNoOtherMail(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.DriveLike(t))
	laptop, desktop := r.pair()
	sent := laptop.send("desktop", "Seen")
	testkit.WriteFile(t, r.onDisk("desktop/inbox"+loopback.Twin+"/hidden.md"), "text")
	testkit.Must(t, r.Develop(loopback.MergeRefused))
	desktop.sync()
	holds(t, "waiting", desktop.waiting(), sent.Filename)
	desktop.doctor().finds(finding.Warning, "duplicates", "desktop/inbox", "move one's files")
}
