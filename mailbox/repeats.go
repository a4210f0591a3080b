package mailbox

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// A signed letter counts once, however often it is delivered. A file copied in by hand is new each
// time, so an out-of-date listing must pass neither for its going nor for its coming back.

func canComeAgain(name string, form letter.Form) bool {
	return form != letter.Signed && !letter.HasOurName(name)
}

// lookUpUnlisted adds to the inbox's listing the unsigned files that it lacks although they are there.
func (v *Visit) lookUpUnlisted(ctx context.Context, known []seenFile) error {
	listed := make(map[string]bool, len(v.inbox.Files))
	for _, file := range v.inbox.Files {
		listed[file.Name] = true
	}
	unlisted := slices.DeleteFunc(slices.Clone(known), func(s seenFile) bool { return listed[s.Name] || !canComeAgain(s.Name, s.Form) })
	found := make([]remote.File, len(unlisted))
	err := parallel.Each(v.Parallel(), unlisted, func(i int, s seenFile) (err error) {
		found[i], err = v.folder.Stat(ctx, path.Join(inboxDir(v.me), s.Name))
		if errors.Is(err, remote.ErrNotFound) {
			return nil
		}
		return err
	})
	v.inbox.Files = append(v.inbox.Files, slices.DeleteFunc(found, func(f remote.File) bool { return f.Name == "" })...)
	return err
}

// renew gives an unsigned file that was handled and filed, and has been copied in again, an
// identity of its own. It fails with [remote.ErrNotFound] if only the listing still shows it.
func (b *Box) renew(ctx context.Context, v *Visit, a *arrival, inPlay map[string]bool) error {
	if !canComeAgain(a.Name, a.Form) {
		return nil
	}
	key := a.Key
	for b.files.archived(key) && !inPlay[key] {
		key = keyOf("again", key)
	}
	if key != a.Key && !inPlay[key] {
		there, err := v.folder.Stat(ctx, path.Join(inboxDir(v.me), a.Name))
		if err != nil {
			return err
		}
		if there.IsNot(a.source) {
			return remote.ErrNotFound // Another file has taken its name.
		}
	}
	a.identify(key)
	return nil
}

// inPlay has the keys of the letters that wait, or have yet to be moved to handled/.
func (ix *index) inPlay() map[string]bool {
	keys := make(map[string]bool)
	for _, seen := range ix.seen.Values() {
		keys[seen.Key] = true
	}
	for _, r := range ix.waiting.Values() {
		keys[r.Key] = true
	}
	return keys
}
