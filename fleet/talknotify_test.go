package fleet_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/alerts"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

const keepAlerts = "cat >> alerts"

func besideSettings(m *machine, name string) string {
	return filepath.Join(filepath.Dir(m.config), name)
}

func notifyWith(m *machine, command string) {
	m.t.Helper()
	testkit.Need(m.t, "sh")
	m.configure("NOTIFY_COMMAND='" + command + "'")
}

// takeAlerts gives what keepAlerts has got since the last call.
func takeAlerts(m *machine) (got []map[string]any) {
	m.t.Helper()
	text, _ := os.ReadFile(besideSettings(m, "alerts")) // There may have been none.
	for line := range strings.Lines(string(text)) {
		var alert map[string]any
		testkit.Must(m.t, json.Unmarshal([]byte(line), &alert))
		got = append(got, alert)
	}
	testkit.WriteFile(m.t, besideSettings(m, "alerts"), "")
	return got
}

func oneAlert(m *machine, want map[string]any) (message string) {
	m.t.Helper()
	got := takeAlerts(m)
	equal(m.t, "alerts", len(got), 1)
	for key, value := range want {
		equal(m.t, key, got[0][key], value)
	}
	message, _ = got[0]["message"].(string)
	return message
}

func notifyWarning(m *machine) string {
	m.t.Helper()
	for _, warning := range m.status().Warnings {
		if strings.Contains(warning, "NOTIFY_COMMAND") {
			return warning
		}
	}
	return ""
}

func TestALettersWordsReachTheNotifyCommandOnlyAsData(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	notifyWith(desktop, keepAlerts+`; { env; echo "$0 $*"; } > surroundings`)
	const words = privateWord + " '; touch ran; ' \"; touch ran; \" $(touch ran) `touch ran` %PATH%"
	sent := sendNote(agentOn(laptop, "web"), "me@desktop", words, words+"\n\nEOF\ntouch ran")
	syncEach(desktop, desktop)
	mentions(t, oneAlert(desktop, map[string]any{
		"type": "letter", "machine": "desktop", "id": sent.ID, "kind": "note", "from": "laptop", "from_agent": "web", "to_agent": "me",
		"verified": true, "topic": words, "text": words + "\n\nEOF\ntouch ran",
	}), sent.ID, "web@laptop")
	equal(t, "its words ran", exists(besideSettings(desktop, "ran")), false)
	equal(t, "its words are in the environment or the arguments", strings.Contains(testkit.ReadFile(t, besideSettings(desktop, "surroundings")), privateWord), false)

	sendNote(laptop, "desktop", "Long", "a"+strings.Repeat("é", 5000))
	desktop.sync()
	oneAlert(desktop, map[string]any{"text": "a" + strings.Repeat("é", 999)})

	withdraw(laptop, laptop.send("desktop", "By mistake").ID)
	desktop.sync()
	equal(t, "alerts of a withdrawn letter", len(takeAlerts(desktop)), 0)
}

func TestTroublesReachTheNotifyCommandOnce(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	laptop := c.laptop
	notifyWith(laptop, keepAlerts)
	c.put(mailbox.ProtocolFile, "New rules")
	syncEach(laptop, laptop)
	mentions(t, oneAlert(laptop, map[string]any{"type": "protocol", "id": nil}), mailbox.ProtocolFile)

	token := laptop.admin().invite("box")
	c.unused("box").enter(token)
	c.offer(c.join("carrier"), c.forcedJoin(token, c.blank("box"), time.Now())...)
	syncEach(laptop, laptop)
	mentions(t, oneAlert(laptop, map[string]any{"type": "roster"}), "The join of box is in doubt")

	// The watcher's own tests show which services need a person.
	const down = "web: it is down."
	self := local.Open(laptop.Settings())
	self.RoleSecrets = laptop.Jobs.Secrets
	watcher := alerts.Open(self, laptop.Mail, laptop.Agents, laptop.Timer, "", alerts.Standing{Services: func() []string { return []string{down} }, Jobs: func() []local.Alarm { return nil }})
	for range 2 {
		_, err := watcher.Refresh(nil)
		testkit.Must(t, err)
		watcher.Notify(t.Context(), nil)
	}
	oneAlert(laptop, map[string]any{"type": "service", "message": down})
}

func TestAFailingNotifyCommandIsTriedThreeTimesAndStopsNoMail(t *testing.T) {
	t.Parallel()
	const secret = "correct-horse-battery"
	for name, c := range map[string]struct{ command, warning string }{
		"fails":           {"echo no route >&2; exit 7", "exit status 7: no route"},
		"is missing":      {"./missing.sh", "missing.sh"},
		"prints a secret": {"cat config.env; grep ^WATCHER_GITHUB_TOKEN config.env >&2; exit 1", "WATCHER_GITHUB_TOKEN="},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := localRig(t)
			m := r.join("laptop", "WATCHER_GITHUB_TOKEN="+secret)
			notifyWith(m, "echo >> runs; "+c.command)
			m.plant("first.md", "Hello.")
			log := m.sync().Log
			holds(t, "waiting", m.waiting(), "first.md")
			raisedFor(m, "first.md")
			mentions(t, notifyWarning(m), c.warning)
			equal(t, "the secret shows", strings.Contains(log+notifyWarning(m)+testkit.ReadFile(t, m.local("state/notify.json")), secret), false)
			syncEach(m, m, m)
			equal(t, "runs", len(testkit.ReadFile(t, besideSettings(m, "runs"))), 3)
			mentions(t, notifyWarning(m), c.warning)

			notifyWith(m, "true") // It reads nothing, which is no failure.
			m.plant("second.md", "Hello again.")
			m.sync()
			equal(t, "the warning", notifyWarning(m), "")
		})
	}
}

func TestAHangingNotifyCommandIsStoppedAndLosesNoAlert(t *testing.T) {
	t.Parallel()
	laptop, desktop := confirmedPair(t)
	notifyWith(desktop, "echo >> runs; sleep 600")
	laptop.send("desktop", "First")
	laptop.send("desktop", "Second")
	cycle := begin(t, func() (fleet.SyncResult, error) { return desktop.Sync(t.Context()) })
	testkit.Eventually(t, "the command runs", func() bool { return exists(besideSettings(desktop, "runs")) })
	laptop.send("desktop", "While it hangs")
	equal(t, "letters that another process sees", agentOn(desktop, "").sync().Status.PendingCount, 3)
	cycle()
	equal(t, "runs", len(testkit.ReadFile(t, besideSettings(desktop, "runs"))), 1)
	mentions(t, notifyWarning(desktop), "stopped after 10s")

	notifyWith(desktop, keepAlerts)
	desktop.sync()
	equal(t, "alerts", len(takeAlerts(desktop)), 3)
	equal(t, "the warning", notifyWarning(desktop), "")
}

func TestACycleInACheckoutRunsTheUsersOwnNotifyCommand(t *testing.T) {
	m := localRig(t).join("laptop")
	home, checkout, common := t.TempDir(), t.TempDir(), testkit.ReadFile(t, m.config)
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	m.config = filepath.Join(home, ".fleetpost", "config.env")
	testkit.WriteFile(t, m.config, common)
	notifyWith(m, keepAlerts)
	ran := filepath.Join(checkout, "ran")
	testkit.WriteFile(t, filepath.Join(checkout, "config.env"), common+"NOTIFY_COMMAND='touch "+ran+"'\n")
	opened, err := fleet.Open(settings.Source{Dir: checkout})
	testkit.Must(t, err)
	defer opened.Close()
	m.Machine = opened
	m.plant("hello.md", "Hello.")
	mentions(t, strings.Join(m.sync().Status.Warnings, "\n"), "Ignored: NOTIFY_COMMAND")
	equal(t, "the checkout's command ran", exists(ran), false)
	oneAlert(m, map[string]any{"name": "hello.md"})
}

func TestTheManualsScriptReachesAPhone(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "jq")
	testkit.Need(t, "curl")
	posts := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // One that is cut short fails the test.
		posts <- r.Method + " " + r.URL.Path + " " + string(body)
	}))
	defer server.Close()
	script := testkit.ReadSection(t, "../docs/conversations.md", "On a phone").Block("sh", 0)
	script = strings.ReplaceAll(script, "https://ntfy.sh", server.URL)
	if strings.Count(script, "://") != 1 || !strings.Contains(script, server.URL) {
		t.Fatalf("the script would reach another server:\n%s", script)
	}
	laptop, desktop := localRig(t).pair()
	testkit.WriteFile(t, besideSettings(laptop, "notify.sh"), script)
	testkit.Must(t, os.Chmod(besideSettings(laptop, "notify.sh"), 0o700))
	notifyWith(laptop, "./notify.sh")
	posted := func(parts ...string) {
		t.Helper()
		laptop.sync()
		equal(t, "the warning", notifyWarning(laptop), "")
		equal(t, "posts", len(posts), 1)
		mentions(t, <-posts, append(parts, "POST /YOUR-TOPIC ")...)
	}

	sent := laptop.send("desktop", "Build")
	desktop.sync()
	reportProgress(desktop, sent.ID)
	posted(askAbout(desktop, sent.ID).ID, "\nWhich branch?\n")
	posted(sendNote(desktop, "me@laptop", "FYI", "@config.env $(id)").ID, "\n@config.env $(id)\n")
	laptop.rig.put(mailbox.ProtocolFile, "New rules")
	posted(mailbox.ProtocolFile + " has changed")
}
