package fleet_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestAnUpgradedMachineGetsSealedMailFromItsNextCycleOn(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := joinUnsealed(r, "laptop"), joinUnsealed(r, "desktop")
	syncEach(laptop, desktop)
	before := laptop.send("desktop", "Before")
	for _, m := range []*machine{laptop, desktop} {
		testkit.WriteFile(t, m.config, strings.ReplaceAll(testkit.ReadFile(t, m.config), "SEAL=off", ""))
		loseLocal(m, sealingRecords)
	}
	desktop.doctor().finds(finding.Warning, "sealing key", "no sealing key", "fleet sync")

	desktop.sync()
	mentions(t, r.get("desktop/machine.json"), ageKeyOf(desktop).String())
	equal(t, "warnings", desktop.warnings(), "")
	sent := wentSealed(t, laptop.send("desktop", privateWord))
	syncEach(desktop, laptop)
	readsPrivate(desktop, sent.ID, true)
	wentSealed(t, desktop.reply(before.ID, privateWord))
	syncEach(laptop, desktop)
	equal(t, "the letter from before", laptop.stateOf(before.ID), mailbox.Answered)
	keptPrivate(r)
	laptop.doctor().isWell()
}

func TestASendToAMachineThatNoCycleHasSeenIsSealed(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop, server := r.join("laptop"), r.join("desktop"), r.join("server")
	for m, request := range map[*machine]fleet.Request{desktop: request("desktop", privateWord), server: privateFile(t, "server")} {
		sent := wentSealed(t, postRequest(laptop, request))
		m.sync()
		readsPrivate(m, sent.ID, true)
	}
	keptPrivate(r)
}

// finalStatusOf is the status that ended a job, as its sender received it.
func finalStatusOf(m *machine, job string) (status fleet.Reading) {
	m.t.Helper()
	for _, name := range append(m.rig.files(m.inbox("")), m.rig.files(m.inbox("handled"))...) {
		if letter.IsLitter(name) {
			continue
		}
		if reading := m.read(name); reading.InReplyTo == job && !strings.HasPrefix(reading.Topic, "running") {
			return reading
		}
	}
	m.t.Fatalf("%s has no final status of %s", m.name, job)
	return status
}

func TestWithSealOffAMachineGetsPlainMailAndItsSendersAreTold(t *testing.T) {
	t.Parallel()
	const told = "not sealed for desktop"
	w := newWorkshop(localRig(t), "")
	publishSeal(w.desktop, "off")
	w.laptop.sync()
	w.laptop.doctor().finds(finding.Warning, "sealing", "get plain mail", "desktop")
	w.desktop.doctor().finds(finding.Warning, "sealing key", "SEAL is off")

	sent := postRequest(w.laptop, privateFile(t, "desktop"))
	equal(t, "reported as sealed", sent.Sealed || deliveryOf(w.laptop, sent.ID, "desktop").Sealed || w.laptop.read(sent.ID).Sealed, false)
	mentions(t, sent.Warning, told, "its attachments")
	mentions(t, w.get(w.desktop.inbox(sent.Filename)), "fleetpost: 1\n", privateWord)
	equal(t, "its file", w.get(partOf(w.laptop, sent.ID, mailbox.Digest([]byte(privateWord)))), privateWord)

	job, cancelled := w.ask(), w.ask()
	equal(t, "the job is sealed", *job.Sealed, false)
	mentions(t, strings.Join(job.Warnings, " "), told)
	mentions(t, strings.Join(w.laptop.cancel(cancelled.ID).Warnings, " "), told)
	succeeded(t, w.outcome(job.ID))
	equal(t, "the cancelled job", w.laptop.job(cancelled.ID).State, fleet.JobCancelled)
	readsPrivate(w.desktop, sent.ID, false)

	equal(t, "the status from it is sealed", finalStatusOf(w.laptop, job.ID).Sealed, true)
	wentSealed(t, w.desktop.reply(sent.ID, "Done"))
}

func TestAStatusForAPlainMachineIsToldOfOrWithRequireWaits(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `echo "$FLEET_ARG_NOTE" | tee "$FLEET_OUT/file"`)
	w.laptop = joinUnsealed(w.rig, "plain")
	syncEach(w.desktop, w.laptop)
	w.desktop.trust(w.laptop, "action:work")
	job := w.ask()
	equal(t, "the job is sealed", *job.Sealed, true)
	succeeded(t, w.outcome(job.ID))
	equal(t, "its status is sealed", finalStatusOf(w.laptop, job.ID).Sealed, false)
	mentions(t, strings.Join(w.desktop.job(job.ID).Warnings, " "), "not sealed for plain")

	w.desktop.configure("SEAL=require")
	job = w.ask(func(r *fleet.ActionRequest) { r.Args = map[string]string{"note": privateWord} })
	w.desktop.work()
	succeeded(t, w.desktop.job(job.ID))
	w.desktop.sync()
	w.desktop.doctor().finds(finding.Warning, "outbox", "SEAL is require")
	staysOpen(w.laptop, job.ID)

	publishSeal(w.laptop, "on")
	equal(t, "its output", resultOf[fleet.ActionResult](t, succeeded(t, w.outcome(job.ID))).Output, privateWord+"\n")
	equal(t, "its status is sealed", finalStatusOf(w.laptop, job.ID).Sealed, true)
	keptPrivate(w.rig)
}

func TestWithSealRequireNothingIsSentToAPlainMachine(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	w.join("server")
	publishSeal(w.desktop, "off")
	w.laptop.sync()
	earlier, asked := w.ask(), w.desktop.send("laptop", "Asked")
	var queued fleet.Receipt
	duringOutage(w.laptop, func() { queued = postRequest(w.laptop, privateFile(t, "desktop")) })
	publishSeal(w.laptop, "require")
	mentions(t, deliveryOf(w.laptop, queued.ID, "desktop").Why, "SEAL is require")
	w.laptop.doctor().finds(finding.Warning, "sealing", "no mail goes to", "desktop")

	isRefused := func(_ any, err error) {
		t.Helper()
		refused(t, err, fault.Refused, "nothing was sent", "SEAL is require", "desktop", "SEAL=on")
	}
	isRefused(w.laptop.Mail.Send(t.Context(), privateFile(t, "desktop")))
	isRefused(w.laptop.Mail.Send(t.Context(), request("server,desktop", privateWord)))
	isRefused(w.laptop.Mail.Reply(t.Context(), fleet.Answer{Letter: asked.ID, Text: privateWord}))
	isRefused(w.laptop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "desktop"}, Action: "work"}))
	isRefused(w.laptop.Jobs.Cancel(t.Context(), earlier.ID))
	duringOutage(w.laptop, func() { isRefused(w.laptop.Mail.Send(t.Context(), request("desktop", privateWord))) })
	holds(t, "the request that got no answer", w.laptop.waiting(), asked.Filename)
	equal(t, "letters sent", w.laptop.status().OutstandingCount, 2)
	wentSealed(t, w.laptop.send("server", privateWord))

	// No cycle has to run on the laptop first.
	publishSeal(w.desktop, "on")
	wentSealed(t, w.laptop.reply(asked.ID, privateWord))
	syncEach(w.laptop, w.desktop)
	readsPrivate(w.desktop, queued.ID, true)
	keptPrivate(w.rig)
}

func TestWithSealRequireNoQueuedParcelGoesUpPlain(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	joinUnsealed(r, "plain")
	laptop.sync()
	r.put("laptop/parcels", "a file where the folder belongs")
	sent := postRequest(laptop, privateFile(t, "desktop,plain"))
	equal(t, "its state", sent.State, mailbox.Queued)
	r.remove("laptop/parcels")
	laptop.configure("SEAL=require")
	staysOpen(laptop, sent.ID)
	mentions(t, deliveryOf(laptop, sent.ID, "desktop").Why, "attachments would go plain")
	keptPrivate(r)
}

func TestOnePlainRecipientMakesOnlyItsLetterAndTheParcelPlain(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	plain := joinUnsealed(r, "plain")
	for _, request := range []fleet.Request{request("all", privateWord), privateFile(t, "all")} {
		sent := postRequest(laptop, request)
		equal(t, "reported as sealed", sent.Sealed, false)
		mentions(t, sent.Warning, "not sealed for plain,")
		sealed := deliveryOf(laptop, sent.ID, "desktop")
		equal(t, "all of it is sealed for the desktop", sealed.Sealed, len(request.Attach) == 0)
		equal(t, "its file there shows the word", strings.Contains(sealed.Name+r.get(desktop.inbox(sealed.Name)), privateWord), false)
		syncEach(desktop, plain)
		readsPrivate(desktop, sent.ID, true)
		readsPrivate(plain, sent.ID, false)
		endsHandled(laptop, desktop, sent.ID)
		equal(t, "for the other", deliveryOf(laptop, sent.ID, "plain").State, mailbox.Pending)
		endsHandled(laptop, plain, sent.ID)
	}
}

func TestALetterForAMachineThatIsNotSetUpGoesAsThatTurnsOut(t *testing.T) {
	t.Parallel()
	for _, to := range []string{"late", "desktop,late"} {
		for seal, sealed := range map[string]bool{"on": true, "off": false} {
			t.Run(to+" "+seal, func(t *testing.T) {
				t.Parallel()
				r := localRig(t)
				laptop, desktop := r.pair()
				laptop.configure("FLEET=late")
				var sent fleet.Receipt
				duringOutage(laptop, func() { sent = postRequest(laptop, privateFile(t, to)) })
				equal(t, "reported as sealed", sent.Sealed, false)
				mentions(t, sent.Warning, "not known yet whether late")
				staysOpen(laptop, sent.ID)
				keptPrivate(r)

				late := joinUnsealed(r, "late")
				publishSeal(late, seal)
				equal(t, "the cycle says that it went plain", strings.Contains(laptop.sync().Log, "(not sealed)"), !sealed)
				equal(t, "reported as sealed", deliveryOf(laptop, sent.ID, "late").Sealed, sealed)
				equal(t, "the storage shows it", storageShows(r, privateWord), !sealed)
				syncEach(late, desktop)
				readsPrivate(late, sent.ID, sealed)
				if to != "late" {
					readsPrivate(desktop, sent.ID, true)
				}
			})
		}
	}
}

func TestAQuietCycleMakesTheSameRequestsSealedOrNot(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		digest := regexp.MustCompile(`[0-9a-f]{64}`) // A pulse is named after its descriptor.
		quietRequests := func(seal string) (requests []string) {
			publishSeal(laptop, seal)
			publishSeal(desktop, seal)
			laptop.sync()
			laptop.reopen()
			r.Requests()
			equal(t, "log", laptop.sync().Log, "")
			for _, request := range r.Requests() {
				requests = append(requests, digest.ReplaceAllString(request, "DIGEST"))
			}
			return requests
		}
		sealed := quietRequests("on")
		equal(t, "it made requests", len(sealed) > 0, true)
		holds(t, "the requests with SEAL=off", quietRequests("off"), sealed...)
	})
}

func TestBothMachinesAreToldThatASealedJobsStatusWillBePlain(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	publishSeal(w.laptop, "off")
	mentions(t, strings.Join(w.ask().Warnings, " "), "status comes back plain")
	mentions(t, w.desktop.sync().Log, "will not be sealed, since laptop publishes no sealing key")
}
