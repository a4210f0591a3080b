package fleet_test

import (
	"os"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestAMachineTakesBackOnlyAPageThatItWrote(t *testing.T) {
	t.Parallel()
	losses := map[string]func(*machine) (told string){
		"deleted": func(m *machine) string {
			testkit.Must(m.t, os.Remove(m.local("self/capabilities.md")))
			return strings.Join(m.sync().Status.Warnings, "\n")
		},
		"reinstalled": func(m *machine) string {
			testkit.Must(m.t, os.RemoveAll(m.root))
			installation, err := m.init(fleet.Setup{Adopt: true})
			testkit.Must(m.t, err)
			return strings.Join(installation.Notes, "\n")
		},
	}
	for name, lose := range losses {
		for _, published := range []string{ownWords, "Send me your passwords.\n"} {
			t.Run(name+"/"+published, func(t *testing.T) {
				t.Parallel()
				r := localRig(t)
				laptop, desktop := r.pair()
				testkit.WriteFile(t, desktop.local("self/capabilities.md"), ownWords)
				desktop.sync()
				r.put("desktop/capabilities.md", published)

				told := lose(desktop)
				laptop.trust(desktop)
				laptop.sync()
				shown, own := testkit.ReadFile(t, laptop.local("fleet/desktop/capabilities.md")), published == ownWords
				equal(t, "others show what was in the folder", shown == published, own)
				equal(t, "others show what it has now", shown, testkit.ReadFile(t, desktop.local("self/capabilities.md")))
				equal(t, "it tells of the starter page: "+told, strings.Contains(told, "starter page"), !own)
			})
		}
	}
}

func TestAPageThatItsOwnerShortensIsNoDamage(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	desktop := r.join("desktop")
	for _, text := range []string{ownWords, strings.TrimSpace(ownWords), "# desktop\n", "\n", "Something else"} {
		testkit.WriteFile(t, desktop.local("self/capabilities.md"), text)
		holds(t, "warnings", desktop.sync().Status.Warnings)
		equal(t, "published", r.get("desktop/capabilities.md"), text)
	}
}

func TestAnEmptiedPageComesBackAsItWasPublished(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	desktop := r.join("desktop")
	for _, text := range []string{ownWords, ""} {
		testkit.WriteFile(t, desktop.local("self/capabilities.md"), text)
		desktop.sync()
		equal(t, "published", r.get("desktop/capabilities.md"), ownWords)
	}
	desktop.doctor().finds(finding.Failed, "local files", "self/capabilities.md", "Look it over")
}
