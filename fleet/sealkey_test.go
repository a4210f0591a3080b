package fleet_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestALostSealingKeyIsReplacedAndItsMailComesBack(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(path, key string) error{
		"missing":   func(path, _ string) error { return os.Remove(path) },
		"empty":     func(path, _ string) error { return os.Truncate(path, 0) },
		"cut short": func(path, key string) error { return os.Truncate(path, int64(len(key)-10)) },
		"zeroed":    func(path, key string) error { return os.WriteFile(path, make([]byte, len(key)), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := localRig(t)
			laptop, desktop := r.pair()
			fetched := laptop.send("desktop", privateWord)
			desktop.sync()
			unread := wentSealed(t, postRequest(laptop, privateFile(t, "desktop")))
			testkit.Must(t, lose(desktop.local(ageKeyFile), testkit.ReadFile(t, desktop.local(ageKeyFile))))
			desktop.plant("note.md", "Copied in by hand")

			desktop.sync()
			cannotOpen(desktop, unread.Filename, mail.LostKey, "waiting for laptop")
			mentions(t, desktop.warnings(), ageKeyFile+" was missing or damaged", "waiting for laptop")
			holds(t, "waiting", desktop.waiting(), fetched.Filename, unread.Filename, "note.md")
			readsPrivate(desktop, fetched.ID, true)
			wentSealed(t, desktop.send("laptop", "Mail still leaves"))

			staysOpen(laptop, fetched.ID, unread.ID)
			desktop.sync()
			readsPrivate(desktop, unread.ID, true)
			equal(t, "letters waiting", len(desktop.waiting()), 3)
			equal(t, "it still warns of waiting", strings.Contains(desktop.warnings(), "waiting for"), false)
			desktop.handle("note.md")
			endsHandled(laptop, desktop, fetched.ID, unread.ID)
			keptPrivate(r)
		})
	}
}

func TestHandlingALetterForALostKeyDoesNotEndIt(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	sent := laptop.send("desktop", privateWord)
	loseLocal(desktop, ageKeyFile)
	desktop.sync()
	cannotOpen(desktop, sent.Filename, mail.LostKey)
	desktop.handle(sent.Filename)
	staysOpen(laptop, sent.ID)
	desktop.sync()
	readsPrivate(desktop, sent.ID, true)
	endsHandled(laptop, desktop, sent.ID)
}

func TestASealingKeyThatAnEditorSavedAgainStillWorks(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	key, descriptor := testkit.ReadFile(t, desktop.local(ageKeyFile)), r.get("desktop/machine.json")
	windows := strings.ReplaceAll(key, "\n", "\r\n")
	for _, saved := range []string{windows, "\ufeff" + key, "\ufeff" + windows, strings.TrimSpace(key), key + "\n\n"} {
		testkit.WriteFile(t, desktop.local(ageKeyFile), saved)
		sent := laptop.send("desktop", privateWord)
		desktop.reopen()
		desktop.sync()
		readsPrivate(desktop, sent.ID, true)
		equal(t, "warnings", desktop.warnings(), "")
		equal(t, "its descriptor is the same", r.get("desktop/machine.json") == descriptor, true)
	}
}

func TestARestoredSealingKeyOpensWhatWaitedForIt(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	restore := desktop.backUp()
	early := laptop.send("desktop", privateWord)
	loseLocal(desktop, ageKeyFile)
	desktop.sync()
	cannotOpen(desktop, early.Filename, mail.LostKey)
	restore(ageKeyFile)
	desktop.sync()
	readsPrivate(desktop, early.ID, true)
	holds(t, "waiting", desktop.waiting(), early.Filename)

	// This time the sender has moved on to the key that the restore overwrites.
	loseLocal(desktop, ageKeyFile)
	syncEach(desktop, laptop)
	late := laptop.send("desktop", privateWord)
	restore(ageKeyFile)
	desktop.sync()
	cannotOpen(desktop, late.Filename, mail.LostKey)
	staysOpen(laptop, early.ID, late.ID)
	desktop.sync()
	readsPrivate(desktop, late.ID, true)
	endsHandled(laptop, desktop, early.ID, late.ID)
}

func TestASealingKeyThatCannotBeReadIsNeitherReplacedNorWithdrawn(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	key := testkit.ReadFile(t, desktop.local(ageKeyFile))
	loseLocal(desktop, ageKeyFile)
	testkit.Must(t, os.Mkdir(desktop.local(ageKeyFile), 0o700)) // Unlike permissions, this stops root too.
	syncEach(desktop, laptop)
	sent := wentSealed(t, laptop.send("desktop", privateWord))
	desktop.plant("note.md", "Copied in by hand")
	desktop.sync()
	holds(t, "waiting", desktop.waiting(), "note.md")
	mentions(t, desktop.warnings(), "sealing key cannot be read")
	desktop.doctor().finds(finding.Failed, "sealing key", "cannot be read")
	staysOpen(laptop, sent.ID)

	loseLocal(desktop, ageKeyFile)
	testkit.WriteFile(t, desktop.local(ageKeyFile), key)
	desktop.sync()
	readsPrivate(desktop, sent.ID, true)
}

func TestAJobAndItsStatusOutlastTheLossOfBothSealingKeys(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `cp "$FLEET_IN"/* "$FLEET_OUT"; cat "$FLEET_IN"/*`)
	job := w.ask(func(r *fleet.ActionRequest) { r.Attach = onDesk(t, privateWord, privateWord) })
	loseLocal(w.desktop, ageKeyFile)
	equal(t, "its state", w.outcome(job.ID).State, fleet.JobPending)
	equal(t, "runs", w.runs(), 0)
	w.desktop.work()
	equal(t, "runs once it is sealed again", w.runs(), 1)

	loseLocal(w.laptop, ageKeyFile)
	w.laptop.sync()
	equal(t, "it has ended", w.laptop.job(job.ID).State.Final(), false)
	mentions(t, w.laptop.warnings(), "waiting for desktop")
	equal(t, "its output", resultOf[fleet.ActionResult](t, succeeded(t, w.outcome(job.ID))).Output, privateWord)
	holds(t, "waiting", w.laptop.waiting())
	equal(t, "runs", w.runs(), 1)
	keptPrivate(w.rig)
}

// reinstalledDesktop is a new computer under the desktop's name.
func reinstalledDesktop(w *workshop, setup func(fresh *machine)) {
	fresh := w.unused("desktop")
	setup(fresh)
	fresh.configure("ACTIONS_FILE='" + w.path("actions.yaml") + "'")
	w.desktop = fresh
}

func adoptName(m *machine) {
	_, err := m.init(fleet.Setup{Adopt: true})
	testkit.Must(m.t, err)
}

func TestAfterAdoptTheMailComesBackOnceTheKeyIsAccepted(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	sent, job := postRequest(w.laptop, privateFile(t, "desktop")), w.ask()
	reinstalledDesktop(w, adoptName)
	w.desktop.sync()
	w.desktop.trust(w.laptop, "action:work")
	staysOpen(w.laptop, sent.ID, job.ID)
	meanwhile := wentSealed(t, w.laptop.send("desktop", privateWord))
	w.desktop.sync()
	for _, receipt := range []fleet.Receipt{sent, meanwhile} {
		cannotOpen(w.desktop, receipt.Filename, mail.LostKey, "waiting for laptop to accept", "fleet trust add desktop")
		mentions(t, deliveryOf(w.laptop, receipt.ID, "desktop").Why, "waiting for the new key of desktop")
	}
	mentions(t, w.desktop.warnings(), "waiting for laptop to accept")
	w.desktop.doctor().finds(finding.Warning, "inbox", "waiting for laptop to accept")

	w.laptop.trust(w.desktop)
	w.laptop.sync()
	equal(t, "why it waits", deliveryOf(w.laptop, sent.ID, "desktop").Why, "")
	ended(t, w.outcome(job.ID), fleet.JobRefused, fault.Refused, "key")
	equal(t, "runs", w.runs(), 0)
	readsPrivate(w.desktop, sent.ID, true)
	readsPrivate(w.desktop, meanwhile.ID, true)
	endsHandled(w.laptop, w.desktop, sent.ID, meanwhile.ID)
	keptPrivate(w.rig)
}

func TestAfterAReplacingInviteTheMailComesBackOnceTheJoinIsSeen(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	sent, job := postRequest(c.laptop, privateFile(t, "desktop")), c.ask()
	token := c.laptop.admin().invite("desktop", replacing)
	staysOpen(c.laptop, sent.ID, job.ID)
	mentions(t, deliveryOf(c.laptop, sent.ID, "desktop").Why, "new key")

	reinstalledDesktop(c.workshop, func(fresh *machine) {
		_, err := fresh.tryJoin(fleet.JoinRequest{Token: token, Remote: c.Path, Grants: []string{"laptop=action:work"}})
		testkit.Must(t, err)
	})
	c.desktop.sync()
	cannotOpen(c.desktop, sent.Filename, mail.LostKey, "waiting for laptop to accept")
	mentions(t, c.desktop.warnings(), "waiting for laptop to accept")

	c.laptop.sync()
	ended(t, c.outcome(job.ID), fleet.JobRefused, fault.Refused, "key")
	equal(t, "runs", c.runs(), 0)
	readsPrivate(c.desktop, sent.ID, true)
	endsHandled(c.laptop, c.desktop, sent.ID)
	keptPrivate(c.rig)
}

func TestNothingIsSealedToARevokedKey(t *testing.T) {
	t.Parallel()
	c := foundCrew(newWorkshop(localRig(t), "echo "+privateWord+` | tee "$FLEET_OUT/file"; `+untilReleased))
	t.Cleanup(func() { testkit.WriteFile(t, c.path("release"), "") })
	stolen := c.laptop.admin().admit("stolen", asOps)
	c.desktop.sync()
	job, open := stolen.askDesktop(), postRequest(c.desktop, privateFile(t, "stolen"))
	c.desktop.sync()
	testkit.Eventually(t, "the job to show as running", func() bool {
		stolen.sync()
		return stolen.job(job.ID).State == fleet.JobRunning && exists(c.path("started"))
	})
	var queued fleet.Receipt
	duringOutage(c.desktop, func() { queued = c.desktop.send("stolen", privateWord) })

	// The thief asks for everything again, with a new sealing key and a letter gone from its inbox.
	earlierKey := ageKeyOf(stolen).ID()
	loseLocal(stolen, ageKeyFile)
	stolen.sync()
	c.remove(stolen.inbox(open.Filename))
	c.laptop.admin().revoke("stolen")
	c.desktop.work()
	staysOpen(c.desktop, open.ID)
	mentions(t, deliveryOf(c.desktop, open.ID, "stolen").Why, "revoked")
	equal(t, "the queued letter", c.desktop.stateOf(queued.ID), mailbox.Withdrawn)

	finalStatuses := 0
	for _, name := range slices.DeleteFunc(c.files(stolen.inbox("")), letter.IsLitter) {
		came := letter.Parse(name, []byte(c.get(stolen.inbox(name))))
		switch {
		case came.Form == letter.Signed && came.InReplyTo == job.ID && len(came.Attachments) == 0:
			finalStatuses++
		case came.Envelope.Key != earlierKey || name == open.Filename:
			// Only a running status may have been sealed meanwhile, before the desktop knew.
			t.Errorf("it got %s, sealed to %q", name, came.Envelope.Key)
		}
	}
	equal(t, "plain statuses", finalStatuses, 1)
	stolen.sync()
	ended(t, stolen.job(job.ID), fleet.JobCancelled, fault.NoGrant, "revoked")
	keptPrivate(c.rig)
}

func TestARebuiltMailIndexKnowsThatALetterWasSealedAgain(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	sent := laptop.send("desktop", privateWord)
	loseLocal(desktop, ageKeyFile)
	syncEach(desktop, laptop)
	r.remove(desktop.inbox(deliveryOf(laptop, sent.ID, "desktop").Name)) // The first file, of the same size, stays.
	loseLocal(laptop, "state/mail.json")
	syncEach(laptop, desktop)
	readsPrivate(desktop, sent.ID, true)
}
