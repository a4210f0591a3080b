package peers

import (
	"context"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Recipients resolves the selector of a letter, leaving this machine out. A plain name that is known here needs no request.
// For anything else it tries the remote, where machines may have moved in since the last cycle.
func (p *Peers) Recipients(ctx context.Context, visit local.LazyVisit, to []string) ([]string, error) {
	s := ParseSelector(to...)
	known, err := p.View()
	if err == nil && !s.onlyNames() {
		known, err = p.withNewcomers(ctx, visit, known)
	}
	if err != nil {
		return nil, err
	}
	names, err := known.resolve(s, known.all(), func(name string) error {
		err := known.CheckOther(name)
		if fault.Is(err, fault.UnknownMachine) {
			return known.checkNewcomer(ctx, visit, name)
		}
		return err
	})
	if err == nil && len(names) == 0 {
		return nil, fault.New(fault.BadInput, "the letter has no recipient").Fix("`fleet sync` finds the other machines, and `fleet status` lists them.")
	}
	return names, err
}

// withNewcomers adds the machines that have moved in, if the remote can be seen. Where there is a roster, only their joins can add them.
func (p *Peers) withNewcomers(ctx context.Context, visit local.LazyVisit, known View) (View, error) {
	v, err := visit()
	if err != nil {
		return known, nil //nolint:nilerr // Sending works offline, to the machines that are known.
	}
	unknown := slices.DeleteFunc(v.Folders(), func(name string) bool { return !fault.Is(known.CheckOther(name), fault.UnknownMachine) })
	if !known.Roster.Exists() {
		unknown = slices.DeleteFunc(unknown, func(name string) bool { return known.checkNewcomer(ctx, visit, name) != nil })
		known.Others = slices.Concat(known.Others, unknown)
		return known, nil
	}
	// A cycle that is running finds them anyway, and a send must not wait for it.
	if busy, _ := statefile.IsLocked(p.self.Path(layout.MailLock)); len(unknown)+len(known.Roster.Invites) == 0 || busy {
		return known, nil
	}
	_ = p.Discover(ctx, local.BriefTimeout) // As when offline.
	return p.View()
}

func (known View) checkNewcomer(ctx context.Context, visit local.LazyVisit, name string) error {
	v, err := visit()
	if err != nil {
		unknown := fault.From(known.CheckOther(name))
		return unknown.Fix("%s If it is new, this machine could not look: %s.", unknown.Hint, known.Self.Describe(err).Message)
	}
	twin := func(other string) bool { return strings.EqualFold(other, name) }
	if v.Has(name) && !slices.ContainsFunc(known.Others, twin) {
		pages, err := v.PagesOf(ctx, name)
		if err != nil {
			return known.Self.Describe(err)
		}
		original, err := copyOf(ctx, pages, name)
		if err != nil {
			return known.Self.Describe(err)
		}
		if pages.IsMachine() && original == "" {
			return nil
		}
	}
	known.Others = slices.DeleteFunc(slices.Concat(known.Others, v.Folders()), func(other string) bool { return other == name || other == known.Self.Name })
	return known.CheckOther(name)
}
