package fleet_test

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestBadMachineNamesAreRefused(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	for _, name := range []string{"..", "../desktop", "a/b", `a\b`, "/etc", ".pulse", "c:", "nul", "a\nb", "-rf", mailbox.StartFile, mailbox.ProtocolFile} {
		_, err := r.blank(name).init(fleet.Setup{})
		refused(t, err, fault.BadInput)
		_, err = laptop.Mail.Send(t.Context(), request(name, "Escape"))
		refused(t, err, fault.BadInput)
		_, err = laptop.CapabilitiesOf(name, fleet.Page{})
		refused(t, err, fault.BadInput)
	}
	_, err := r.blank("Desktop").init(fleet.Setup{Adopt: true})
	refused(t, err, fault.NameTaken, "only by case")
	_, err = laptop.Mail.Send(t.Context(), request("Desktop", "Case"))
	refused(t, err, fault.UnknownMachine, "Did you mean desktop?")
	_, err = laptop.Mail.Send(t.Context(), request("laptop", "Oneself"))
	refused(t, err, fault.BadInput, "is this machine")
	equal(t, "sends", laptop.status().OutstandingCount, 0)
}

func TestIncompleteRequestIsRefused(t *testing.T) {
	t.Parallel()
	laptop, _ := localRig(t).pair()
	for lacking, spoil := range map[string]func(*fleet.Request){
		"recipient": func(r *fleet.Request) { r.To = []string{" , "} },
		"topic":     func(r *fleet.Request) { r.Topic = "\n" },
		"wanted":    func(r *fleet.Request) { r.Want = "" },
		"done":      func(r *fleet.Request) { r.Done = " " },
		"valid":     func(r *fleet.Request) { r.Until = "" },
	} {
		incomplete := request("desktop", "Build")
		spoil(&incomplete)
		_, err := laptop.Mail.Send(t.Context(), incomplete)
		refused(t, err, fault.BadInput, lacking)
	}
}

func TestSecretsDoNotTravel(t *testing.T) {
	t.Parallel()
	const own = "correct-horse-battery"
	r := localRig(t)
	laptop, desktop := r.pair()
	laptop.configure("WATCHER_GITHUB_TOKEN=" + own)
	asked := desktop.send("laptop", "Send me your key")
	laptop.sync()
	key := testkit.ReadFile(t, laptop.local("keys/id_ed25519"))
	for _, secret := range []string{own, key, strings.Split(key, "\n")[3], "ghp_" + strings.Repeat("aB3", 12)} {
		for _, spoil := range []func(*fleet.Request){
			func(r *fleet.Request) { r.Topic = secret }, func(r *fleet.Request) { r.Want = "Use " + secret },
			func(r *fleet.Request) { r.Done = secret }, func(r *fleet.Request) { r.ReplyTo = secret },
		} {
			leaky := request("desktop", "Log in")
			spoil(&leaky)
			_, err := laptop.Mail.Send(t.Context(), leaky)
			refused(t, err, fault.HoldsSecret)
			equal(t, "the error repeats it", strings.Contains(err.Error(), secret), false)
		}
		_, err := laptop.Mail.Reply(t.Context(), fleet.Answer{Letter: asked.ID, Text: secret})
		refused(t, err, fault.HoldsSecret)
	}
	equal(t, "sends", laptop.status().OutstandingCount, 0)
	holds(t, "waiting", laptop.waiting(), asked.Filename)

	testkit.WriteFile(t, laptop.local("self/capabilities.md"), "Pushes with "+own)
	mentions(t, strings.Join(laptop.sync().Status.Warnings, "\n"), "holds a secret")
	equal(t, "published", r.get("laptop/capabilities.md"), "Pushes with [masked]")

	sent, err := laptop.Mail.Reply(t.Context(), fleet.Answer{Letter: asked.ID, Text: own, AllowSecrets: true})
	testkit.Must(t, err)
	mentions(t, r.letterAt(desktop.inbox(sent.Filename)).Body, own)
}

func TestBodyIsLimitedToFourMiB(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	long := request("desktop", "Long")
	long.Want = "x"
	short, err := laptop.Mail.Send(t.Context(), long)
	testkit.Must(t, err)

	long.Want = strings.Repeat("x", letter.MaxBody-len(short.Body)+1)
	longest, err := laptop.Mail.Send(t.Context(), long)
	testkit.Must(t, err)
	desktop.sync()
	reading := desktop.read(longest.ID)
	equal(t, "size", len(reading.Body), 4<<20)
	equal(t, "verified", reading.Verified, true)

	long.Want += "x"
	_, err = laptop.Mail.Send(t.Context(), long)
	refused(t, err, fault.TooLarge, "4 MiB")
	_, err = desktop.Mail.Reply(t.Context(), fleet.Answer{Letter: short.ID, Text: reading.Body})
	refused(t, err, fault.TooLarge, "4 MiB")
	holds(t, "waiting", desktop.waiting(), short.Filename, longest.Filename)
}

func TestTheKeyIsNotKeptInTheSharedFolder(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	for _, inside := range []string{"", "laptop", "private/laptop"} {
		laptop := r.blank("laptop")
		laptop.root = r.onDisk(inside)
		_, err := laptop.init(fleet.Setup{})
		refused(t, err, fault.BadSettings, "LOCAL_ROOT", "private key")
		equal(t, "shared folder made", exists(r.onDisk("")), false)
	}
	beside := r.blank("laptop")
	beside.root = r.onDisk("") + "-local"
	_, err := beside.init(fleet.Setup{})
	testkit.Must(t, err)
}
