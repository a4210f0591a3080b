package fleet_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// followScript prints each part as it is given, and ends when it is told to. The end is looked for first, so that no part is missed.
const followScript = `n=1
while :; do
	if [ -e "$DIR/end" ]; then last=1; fi
	if [ -e "$DIR/part$n" ]; then cat "$DIR/part$n"; touch "$DIR/printed$n"; n=$((n+1))
	elif [ -n "$last" ]; then exit
	else sleep 0.05; fi
done`

const followSecret = "sesame-4471-sesame"

// followShop is a workshop whose action prints what the test gives it.
type followShop struct {
	*workshop
	parts int
}

func newFollowShop(r *rig) *followShop {
	r.t.Helper()
	s := &followShop{workshop: newWorkshop(r, followScript)}
	actions := s.path("actions.yaml")
	testkit.WriteFile(r.t, actions, strings.Replace(testkit.ReadFile(r.t, actions), "env: {", "env: {API_TOKEN: "+followSecret+", ", 1))
	r.t.Cleanup(s.end)
	return s
}

// print gives the action a part, which it prints in a write of its own.
func (s *followShop) print(text string) {
	s.t.Helper()
	s.parts++
	testkit.WriteFile(s.t, s.path("next"), text)
	testkit.Must(s.t, os.Rename(s.path("next"), s.path(fmt.Sprint("part", s.parts))))
}

func (s *followShop) awaitPrinted() {
	s.t.Helper()
	testkit.Eventually(s.t, "the action to print", func() bool { return exists(s.path(fmt.Sprint("printed", s.parts))) })
}

func (s *followShop) end() { testkit.WriteFile(s.t, s.path("end"), "") }

// start sends a job that is followed from its start, and lets the desktop begin it.
func (s *followShop) start() *followScreen {
	s.t.Helper()
	screen := followRun(s.laptop, "desktop")
	followTakeIn(s.desktop)
	return screen
}

// outputFiles are the paths on the server's disk of the desktop's output files.
func (s *followShop) outputFiles() []string {
	paths, _ := filepath.Glob(s.onDisk("desktop/receipts/*" + mailbox.OutputSuffix)) // The pattern is well formed.
	return paths
}

// failOutput answers the requests for output files with that status, and counts them.
func (s *followShop) failOutput(method string, status int) *atomic.Int32 {
	failed := new(atomic.Int32)
	s.failWhere(status, func(req *http.Request) bool {
		return req.Method == method && strings.HasSuffix(req.URL.Path, mailbox.OutputSuffix) && failed.Add(1) > 0
	})
	return failed
}

// followTakeIn runs cycles until a job has arrived.
func followTakeIn(m *machine) {
	m.t.Helper()
	testkit.Eventually(m.t, "the job to arrive", func() bool { return strings.Contains(m.sync().Log, "(run work)") })
}

// followScreen is what a follower is shown.
type followScreen struct {
	t *testing.T
	// job waits for the follower to return.
	job func() fleet.Job

	mu             sync.Mutex
	output, events string
}

func followWith(t *testing.T, work func(context.Context, fleet.Watch) (fleet.Job, error)) *followScreen {
	s := &followScreen{t: t}
	note := func(to *string, text string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		*to += text
	}
	ctx := event.WithProgress(t.Context(), func(e event.Event) { note(&s.events, e.Step+": "+e.Message+"\n") })
	s.job = begin(t, func() (fleet.Job, error) {
		return work(ctx, fleet.Watch{Follow: func(o fleet.Output) { note(&s.output, o.Labelled()) }})
	})
	return s
}

// followRun is `fleet run work --follow`.
func followRun(m *machine, to string) *followScreen {
	return followWith(m.t, func(ctx context.Context, watch fleet.Watch) (fleet.Job, error) {
		return m.Actions.Run(ctx, fleet.ActionRequest{Dispatch: fleet.Dispatch{To: to, Watch: watch}, Action: "work"})
	})
}

// followJob is `fleet job ID --follow`.
func followJob(m *machine, id string) *followScreen {
	return followWith(m.t, func(ctx context.Context, watch fleet.Watch) (fleet.Job, error) { return m.Jobs.Wait(ctx, id, watch) })
}

func (s *followScreen) shown() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.output
}

func (s *followScreen) told() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.events
}

func (s *followScreen) shows(text string) {
	s.t.Helper()
	if !testkit.Poll(func() bool { return strings.Contains(s.shown(), text) }) {
		s.t.Fatalf("%q is not shown in %.500q, after:\n%s", text, s.shown(), s.told())
	}
}

// endsWith checks that the job succeeded, and that just this was shown and need not be printed again.
func (s *followScreen) endsWith(output string) fleet.Job {
	s.t.Helper()
	job := succeeded(s.t, s.job())
	equal(s.t, "shown", s.shown(), output)
	equal(s.t, "shown to its end", job.Followed, true)
	return job
}
