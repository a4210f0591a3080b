package jobs_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/paging"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

// shouter is a kind of job that package jobs has never heard of.
type shouter struct {
	runs atomic.Int32
	// started gets a value from each job that waits to be cancelled.
	started chan struct{}
	// testEnded frees such a job if the test fails first.
	testEnded <-chan struct{}
	regrets   bool
}

func (*shouter) Grants() []string                         { return []string{"shout"} }
func (*shouter) Role() string                             { return "shouter" }
func (*shouter) Describe(*descriptors.Machine) string     { return "" }
func (*shouter) Secrets() []string                        { return []string{"THE-SHOUTERS-PASSWORD"} }
func (*shouter) Check(context.Context, *doctor.Diagnosis) {}

func (s *shouter) NewOrder(name string) jobs.Order {
	if name != "shout" {
		return nil
	}
	return &shout{shouter: s}
}

func (s *shouter) Revisions() func(ledger.Entry, *jobs.Job) {
	return func(e ledger.Entry, job *jobs.Job) {
		if s.regrets && e.Letter.Job.Kind == "shout" {
			job.State, job.LateFailure = ledger.Failed, "regretted"
		}
	}
}

// shout gives its words back in capitals. Some words make it end in another way.
type shout struct {
	Words   string `json:"words"`
	shouter *shouter
}

func (o *shout) Profile() jobs.Profile {
	return jobs.Profile{Kind: "shout", Grant: "shout", Summary: "shout", Bare: true}
}

func (o *shout) Check(descriptors.Machine) error {
	if o.Words == "" {
		return fault.New(fault.BadInput, "there is nothing to shout")
	}
	return nil
}

func (o *shout) Run(ctx context.Context, _ *jobs.Run) (any, error) {
	o.shouter.runs.Add(1)
	switch o.Words {
	case "fail":
		return nil, fault.New(fault.TimedOut, "out of breath")
	case "refuse":
		return nil, jobs.Refuse(fault.New(fault.Exists, "it has been said"))
	case "panic":
		panic("a bug in the kind")
	case "wait":
		o.shouter.started <- struct{}{}
		select {
		case <-ctx.Done():
		case <-o.shouter.testEnded:
		}
		return nil, ctx.Err()
	}
	return strings.ToUpper(o.Words), nil
}

func (*shout) Recover(context.Context, *jobs.Run) (any, error) { return nil, jobs.CutOff() }

// laterShout is a shout as a later release might send it.
type laterShout struct {
	shout
	Volume int `json:"volume"`
}

// whisper is of a kind that no machine here has.
type whisper struct{ shout }

func (*whisper) Profile() jobs.Profile {
	return jobs.Profile{Kind: "whisper", Grant: "shout", Summary: "whisper"}
}

type machine struct {
	*fleet.Machine
	shouter *shouter
}

func join(t *testing.T, shared *loopback.Remote, name string) machine {
	t.Helper()
	home := t.TempDir()
	root := filepath.Join(home, "local")
	// The environment wins over the file, so this also keeps a developer's own machine out of the test.
	for key, value := range map[string]string{"HOME": home, "LOCAL_ROOT": root, "MACHINE_NAME": name, "RCLONE_REMOTE": shared.Path} {
		t.Setenv(key, value)
	}
	// With no page, Init would run every compiler on the PATH to ask for its version.
	testkit.WriteFile(t, filepath.Join(root, layout.OwnPage(mailbox.CapabilitiesFile)), "# "+name+"\n")
	source := settings.Source{Config: filepath.Join(home, "config.env")}
	_, err := fleet.Init(t.Context(), source, fleet.Setup{Remote: shared.Path, Machine: name, LocalRoot: root})
	testkit.Must(t, err)
	opened, err := fleet.Open(source)
	testkit.Must(t, err)
	t.Cleanup(opened.Close)

	m := machine{opened, &shouter{started: make(chan struct{}, 1), testEnded: t.Context().Done()}}
	m.Jobs.AddKinds(m.shouter)
	return m
}

// pair lets the laptop ask the desktop for what the grants allow.
func pair(t *testing.T, grants ...string) (laptop, desktop machine) {
	t.Helper()
	shared := loopback.Local(t)
	laptop, desktop = join(t, shared, "laptop"), join(t, shared, "desktop")
	id, err := laptop.ID()
	testkit.Must(t, err)
	_, err = desktop.Peers.TrustAdd(t.Context(), "laptop", id.Fingerprint, grants)
	testkit.Must(t, err)
	return laptop, desktop
}

func (m machine) submit(t *testing.T, to string, o jobs.Order, attach ...string) jobs.Job {
	t.Helper()
	job, err := m.Jobs.Submit(t.Context(), jobs.Dispatch{To: to}, o, attach)
	testkit.Must(t, err)
	return job
}

func (m machine) get(t *testing.T, id string) jobs.Job {
	t.Helper()
	job, err := m.Jobs.Get(id)
	testkit.Must(t, err)
	return job
}

// work runs a cycle on each machine in turn, and waits for the workers that it starts.
func work(t *testing.T, machines ...machine) {
	t.Helper()
	for _, m := range machines {
		_, err := m.SyncAndWait(t.Context())
		testkit.Must(t, err)
	}
}

// ending gives a job's state, followed by its error's code or else its result.
func ending(job jobs.Job) string {
	if job.Error != nil {
		return fmt.Sprint(job.State, " ", job.Error.Code)
	}
	return fmt.Sprintf("%s %s", job.State, job.Result)
}

func TestANewKindEndsAlikeHereAndByMail(t *testing.T) {
	laptop, desktop := pair(t, "shout")
	endings := map[string]string{
		"hello":  `succeeded "HELLO"`,
		"fail":   "failed " + string(fault.TimedOut),
		"panic":  "failed " + string(fault.Internal),
		"refuse": "refused " + string(fault.Exists),
		"":       "refused " + string(fault.BadInput),
	}
	mailed := make(map[string]string)
	for words, want := range endings {
		o := &shout{words, laptop.shouter}
		testkit.Equal(t, ending(laptop.submit(t, "", o)), want)
		job := laptop.submit(t, "desktop", o)
		testkit.Equal(t, len(job.Warnings) > 0, words == "") // The order's check only warns its sender.
		mailed[words] = job.ID
	}
	work(t, desktop, laptop, desktop)
	for words, want := range endings {
		testkit.Equal(t, ending(laptop.get(t, mailed[words])), want)
	}
	// Each ran once, apart from the one that failed its check.
	testkit.Equal(t, laptop.shouter.runs.Load(), 4)
	testkit.Equal(t, desktop.shouter.runs.Load(), 4)
}

func TestANewKindNeedsItsGrant(t *testing.T) {
	laptop, desktop := pair(t, "deploy")
	job := laptop.submit(t, "desktop", &shout{Words: "hello"})
	work(t, desktop, laptop)
	testkit.Equal(t, ending(laptop.get(t, job.ID)), "refused "+string(fault.NoGrant))
	testkit.Equal(t, desktop.shouter.runs.Load(), 0)
}

func TestWhatTheTargetDoesNotUnderstandIsRefused(t *testing.T) {
	laptop, desktop := pair(t, "shout")
	hello, file := shout{Words: "hello"}, filepath.Join(t.TempDir(), "notes.txt")
	testkit.WriteFile(t, file, "notes")
	sent := map[string]jobs.Job{
		`"volume"`:    laptop.submit(t, "desktop", &laterShout{hello, 11}),
		`"whisper"`:   laptop.submit(t, "desktop", &whisper{hello}),
		"attachments": laptop.submit(t, "desktop", &hello, file),
	}
	work(t, desktop, laptop)
	for cause, job := range sent {
		job = laptop.get(t, job.ID)
		testkit.Equal(t, ending(job), "refused "+string(fault.Refused))
		if !strings.Contains(job.Error.Message, cause) {
			t.Errorf("%q does not name %s", job.Error.Message, cause)
		}
	}
	testkit.Equal(t, desktop.shouter.runs.Load(), 0)
}

func TestANewKindIsCancelledByMail(t *testing.T) {
	laptop, desktop := pair(t, "shout")
	running, next := laptop.submit(t, "desktop", &shout{Words: "wait"}), laptop.submit(t, "desktop", &shout{Words: "hello"})
	_, err := desktop.Sync(t.Context())
	testkit.Must(t, err)
	testkit.Receive(t, desktop.shouter.started)
	for _, job := range []jobs.Job{next, running} {
		_, err := laptop.Jobs.Cancel(t.Context(), job.ID)
		testkit.Must(t, err)
	}
	work(t, desktop, laptop)
	for _, job := range []jobs.Job{next, running} {
		testkit.Equal(t, ending(laptop.get(t, job.ID)), "cancelled "+string(fault.Cancelled))
	}
	testkit.Equal(t, desktop.shouter.runs.Load(), 1)
}

func TestAKindsSecretsAreMaskedInResults(t *testing.T) {
	m := join(t, loopback.Local(t), "laptop")
	result := string(m.submit(t, "", &shout{"say the-shouters-password", m.shouter}).Result)
	if !strings.Contains(result, "SAY") || strings.Contains(result, "SHOUTERS") {
		t.Errorf("the result is %s", result)
	}
}

func TestAReviserChangesDocumentsAndNotTheLedger(t *testing.T) {
	m := join(t, loopback.Local(t), "laptop")
	job := m.submit(t, "", &shout{"hello", m.shouter})
	testkit.Equal(t, job.Headline(), "succeeded")

	m.shouter.regrets = true
	testkit.Equal(t, m.get(t, job.ID).Headline(), "regretted")
	list, err := m.Jobs.List(paging.Page{})
	testkit.Must(t, err)
	testkit.Equal(t, list.Jobs[0].Unsuccessful(), true)
	entry, err := m.Jobs.Find(job.ID)
	testkit.Must(t, err)
	testkit.Equal(t, entry.State, ledger.Succeeded)
}

func TestNewsIsAddedToItsJobOnce(t *testing.T) {
	laptop, desktop := pair(t, "shout")
	job := laptop.submit(t, "desktop", &shout{Words: "hello"})
	work(t, desktop)
	entry, err := desktop.Jobs.Find(job.ID)
	testkit.Must(t, err)
	news := jobs.News{Event: event.Event{Time: time.Now().UTC(), Step: "echo", Message: "an echo came back"}, ID: "echo", Job: entry.Key}
	for range 2 {
		_, err := desktop.Jobs.QueueNews(t.Context(), news)
		testkit.Must(t, err)
	}
	work(t, desktop, laptop)
	for _, m := range []machine{desktop, laptop} {
		testkit.DeepEqual(t, m.get(t, job.ID).Later, []event.Event{news.Event})
	}
}

func TestAJobsNewerFilesAreLeftUntouched(t *testing.T) {
	const newer = `{"format":99,"state":"from a later release"}`
	m := join(t, loopback.Local(t), "laptop")
	entry, err := m.Jobs.Find(m.submit(t, "", &shout{"hello", m.shouter}).ID)
	testkit.Must(t, err)
	for name, use := range map[string]func() error{
		layout.JobReport: m.Jobs.Verify,
		layout.JobLater: func() error {
			_, err := m.Jobs.QueueNews(t.Context(), jobs.News{ID: "echo", Job: entry.Key})
			return err
		},
	} {
		file := filepath.Join(m.Settings().LocalRoot, layout.Job(entry.Key, name))
		testkit.WriteFile(t, file, newer)
		testkit.Equal(t, fault.Is(use(), fault.NewerFormat), true)
		testkit.Equal(t, testkit.ReadFile(t, file), newer)
	}
}
