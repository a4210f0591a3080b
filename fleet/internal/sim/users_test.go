//go:build unix

package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// person writes to the drive by hand.
const person = "a person"

func inbox(machine string) string { return machine + "/inbox" }

// act has someone do one thing at one machine.
func (w *world) act(m *machine) {
	other := pick(w, w.othersOf(m)...)
	switch n := w.random.IntN(100); {
	case w.upheaval.kind != noFault && w.chance(0.2):
		w.upheaval.advance(m, other)
	case len(w.sealers.faults) > 0 && w.chance(0.08):
		w.sealers.act(m, other)
	case m.leap != 0:
		if w.chance(0.8) {
			w.sync(m, w.chance(0.3))
		} else {
			w.readMail(m, w.chance(0.5))
		}
	case w.talkers.active && w.chance(0.2):
		w.talkers.act(m, other)
	case w.usesRoster && w.chance(0.35):
		w.admins.act(m, other)
	case w.upheaval.kind != noFault && w.chance(0.15):
		w.runAction(m, other.name, pick(w, "work", "spare"), "9d")
	case n < 42:
		w.sync(m, w.chance(0.3))
		if m.clone != nil {
			w.sync(m.clone, w.chance(0.3))
		}
	case n < 54:
		w.send(m, pick(w, other.name, other.name, "all"), w.chance(0.25))
	case n < 70:
		w.readMail(m, w.chance(0.5))
	case n < 75:
		w.dispatchers.act(m)
	case n < 81:
		w.runAction(m, other.name, pick(w, "work", "work", "work", "crash"), pick(w, "9d", "9d", "9d", "20m"))
	case n < 86:
		if len(w.jobs) > 0 && w.machine(w.jobs[len(w.jobs)-1].From).leap == 0 {
			w.cancel(w.jobs[len(w.jobs)-1])
		}
	case n < 90:
		w.leaveNote(m, pick(w, "note.md", "Note.md"))
	case n < 93:
		w.editPage(m)
	default:
		w.mishap(m)
	}
}

func (w *world) sync(m *machine, wait bool) *process {
	command, run := "sync", (*fleet.Machine).Sync
	if wait {
		command, run = "sync --wait", (*fleet.Machine).SyncAndWait
	}
	var result fleet.SyncResult
	p := w.start(m, command, func(ctx context.Context, f *fleet.Machine) (err error) {
		result, err = run(f, ctx)
		w.secrecy.noteSends(m, result.Status.OutstandingSends)
		if slices.ContainsFunc(w.machines, func(m *machine) bool { return m.out }) {
			_, _ = w.followed(m) // The last cycles report a failure.
		}
		return err
	})
	p.accepted = func() {
		if !result.Status.NeedsOwner { // A machine that is paused publishes no mark.
			maps.Copy(m.marked, p.knows)
		}
	}
	return p
}

func (w *world) send(m *machine, to string, attach bool) *process {
	return w.post(m, posting{kind: letter.Request, to: to, attach: attach})
}

// posting is a request or a note, which the agent `as` writes to `agent` on the machines `to`.
type posting struct {
	kind          letter.Kind
	as, agent, to string
	attach        bool
}

func (w *world) post(m *machine, what posting) *process {
	l := w.newLetter(m.name)
	l.kind, l.fromAgent, l.toAgent, l.attached = what.kind, what.as, what.agent, what.attach
	to, topic := []string{fleet.Address(what.agent, what.to)}, fmt.Sprintf("topic-%d-", w.started)
	var files []string
	if what.attach {
		m.write(l.text, l.text)
		files = []string{m.path(l.text)}
	}
	command := "send"
	if what.kind == letter.Note {
		command = "note"
	}
	var receipt fleet.Receipt
	p := w.start(m, fmt.Sprintf("%s %s%s (%s)", command, to[0], asFlag(what.as), l.text), func(ctx context.Context, f *fleet.Machine) (err error) {
		if err := speak(f, what.as); err != nil {
			return err
		}
		if what.kind == letter.Note {
			receipt, err = f.Mail.SendNote(ctx, fleet.Note{To: to, Topic: topic, Text: l.text, Attach: files})
		} else {
			receipt, err = f.Mail.Send(ctx, fleet.Request{To: to, Topic: topic, Want: l.text, Done: "It is read.", Until: "9d", Attach: files})
		}
		return err
	})
	p.accepted = func() {
		l.accept(receipt)
		w.secrecy.checkReceipt(m, receipt)
	}
	return p
}

// leaveNote copies an unsigned file into an inbox, unless that would overwrite another.
func (w *world) leaveNote(m *machine, name string) {
	a, name := access{by: person, now: w.now, clock: w.now}, inbox(m.name)+"/"+name
	if slices.ContainsFunc(w.drive.present(inbox(m.name)), func(v version) bool { return w.drive.same(v.path, name) }) {
		return
	}
	l := w.newLetter(person)
	l.to = []string{m.name}
	w.drive.write(a, name, []byte(l.text), nil)
	w.log(person, "copies %s to %s", l.text, name)
}

func (w *world) editPage(m *machine) {
	m.page = fmt.Sprintf("Edition %04d.", len(w.trace))
	m.write("disk/self/capabilities.md", m.page+"\n")
	w.log(m.name, "capabilities.md now says %q", m.page)
}

// readMail reads all that waits, and then answers the first request or handles everything.
func (w *world) readMail(m *machine, answer bool) *process {
	var done []*receipt
	var p *process
	p = w.start(m, "status", func(ctx context.Context, f *fleet.Machine) error {
		waiting, receipts, err := w.look(f, m)
		if err != nil || len(waiting) == 0 {
			return err
		}
		var ids []string
		for i, s := range waiting {
			ids = append(ids, s.ID)
			if l := receipts[i].letter; answer && l != nil && s.Verified && s.Kind == letter.Request {
				return w.talkers.writeReply(ctx, f, p, l, finally)
			}
		}
		for _, r := range receipts {
			r.touched = true
		}
		done = receipts
		w.log(p.name, "$ fleet handle %s", strings.Join(ids, " "))
		_, err = f.Mail.Handle(ctx, ids...)
		return err
	})
	p.accepted = func() {
		for _, r := range done {
			r.handled = true
		}
		settle(done)
	}
	return p
}

func (w *world) runAction(m *machine, to, action, until string) *process {
	return w.tasks.submit(&task{from: m, shape: toOne, to: to, action: action, until: until})
}

// sendJob gives the id of a job that must be accepted.
func (w *world) sendJob(from, to *machine, action string) string {
	before := len(w.jobs)
	if w.complete(w.runAction(from, to.name, action, "9d")); len(w.jobs) == before {
		return ""
	}
	return w.jobs[before].ID
}

func (w *world) cancel(job fleet.JobSummary) *process {
	w.cancelled[job.ID] = true
	return w.start(w.machine(job.From), "cancel "+job.ID, func(ctx context.Context, f *fleet.Machine) error {
		_, err := f.Jobs.Cancel(ctx, job.ID)
		return err
	})
}

// storm has people use the fleet, up to three commands at a time, while the faults last.
func (w *world) storm(acts int, act func(*machine)) {
	// Between two machines, the same letters meet more faults.
	busy := w.machines[:pick(w, 2, 2, 3)]
	if w.usesRoster || w.onlyJobs {
		busy = w.machines
	}
	for range acts {
		act(pick(w, busy...))
		for len(w.processes) > 2 || len(w.processes) > 0 && w.chance(0.93) {
			w.step(pick(w, w.processes...))
		}
		if len(w.processes) == 0 {
			w.now = w.now.Add(pick(w, time.Second, time.Minute, 5*time.Minute, 70*time.Minute))
		}
	}
	w.finishAll()
}
