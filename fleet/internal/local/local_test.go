package local

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func openMachine(t *testing.T) *Machine {
	t.Helper()
	loaded, err := settings.Load(settings.Source{Config: testkit.Laptop(t, t.TempDir()+"/", "FLEET=desktop\n")})
	testkit.Must(t, err)
	self := Open(loaded)
	self.BeforeFirstKey = func() error { return nil }
	self.RoleSecrets = func() []string { return nil }
	return self
}

// runCycle gives what [Cycle.Finish] makes of the outcome of work.
func runCycle(t *testing.T, m *Machine, work func(*Cycle) error) error {
	t.Helper()
	c, unlock, err := m.BeginCycle(t.Context(), &Journal{})
	testkit.Must(t, err)
	defer unlock()
	c.FoundFolder = true
	return c.Finish(work(c))
}

func lastCycle(t *testing.T, m *Machine) CycleRecord {
	t.Helper()
	record, err := m.LastCycle()
	testkit.Must(t, err)
	return record
}

func TestALeapingClockExpiresNothing(t *testing.T) {
	const day = 24 * time.Hour
	// All are counted from the time that the clock shows.
	for name, c := range map[string]struct{ believed, passed, answerFrom time.Duration }{
		"a weekend off":         {-3 * day, 0, 0},
		"a leap ahead":          {-400 * day, -400 * day, 0},
		"a small step back":     {day, 0, 0},
		"a fall back of a year": {400 * day, 0, 400 * day},
	} {
		t.Run(name, func(t *testing.T) {
			m := openMachine(t)
			synctest.Test(t, func(t *testing.T) {
				now := time.Now()
				testkit.Equal(t, m.Passed().Sub(now), 0)
				// A record from before clocks were checked has only the time of its last cycle.
				for _, record := range []CycleRecord{{Succeeded: now, Clock: clockRecord{Believed: now.Add(c.believed)}}, {Succeeded: now.Add(c.believed)}} {
					testkit.Must(t, m.saveCycle(record))
					testkit.Equal(t, m.Passed().Sub(now), c.passed)
					testkit.Equal(t, m.AnswerExpiry().Sub(now), c.answerFrom+answerLife)
				}
			})
		})
	}
}

func TestMaskedJSONHidesSecretsAndKeepsItsShape(t *testing.T) {
	const escaped = `pa"ss\<word>-81`
	m := openMachine(t)
	m.RoleSecrets = func() []string { return []string{escaped, "failed"} }
	type result struct {
		State  string   `json:"state"`
		Failed int      `json:"failed"`
		Output string   `json:"output"`
		Lines  []string `json:"lines"`
	}
	encoded, err := m.MaskedJSON(result{"failed", 3, "login " + escaped, []string{"it failed", "plain"}})
	testkit.Must(t, err)
	var got result
	testkit.Must(t, json.Unmarshal(encoded, &got))
	testkit.DeepEqual(t, got, result{"failed", 3, "login " + m.Mask(escaped), []string{"it " + m.Mask("failed"), "plain"}})
	if strings.Contains(got.Output, escaped) || strings.Contains(got.Lines[0], "failed") {
		t.Errorf("a secret is left in %s", encoded)
	}
}

func TestTheRecordKeepsFailuresUntilACycleSucceeds(t *testing.T) {
	const secret = "hunter2-hunter2"
	m := openMachine(t)
	m.RoleSecrets = func() []string { return []string{secret} }
	err := runCycle(t, m, func(*Cycle) error { return fault.New(fault.Unreachable, "no login with %s", secret) })
	testkit.Equal(t, err.Error(), "no login with "+m.Mask(secret))

	testkit.Equal(t, m.AddFailure(errors.New("no worker started")).Error(), "no worker started")
	testkit.Equal(t, runCycle(t, m, func(*Cycle) error { return context.Canceled }), context.Canceled)
	failure := lastCycle(t, m).Failure
	testkit.Equal(t, failure.Code, fault.Unreachable)
	if text := failure.Message; !strings.Contains(text, "no login") || !strings.Contains(text, "no worker") || strings.Contains(text, secret) {
		t.Errorf("the record says %q", text)
	}

	testkit.Must(t, runCycle(t, m, func(*Cycle) error { return nil }))
	testkit.Equal(t, lastCycle(t, m).Failure, nil)
}

func TestLastingFilesThatHaveGoneAreReported(t *testing.T) {
	m := openMachine(t)
	m.LastingFiles = []damage.File{{Name: layout.Trust, Cost: "no grants"}, {Name: layout.Retired, Cost: "never written"}, {Name: layout.Peers}}
	testkit.WriteFile(t, m.Path(layout.Trust), "")
	testkit.WriteFile(t, m.Path(layout.Peers), "")
	testkit.Must(t, runCycle(t, m, (*Cycle).DismissCaches))
	testkit.Must(t, m.VerifyState())
	testkit.Equal(t, len(m.Damage.Reports()), 0)

	testkit.Must(t, errors.Join(os.Remove(m.Path(layout.Trust)), os.Remove(m.Path(layout.Peers))))
	// A lost cache is a warning for one cycle. A real loss stands until the owner dismisses it.
	for _, warnings := range []int{1, 0} {
		testkit.Must(t, runCycle(t, m, (*Cycle).DismissCaches))
		testkit.Equal(t, len(lastCycle(t, m).Warnings), warnings)
		testkit.Equal(t, len(m.Losses()), 1)
		testkit.Equal(t, m.Damage.Reports()[0].Name, layout.Trust)
	}
}

func TestAPublishedKeyIsReplacedOnlyOnRequest(t *testing.T) {
	m := openMachine(t)
	begun := 0
	m.BeforeFirstKey = func() error {
		begun++
		return nil
	}
	m.Mask("Masking makes no key.")
	testkit.Equal(t, m.Has(layout.Key), false)

	testkit.WriteFile(t, m.Path(layout.Published), "")
	_, err := m.loadKey()
	testkit.Equal(t, fault.Is(err, fault.Damaged), true)
	testkit.Equal(t, m.Has(layout.Key), false)

	testkit.Must(t, m.GiveUpLostKey())
	for range 2 {
		_, err = m.loadKey()
		testkit.Must(t, err)
		testkit.Equal(t, begun, 1)
	}

	testkit.WriteFile(t, m.Path(layout.Published), "")
	testkit.Must(t, m.GiveUpLostKey())
	testkit.Equal(t, m.Has(layout.Published), true)
}

func TestANewerCycleRecordIsLeftUntouched(t *testing.T) {
	const newer = `{"format":99,"state":"from a later release"}`
	m := openMachine(t)
	testkit.WriteFile(t, m.Path(layout.Cycle), newer)
	for range 2 { // The second would wait for the mail lock if the first had kept it.
		_, _, err := m.BeginCycle(t.Context(), &Journal{})
		testkit.Equal(t, fault.Is(err, fault.NewerFormat), true)
	}
	testkit.Equal(t, m.AddFailure(errors.New("no worker started")) != nil, true)
	testkit.Equal(t, testkit.ReadFile(t, m.Path(layout.Cycle)), newer)
}

func TestOnlyAnAlertIsNews(t *testing.T) {
	var j Journal
	j.Alert("new: %s", "a letter")
	log, news := j.Take()
	testkit.Equal(t, log, "new: a letter")
	testkit.Equal(t, news, true)

	j.Say("found %s", "a name\nof two lines")
	log, news = j.Take()
	testkit.Equal(t, log, "found a name of two lines")
	testkit.Equal(t, news, false)
}
