package mailbox

import (
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const looksFormat statefile.Format[Looks] = 1

// looksFile has the last look for open letters at each machine. Its loss costs one look at each recipient.
func looksFile() damage.File { return damage.File{Name: "state/looks.json"} }

// followUpLooks is the choice of the inboxes that one visit looks into. Its user holds the mail lock.
type followUpLooks struct {
	visit *Visit
	files localFiles
	// open has the letters that may have left, by recipient.
	open map[string][]*transition
	// machines are those recipients and every other machine with a folder.
	machines []string
	last     Looks
	// unreadable keeps a file of a newer format from being replaced.
	unreadable bool
}

func newFollowUpLooks(v *Visit, files localFiles, open []*transition) *followUpLooks {
	f := &followUpLooks{visit: v, files: files, open: make(map[string][]*transition)}
	for _, t := range open {
		f.open[t.before.To] = append(f.open[t.before.To], t)
	}
	others := slices.DeleteFunc(v.Folders(), func(name string) bool { return name == v.me || f.open[name] != nil })
	f.machines = slices.AppendSeq(others, maps.Keys(f.open))
	if f.isKept() {
		last, _, err := damage.Load(files.damage, looksFile(), looksFormat.Load)
		f.last, f.unreadable = last, err != nil
		_ = v.passOver(err, "The record of looks for open letters cannot be read") // It is no outage.
	}
	return f
}

// isKept is false in a fleet so small that every cycle looks at all recipients.
func (f *followUpLooks) isKept() bool { return len(f.machines) > looksInTurn }

// choose gives, sorted, the recipients to look at: those with an urgent letter, those whose pulse has moved, and a few in turn.
func (f *followUpLooks) choose(ix *index, isUrgent func(*transition) bool, passed time.Time) []string {
	wrote := f.sendersOfNewFiles(ix)
	recipients := slices.DeleteFunc(slices.Collect(maps.Keys(f.open)), func(to string) bool {
		return f.sleepsOnStatuses(to, passed) && !slices.ContainsFunc(f.open[to], isUrgent)
	})
	return f.last.due(recipients, func(to string) bool {
		// A job's status closes its letter. If the new file turns out to be none, the pulse still counts in the next cycle.
		statusCame := wrote[to] && !slices.ContainsFunc(f.open[to], func(t *transition) bool { return t.letter.Kind != letter.Job })
		return slices.ContainsFunc(f.open[to], isUrgent) || f.last.moved(f.visit, to) && !statusCame
	})
}

// sleepsOnStatuses reports whether a machine needs no turn: only statuses wait for it, which nobody misses before its pulse moves.
// Otherwise every target of a large group would list its sender's full inbox in each cycle, for as long as that is off.
func (f *followUpLooks) sleepsOnStatuses(machine string, passed time.Time) bool {
	isTimed := slices.ContainsFunc(f.visit.pulses[machine], func(p Pulse) bool { return !p.At.IsZero() })
	return isTimed && f.isUnchanged(machine) && !slices.ContainsFunc(f.open[machine], func(t *transition) bool {
		return t.letter.Kind != letter.Status || t.before.State != Pending || t.letter.Expired(passed)
	})
}

func (f *followUpLooks) sendersOfNewFiles(ix *index) map[string]bool {
	senders := make(map[string]bool)
	if len(f.open) <= looksInTurn {
		return senders
	}
	for _, file := range f.visit.inbox.Files {
		if ix.seen.Get(versionOf(file)) == nil && !letter.IsLitter(file.Name) {
			senders[letter.SenderInName(file.Name, f.machines)] = true
		}
	}
	return senders
}

// isUnchanged reports whether the last look at a machine still holds, as far as its pulse can tell.
func (f *followUpLooks) isUnchanged(machine string) bool {
	_, looked := f.last[machine]
	return looked && !f.last.moved(f.visit, machine)
}

// save records the looks, of which some failed. A machine with no open letter counts as looked at: whatever is
// sent to it later, between cycles too, it can handle only after the pulse that is stored here.
func (f *followUpLooks) save(looked []string, failed map[string]bool) {
	if !f.isKept() {
		return
	}
	idle := slices.DeleteFunc(slices.Clone(f.machines), func(name string) bool { return f.open[name] != nil })
	next := f.last.After(f.visit, f.machines, append(idle, looked...))
	for _, machine := range looked {
		if failed[machine] {
			next.Retry(machine)
		}
	}
	if f.unreadable || maps.Equal(next, f.last) {
		return
	}
	err := looksFormat.Save(f.files.damage.Path(looksFile()), next)
	_ = f.visit.passOver(err, "The record of looks for open letters cannot be stored") // It is no outage.
}

// NotePulses is for a survey that no [Box.Deliver] follows, such as a machine's first. It spares the next
// cycle a look at each sleeping machine that gets a letter before then. The caller holds the mail lock.
func (v *Visit) NotePulses(b *Box) error {
	ix, err := b.load()
	if err == nil {
		newFollowUpLooks(v, b.files, transitionsOf(ix.sent.All(), Delivery.isFollowed)).save(nil, nil)
	}
	return err
}
