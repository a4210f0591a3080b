package fleet_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
	"github.com/fleetpost/fleetpost/watcher"
)

// Each zip in releasedDir has the shared folder and two local folders as a release left them,
// and beside it is what that release said of them. Their keys are for these tests alone.
const releasedDir = "testdata/released"

// testimony is what a release said of its files at a moment, by machine and question.
type testimony struct {
	At      time.Time
	Answers map[string]any
}

func eachRelease(t *testing.T, test func(t *testing.T, archive string)) {
	archives, _ := filepath.Glob(filepath.Join(releasedDir, "*.zip"))
	if len(archives) == 0 {
		t.Fatal("there is no release to open")
	}
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) { test(t, archive) })
	}
}

func unpack(t *testing.T, archive string) (laptop, desktop *machine) {
	t.Helper()
	files, err := zip.OpenReader(archive)
	testkit.Must(t, err)
	defer files.Close()
	r := localRig(t)
	copyOut := func(from, to string) {
		folder, err := fs.Sub(files, from)
		testkit.Must(t, err)
		testkit.Must(t, os.CopyFS(to, folder))
	}
	copyOut("shared", r.Dir)
	open := func(name string, lines ...string) *machine {
		m := r.blank(name)
		copyOut(name, m.root)
		testkit.Must(t, os.Chmod(m.local("keys/id_ed25519"), 0o600))
		m.configure(append(lines, "RCLONE_REMOTE='"+r.Path+"'", "MACHINE_NAME="+name, "LOCAL_ROOT='"+m.root+"'")...)
		return m
	}
	return open("laptop"), open("desktop", "REPO_REMOTE=bundle")
}

// testify asks all that can be asked offline, with the clock set to a moment.
func testify(t *testing.T, at time.Time, machines ...*machine) (said testimony) {
	answers := make(map[string]any)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(at))
		for _, m := range machines {
			ask := func(question string) func(any, error) {
				return func(answer any, err error) {
					testkit.Must(t, err)
					answers[m.name+" "+question] = answer
				}
			}
			status, err := m.Status(fleet.Page{})
			status.Config = ""
			ask("status")(status, err)
			ask("id")(m.ID())
			ask("trust")(m.Peers.TrustList())
			ask("capabilities")(m.Capabilities(fleet.CapabilitiesQuery{}))
			ask("releases")(m.Deploys.Releases("", 0))
			history, err := m.Mail.History(fleet.HistoryQuery{})
			ask("history")(history, err)
			for _, thread := range history.Threads {
				for _, l := range thread.Letters {
					ask("read " + l.Name)(m.Mail.Read(l.Name, fleet.Page{}))
				}
			}
			jobs, err := m.Jobs.List(fleet.Page{})
			ask("jobs")(jobs, err)
			for _, job := range jobs.Jobs {
				ask("job " + job.ID)(m.Jobs.Get(job.ID))
			}
		}
	})
	encoded, err := json.Marshal(testimony{at, answers})
	testkit.Must(t, errors.Join(err, json.Unmarshal(encoded, &said)))
	return said
}

// keeps checks that now has all that was in then. It may have more keys, and other words for people.
func keeps(t *testing.T, path string, then, now any) {
	switch then := then.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for key, value := range then {
			if key != "note" && key != "notice" && key != "warning" {
				keeps(t, path+"."+key, value, now[key])
			}
		}
	case []any:
		now, _ := now.([]any)
		equal(t, "length of "+path, len(now), len(then))
		for i, item := range then {
			keeps(t, fmt.Sprint(path, ".", i), item, now[i])
		}
	default:
		if !reflect.DeepEqual(then, now) {
			t.Errorf("%s was %v, and is now %v", path, then, now)
		}
	}
}

func TestReleasedFilesOpenWhole(t *testing.T) {
	eachRelease(t, func(t *testing.T, archive string) {
		var then testimony
		testkit.Must(t, json.Unmarshal([]byte(testkit.ReadFile(t, strings.TrimSuffix(archive, "zip")+"json")), &then))
		laptop, desktop := unpack(t, archive)
		keeps(t, "", then.Answers, testify(t, then.At, laptop, desktop).Answers)

		// Any change converts a file to today's format, even one that changes nothing.
		for _, m := range []*machine{laptop, desktop} {
			testkit.Must(t, mailbox.Open(m.root, m.name).Announce())
			testkit.Must(t, ledger.Open(m.root).Update(func(*ledger.Book) error { return nil }))
			for _, name := range []string{"state/mail.json", "state/ledger.json"} {
				_, _, err := statefile.Format[any](1).Load(m.local(name))
				testkit.Equal(t, fault.Is(err, fault.NewerFormat), true)
			}
			m.reopen()
		}
		keeps(t, "once converted", then.Answers, testify(t, then.At, laptop, desktop).Answers)
	})
}

func TestReleasedFleetCarriesOn(t *testing.T) {
	testkit.Need(t, "sleep")
	eachRelease(t, func(t *testing.T, archive string) {
		laptop, desktop := unpack(t, archive)
		laptop.sync()
		desktop.work()
		byTopic := make(map[string]fleet.Summary)
		for _, s := range desktop.status().PendingRequests {
			byTopic[s.Topic] = s
		}
		for _, topic := range []string{"Waiting", "Queued", "Unfetched"} {
			equal(t, topic+" is verified", byTopic[topic].Verified, true)
		}
		equal(t, "attachments of Waiting", byTopic["Waiting"].AttachmentCount, 1)
		for topic, s := range byTopic {
			if s.AttachmentCount > 0 {
				saved, err := desktop.Mail.Save(t.Context(), s.ID, t.TempDir())
				testkit.Must(t, err)
				equal(t, "the attachment of "+topic, testkit.ReadFile(t, saved[0]), "attached")
			}
		}
		answer := desktop.reply(byTopic["Waiting"].ID, "At last.")
		laptop.sync()
		equal(t, "the answer is verified", laptop.read(answer.ID).Verified, true)
		again := laptop.send("desktop", "Again")
		desktop.sync()
		equal(t, "a new letter is verified", desktop.read(again.ID).Verified, true)
		equal(t, "new mail is sealed both ways", laptop.read(answer.ID).Sealed && desktop.read(again.ID).Sealed, true)

		for _, verb := range []watcher.Verb{watcher.Restart, watcher.Remove} {
			job, err := desktop.Deploys.Control(t.Context(), fleet.ServiceRequest{Verb: verb, Service: "idle"})
			testkit.Must(t, err)
			succeeded(t, job)
		}
	})
}

// A machine opens a letter only once, and a kept job has long expired. So this opens them all afresh, with the kept keys.
func TestReleasedSealedLettersOpen(t *testing.T) {
	laptop, desktop := unpack(t, filepath.Join(releasedDir, "format-2.zip"))
	kinds := make(map[letter.Kind]bool)
	for _, m := range []*machine{laptop, desktop} {
		key, err := sealing.ParseKey(testkit.ReadFile(t, m.local("keys/age.key")))
		testkit.Must(t, err)
		for _, dir := range []string{m.inbox(""), m.inbox("handled")} {
			for _, name := range m.rig.files(dir) {
				if sealed := letter.Parse(name, []byte(m.rig.get(dir+"/"+name))); sealed.NeedsKey() {
					opened, _ := sealed.Open(m.name, key)
					equal(t, "the form of "+name, opened.Form, letter.Signed)
					kinds[opened.Kind] = true
				}
			}
		}
	}
	holds(t, "kinds", slices.Collect(maps.Keys(kinds)), letter.Request, letter.Answer, letter.Job, letter.Status, letter.Cancel)
}

func TestNewerFormatsAreReportedAndLeftUntouched(t *testing.T) {
	const newer = `{"format":99,"state":"from a later release"}`
	eachRelease(t, func(t *testing.T, archive string) {
		for _, name := range []string{"state/mail.json", "state/peers.json", "state/trust.json", "state/ledger.json", "state/cycle.json", "watcher/state.json"} {
			_, desktop := unpack(t, archive)
			equal(t, name+" exists", exists(desktop.local(name)), true)
			testkit.WriteFile(t, desktop.local(name), newer)
			result, err := desktop.SyncAndWait(t.Context())
			if strings.HasPrefix(name, "watcher") {
				mentions(t, result.Status.Deployed.Watchers[0].Problem, "has format 99")
			} else {
				refused(t, err, fault.NewerFormat, filepath.Base(name), "Upgrade")
			}
			equal(t, name, testkit.ReadFile(t, desktop.local(name)), newer)
		}
	})
}
