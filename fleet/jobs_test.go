package fleet_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// untilReleased is a script that lasts until the test makes the file "release".
const untilReleased = `echo $$ > "$DIR/pid"; touch "$DIR/started"; until [ -e "$DIR/release" ]; do sleep 0.1; done`

func longJob(r *rig) (*workshop, fleet.Job) {
	w := newWorkshop(r, untilReleased)
	r.t.Cleanup(func() { testkit.WriteFile(r.t, w.path("release"), "") })
	job := w.ask()
	w.desktop.sync()
	testkit.Eventually(r.t, "the job to start", func() bool { return exists(w.path("started")) })
	return w, job
}

func TestMailFlowsDuringALongJobAndACancelStopsIt(t *testing.T) {
	t.Parallel()
	w, job := longJob(localRig(t))
	sent := w.laptop.send("desktop", "Lunch")
	w.desktop.sync()
	w.desktop.reply(sent.ID, "At noon.")
	testkit.Eventually(t, "the laptop to hear that it runs", func() bool {
		w.laptop.sync()
		return w.laptop.job(job.ID).State == fleet.JobRunning
	})
	equal(t, "waiting on the laptop", w.laptop.status().PendingCount, 1)

	asked := w.laptop.cancel(job.ID)
	equal(t, "state until the desktop says otherwise", asked.State, fleet.JobRunning)
	mentions(t, asked.Note, "may come too late")
	ended(t, w.outcome(job.ID), fleet.JobCancelled, fault.Cancelled, "while it was running")
	equal(t, "its process lives", alive(t, w.path("pid")), false)
	equal(t, "final statuses", len(w.statusesFor("laptop")), 1)
	sends := w.laptop.status().OutstandingSends
	equal(t, "the sends", len(sends), 2)
	for _, send := range sends {
		equal(t, "status says that "+send.Topic+" was cancelled", send.JobState == string(fleet.JobCancelled), send.ID == job.ID)
	}
}

func TestOwnerCancelsAJobOnTheirMachine(t *testing.T) {
	t.Parallel()
	w, job := longJob(localRig(t))
	w.desktop.cancel(job.ID)
	ended(t, w.outcome(job.ID), fleet.JobCancelled, fault.Cancelled)
}

func TestCancelThatArrivesFirstPreventsTheJob(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job := w.ask()
	name := w.files("desktop/inbox")[0]
	w.move(w.desktop.inbox(name), "held-up.md")
	w.laptop.cancel(job.ID)
	w.desktop.work()
	w.move("held-up.md", w.desktop.inbox(name))
	ended(t, w.outcome(job.ID), fleet.JobCancelled, fault.Cancelled, "before it started")
	equal(t, "runs", w.runs(), 0)
}

func TestLateCancelSaysSo(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job := w.ask()
	w.desktop.work()
	w.laptop.cancel(job.ID)
	mentions(t, succeeded(t, w.outcome(job.ID)).Note, "too late")
}

func TestJobAskedOfflineIsQueuedAndCanBeWithdrawn(t *testing.T) {
	t.Parallel()
	w := newWorkshop(newRig(t, loopback.WebDAV(t)), "")
	w.Refuse()
	kept, withdrawn := w.ask(), w.ask()
	equal(t, "state", kept.State, fleet.JobQueued)
	ended(t, w.laptop.cancel(withdrawn.ID), fleet.JobCancelled, fault.Cancelled, "before it left")
	w.Restore()
	w.laptop.sync()
	succeeded(t, w.outcome(kept.ID))
	equal(t, "runs", w.runs(), 1)
}

func TestJobThatExpiresBeforeItLeavesEndsForGood(t *testing.T) {
	t.Parallel()
	w := newWorkshop(newRig(t, loopback.WebDAV(t)), "")
	w.Refuse()
	job := w.ask(func(r *fleet.ActionRequest) { r.Until = "1s" })
	testkit.Eventually(t, "it to expire", func() bool { return w.laptop.job(job.ID).State == fleet.JobExpired })
	w.Restore()
	w.laptop.sync()
	job = w.laptop.job(job.ID)
	ended(t, job, fleet.JobExpired, fault.Expired, "before it could leave")
	equal(t, "its end is recorded", job.Ended != nil, true)
}

func TestUngrantedJobThatExpiredOnTheWayIsAnswered(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	h, job := w.jobLetter(w.laptop, func(h *letter.Header) {
		h.Created, h.Expires = h.Created.Add(-2*time.Hour), h.Created.Add(-time.Hour)
		h.Job.Args.RawMessage = []byte(`{"action":"other"}`)
	})
	w.desktop.plant(letter.FileName(h), job)
	w.desktop.work()
	mentions(t, strings.Join(w.statusesFor("laptop"), "\n"), "--allow action:other")
}

func TestOwnerCancelsAJobThatNoCycleHasTakenIn(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	h, job := w.jobLetter(w.laptop, func(h *letter.Header) { h.Created = h.Created.Add(30 * time.Minute) })
	w.desktop.plant(letter.FileName(h), job)
	w.desktop.work()
	ended(t, w.desktop.cancel(h.ID), fleet.JobCancelled, fault.Cancelled, "before it started")
	w.desktop.work()
	equal(t, "final statuses", len(w.statusesFor("laptop")), 1)
	holds(t, "inbox", w.files("desktop/inbox"))
}

func TestSenderIsToldWhyAJobMayOutlastACycle(t *testing.T) {
	t.Parallel()
	w, _ := longJob(localRig(t))
	second := w.ask()
	equal(t, "said before any cycle", strings.Contains(second.Note, "waits its turn"), false)
	testkit.Eventually(t, "the note", func() bool {
		w.desktop.sync()
		w.laptop.sync()
		return strings.Contains(w.laptop.job(second.ID).Note, "waits its turn")
	})
}

func TestJobEndsOfflineAndItsStatusFollows(t *testing.T) {
	t.Parallel()
	w, job := longJob(newRig(t, loopback.WebDAV(t)))
	w.Refuse()
	testkit.WriteFile(t, w.path("release"), "")
	_, err := w.desktop.SyncAndWait(t.Context())
	refused(t, err, fault.Unreachable)
	succeeded(t, w.desktop.job(job.ID))
	w.Restore()
	succeeded(t, w.outcome(job.ID))
}

func TestRemovingAGrantStopsJobsAlreadyFetched(t *testing.T) {
	t.Parallel()
	w, first := longJob(localRig(t))
	second := w.ask()
	w.desktop.sync()
	equal(t, "state on the desktop", w.desktop.job(second.ID).State, fleet.JobPending)
	_, err := w.desktop.Peers.TrustRemove(t.Context(), "laptop", []string{"action:work"})
	testkit.Must(t, err)
	testkit.WriteFile(t, w.path("release"), "")
	ended(t, w.outcome(second.ID), fleet.JobRefused, fault.NoGrant)
	succeeded(t, w.laptop.job(first.ID))
	equal(t, "runs", w.runs(), 1)
}

func TestJobsRunInTheOrderAsked(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	var order string
	for range 5 {
		order += w.ask().ID + "\n"
	}
	w.desktop.work()
	equal(t, "order", testkit.ReadFile(t, w.path("runs")), order)
	list, err := w.laptop.Jobs.List(fleet.Page{Limit: 2})
	testkit.Must(t, err)
	equal(t, "total", list.Total, 5)
	equal(t, "the newest is first", strings.HasSuffix(order, list.Jobs[0].ID+"\n"), true)
}

func TestJobsLife(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job := w.ask()
	equal(t, "usual life", job.Expires.Sub(*job.Created).Round(time.Minute), 24*time.Hour)
	job = w.ask(func(r *fleet.ActionRequest) { r.Until = "3d" })
	equal(t, "life with until", job.Expires.Sub(*job.Created).Round(time.Hour), 72*time.Hour)
	_, err := w.laptop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "desktop", Until: "31d"}, Action: "work"})
	refused(t, err, fault.BadInput, "30 days")
	_, err = w.laptop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "desktp"}, Action: "work"})
	refused(t, err, fault.UnknownMachine, "desktop")
}

func TestSenderIsWarnedOfWhatTheTargetCannotDo(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job := w.ask(func(r *fleet.ActionRequest) { r.Action = "rest" })
	mentions(t, strings.Join(job.Warnings, "\n"), `no action "rest"`, "Its actions are: work")
}

func TestJobFromAKeyNotYetPinnedWaits(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	server := w.blank("server")
	h, job := w.jobLetter(server, nil)
	w.desktop.plant(letter.FileName(h), job)
	w.desktop.work()
	_, err := server.init(fleet.Setup{})
	testkit.Must(t, err)
	w.desktop.trust(server, "action:work")
	w.desktop.work()
	succeeded(t, w.desktop.job(h.ID))
	holds(t, "waiting", w.desktop.waiting())
}

func TestWaitingForAJob(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	request := fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "desktop", Watch: fleet.Watch{Wait: time.Minute}}, Action: "work"}
	// whenPending acts once the wait has said what it is waiting for.
	whenPending := func(ctx context.Context, act func()) context.Context {
		return event.WithProgress(ctx, func(e event.Event) {
			if strings.Contains(e.Message, "is pending. It waits for the next cycle of desktop") {
				act()
			}
		})
	}
	job, err := w.laptop.Actions.Run(whenPending(t.Context(), func() { w.desktop.work() }), request)
	testkit.Must(t, err)
	succeeded(t, job)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	job, err = w.laptop.Actions.Run(whenPending(ctx, interrupt), request)
	testkit.Must(t, err)
	ended(t, w.outcome(job.ID), fleet.JobCancelled, fault.Cancelled)

	request.Wait = 100 * time.Millisecond
	job, err = w.laptop.Actions.Run(t.Context(), request)
	testkit.Must(t, err)
	equal(t, "state when the time is up", job.State, fleet.JobPending)
}
