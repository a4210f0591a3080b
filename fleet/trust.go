package fleet

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/actions"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// KeyState is how far a machine's key is believed.
type KeyState string

// A pinned key makes letters verified. Only a confirmed one can hold grants.
const (
	FirstSeen KeyState = "first-seen"
	Confirmed KeyState = "confirmed"
)

// Trust is what this machine believes of another's key, and lets it do.
type Trust struct {
	Machine     string   `json:"machine"`
	Fingerprint string   `json:"fingerprint"`
	State       KeyState `json:"state"`
	Grants      []string `json:"grants"`
	// UnconfirmedGrants may have come back with a backup. They are not used.
	UnconfirmedGrants []string `json:"unconfirmed_grants,omitempty"`
	// NewFingerprint is a different key that the machine now publishes. It is not used.
	NewFingerprint string `json:"new_fingerprint,omitempty"`
}

// TrustList is every pinned key.
type TrustList struct {
	Machines []Trust `json:"machines"`
}

func trustOf(name string, pinned pin, p peer) Trust {
	trust := Trust{Machine: name, Fingerprint: pinned.Fingerprint, State: pinned.State, Grants: append([]string{}, pinned.Grants...), UnconfirmedGrants: pinned.unconfirmed}
	if p.Offered != nil && p.Offered.Fingerprint != pinned.Fingerprint {
		trust.NewFingerprint = p.Offered.Fingerprint
	}
	return trust
}

// TrustList gives the pinned keys by machine name.
func (m *Machine) TrustList() (TrustList, error) {
	known, err := m.knowledge()
	list := TrustList{Machines: []Trust{}}
	for _, name := range slices.Sorted(maps.Keys(known.pins)) {
		list.Machines = append(list.Machines, known.trust(name))
	}
	return list, err
}

var (
	grantShape       = regexp.MustCompile(`^(inspect|deploy|selfdev|action:[A-Za-z0-9][A-Za-z0-9_-]{0,63})$`)
	fingerprintShape = regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`)
)

func checkGrants(grants []string) error {
	for _, grant := range grants {
		if !grantShape.MatchString(grant) {
			return fault.New(fault.BadInput, "%q is not a grant", grant).Fix("The grants are inspect, deploy, selfdev and action:NAME.")
		}
	}
	return nil
}

// TrustAdd confirms a machine's key, or accepts the new key of one that was reinstalled,
// and adds grants. A new key inherits none. It looks at the remote only for a key that it has not seen.
func (m *Machine) TrustAdd(ctx context.Context, name, fingerprint string, grants []string) (Trust, error) {
	fingerprint = "SHA256:" + strings.TrimPrefix(strings.TrimSpace(fingerprint), "SHA256:")
	if !fingerprintShape.MatchString(fingerprint) {
		return Trust{}, fault.New(fault.BadInput, "that is not a whole fingerprint").
			Fix("Run `fleet id` on %s and copy all of SHA256:….", name)
	}
	if err := checkGrants(grants); err != nil {
		return Trust{}, err
	}
	if err := m.checkPublishes(name, fingerprint); err != nil {
		lookErr := m.discover(ctx, cyclePatience)
		if err := m.checkPublishes(name, fingerprint); err != nil {
			if lookErr != nil {
				return Trust{}, m.describe(lookErr).Fix("That key has not been seen here yet. Try again once `fleet sync` works.")
			}
			return Trust{}, err
		}
	}
	replaced := false
	err := m.updatePins(func(pins map[string]pin) error {
		pinned := pins[name]
		if replaced = pinned.Fingerprint != fingerprint; replaced {
			pinned = pin{Fingerprint: fingerprint, Since: time.Now().UTC(), Earlier: append(pinned.Earlier, pinned.Fingerprint)}
		}
		pinned.State, pinned.Grants = Confirmed, slices.Compact(slices.Sorted(slices.Values(slices.Concat(pinned.Grants, grants))))
		pins[name] = pinned
		return nil
	})
	if err == nil && len(grants) > 0 {
		err = m.updateSerial(func(r *serial.Record) { r.Confirm(pin{Fingerprint: fingerprint}.grants(grants)...) })
	}
	if err != nil {
		return Trust{}, err
	}
	if replaced {
		m.publishRemoval(ctx)
	}
	m.noteUndefined(ctx, grants)
	known, err := m.knowledge()
	return known.trust(name), err
}

// TrustConfirm lets every listed grant count again, and jobs run, after this machine was restored or copied.
func (m *Machine) TrustConfirm(ctx context.Context) (TrustList, error) {
	_ = m.publishChangesNow(ctx) // It notices a restore that no cycle has yet. If it cannot look, the next cycle asks again.
	pins, err := m.storedPins()
	if err != nil {
		return TrustList{}, err
	}
	if err := m.updateSerial(func(r *serial.Record) { r.Confirm(grantsOf(pins)...) }); err != nil {
		return TrustList{}, err
	}
	return m.TrustList()
}

// publishRemoval makes sure at once that no backup brings a removed grant back.
func (m *Machine) publishRemoval(ctx context.Context) {
	if err := m.publishChangesNow(ctx); err != nil {
		event.Tell(ctx, "notice", "%s", m.leftToCycle("That holds here at once", "", err))
	}
}

// noteUndefined only tells, since a grant may come before its action.
func (m *Machine) noteUndefined(ctx context.Context, grants []string) {
	defined, _ := actions.Load(m.settings.ActionsFile) // A file with an error defines none.
	for _, grant := range grants {
		if name, isAction := strings.CutPrefix(grant, "action:"); isAction && !slices.ContainsFunc(defined, func(a actions.Action) bool { return a.Name == name }) {
			event.Tell(ctx, "notice", "This machine defines no action %s yet. `fleet doctor` lists those of its ACTIONS_FILE.", name)
		}
	}
}

// checkPublishes catches a fingerprint that was mistyped, or copied from another machine.
func (m *Machine) checkPublishes(name, fingerprint string) error {
	known, err := m.knowledge()
	if err != nil {
		return err
	}
	if err := known.checkOther(name); err != nil {
		return err
	}
	switch trust := known.trust(name); {
	case trust.Fingerprint == "":
		return fault.New(fault.NotFound, "%s publishes no key", name).Fix("Run `fleet sync` on %s. Shell Fleetpost has no key.", name)
	case fingerprint != trust.Fingerprint && fingerprint != trust.NewFingerprint:
		return fault.New(fault.BadInput, "that is not the key that %s publishes", name).
			Fix("Compare it with `fleet id` on %s. If it is right, someone else is publishing under that name: run `fleet init --adopt` there.", name)
	}
	return nil
}

// TrustRemove takes the given grants from a machine; with none given, all of them and the
// confirmation too. The key stays pinned, or the next cycle would believe whichever it found.
func (m *Machine) TrustRemove(ctx context.Context, name string, grants []string) (Trust, error) {
	if err := checkGrants(grants); err != nil {
		return Trust{}, err
	}
	err := m.updatePins(func(pins map[string]pin) error {
		pinned, found := pins[name]
		if !found {
			return fault.New(fault.UnknownMachine, "no key is pinned for %q", name).Fix("`fleet trust list` shows the pinned keys.")
		}
		for _, grant := range grants {
			if !slices.Contains(pinned.Grants, grant) {
				return fault.New(fault.NotFound, "%s does not have the grant %s", name, grant).Fix("`fleet trust list` shows the grants.")
			}
		}
		pinned.Grants = slices.DeleteFunc(slices.Clone(pinned.Grants), func(grant string) bool { return slices.Contains(grants, grant) })
		if len(grants) == 0 {
			pinned.State, pinned.Grants = FirstSeen, nil
		}
		pins[name] = pinned
		return nil
	})
	if err != nil {
		return Trust{}, err
	}
	m.publishRemoval(ctx)
	known, err := m.knowledge()
	return known.trust(name), err
}
