package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

func TestALetterReportedAsSealedStaysSoWhenItsRecipientTurnsOff(t *testing.T) {
	t.Parallel()
	const index, envelopes = "state/mail.json", "outbox/sealed"
	for name, way := range map[string]struct {
		send   func(r *rig) (laptop, desktop *machine, sent fleet.Receipt)
		losses [][]string
	}{
		"queued": {func(r *rig) (laptop, desktop *machine, sent fleet.Receipt) {
			laptop, desktop = r.pair()
			duringOutage(laptop, func() { sent = postRequest(laptop, privateFile(r.t, "desktop")) })
			return laptop, desktop, sent
		}, [][]string{nil, {index}}},
		"gone from the inbox": {func(r *rig) (laptop, desktop *machine, sent fleet.Receipt) {
			laptop, desktop = r.pair()
			sent = postRequest(laptop, privateFile(r.t, "desktop"))
			r.remove(desktop.inbox(sent.Filename))
			r.remove(partOf(laptop, sent.ID, "1-0001.age"))
			return laptop, desktop, sent
		}, [][]string{nil, {index}, {envelopes}, {index, envelopes}}},
		// This one is known to be sealed only as it leaves, so its name in the outbox does not say so.
		"gone from a newcomer's inbox": {func(r *rig) (laptop, desktop *machine, sent fleet.Receipt) {
			laptop, desktop = r.join("laptop"), r.join("desktop")
			sent = laptop.send("desktop", privateWord)
			r.remove(desktop.inbox(sent.Filename))
			return laptop, desktop, sent
		}, [][]string{nil, {index}, {envelopes}}},
	} {
		for _, lost := range way.losses {
			t.Run(fmt.Sprint(name, lost), func(t *testing.T) {
				t.Parallel()
				r := localRig(t)
				laptop, desktop, sent := way.send(r)
				equal(t, "reported as sealed", sent.Sealed, true)
				publishSeal(desktop, "off")
				loseLocal(laptop, lost...)
				staysOpen(laptop, sent.ID)
				syncEach(laptop, desktop)
				readsPrivate(desktop, sent.ID, true)
				endsHandled(laptop, desktop, sent.ID)
				keptPrivate(r)
				equal(t, "a later letter is sealed", laptop.send("desktop", "Later").Sealed, false)
			})
		}
	}
}

func TestWhatGoesPlainDoesNotQuoteASealedLetter(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	withNote := func(r *fleet.ActionRequest) { r.Args = map[string]string{"note": privateWord} }
	asked, job := w.laptop.send("desktop", privateWord), w.ask(withNote)
	publishSeal(w.laptop, "off")
	succeeded(t, w.outcome(job.ID))
	equal(t, "its status is sealed", finalStatusOf(w.laptop, job.ID).Sealed, false)
	equal(t, "the answer is sealed", w.desktop.reply(asked.ID, "Done").Sealed, false)

	unfetched := w.ask(withNote)
	show := w.hide(w.desktop.inbox(deliveryOf(w.laptop, unfetched.ID, "desktop").Name))
	publishSeal(w.desktop, "off")
	show()
	w.laptop.sync()
	mentions(t, strings.Join(w.laptop.cancel(unfetched.ID).Warnings, " "), "not sealed for desktop")
	keptPrivate(w.rig)
}

func TestASealedLetterWaitsForAMachineThatComesBackWithNoKey(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	sent := postRequest(laptop, privateFile(t, "desktop"))
	desktop := r.unused("desktop")
	adoptName(desktop)
	loseLocal(desktop, ageKeyFile)
	publishSeal(desktop, "off")
	mentions(t, desktop.warnings(), "never goes plain")
	laptop.trust(desktop)
	desktop.handle(sent.Filename)
	staysOpen(laptop, sent.ID)
	mentions(t, deliveryOf(laptop, sent.ID, "desktop").Why, "must not go plain")

	publishSeal(desktop, "on")
	staysOpen(laptop, sent.ID)
	desktop.sync()
	readsPrivate(desktop, sent.ID, true)
	keptPrivate(r)
}

func TestWithoutItsMailIndexASenderStillFollowsASealedLetter(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	waits, done, gone := laptop.send("desktop", privateWord), laptop.send("desktop", "Done"), laptop.send("desktop", "Gone")
	whole := r.get(desktop.inbox(gone.Filename))
	r.remove(desktop.inbox(gone.Filename))
	desktop.sync()
	desktop.handle(done.ID)
	loseLocal(laptop, "state/mail.json")
	loseLocal(desktop, "state/mail.json")

	staysOpen(laptop, waits.ID, gone.ID)
	equal(t, "the one that was handled", laptop.stateOf(done.ID), mailbox.Handled)
	equal(t, "the missing one has the same bytes", r.get(desktop.inbox(gone.Filename)) == whole, true)
	desktop.sync()
	readsPrivate(desktop, waits.ID, true)
	endsHandled(laptop, desktop, waits.ID, gone.ID)
}

func TestARebuiltMailIndexAsksForNoLetterByItsTopic(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.WebDAV(t))
	laptop := r.join("laptop", "FLEET=desktop")
	sent := laptop.send("desktop", privateWord)
	equal(t, "its state", sent.State, mailbox.Queued)
	desktop := r.join("desktop")
	loseLocal(laptop, "state/mail.json")
	syncEach(laptop, desktop)
	readsPrivate(desktop, sent.ID, true)
	for _, request := range r.Requests() {
		equal(t, request+" has the topic", strings.Contains(request, privateWord), false)
	}
}

func TestAPlainAnswerQuotesNoSealedTopicAfterTheRecordsAreLost(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	desktop := r.join("desktop")
	plain := joinUnsealed(r, "plain")
	waiting, handled := wentSealed(t, plain.send("desktop", privateWord)), plain.send("desktop", privateWord)
	desktop.sync()
	desktop.handle(handled.ID)
	loseLocal(desktop, "state/history.v1.log")
	desktop.sync()
	loseLocal(desktop, "state/mail.json")
	equal(t, "it came sealed", desktop.read(waiting.ID).Sealed, true)
	for _, id := range []string{waiting.ID, handled.ID} {
		equal(t, "the answer is sealed", desktop.reply(id, "Done.").Sealed, false)
	}
	keptPrivate(r)
}
