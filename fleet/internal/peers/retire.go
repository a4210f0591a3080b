package peers

import (
	"context"
	"slices"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// Retirement is the outcome of [Peers.Retire] or [Peers.Unretire].
type Retirement struct {
	Machine string `json:"machine"`
	Retired bool   `json:"retired"`
	// GrantsRemoved are those that it had here. They do not come back with it.
	GrantsRemoved []string `json:"grants_removed,omitempty"`
}

func (p *Peers) retired() ([]string, error) {
	names, _, err := damage.Load(p.self.Damage, retiredFile, retiredFormat.Load)
	return names, err
}

// Retire takes a machine out of this one's lists and out of "all", and takes its grants away.
// Its folder, its mail and its pinned key stay.
func (p *Peers) Retire(ctx context.Context, name string) (Retirement, error) {
	known, err := p.View()
	if err == nil && !slices.Contains(known.Retired, name) {
		err = known.CheckOther(name)
	}
	grants := slices.Concat(known.pins[name].Grants, known.pins[name].unconfirmed)
	if err == nil && len(grants) > 0 {
		_, err = p.TrustRemove(ctx, name, grants)
	}
	if err != nil {
		return Retirement{}, err
	}
	return Retirement{name, true, grants}, damage.Update(p.self.Damage, retiredFile, retiredFormat, func(names *[]string) error {
		*names = slices.Compact(slices.Sorted(slices.Values(append(*names, name))))
		return nil
	})
}

// Unretire brings a retired machine back into view.
func (p *Peers) Unretire(name string) (Retirement, error) {
	return Retirement{Machine: name}, damage.Update(p.self.Damage, retiredFile, retiredFormat, func(names *[]string) error {
		if !slices.Contains(*names, name) {
			return fault.New(fault.NotFound, "%q is not retired", name).Fix("`fleet status --json` lists those that are, under \"retired\".")
		}
		*names = slices.DeleteFunc(*names, func(retired string) bool { return retired == name })
		return nil
	})
}
