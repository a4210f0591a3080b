package fleet_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

// TestFleetToBeKept makes what a release's zip holds. With KEEP_RELEASE=NAME it writes the zip.
func TestFleetToBeKept(t *testing.T) {
	w := fleetWithAPast(newRig(t, loopback.Local(t)))
	gathered := t.TempDir()
	for name, dir := range map[string]string{"shared": w.Dir, "laptop": w.laptop.root, "desktop": w.desktop.root} {
		testkit.Must(t, os.CopyFS(filepath.Join(gathered, name), os.DirFS(dir)))
	}
	// A zip holds no links, and a build is one.
	builds, _ := filepath.Glob(filepath.Join(gathered, "desktop", "watcher", "builds", "*"))
	for _, build := range builds {
		folder, err := filepath.EvalSymlinks(build)
		testkit.Must(t, errors.Join(err, os.Remove(build)))
		testkit.Must(t, os.CopyFS(build, os.DirFS(folder)))
	}
	forgetPaths(t, gathered)
	stem := filepath.Join(t.TempDir(), "now")
	if name := os.Getenv("KEEP_RELEASE"); name != "" {
		stem = filepath.Join(releasedDir, name)
	}
	file, err := os.OpenFile(stem+".zip", os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	testkit.Must(t, err)
	archive := zip.NewWriter(file)
	testkit.Must(t, errors.Join(archive.AddFS(os.DirFS(gathered)), archive.Close(), file.Close()))

	laptop, desktop := unpack(t, stem+".zip")
	said := testify(t, time.Now().UTC(), laptop, desktop)
	equal(t, "answers for many letters and jobs", len(said.Answers) > 30, true)
	encoded, err := json.MarshalIndent(said, "", " ")
	testkit.Must(t, errors.Join(err, os.WriteFile(stem+".json", encoded, 0o644)))
}

// forgetPaths takes this computer's folders out of the files. Only the watcher stores any.
func forgetPaths(t *testing.T, gathered string) {
	program, err := os.Executable()
	testkit.Must(t, err)
	known := strings.NewReplacer(program, "/gone/fleet", os.Getenv("PATH"), "/usr/bin:/bin")
	temporary := regexp.MustCompile(regexp.QuoteMeta(filepath.Clean(os.TempDir())) + `\b[^"\s]*`)
	testkit.Must(t, filepath.WalkDir(gathered, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text := testkit.ReadFile(t, name)
		without := temporary.ReplaceAllString(known.Replace(text), "/gone")
		if without != text {
			mentions(t, name, filepath.Join("desktop", "watcher"))
			testkit.WriteFile(t, name, without)
		}
		return nil
	}))
}

// fleetWithAPast has sealed letters in every state and a plain one, jobs that ended in each way, and a stopped service.
func fleetWithAPast(r *rig) *workshop {
	t := r.t
	w := newWorkshop(r, `echo done; echo made > "$FLEET_OUT/made"`)
	for _, m := range []*machine{w.laptop, w.desktop} {
		testkit.WriteFile(t, m.local("self/capabilities.md"), "# "+m.name+"\n")
	}
	lasting := func(topic string, attach ...string) fleet.Receipt {
		letter := request("desktop", topic)
		letter.Until, letter.Attach = "2099-12-31", attach
		receipt, err := w.laptop.Mail.Send(t.Context(), letter)
		testkit.Must(t, err)
		return receipt
	}
	testkit.WriteFile(t, w.path("file.txt"), "attached")
	w.desktop.configure("SEAL=off")
	w.desktop.sync()
	w.laptop.sync()
	equal(t, "sealed with SEAL=off", lasting("Plain", w.path("file.txt")).Sealed, false)
	w.desktop.configure("SEAL=on")
	w.desktop.sync()
	w.laptop.sync()
	answered, handled := lasting("Answered"), lasting("Handled")
	lasting("Waiting", w.path("file.txt"))
	w.desktop.plant("2026-01-01-from-server-by-hand.md", "Unsigned.\n")
	w.desktop.sync()
	w.desktop.reply(answered.ID, "Done.")
	w.desktop.handle(handled.ID)
	w.laptop.cancel(w.ask().ID)
	w.ask(func(r *fleet.ActionRequest) { r.Action = "ungranted" })
	succeeded(t, w.outcome(w.ask().ID))
	deployAndStop(w)
	lasting("Unfetched", w.path("file.txt"))
	w.Refuse()
	defer w.Restore()
	lasting("Queued", w.path("file.txt"))
	return w
}

func deployAndStop(w *workshop) {
	t, repo := w.t, gittest.New(w.t)
	repo.Commit("Idle", map[string]string{
		"fleet_manifest.yaml": "version: 1\nservices:\n  idle:\n    process: {run: [sleep, '600']}\n    health: {interval: 50ms, passes: 1, probation: 100ms}\n",
	})
	// With a setting from the environment, no process announces in the background while the files are copied.
	t.Setenv("TIMER_MINUTE", "17")
	w.desktop.configure("REPO_REMOTE='"+repo.Path+"'", "WATCHER_FOLLOW=false")
	w.desktop.trust(w.laptop, "deploy")
	request := fleet.DeployRequest{}
	request.To, request.Ref = "desktop", repo.Git("rev-parse", "HEAD")
	job, err := w.laptop.Deploys.Deploy(t.Context(), request)
	testkit.Must(t, err)
	testkit.Eventually(t, "the release to be proven", func() bool { return len(succeeded(t, w.outcome(job.ID)).Later) > 0 })
	job, err = w.desktop.Deploys.Control(t.Context(), fleet.ServiceRequest{Verb: watcher.Stop, Service: "idle"})
	testkit.Must(t, err)
	succeeded(t, job)
	w.desktop.work()
	w.laptop.sync()
}
