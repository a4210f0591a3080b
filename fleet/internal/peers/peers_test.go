package peers

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// openPeers gives the machine "laptop", which has moved into a new shared folder.
func openPeers(t *testing.T) *Peers {
	t.Helper()
	loaded, err := settings.Load(settings.Source{Config: testkit.Laptop(t, loopback.Local(t).Path, "")})
	testkit.Must(t, err)
	self := local.Open(loaded)
	self.BeforeFirstKey = func() error { return nil }
	self.RoleSecrets = func() []string { return nil }
	t.Cleanup(self.Remote.Close)
	p := Open(self, serial.Open(self))
	p.KnownGrants = []string{"action:NAME", "inspect", "deploy", "selfdev"}
	p.Granted = func(context.Context, []string) {}
	p.Settle = func(context.Context, string, string) error { return nil }
	moveIn(t, p, "laptop")
	return p
}

// moveIn publishes a descriptor under a new key, and gives the key's fingerprint.
func moveIn(t *testing.T, p *Peers, name string) string {
	t.Helper()
	key, err := signing.LoadOrCreate(filepath.Join(t.TempDir(), "key"))
	testkit.Must(t, err)
	page := []byte("# " + name + "\n")
	d := descriptors.Machine{Name: name, Key: key.Public(), Published: time.Now().UTC(), CapabilitiesSHA256: mailbox.Digest(page), InventorySHA256: mailbox.Digest(page)}
	file, err := d.Sign(func(message []byte) ([]byte, error) { return key.Sign(signing.Descriptors, message) })
	testkit.Must(t, err)
	folder, err := p.self.Remote.Visit(t.Context(), time.Minute)
	testkit.Must(t, err)
	visit, err := mailbox.Survey(t.Context(), folder, name)
	testkit.Must(t, err)
	testkit.Must(t, visit.MoveIn(t.Context(), file))
	pages := []mailbox.Page{{Name: mailbox.CapabilitiesFile, Data: page}, {Name: mailbox.InventoryFile, Data: page}, {Name: mailbox.DescriptorFile, Data: file}}
	testkit.Must(t, visit.Publish(t.Context(), pages, mailbox.Digest(file)))
	return key.Fingerprint()
}

func discover(t *testing.T, p *Peers) View {
	t.Helper()
	testkit.Must(t, p.Discover(t.Context(), time.Minute))
	return viewOf(t, p)
}

func viewOf(t *testing.T, p *Peers) View {
	t.Helper()
	known, err := p.View()
	testkit.Must(t, err)
	return known
}

func trust(t *testing.T, p *Peers, name, fingerprint string, grants ...string) {
	t.Helper()
	_, err := p.TrustAdd(t.Context(), name, fingerprint, grants)
	testkit.Must(t, err)
}

func codeOf(err error) fault.Code {
	if err == nil {
		return ""
	}
	return fault.From(err).Code
}

func TestWhatAGrantAllows(t *testing.T) {
	p := openPeers(t)
	desktop, server := moveIn(t, p, "desktop"), moveIn(t, p, "server")
	trust(t, p, "desktop", desktop, "deploy", "action:sign")
	trust(t, p, "server", server, "inspect")
	known := viewOf(t, p)
	for name, c := range map[string]struct {
		from, signer, grant string
		want                fault.Code
	}{
		"the grant itself":             {"desktop", desktop, "action:sign", ""},
		"deploy includes inspect":      {"desktop", desktop, "inspect", ""},
		"inspect does not give deploy": {"server", server, "deploy", fault.NoGrant},
		"deploy does not give selfdev": {"desktop", desktop, "selfdev", fault.NoGrant},
		"another action":               {"desktop", desktop, "action:sign-all", fault.NoGrant},
		"the name with another's key":  {"desktop", server, "inspect", fault.NoGrant},
		"the key under another name":   {"server", desktop, "inspect", fault.NoGrant},
		"no name, key or grant":        {"", "", "", fault.NoGrant},
	} {
		t.Run(name, func(t *testing.T) { testkit.Equal(t, codeOf(known.CheckGrant(c.from, c.signer, c.grant)), c.want) })
	}
}

func TestTrustIsAddedOnlyForThePublishedKey(t *testing.T) {
	p := openPeers(t)
	desktop, server := moveIn(t, p, "desktop"), moveIn(t, p, "server")
	for name, c := range map[string]struct {
		machine, fingerprint, grant string
		want                        fault.Code
	}{
		"half a fingerprint":    {"desktop", desktop[:30], "inspect", fault.BadInput},
		"another machine's key": {"desktop", server, "inspect", fault.BadInput},
		"no such grant":         {"desktop", desktop, "everything", fault.BadInput},
		"an action by pattern":  {"desktop", desktop, "action:s*", fault.BadInput},
		"no such machine":       {"tablet", desktop, "inspect", fault.UnknownMachine},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := p.TrustAdd(t.Context(), c.machine, c.fingerprint, []string{c.grant})
			testkit.Equal(t, codeOf(err), c.want)
		})
	}
	testkit.DeepEqual(t, viewOf(t, p).Trust("desktop"), Trust{Machine: "desktop", Fingerprint: desktop, State: FirstSeen, Grants: []string{}})
}

func TestANewKeyWaitsToBeAcceptedAndInheritsNoGrant(t *testing.T) {
	p := openPeers(t)
	first := moveIn(t, p, "desktop")
	trust(t, p, "desktop", first, "deploy")
	second := moveIn(t, p, "desktop")
	known := discover(t, p)
	testkit.DeepEqual(t, known.Trust("desktop"), Trust{Machine: "desktop", Fingerprint: first, State: Confirmed, Grants: []string{"deploy"}, NewFingerprint: second})
	testkit.Equal(t, len(known.KeyWarnings()), 1)

	trust(t, p, "desktop", second)
	known = discover(t, p)
	testkit.DeepEqual(t, known.Trust("desktop"), Trust{Machine: "desktop", Fingerprint: second, State: Confirmed, Grants: []string{}})
	testkit.Equal(t, known.HadKey("desktop", first), true)
}

func TestLosingTheTrustFileLetsNoOtherKeyIn(t *testing.T) {
	p := openPeers(t)
	first := moveIn(t, p, "desktop")
	trust(t, p, "desktop", first, "deploy")
	testkit.Must(t, os.Remove(p.self.Path(layout.Trust)))
	second := moveIn(t, p, "desktop")
	testkit.DeepEqual(t, discover(t, p).Trust("desktop"), Trust{Machine: "desktop", Fingerprint: first, State: FirstSeen, Grants: []string{}, NewFingerprint: second})
}

func TestARemovedGrantIsWithheldFromAnOlderTrustFile(t *testing.T) {
	p := openPeers(t)
	desktop := moveIn(t, p, "desktop")
	trust(t, p, "desktop", desktop, "action:sign", "selfdev")
	backup := testkit.ReadFile(t, p.self.Path(layout.Trust))
	_, err := p.TrustRemove(t.Context(), "desktop", []string{"selfdev"})
	testkit.Must(t, err)

	testkit.WriteFile(t, p.self.Path(layout.Trust), backup)
	known := viewOf(t, p)
	testkit.DeepEqual(t, known.Trust("desktop").UnconfirmedGrants, []string{"selfdev"})
	testkit.Equal(t, codeOf(known.CheckGrant("desktop", desktop, "selfdev")), fault.NoGrant)
	testkit.Must(t, known.CheckGrant("desktop", desktop, "action:sign"))
	testkit.Equal(t, len(known.GrantWarnings()), 1)

	_, err = p.TrustConfirm(t.Context())
	testkit.Must(t, err)
	testkit.Must(t, viewOf(t, p).CheckGrant("desktop", desktop, "selfdev"))
}

func TestRecipients(t *testing.T) {
	p := openPeers(t)
	moveIn(t, p, "desktop")
	moveIn(t, p, "old")
	discover(t, p)
	_, err := p.Retire(t.Context(), "old")
	testkit.Must(t, err)
	moveIn(t, p, "new")
	testkit.WriteFile(t, filepath.Join(p.self.Settings.Shared(), "photos", "cat.jpg"), "")

	for _, c := range []struct {
		to, want string
		code     fault.Code
		looks    bool
	}{
		{to: " desktop,,desktop", want: "desktop"},
		{to: "new,desktop", want: "new,desktop", looks: true},
		{to: "all", want: "desktop,new", looks: true},
		{to: "desktop,old", code: fault.Refused},
		{to: "Laptop", code: fault.BadInput},
		{to: "../desktop", code: fault.BadInput},
		{to: ",", code: fault.BadInput},
		{to: "Desktop", code: fault.UnknownMachine, looks: true},
		{to: "photos", code: fault.UnknownMachine, looks: true},
	} {
		t.Run(c.to, func(t *testing.T) {
			looked, visit := false, p.self.LazyVisit(t.Context(), time.Minute)
			names, err := p.Recipients(t.Context(), func() (*mailbox.Visit, error) {
				looked = true
				return visit()
			}, []string{c.to})
			testkit.Equal(t, codeOf(err), c.code)
			testkit.Equal(t, strings.Join(names, ","), c.want)
			testkit.Equal(t, looked, c.looks)
		})
	}
}

func TestNewerFilesAreLeftUntouched(t *testing.T) {
	const newer = `{"format":99,"state":"from a later release"}`
	for _, file := range Files() {
		t.Run(file.Name, func(t *testing.T) {
			p := openPeers(t)
			moveIn(t, p, "desktop")
			testkit.WriteFile(t, p.self.Path(file.Name), newer)
			_, viewErr := p.View()
			_, retireErr := p.Retire(t.Context(), "desktop")
			for _, err := range []error{viewErr, retireErr, p.Discover(t.Context(), time.Minute)} {
				testkit.Equal(t, codeOf(err), fault.NewerFormat)
			}
			testkit.Equal(t, testkit.ReadFile(t, p.self.Path(file.Name)), newer)
		})
	}
}
