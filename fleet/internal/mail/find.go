package mail

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
)

// finder resolves what people call letters: a file name, an id, or the start of an id.
type finder struct {
	box     *mailbox.Box
	waiting []mailbox.Received
}

func (m *Mail) finder() (finder, error) {
	contents, err := m.self.Box.Contents()
	return finder{m.self.Box, contents.Waiting}, err
}

func (m *Mail) find(ref string) (mailbox.Record, error) {
	f, err := m.finder()
	if err != nil {
		return mailbox.Record{}, err
	}
	return f.find(ref)
}

func (f finder) find(ref string) (mailbox.Record, error) {
	if strings.TrimSpace(ref) == "" {
		return mailbox.Record{}, fault.New(fault.BadInput, "no letter was named").Fix("Give its file name or id: `fleet status` lists them.")
	}
	if filepath.Base(filepath.Dir(ref)) == "inbox" {
		ref = filepath.Base(ref) // As a shell completes it.
	}
	// Waiting mail is named far more often than history, which is slower to search.
	var matches []mailbox.Record
	for i, r := range f.waiting {
		if r.Name == ref || r.ID == ref {
			matches = append(matches, mailbox.Record{Received: &f.waiting[i], State: mailbox.Waiting})
		}
	}
	if len(matches) == 0 {
		past, err := f.inHistory(ref)
		if err != nil {
			return mailbox.Record{}, err
		}
		matches = past
	}
	switch len(matches) {
	case 0:
		return mailbox.Record{}, fault.New(fault.NotFound, "no letter is called %q", ref).
			Fix("`fleet status` lists the waiting letters, and `fleet sync` fetches new ones.")
	case 1:
		return matches[0], nil
	}
	return mailbox.Record{}, fault.New(fault.Ambiguous, "%q fits %d letters, such as %q and %q", ref, len(matches), matches[0].Name(), matches[1].Name()).
		Fix("Give more of the id, or the file name.")
}

func (f finder) inHistory(ref string) ([]mailbox.Record, error) {
	id := strings.ToLower(ref)
	found, err := f.box.History(mailbox.Search{Named: ref, Match: func(r mailbox.Record) bool {
		return r.Name() == ref || strings.HasPrefix(r.Header().ID, id)
	}})
	named := slices.DeleteFunc(slices.Clone(found), func(r mailbox.Record) bool { return r.Name() != ref })
	if len(named) > 0 {
		// A name may have been used for several texts. The last is meant.
		return []mailbox.Record{slices.MaxFunc(named, func(a, b mailbox.Record) int { return a.Closed.Compare(b.Closed) })}, err
	}
	return found, err
}

// received is [finder.find] for what only makes sense with mail that came in.
func (f finder) received(ref string) (mailbox.Record, error) {
	record, err := f.find(ref)
	switch {
	case err != nil:
		return record, err
	case record.Sent != nil:
		return record, fault.New(fault.BadInput, "%q is a letter that this machine sent", record.Name()).Fix("Only its recipient can answer or handle it.")
	case record.State == mailbox.Waiting && record.Received.Replaces != "" && ref != record.Received.ID:
		return record, fault.New(fault.Replaced, "%q was replaced, and its new text has not been read", record.Name()).
			Fix("Read it again first: `fleet read %s`.", record.Received.ID)
	}
	return record, nil
}
