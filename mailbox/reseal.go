package mailbox

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// ResealClosed is for a machine that has a new sealing key. A letter that it has answered and kept open, or that
// has expired, may still wait in its inbox, and [Box.Deliver] no longer follows those. It may be repeated.
func (b *Box) ResealClosed(ctx context.Context, v *Visit, machine string, key *sealing.PublicKey) error {
	ix, err := b.load()
	if err != nil {
		return err
	}
	inbox, err := v.folder.List(ctx, inboxDir(machine))
	if err != nil {
		return err
	}
	names := make(map[string][]string)
	for _, file := range inbox.Files {
		if id := letter.IDInName(file.Name); id != "" {
			names[id] = append(names[id], file.Name)
		}
	}
	var closed []*Sent
	for _, id := range slices.Sorted(maps.Keys(names)) {
		if sent := ix.sent.Get(id); sent == nil {
			closed = append(closed, &Sent{Header: letter.Header{ID: id}, Name: LocalName(names[id][0])}) // If it is ours, the archive has it.
		} else if d := sent.delivery(machine); d != nil && !d.State.Open() {
			closed = append(closed, sent)
		}
	}
	return parallel.Each(partsAtOnce, closed, func(_ int, sent *Sent) error {
		signed, _ := b.files.readCopy(Record{Sent: sent}) // Without a copy there is nothing to seal.
		l := letter.Parse("", signed)
		name := letter.ResealedName(l.Header, key.ID())
		cameSealed := slices.ContainsFunc(names[sent.ID], func(name string) bool { return letter.IsSealedName(name, l.Header) })
		if l.Form != letter.Signed || !slices.Contains(l.To, machine) || !cameSealed || slices.Contains(names[sent.ID], name) {
			return nil
		}
		sealed, err := letter.Seal(signed, machine, key)
		if err != nil {
			return err
		}
		return v.folder.Upload(ctx, path.Join(inboxDir(machine), name), remote.Bytes(sealed))
	})
}
