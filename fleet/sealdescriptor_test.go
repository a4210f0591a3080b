package fleet_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// downgrade is a desktop that once took plain mail, and has since published a key that the laptop has seen.
type downgrade struct {
	*rig
	laptop, desktop *machine
	// The desktop's descriptors, and the page that both name.
	plain, sealed, page string
}

func newDowngrade(t *testing.T, asMember bool) *downgrade {
	d := &downgrade{rig: localRig(t)}
	if asMember {
		d.laptop = d.join("laptop")
		d.desktop = d.laptop.admin().admit("desktop")
	} else {
		d.laptop, d.desktop = d.pair()
	}
	publishSeal(d.desktop, "off")
	d.laptop.sync()
	d.plain = d.get("desktop/machine.json")
	publishSeal(d.desktop, "on")
	d.laptop.sync()
	d.sealed, d.page = d.get("desktop/machine.json"), d.get("desktop/capabilities.md")
	return d
}

// byStranger is the desktop's descriptor, newer, with that sealing key, and signed by a key that is not the desktop's.
func (d *downgrade) byStranger(sealingKey string) string {
	forged, err := peers.OpenDescriptor([]byte(d.sealed))
	testkit.Must(d.t, err)
	key := signing.NewSeed().Key()
	forged.Key, forged.SealingKey, forged.Published = key.Public(), sealingKey, forged.Published.AddDate(0, 0, 1)
	file, err := forged.Sign(func(message []byte) ([]byte, error) { return key.Sign(signing.Descriptors, message) })
	testkit.Must(d.t, err)
	return string(file)
}

func (d *downgrade) publish(descriptor string) { d.publishAs("desktop", descriptor, d.page) }

// descriptorChange is a way to ask for the desktop's mail, and what a letter that waits because of it says.
type descriptorChange struct {
	apply func(*downgrade)
	cause string
}

func descriptorChanges() map[string]descriptorChange {
	return map[string]descriptorChange{
		"deleted": {func(d *downgrade) { d.remove("desktop/machine.json") }, "machine.json is missing"},
		"deleted with its pulse": {func(d *downgrade) {
			d.publish("")
			d.remove(".pulse/desktop." + mailbox.Digest(nil))
			d.remove("desktop/machine.json")
		}, "machine.json is missing"},
		"rolled back":           {func(d *downgrade) { d.publish(d.plain) }, "older than one seen before"},
		"edited":                {func(d *downgrade) { d.publish(strings.Replace(d.sealed, "sealing_key", "nothing_key", 1)) }, "does not match its signature"},
		"replaced":              {func(d *downgrade) { d.publish(d.byStranger("")) }, "has another key"},
		"replaced with own key": {func(d *downgrade) { d.publish(d.byStranger(ageKeyOf(d.laptop).String())) }, "has another key"},
	}
}

func TestNoChangeToADescriptorGetsPlainMail(t *testing.T) {
	t.Parallel()
	for _, asMember := range []bool{false, true} {
		for name, change := range descriptorChanges() {
			t.Run(fmt.Sprintf("%s, member %t", name, asMember), func(t *testing.T) {
				t.Parallel()
				d := newDowngrade(t, asMember)
				restore := d.laptop.backUp()
				for _, lost := range [][]string{nil, {sealingRecords}, {"state/peers.json", "state/trust.json"}} {
					for _, cycles := range []int{0, 1} {
						t.Logf("with %q lost, and %d cycles", lost, cycles)
						restore()
						d.withstands(change, lost, cycles)
					}
				}
			})
		}
	}
}

// withstands sends a letter after the change. It waits if the key was lost here, and otherwise goes sealed at once.
func (d *downgrade) withstands(change descriptorChange, lost []string, cycles int) {
	t := d.t
	loseLocal(d.laptop, lost...)
	change.apply(d)
	for range cycles {
		d.laptop.sync()
	}
	sent := postRequest(d.laptop, privateFile(t, "desktop"))
	if slices.Contains(lost, sealingRecords) {
		equal(t, "its state", sent.State, mailbox.Queued)
		mentions(t, sent.Note, change.cause)
		d.laptop.sync()
		mentions(t, deliveryOf(d.laptop, sent.ID, "desktop").Why, change.cause)
	} else {
		wentSealed(t, sent)
	}

	d.publish(d.sealed)
	syncEach(d.laptop, d.desktop)
	readsPrivate(d.desktop, sent.ID, true)
	d.desktop.handle(sent.ID)
	keptPrivate(d.rig)
}

func TestALetterThatWaitsForADescriptorHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop, server := r.join("laptop"), joinUnsealed(r, "desktop"), r.join("server")
	laptop.sync()
	r.remove("desktop/machine.json")
	sent := laptop.send("desktop,server", privateWord)
	equal(t, "reported as sealed", sent.Sealed, false)
	mentions(t, sent.Warning, "desktop")
	mentions(t, sent.Note, "machine.json is missing", "`fleet sync` there")
	server.sync()
	readsPrivate(server, sent.ID, true)
	staysOpen(laptop, sent.ID)
	keptPrivate(r)

	desktop.sync()
	mentions(t, laptop.sync().Log, "to desktop, now pending", "(not sealed)")
	desktop.sync()
	readsPrivate(desktop, sent.ID, false)
}

// With nothing left to compare it with, an old descriptor cannot be told from a new one.
func TestASenderThatHasLostAllItKnewIsToldOfPlainMail(t *testing.T) {
	t.Parallel()
	d := newDowngrade(t, false)
	loseLocal(d.laptop, sealingRecords, "state/peers.json", "state/trust.json")
	d.publish(d.plain)
	sent := d.laptop.send("desktop", "Told")
	equal(t, "reported as sealed", sent.Sealed, false)
	mentions(t, sent.Warning, "not sealed for desktop")
}

func TestANewcomerWhoseDescriptorIsDeletedIsNotTakenForShellFleetpost(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.join("laptop"), r.join("desktop")
	r.remove("desktop/machine.json")
	sent := postRequest(laptop, privateFile(t, "desktop"))
	mentions(t, sent.Note, "machine.json is missing")
	staysOpen(laptop, sent.ID)
	syncEach(desktop, laptop, desktop)
	readsPrivate(desktop, sent.ID, true)
	keptPrivate(r)
}

func TestADescriptorThatIsPutBackWithALostKeyIsWrittenAgain(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	earlier := r.get("desktop/machine.json")
	loseLocal(desktop, ageKeyFile)
	desktop.sync()
	equal(t, "a listing shows a change of size", len(r.get("desktop/machine.json")) != len(earlier), false)
	overwriteLongAgo(r, "desktop/machine.json", earlier)

	sent := wentSealed(t, laptop.send("desktop", privateWord))
	syncEach(laptop, desktop)
	cannotOpen(desktop, sent.Filename, mail.LostKey)
	syncEach(desktop, laptop, desktop)
	readsPrivate(desktop, sent.ID, true)
}
