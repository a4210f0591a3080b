package fleet_test

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestADeletedParcelGoesUpAgainWhileItsLetterIsOpen(t *testing.T) {
	inBothForms(t, onEachRemote, onLocalRig, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		sent := laptop.attach("desktop", onDesk(t, "plan", "the plan")...)
		r.remove(laptop.parcelOf(sent.ID, 0))
		desktop.sync()
		mentions(t, desktop.warnings(), sent.ID, "was not fetched")

		laptop.sync()
		desktop.sync()
		equal(t, "the file", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "plan")), "the plan")
		holds(t, "warnings", desktop.status().Warnings)
	})
}

func TestAParcelThatTheServerRefusesIsNamedAndTriedEverMoreRarely(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.WebDAV(t))
	laptop, desktop := r.pair()
	var uploads atomic.Int32
	r.failWhere(http.StatusRequestEntityTooLarge, func(req *http.Request) bool { return isParcelUpload(req) && uploads.Add(1) > 0 })
	large, small := laptop.attach("desktop", onDesk(t, "disk.img", "too large")...), laptop.send("desktop", "Small")
	perTry := uploads.Load()
	for range 12 {
		laptop.sync()
	}
	equal(t, "tries in a send and 12 cycles", uploads.Load()/perTry, 4)
	mentions(t, laptop.warnings(), large.ID, "413")
	desktop.sync()
	holds(t, "waiting", desktop.waiting(), small.Filename)

	r.Intercept(nil)
	testkit.Eventually(t, "the letter to leave", func() bool {
		laptop.sync()
		return laptop.stateOf(large.ID) == mailbox.Pending
	})
	holds(t, "warnings", laptop.status().Warnings)
}

func TestALetterThatTheServerRefusesIsNamedAndStopsNoOther(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, _ := r.pair()
		r.Refuse()
		stuck, fine := laptop.send("desktop", "Stuck"), laptop.send("desktop", "Fine")
		r.Restore()
		r.failWhere(http.StatusBadRequest, func(req *http.Request) bool {
			return req.Method == http.MethodPut && strings.Contains(req.URL.Path, stuck.ID)
		})
		laptop.reopen()
		laptop.sync()
		equal(t, "the other letter", laptop.stateOf(fine.ID), mailbox.Pending)
		mentions(t, laptop.warnings(), stuck.ID, "still queued", "400")
	})
}

func TestADamagedReportOfOneSentJobStopsNoOtherJob(t *testing.T) {
	t.Parallel()
	w, job, finish := startSlowJob(t, func(*workshop) {})
	zero(t, w.laptop.local("jobs/sent-"+job.ID+"/report.json"))
	finish()
	asked, err := w.desktop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "laptop"}, Action: "none"})
	testkit.Must(t, err)

	succeeded(t, w.outcome(job.ID))
	equal(t, "the job that it was sent is seen to", w.laptop.job(asked.ID).State, fleet.JobRefused)
}

func TestAJobThatIsDatedAheadIsNamedAndACancelEndsIt(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job, signed := w.jobLetter(w.laptop, func(h *letter.Header) { h.Created, h.Expires = h.Created.AddDate(1, 0, 0), h.Expires.AddDate(1, 0, 0) })
	w.desktop.plant("job.md", signed)
	w.desktop.work()
	mentions(t, w.desktop.warnings(), job.ID, "waits until its date", "fleet cancel")

	_, cancel := w.jobLetter(w.laptop, func(h *letter.Header) { h.Kind, h.Job, h.InReplyTo = letter.Cancel, nil, job.ID })
	w.desktop.plant("cancel.md", cancel)
	holds(t, "warnings", w.desktop.work().Status.Warnings)
	ended(t, w.desktop.job(job.ID), fleet.JobCancelled, fault.Cancelled)
	succeeded(t, w.outcome(w.ask().ID))
}

func TestACancelThatWasLostCanBeSentAgain(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job := w.ask()
	w.Refuse()
	w.laptop.cancel(job.ID)
	w.Restore()
	sends := w.laptop.status().OutstandingSends
	cancel := sends[slices.IndexFunc(sends, func(s fleet.OutstandingSend) bool { return s.Kind == letter.Cancel })]
	zero(t, w.laptop.local("outbox/"+cancel.Name))
	w.laptop.sync()
	equal(t, "the first cancel", w.laptop.stateOf(cancel.ID), mailbox.Lost)
	w.laptop.cancel(job.ID)
	ended(t, w.outcome(job.ID), fleet.JobCancelled, fault.Cancelled)
}
