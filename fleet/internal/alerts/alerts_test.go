package alerts

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/agents"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/fleet/internal/timer"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

const firstRules = "No changes yet.\n"

// openAlerts gives those of "laptop", whose waits look once and then run out of time.
func openAlerts(t *testing.T) *Alerts {
	t.Helper()
	loaded, err := settings.Load(settings.Source{Config: testkit.Laptop(t, loopback.Local(t).Path, "FLEET=desktop\n")})
	testkit.Must(t, err)
	self := local.Open(loaded)
	self.BeforeFirstKey = func() error { return nil }
	self.RoleSecrets = func() []string { return nil }
	t.Cleanup(self.Remote.Close)
	self.WhilePolling = func(_ context.Context, _ time.Duration, finished func(int) (bool, error)) (bool, error) {
		return finished(0)
	}
	speaker := agents.Open(self)
	letters := mail.Open(self, peers.Open(self, serial.Open(self)), speaker)
	return Open(self, letters, speaker, timer.Open(self), firstRules, Standing{Services: func() []string { return nil }, Jobs: func() []local.Alarm { return nil }})
}

// receive fetches unsigned letters from "desktop".
func receive(t *testing.T, a *Alerts, topics ...string) {
	t.Helper()
	for _, topic := range topics {
		testkit.WriteFile(t, filepath.Join(a.self.Settings.Shared(), "laptop", "inbox", "2027-01-01-from-desktop-"+topic+".md"), "# "+topic+"\n")
	}
	visit, err := a.self.Survey(t.Context(), time.Minute)
	testkit.Must(t, err)
	testkit.Must(t, a.self.Box.Fetch(t.Context(), visit))
}

func handleAll(t *testing.T, a *Alerts) {
	t.Helper()
	contents, err := a.self.Box.Contents()
	testkit.Must(t, err)
	for _, r := range contents.Waiting {
		testkit.Must(t, a.self.Box.Handle(r.Key))
	}
}

// outcome is what a refresh leaves.
type outcome struct{ news, raised bool }

// cycle refreshes the signal as a cycle does.
func cycle(t *testing.T, a *Alerts) outcome {
	t.Helper()
	var log local.Journal
	_, err := a.Refresh(&log)
	testkit.Must(t, err)
	_, news := log.Take()
	return outcome{news, a.self.Has(layout.Signal)}
}

func dismiss(t *testing.T, a *Alerts) {
	t.Helper()
	testkit.Must(t, os.Remove(a.self.Path(layout.Signal)))
}

func TestTheSignalFollowsTheWaitingMail(t *testing.T) {
	a := openAlerts(t)
	testkit.Equal(t, cycle(t, a), outcome{})

	receive(t, a, "boiler")
	_, err := a.Refresh(nil)
	testkit.Must(t, err)
	testkit.Equal(t, a.self.Has(layout.Signal), false) // Only a cycle raises it for mail.
	testkit.Equal(t, cycle(t, a), outcome{news: true, raised: true})
	testkit.Equal(t, cycle(t, a), outcome{raised: true})

	dismiss(t, a)
	testkit.Equal(t, cycle(t, a), outcome{})

	receive(t, a, "roof")
	testkit.Equal(t, cycle(t, a), outcome{news: true, raised: true})
	if text := testkit.ReadFile(t, a.self.Path(layout.Signal)); !strings.Contains(text, "boiler") || !strings.Contains(text, "roof") {
		t.Errorf("the signal lacks a waiting letter:\n%s", text)
	}

	handleAll(t, a)
	_, err = a.Refresh(nil)
	testkit.Must(t, err)
	testkit.Equal(t, a.self.Has(layout.Signal), false)
}

func TestEachChangeOfTheRulesIsSignalledUntilDismissed(t *testing.T) {
	a := openAlerts(t)
	testkit.WriteFile(t, a.self.Path(mailbox.ProtocolFile), firstRules)
	testkit.Equal(t, cycle(t, a), outcome{})
	for _, rules := range []string{"Answer within a day.\n", "Answer within a week.\n"} {
		testkit.WriteFile(t, a.self.Path(mailbox.ProtocolFile), rules)
		testkit.Equal(t, cycle(t, a), outcome{news: true, raised: true})
		testkit.Equal(t, cycle(t, a), outcome{raised: true})
		dismiss(t, a)
		testkit.Equal(t, cycle(t, a), outcome{})
		testkit.Equal(t, cycle(t, a), outcome{}) // By now only the acknowledgement remembers it.
	}
}

func TestAServiceRaisesTheSignalOnceForEachProblem(t *testing.T) {
	a := openAlerts(t)
	var problems []string
	a.standing.Services = func() []string { return problems }

	problems = []string{"web is down"}
	testkit.Equal(t, cycle(t, a), outcome{news: true, raised: true})
	dismiss(t, a)
	testkit.Equal(t, cycle(t, a), outcome{})

	problems = []string{"web is down", "db is down"}
	testkit.Equal(t, cycle(t, a), outcome{news: true, raised: true})
	problems = nil
	testkit.Equal(t, cycle(t, a), outcome{})
	problems = []string{"web is down"}
	testkit.Equal(t, cycle(t, a), outcome{news: true, raised: true})
}

func TestTheBriefingIsShortAndQuotesNoUnverifiedWords(t *testing.T) {
	a := openAlerts(t)
	briefing, err := a.Briefing()
	testkit.Must(t, err)
	testkit.Equal(t, briefing, Briefing{})

	var topics []string
	for i := range briefingLetters + 2 {
		topics = append(topics, fmt.Sprint("boiler", i))
	}
	receive(t, a, topics...)
	briefing, err = a.Briefing()
	testkit.Must(t, err)
	testkit.Equal(t, briefing.PendingCount, len(topics))
	testkit.Equal(t, strings.Count(briefing.Text, "from desktop (unsigned)"), briefingLetters)
	testkit.Equal(t, strings.Contains(briefing.Text, "boiler"), false)
}

// wakes lets unsigned letters wake too.
func wakes(t *testing.T, a *Alerts, session string, timeout time.Duration) bool {
	t.Helper()
	briefing, err := a.Wake(t.Context(), WakeOptions{Session: session, Timeout: timeout, Anyone: true})
	testkit.Must(t, err)
	return briefing.Text != ""
}

func TestALetterWakesOneSession(t *testing.T) {
	a := openAlerts(t)
	testkit.Equal(t, wakes(t, a, "first", time.Hour), false)
	for _, topic := range []string{"boiler", "roof"} {
		receive(t, a, topic)
		cycle(t, a)
		testkit.Equal(t, wakes(t, a, "first", time.Hour), true)
		testkit.Equal(t, wakes(t, a, "first", time.Hour), false)
		testkit.Equal(t, wakes(t, a, "second", time.Hour), false)
	}
}

// Format 1 had no claims. Its list of letters that have woken an agent still holds.
func TestAReleasedWakeRecordOpensWhole(t *testing.T) {
	a := openAlerts(t)
	receive(t, a, "boiler")
	cycle(t, a)
	known, contents, err := a.mail.Contents()
	testkit.Must(t, err)
	told, until := mail.Judge(known, contents.Waiting[0]), time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	testkit.WriteFile(t, a.self.Path(layout.Wake),
		fmt.Sprintf(`{"format":1,"state":{"waiters":{"older":%q},"told":[%q]}}`, until, told.ID+" "+told.Name))
	testkit.Equal(t, wakes(t, a, "session", time.Hour), false)

	receive(t, a, "roof")
	cycle(t, a)
	testkit.Equal(t, wakes(t, a, "session", time.Hour), true)
	testkit.Equal(t, wakes(t, a, "another", time.Hour), false)
	testkit.Equal(t, strings.Contains(testkit.ReadFile(t, a.self.Path(layout.Wake)), until), true)
}

func TestAWaitGivesWayToItsSessionsNextWait(t *testing.T) {
	a := openAlerts(t)
	lookOnce := a.self.WhilePolling
	a.self.WhilePolling = func(ctx context.Context, timeout time.Duration, finished func(int) (bool, error)) (bool, error) {
		a.self.WhilePolling = lookOnce
		testkit.Equal(t, wakes(t, a, "session", 2*time.Hour), false)
		receive(t, a, "boiler")
		cycle(t, a)
		return lookOnce(ctx, timeout, finished)
	}
	testkit.Equal(t, wakes(t, a, "session", time.Hour), false)
	testkit.Equal(t, wakes(t, a, "session", time.Hour), true) // The older wait left the letter unclaimed.
}

func TestNewerFilesAreLeftUntouched(t *testing.T) {
	const newer = `{"format":99,"state":"from a later release"}`
	a := openAlerts(t)
	receive(t, a, "boiler")
	testkit.WriteFile(t, a.self.Path(layout.Wake), newer)
	_, wakeErr := a.Wake(t.Context(), WakeOptions{Session: "session", Timeout: time.Hour})
	testkit.WriteFile(t, a.self.Path(layout.SignalRecord), newer)
	_, signalErr := a.Refresh(&local.Journal{})
	for name, err := range map[string]error{layout.Wake: wakeErr, layout.SignalRecord: signalErr} {
		testkit.Equal(t, fault.Is(err, fault.NewerFormat), true)
		testkit.Equal(t, testkit.ReadFile(t, a.self.Path(name)), newer)
	}
}
