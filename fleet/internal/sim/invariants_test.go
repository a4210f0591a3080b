//go:build unix

package sim

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	faults "github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// look reads the letters that wait at a machine, checks that none has come twice, and gives a receipt for each.
func (w *world) look(f *fleet.Machine, m *machine) (waiting []fleet.Summary, receipts []*receipt, err error) {
	status, err := f.StatusOfAll(fleet.Page{})
	if err != nil {
		return nil, nil, err
	}
	w.tasks.checkSignal(m)
	checks := threads{w: w, m: m}
	checks.checkSends(status.OutstandingSends)
	w.checkStillWaiting(m, status.PendingRequests)
	w.secrecy.noteSends(m, status.OutstandingSends)
	for _, s := range status.PendingRequests {
		// Until a cycle has its sender's key, a careful reader leaves it alone.
		if slices.Contains(s.Labels, mail.UnknownKey) {
			continue
		}
		reading, err := f.Mail.Read(s.ID, fleet.Page{})
		if faults.Is(err, faults.Damaged) && w.weather == nil && w.upheaval.kind == fileDamaged {
			// The drive lost it too, so it must be sent again before the fleet is at rest, unless the drive has it for a lost key
			// and its sender has lost it as well, or this machine is revoked. One that never came whole is only handled.
			if _, lacked := w.keys.keysOf(m); lacked > 0 && (m.out || !w.isInAnOutbox(s.ID)) || s.Has(mail.Damaged) {
				waiting, receipts = append(waiting, s), append(receipts, new(receipt))
			}
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		if s.Has(mail.LostKey) {
			w.reached[shownUnopenable]++
			if w.sealers.awaits(m, s.Name) {
				continue
			}
		}
		if s.Verified && s.Sealed && !w.secrecy.wentSealed[delivery{s.ID, m.name}] {
			w.violated("%s shows %s as sealed, and it came plain", m.name, s.Name)
		}
		r := new(receipt)
		if l := w.letters[letterText.FindString(reading.Body)]; l != nil && (s.Verified || s.Has(mail.Revoked) || l.from == person) {
			if l.from != person {
				w.roster.checkLabel(m, s, w.machine(l.from))
			}
			r = l.receipts[m.name]
			if r == nil {
				r = &receipt{id: s.ID, letter: l}
				l.receipts[m.name] = r
			}
			if !r.mayRepeat && (r.handled || r.gone || r.id != s.ID || slices.Contains(receipts, r)) {
				w.violated("%s was shown %s a second time, as %s", m.name, l.text, s.Name)
			}
			r.verified, r.mayBeUnlisted = s.Verified, false
			if s.Verified {
				checks.checkLetter(l, s)
			}
		}
		waiting, receipts = append(waiting, s), append(receipts, r)
	}
	return waiting, receipts, checks.checkOwnMail(f, status.PendingRequests)
}

// maxRounds allows for a letter that is missed twice and sent again, and then for its answer or status.
const maxRounds = 10

// calm stops the faults, though the clocks stay hours off, and checks the fleet once it has come to rest.
func (w *world) calm() {
	w.weather, w.script = nil, nil
	w.log("", "the faults stop")
	w.upheaval.settleDown()
	views := w.comeToRest()
	if len(w.violations) == 0 {
		answered := w.talkers.finishWork()
		if !w.onlyJobs && w.upheaval.carryOn() || answered {
			views = w.comeToRest()
		}
	}
	if len(w.violations) == 0 {
		audit{w}.checkLetters()
		audit{w}.checkJobs(views)
		for _, m := range w.machines {
			threads{w: w, m: m}.checkReadings()
		}
		endings{w, views}.check()
		endings{w, views}.outwait()
	}
	w.secrecy.checkPromises()
}

// comeToRest has everyone read their mail until nothing is left to do.
func (w *world) comeToRest() map[string]view {
	views := make(map[string]view)
	var unfinished []string
	for round := range maxRounds {
		w.now = w.now.Add(4 * time.Hour)
		if round == maxRounds/2-1 {
			w.sealers.renewDescriptors(views)
		}
		rosterMoves := len(w.roster.unfinished(views)) > 0
		for _, m := range w.machines {
			// The first cycle follows up whatever a kill left. After that, one with nothing to do only costs time.
			// A status that the first finds to be lost is written anew in the second.
			if round == 0 || round == 1 && m.lostResults || rosterMoves || len(w.unfinished(m, views)) > 0 {
				views[m.name] = w.attend(m)
			}
		}
		unfinished = w.roster.unfinished(views)
		for _, m := range w.machines {
			unfinished = append(unfinished, w.unfinished(m, views)...)
		}
		if len(w.violations) > 0 || len(unfinished) == 0 {
			break
		}
	}
	for _, what := range unfinished {
		w.violated("%s", what)
	}
	for _, m := range w.machines {
		if len(w.violations) == 0 {
			threads{w: w, m: m, atRest: true}.checkSends(views[m.name].OutstandingSends)
		}
	}
	return views
}

// view is what a machine says when its mail has been read.
type view struct {
	fleet.Status
	// jobs has each try and each job of a group on its own, and wholes what they are part of.
	jobs, wholes []fleet.JobSummary
	roster       fleet.Roster
	// open has the letters that it still follows, statuses and cancels included.
	open []mailbox.Sent
}

// followed gives a machine's open letters, without those that only wait for their date because nothing goes to a revoked key.
func (w *world) followed(m *machine) (open []mailbox.Sent, err error) {
	contents, err := mailbox.Open(m.path("root"), m.name).Contents()
	for _, sent := range contents.Sent {
		var followed []mailbox.Delivery
		for _, d := range sent.Deliveries {
			heldBack := w.machine(d.To).out && (d.State == mailbox.Withdrawn || d.State.Open() && strings.Contains(d.Why, d.To+" is revoked"))
			if heldBack && sent.Kind != letter.Cancel && sent.Kind != letter.Withdrawal && sent.InReplyTo != "" {
				w.unanswered[sent.InReplyTo] = true
			}
			if d.Sealed && len(sent.Attachments) == 0 {
				w.secrecy.promise(m, delivery{sent.ID, d.To}) // No list shows a status or a cancel.
			}
			if d.State.Open() && !heldBack {
				followed = append(followed, d)
			}
		}
		if len(followed) > 0 {
			sent.Deliveries = followed
			open = append(open, sent)
		}
	}
	return open, err
}

func (w *world) attend(m *machine) (v view) {
	p := w.start(m, "sync --wait, and handle all mail", func(ctx context.Context, f *fleet.Machine) error {
		if _, err := f.SyncAndWait(ctx); err != nil {
			return err
		}
		waiting, receipts, err := w.look(f, m)
		settle(receipts) // No other process has run since the cycle.
		for i, s := range waiting {
			if l := w.letterWithID(s.ID); w.mustStopWaiting(l, m) || w.talkers.isAtWork(l, m.name) {
				continue
			}
			receipts[i].touched = true
			_, handleErr := f.Mail.Handle(ctx, s.ID)
			receipts[i].handled, err = true, errors.Join(err, handleErr)
		}
		status, statusErr := f.Status(fleet.Page{})
		threads{w: w, m: m}.checkSends(status.OutstandingSends)
		jobs, wholes, jobsErr := w.tasks.listJobs(f, m)
		open, boxErr := w.followed(m)
		roster, rosterErr := f.Roster.List()
		v = view{Status: status, jobs: jobs, wholes: wholes, roster: roster, open: open}
		for _, job := range v.jobs {
			if job.From == m.name && *job.Sealed {
				w.secrecy.promise(m, delivery{job.ID, job.To})
			}
		}
		return errors.Join(err, statusErr, jobsErr, boxErr, rosterErr, w.noteEarlyWithdrawals(f, m))
	})
	if w.complete(p); p.dead && (audit{w}).checkRuns(m) {
		return w.attend(m) // It ran the action that crashes.
	}
	return v
}

// unfinished says what keeps a machine from being at rest.
func (w *world) unfinished(m *machine, views map[string]view) (what []string) {
	add := func(format string, args ...any) { what = append(what, m.name+" "+fmt.Sprintf(format, args...)) }
	v, ends := views[m.name], endings{w, views}
	mayWait := func(id string) bool {
		job, known := v.job(id)
		return known && ends.mayWait(job)
	}
	for _, sent := range v.open {
		moves := func(d mailbox.Delivery) bool { return d.State != mailbox.Pending || !w.mayRest(sent.ID, d.To) }
		if !w.unanswered[sent.ID] && !mayWait(sent.ID) && slices.ContainsFunc(sent.Deliveries, moves) {
			add("still follows %s as %s: %+v", sent.Name, sent.State(), sent.Deliveries)
		}
	}
	for _, s := range v.PendingRequests {
		if !w.mayRest(s.ID, m.name) {
			add("still shows %s (%s)", s.Name, s.LabelText())
		}
	}
	for _, file := range w.drive.present(inbox(m.name)) {
		if id := idOf(file.name()); !letter.IsLitter(file.name()) && !w.unanswered[id] && !w.mayRest(id, m.name) && !mayWait(id) {
			add("never filed %s", file.path)
		}
	}
	for _, job := range v.jobs {
		// One that expired on its way may never have reached the only machine that can end it.
		if _, arrived := views[job.To].job(job.ID); !job.State.Final() && (arrived || !isBrief(job)) && (job.To == m.name || !w.isDoubtful(job)) && !ends.mayWait(job) {
			add("still has job %s as %s", job.ID, job.State)
		}
	}
	for _, id := range ends.betweenTries(m) {
		add("has yet to offer job %s to the next machine", id)
	}
	for _, other := range w.machines {
		page, _ := os.ReadFile(m.path("disk/fleet/" + other.name + "/capabilities.md")) // One that is missing is out of date.
		if other != m && !strings.Contains(string(page), other.page) {
			add("has an old capabilities.md of %s", other.name)
		}
	}
	pulses := slices.DeleteFunc(w.drive.present(".pulse"), func(pulse version) bool { return !mayWrite(m.name, pulse.path) })
	if len(pulses) != 1 || isBusyFlag(pulses[0].path) {
		add("has %d pulses and busy flags", len(pulses))
	}
	return what
}

// mayRest reports whether a letter may stay in a machine's inbox while the fleet is at rest.
func (w *world) mayRest(id, machine string) bool {
	return w.talkers.isAtWork(w.letterWithID(id), machine) || slices.Contains(w.early[machine], id)
}

func (v view) job(id string) (fleet.JobSummary, bool) {
	if i := slices.IndexFunc(v.jobs, func(job fleet.JobSummary) bool { return job.ID == id }); i >= 0 {
		return v.jobs[i], true
	}
	return fleet.JobSummary{}, false
}

// isDoubtful adds the jobs whose target may be revoked, since no status of it counts then,
// and those whose sender was revoked before their status could reach it.
func (w *world) isDoubtful(job fleet.JobSummary) bool {
	// A status for a revoked key is withdrawn, which an index that was lost since no longer shows.
	return w.doubtful[job.ID] || w.machine(job.To).out || w.unanswered[job.ID] || w.machine(job.From).out && w.secrecy.forgetful[job.To]
}

func isBrief(job fleet.JobSummary) bool { return job.Expires.Sub(*job.Created) < time.Hour }
