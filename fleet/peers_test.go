package fleet_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// publishAs writes a machine's files as anyone with access to the folder could, with a pulse to match.
func (r *rig) publishAs(name, descriptor, capabilities string) {
	r.t.Helper()
	for _, pulse := range r.files(".pulse") {
		if strings.HasPrefix(pulse, name+".") {
			r.remove(".pulse/" + pulse)
		}
	}
	r.put(name+"/capabilities.md", capabilities)
	r.put(name+"/machine.json", descriptor)
	r.put(".pulse/"+name+"."+mailbox.Digest([]byte(descriptor)), "")
}

func TestFalseDescriptorIsNotBelieved(t *testing.T) {
	t.Parallel()
	elsewhere := localRig(t)
	elsewhere.join("desktop")
	for name, test := range map[string]struct {
		descriptor func(r *rig, earlier string) string
		warning    string
		taken      bool
	}{
		"played back": {func(_ *rig, earlier string) string { return earlier }, "older than one seen before", false},
		"edited": {func(r *rig, _ string) string {
			return strings.Replace(r.get("desktop/machine.json"), `"os": "`, `"os": "x`, 1)
		}, "does not match its signature", false},
		"not JSON":    {func(*rig, string) string { return "<html>" }, "cannot be read", false},
		"another key": {func(*rig, string) string { return elsewhere.get("desktop/machine.json") }, "publishes a new key", true},
	} {
		t.Run(name, func(t *testing.T) {
			r := localRig(t)
			laptop, desktop := r.pair()
			earlier, earlierPage := r.get("desktop/machine.json"), r.get("desktop/capabilities.md")
			testkit.WriteFile(t, desktop.local("self/capabilities.md"), "The truth.")
			desktop.sync()
			laptop.sync()

			r.publishAs("desktop", test.descriptor(r, earlier), earlierPage)
			sent := desktop.send("laptop", "Still me")
			for range 2 {
				mentions(t, strings.Join(laptop.sync().Status.Warnings, "\n"), test.warning)
			}
			equal(t, "capabilities", testkit.ReadFile(t, laptop.local("fleet/desktop/capabilities.md")), "The truth.")
			holds(t, "labels", laptop.read(sent.ID).Labels, mail.Verified)

			_, err := desktop.Sync(t.Context())
			if test.taken {
				refused(t, err, fault.NameTaken, "--adopt")
				_, err = desktop.init(fleet.Setup{Adopt: true})
			}
			testkit.Must(t, err)
			equal(t, "repaired page", r.get("desktop/capabilities.md"), "The truth.")
			holds(t, "warnings after the repair", laptop.sync().Status.Warnings)
		})
	}
}

func TestPageThatNoSignatureCoversIsNotTaken(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	before := testkit.ReadFile(t, laptop.local("fleet/desktop/capabilities.md"))
	testkit.WriteFile(t, desktop.local("self/capabilities.md"), "The truth.")
	desktop.sync()
	r.put("desktop/capabilities.md", "A plain lie.")
	laptop.sync()
	testkit.Must(t, os.RemoveAll(r.onDisk(".pulse"))) // Now it looks like a shell machine.
	laptop.sync()
	equal(t, "capabilities", testkit.ReadFile(t, laptop.local("fleet/desktop/capabilities.md")), before)

	desktop.sync()
	laptop.sync()
	equal(t, "capabilities", testkit.ReadFile(t, laptop.local("fleet/desktop/capabilities.md")), "The truth.")
}

func TestClonedMachineIsNoticed(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	desktop, clone := r.join("desktop"), r.blank("desktop")
	testkit.Must(t, os.CopyFS(clone.root, os.DirFS(desktop.root)))
	clone.configure(testkit.ReadFile(t, desktop.config), "LOCAL_ROOT='"+clone.root+"'")
	testkit.WriteFile(t, clone.local("self/capabilities.md"), "A copy.")
	clone.sync()
	mentions(t, strings.Join(desktop.sync().Status.Warnings, "\n"), "also published with this machine's key")
}

func TestPendingLetterShowsTheRecipientsLastCycle(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	lastWeek := time.Now().Add(-7 * 24 * time.Hour).UTC().Truncate(time.Second)
	testkit.Must(t, os.Chtimes(r.onDisk(".pulse/"+r.files(".pulse")[0]), lastWeek, lastWeek))
	laptop.send("desktop", "Are you there?")
	equal(t, "last cycle", *laptop.sync().Status.OutstandingSends[0].RecipientLastCycle, lastWeek)
}
