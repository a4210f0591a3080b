package fleet_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// byHand is a folder in which the commands of docs/protocol.md run.
type byHand struct {
	t   *testing.T
	dir string
}

func newByHand(t *testing.T) byHand {
	for _, program := range []string{"age", "ssh-keygen", "sha256sum"} {
		testkit.Need(t, program)
	}
	if exec.CommandContext(t.Context(), testkit.Need(t, "age-keygen"), "-pq").Run() != nil {
		t.Skip("needs age 1.3 or later, and the one on the PATH has no post-quantum keys")
	}
	return byHand{t, t.TempDir()}
}

func (h byHand) path(name string) string { return filepath.Join(h.dir, filepath.FromSlash(name)) }
func (h byHand) put(name, text string)   { testkit.WriteFile(h.t, h.path(name), text) }
func (h byHand) get(name string) string  { return testkit.ReadFile(h.t, h.path(name)) }

// run runs the commands under those headings.
func (h byHand) run(headings ...string) {
	h.t.Helper()
	for _, heading := range headings {
		testkit.Must(h.t, protocolSection(h.t, heading).Run(h.dir))
	}
}

func (h byHand) ageKeygen(args ...string) string {
	h.t.Helper()
	output, err := exec.CommandContext(h.t.Context(), "age-keygen", args...).Output()
	testkit.Must(h.t, err)
	return string(output)
}

func TestStockAgeOpensTheVectors(t *testing.T) {
	t.Parallel()
	hand, spec := newByHand(t), readSpecification(t)
	hand.put("age.key", spec.sealingKey()+"\n")
	hand.put("signers", "laptop "+spec.key(hand.dir).Public()+"\n")

	hand.put("sealed.md", spec.file(sealedVector))
	hand.run("Open a letter")
	equal(t, "letter", hand.get("letter.md"), spec.Block("markdown", 0))

	hand.put("sealed.md", spec.file(parcelVector))
	hand.put("parcels/"+partVector, spec.file(partVector))
	hand.run("Open a letter", "Check a letter", "Open a parcel")
	equal(t, "attachment", hand.get("attachment"), spec.Block("text", 0))
}

func TestStockAgeOpensWhatWasJustSent(t *testing.T) {
	t.Parallel()
	hand, r := newByHand(t), localRig(t)
	laptop, desktop := r.pair()
	content := noise(letter.PartSize + 1000)
	sent := laptop.attach("desktop", onDesk(t, "video", content)...)
	hand.put("age.key", testkit.ReadFile(t, desktop.local(layout.SealingKey)))
	hand.put("signers", "laptop "+laptop.id().PublicKey+"\n")
	hand.put("sealed.md", r.get(desktop.inbox(sent.Filename)))

	hand.run("Open a letter", "Check a letter")
	opened := letter.Parse("", []byte(hand.get("letter.md")))
	equal(t, "id", opened.ID, sent.ID)
	mentions(t, opened.Body, opened.ParcelFolder()+"/1-*.age")

	holds(t, "parts", r.files(opened.ParcelFolder()), "1-0001.age", "1-0002.age")
	testkit.Must(t, os.CopyFS(hand.path("parcels"), os.DirFS(r.onDisk(opened.ParcelFolder()))))
	hand.run("Open a parcel")
	equal(t, "the attachment is as sent", hand.get("attachment") == content, true)

	// What is left still decrypts, so only the digest can tell.
	testkit.Must(t, os.Remove(hand.path("parcels/1-0001.age")))
	err := protocolSection(t, "Open a parcel").Run(hand.dir)
	equal(t, "bytes of the second part", len(hand.get("attachment")), 1000)
	equal(t, "a parcel that lacks a part passes", err == nil, false)
}

func TestALetterSealedByStockAgeArrivesVerified(t *testing.T) {
	t.Parallel()
	hand, spec := newByHand(t), readSpecification(t)
	builder := spec.builder()
	testkit.WriteFile(t, builder.local(layout.SealingKey), hand.ageKeygen("-pq"))
	builder.sync()
	var descriptor struct{ Machine descriptors.Machine }
	testkit.Must(t, json.Unmarshal([]byte(builder.rig.get(path.Join(builder.name, "machine.json"))), &descriptor))
	recipient := hand.ageKeygen("-y", builder.local(layout.SealingKey))
	equal(t, "published key", descriptor.Machine.SealingKey, strings.TrimSpace(recipient))

	spec.key(hand.dir)
	hand.put("recipient", recipient)
	hand.run("Write a letter", "Seal a letter")
	builder.plant("by-hand.md", hand.get("sealed.md"))
	builder.sync()
	reading := builder.read("by-hand.md")
	holds(t, "labels", reading.Labels, mail.Verified)
	equal(t, "sealed", reading.Sealed, true)
	equal(t, "topic", reading.Topic, "Written by hand")
}
