package fleet_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

func TestClosedLettersThatStillWaitComeBackAfterAReinstall(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	r.join("server")
	brief := request("desktop", privateWord)
	brief.Until = "5s"
	expired, done := postRequest(laptop, brief), laptop.send("desktop", privateWord)
	begun, shared := postRequest(laptop, privateFile(t, "desktop")), laptop.send("desktop,server", privateWord)
	desktop.sync()
	desktop.handle(done.ID)
	for _, id := range []string{begun.ID, shared.ID} {
		_, err := desktop.Mail.Reply(t.Context(), fleet.Answer{Letter: id, Text: "Started.", KeepOpen: true})
		testkit.Must(t, err)
	}
	testkit.EventuallyEqual(t, mailbox.Expired, func() mailbox.State {
		laptop.sync()
		return laptop.stateOf(expired.ID)
	})
	equal(t, "the state of the one that was begun", laptop.stateOf(begun.ID), mailbox.Answered)

	desktop = r.unused("desktop")
	adoptName(desktop)
	syncEach(desktop, laptop)
	laptop.trust(desktop)
	syncEach(laptop, desktop)
	for _, id := range []string{expired.ID, begun.ID, shared.ID} {
		equal(t, "it is verified", desktop.read(id).Verified, true)
		mentions(t, desktop.read(id).Body, privateWord)
	}
	readsPrivate(desktop, begun.ID, true)
	equal(t, "letters waiting", len(desktop.waiting()), 3)
	equal(t, "it is still to be done", exists(laptop.local("state/rekeyed/desktop")), false)
	keptPrivate(r)
}

func TestANewSigningKeyBringsANewSealingKeyAndKeepsTheOld(t *testing.T) {
	t.Parallel()
	_, desktop := localRig(t).pair()
	old := testkit.ReadFile(t, desktop.local(ageKeyFile))
	loseLocal(desktop, "keys/id_ed25519")
	adoptName(desktop)
	equal(t, "the key is the same", testkit.ReadFile(t, desktop.local(ageKeyFile)) == old, false)
	equal(t, "the old key", testkit.ReadFile(t, desktop.local(ageKeyFile+".old")), old)
}
