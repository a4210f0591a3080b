package peers

import (
	"context"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
)

// Recipients checks the machines that a letter is for. Only a name that is not known here
// needs the remote, where that machine may have moved in since the last cycle.
func (p *Peers) Recipients(ctx context.Context, visit local.LazyVisit, to []string) ([]string, error) {
	known, err := p.View()
	if err != nil {
		return nil, err
	}
	var names []string
	for name := range strings.SplitSeq(strings.Join(to, ","), ",") {
		name = strings.TrimSpace(name)
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if slices.Contains(names, machinename.All) {
		names = slices.Compact(slices.Sorted(slices.Values(append(known.everyone(ctx, visit), names...))))
		names = slices.DeleteFunc(names, func(name string) bool { return name == machinename.All })
	}
	for _, name := range names {
		err := known.CheckOther(name)
		if fault.Is(err, fault.UnknownMachine) {
			err = known.checkNewcomer(ctx, visit, name)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(names) == 0 {
		return nil, fault.New(fault.BadInput, "the letter has no recipient").Fix("`fleet sync` finds the other machines, and `fleet status` lists them.")
	}
	return names, nil
}

// everyone is the machines known here, and those that have moved in since if the remote can be seen.
func (known View) everyone(ctx context.Context, visit local.LazyVisit) []string {
	names := slices.Clone(known.Others)
	if v, err := visit(); err == nil {
		for _, name := range v.Folders() {
			if fault.Is(known.CheckOther(name), fault.UnknownMachine) && known.checkNewcomer(ctx, visit, name) == nil {
				names = append(names, name)
			}
		}
	}
	return names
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
