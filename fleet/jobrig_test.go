package fleet_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// workshop is a laptop, and a desktop that has granted it the action "work".
type workshop struct {
	*rig
	laptop, desktop *machine
	// dir is $DIR to the action's script.
	dir string
}

// newWorkshop defines "work" as the shell script. More lines go into its entry in the actions file.
func newWorkshop(r *rig, script string, more ...string) *workshop {
	r.t.Helper()
	testkit.Need(r.t, "sh")
	w := &workshop{rig: r, dir: r.t.TempDir()}
	testkit.WriteFile(r.t, w.path("work.sh"), `echo "$FLEET_JOB" >> "$DIR/runs"`+"\n"+script)
	testkit.WriteFile(r.t, w.path("actions.yaml"), fmt.Sprintf(`version: 1
actions:
  work:
    description: Does the work
    command: [sh, %q]
    args: {channel: {pattern: "stable|beta", default: stable}, note: {pattern: "[a-z ]*"}}
    env: {DIR: %q}
    %s
`, w.path("work.sh"), w.dir, strings.Join(more, "\n    ")))
	w.laptop, w.desktop = r.join("laptop"), r.join("desktop", "ACTIONS_FILE='"+w.path("actions.yaml")+"'")
	w.desktop.sync()
	w.laptop.sync()
	w.desktop.trust(w.laptop, "action:work")
	return w
}

func (w *workshop) path(name string) string { return filepath.Join(w.dir, name) }

// runs counts how often the script has started.
func (w *workshop) runs() int {
	runs, _ := os.ReadFile(w.path("runs"))
	return strings.Count(string(runs), "\n")
}

func (w *workshop) ask(change ...func(*fleet.ActionRequest)) fleet.Job {
	w.t.Helper()
	request := fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "desktop"}, Action: "work"}
	for _, change := range change {
		change(&request)
	}
	job, err := w.laptop.Actions.Run(w.t.Context(), request)
	testkit.Must(w.t, err)
	return job
}

// outcome lets the desktop work, and gives the job as the laptop then knows it.
func (w *workshop) outcome(id string) fleet.Job {
	w.t.Helper()
	w.desktop.work()
	w.laptop.sync()
	return w.laptop.job(id)
}

// jobLetter is a job for "work" on the desktop, signed with the signer's key but not sent.
func (w *workshop) jobLetter(signer *machine, change func(*letter.Header)) (letter.Header, string) {
	w.t.Helper()
	id, now := letter.NewID(), time.Now().UTC()
	h := letter.Header{
		ID: id, Thread: id, Kind: letter.Job, From: signer.name, To: []string{"desktop"}, Topic: "run work", Created: now, Expires: now.Add(time.Hour),
		Job: &letter.Order{Kind: "action", ToKey: w.desktop.id().Fingerprint, Args: letter.Arguments{RawMessage: []byte(`{"action":"work"}`)}},
	}
	if change != nil {
		change(&h)
	}
	return h, signer.sign(h, "A job.")
}

func (m *machine) sign(h letter.Header, body string) string {
	m.t.Helper()
	key, err := signing.LoadOrCreate(m.local("keys/id_ed25519"))
	testkit.Must(m.t, err)
	signed, err := letter.Sign(h, body, key)
	testkit.Must(m.t, err)
	return string(signed)
}

// statusesFor reads the status letters that were sent to a machine, handled or not.
func (r *rig) statusesFor(machine string) (bodies []string) {
	r.t.Helper()
	for _, dir := range []string{machine + "/inbox", machine + "/inbox/handled"} {
		for _, name := range r.files(dir) {
			if parsed := r.letterAt(dir + "/" + name); parsed.Kind == letter.Status && !strings.HasPrefix(parsed.Topic, "running") {
				bodies = append(bodies, parsed.Body)
			}
		}
	}
	return bodies
}

// work is `fleet sync --wait`.
func (m *machine) work() fleet.SyncResult {
	m.t.Helper()
	result, err := m.SyncAndWait(m.t.Context())
	testkit.Must(m.t, err)
	return result
}

func (m *machine) job(id string) fleet.Job {
	m.t.Helper()
	job, err := m.Jobs.Get(id)
	testkit.Must(m.t, err)
	return job
}

func (m *machine) cancel(id string) fleet.Job {
	m.t.Helper()
	job, err := m.Jobs.Cancel(m.t.Context(), id)
	testkit.Must(m.t, err)
	return job
}

func resultOf[T any](t testing.TB, job fleet.Job) (result T) {
	t.Helper()
	testkit.Must(t, json.Unmarshal(job.Result, &result))
	return result
}

func succeeded(t testing.TB, job fleet.Job) fleet.Job {
	t.Helper()
	if job.State != fleet.JobSucceeded {
		t.Fatalf("the job is %s: %+v\n%s\n%s", job.State, job.Error, job.Note, job.Result)
	}
	return job
}

// ended checks the state of a job that did not succeed, and its reason.
func ended(t testing.TB, job fleet.Job, state fleet.JobState, code fault.Code, parts ...string) {
	t.Helper()
	if job.State != state || job.Error == nil {
		t.Fatalf("the job is %s (%v), want %s", job.State, job.Error, state)
	}
	refused(t, job.Error, code, parts...)
}
