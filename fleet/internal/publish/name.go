package publish

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// checkOwner fails if another machine's key is published under our name. It returns
// our own descriptor as published, or the zero value if there is none to be read.
func (p *Publisher) checkOwner(ctx context.Context, visit *mailbox.Visit) (peers.Descriptor, error) {
	file, err := visit.Own().Read(ctx, mailbox.DescriptorFile)
	if err != nil && !errors.Is(err, remote.ErrNotFound) && !fault.Is(err, fault.TooLarge) {
		return peers.Descriptor{}, err
	}
	found, err := peers.OpenDescriptor(file)
	if fault.Is(err, fault.NewerFormat) {
		return found, err
	}
	key, err := p.self.Key()
	if err == nil && found.File != nil && found.Signer != key.Fingerprint() {
		return found, p.nameTaken("key " + found.Signer + " on host " + plaintext.Line(found.Host))
	}
	return found, err
}

func (p *Publisher) nameTaken(by string) error {
	taken := fault.New(fault.NameTaken, "the name %q belongs to another machine (%s), so its mail was left alone", p.self.Name, by)
	if r, _ := p.peers.Roster(); r.Exists() {
		return taken.Fix("Look at `fleet roster` on an admin. If that key is a member and not yours, someone else has used this machine's token: run `fleet invite %s --replace` there. Otherwise `fleet init --adopt` takes the name back.", p.self.Name)
	}
	return taken.Fix("Choose another name with `fleet init --force --machine NAME`. If this is that machine after a reinstall, run `fleet init --adopt`.")
}

// CheckName refuses a name that is another machine's, and reports whether adopt replaces that one's key.
func (p *Publisher) CheckName(ctx context.Context, visit *mailbox.Visit, nameIsNew, adopt bool) (replacesKey bool, err error) {
	if i := slices.IndexFunc(visit.Folders(), func(name string) bool { return name != p.self.Name && strings.EqualFold(name, p.self.Name) }); i >= 0 {
		return false, fault.New(fault.NameTaken, "%q differs from the machine %q only by case", p.self.Name, visit.Folders()[i]).
			Fix("Choose another name with --machine.")
	}
	ours, err := p.checkOwner(ctx, visit)
	// A shell-Fleetpost folder counts as ours only if the settings already had its name.
	lived := slices.ContainsFunc([]string{mailbox.CapabilitiesFile, mailbox.HeartbeatFile}, func(name string) bool {
		_, found := visit.Own().File(name)
		return found
	})
	switch {
	case fault.Is(err, fault.NameTaken) && adopt:
		return true, nil
	case err == nil && ours.File == nil && lived && nameIsNew && !adopt:
		return false, p.nameTaken("one that runs shell Fleetpost")
	}
	return false, err
}
