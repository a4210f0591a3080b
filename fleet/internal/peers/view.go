package peers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// View is a snapshot of what this machine knows of the others.
type View struct {
	Self *local.Machine
	// Others leaves out the retired.
	Others, Retired []string
	Peers           map[string]Peer
	Serial          serial.Record
	// Now is the clock's time, and Passed the latest that is known to have passed.
	Now, Passed time.Time

	pins  map[string]pin
	peers *Peers
}

// View reads local files only. With an error it still gives all that could be read.
func (p *Peers) View() (View, error) {
	peers, peersErr := p.load()
	pins, pinsErr := p.storedPins()
	record, serialErr := p.marks.Record()
	retired, retiredErr := p.retired()
	others := slices.DeleteFunc(p.others(peers), func(name string) bool { return slices.Contains(retired, name) })
	view := View{p.self, others, retired, peers, record, time.Now(), p.self.Passed(), withhold(pins, record), p}
	return view, errors.Join(peersErr, pinsErr, serialErr, retiredErr)
}

// Trust gives a machine's key and grants. It has no fingerprint if no key is pinned.
func (known View) Trust(name string) Trust {
	pinned := known.pins[name]
	trust := Trust{Machine: name, Fingerprint: pinned.Fingerprint, State: pinned.State, Grants: append([]string{}, pinned.Grants...), UnconfirmedGrants: pinned.unconfirmed}
	if offered := known.Peers[name].Offered; offered != nil && offered.Fingerprint != pinned.Fingerprint {
		trust.NewFingerprint = offered.Fingerprint
	}
	return trust
}

// HadKey reports whether a machine's present key has replaced the one with that fingerprint.
func (known View) HadKey(name, fingerprint string) bool {
	return slices.Contains(known.pins[name].Earlier, fingerprint)
}

// LastCycle is when a machine last ran one. Before our own first cycle, that comes from the copies that shell Fleetpost kept.
func (known View) LastCycle(name string) *time.Time {
	if known.Peers != nil {
		return local.Timestamp(known.Peers[name].LastCycle)
	}
	heartbeat, _ := statefile.ReadFile(known.Self.PagePath(name, mailbox.HeartbeatFile))
	return local.Timestamp(mailbox.ParseHeartbeat(heartbeat))
}

// CheckOther fails unless name is another machine that is known here.
func (known View) CheckOther(name string) error {
	if err := machinename.Check(name); err != nil {
		return fault.New(fault.BadInput, "%q is not a machine's name: %w", name, err).Fix("%s", machinename.Rule)
	}
	if strings.EqualFold(name, known.Self.Name) {
		return fault.New(fault.BadInput, "%s is this machine", name).Fix("Name another one: `fleet status` lists them.")
	}
	if slices.Contains(known.Others, name) {
		return nil
	}
	if slices.Contains(known.Retired, name) {
		return fault.New(fault.Refused, "%s is retired", name).Fix("`fleet retire --undo %s` brings it back.", name)
	}
	unknown := fault.New(fault.UnknownMachine, "no machine is called %q", name)
	if nearest := machinename.Nearest(name, known.Others); nearest != "" {
		unknown.Message += `; the nearest name is "` + nearest + `"`
		return unknown.Fix("Did you mean %s? `fleet status` lists the machines.", nearest)
	}
	return unknown.Fix("No other machine is known yet. Run `fleet init` on it with the same shared folder, then `fleet sync` here.")
}

// Member is another machine of the fleet.
type Member struct {
	Machine           string     `json:"machine"`
	CapabilitiesKnown bool       `json:"capabilities_known"`
	LastUpdated       *time.Time `json:"last_updated"`
	LastCycle         *time.Time `json:"last_cycle"`
	// Key is absent for a machine that has published none, such as shell Fleetpost.
	Key        KeyState `json:"key,omitempty"`
	KeyChanged bool     `json:"key_changed,omitempty"`
}

// Member describes a machine for a list.
func (known View) Member(name string) Member {
	trust := known.Trust(name)
	return Member{
		Machine: name, CapabilitiesKnown: statefile.Exists(known.Self.PagePath(name, mailbox.CapabilitiesFile)),
		LastUpdated: local.Timestamp(known.Peers[name].Updated), LastCycle: known.LastCycle(name),
		Key: trust.State, KeyChanged: trust.NewFingerprint != "",
	}
}

// OwnerTasks are the troubles that last until the owner acts.
func (known View) OwnerTasks() []*fault.Error {
	tasks := known.Self.Losses()
	if known.Serial.Paused {
		return slices.Insert(tasks, 0, serial.PausedError())
	}
	return tasks
}

// ChangedKeyWarning leaves the fingerprint out, so that it is fetched from the machine and not from the folder.
func ChangedKeyWarning(machine string) string {
	return fmt.Sprintf("%[1]s publishes a new key, which is not used. If it was reinstalled, run `fleet id` there and `fleet trust add %[1]s --fingerprint F` here.", machine)
}

// KeyWarnings names the machines that publish a key other than the pinned one.
func (known View) KeyWarnings() (warnings []string) {
	for _, name := range known.Others {
		if known.Trust(name).NewFingerprint != "" {
			warnings = append(warnings, ChangedKeyWarning(name))
		}
	}
	return warnings
}

// GrantWarnings names the grants that are withheld after a restore.
func (known View) GrantWarnings() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(known.pins)) {
		if grants := known.pins[name].unconfirmed; len(grants) > 0 && !known.Serial.Paused {
			warnings = append(warnings, fmt.Sprintf("These grants of %s may have come back with a backup, and are not used: %s. Remove them with `fleet trust remove`, or run `fleet trust confirm`.",
				name, strings.Join(grants, ", ")))
		}
	}
	return warnings
}

// Check is the doctor's check of the others' keys.
func (p *Peers) Check(_ context.Context, d *doctor.Diagnosis) {
	known, _ := p.View() // The doctor has already reported it if it cannot be read.
	for _, name := range known.Others {
		if known.Trust(name).NewFingerprint != "" {
			d.Warn("keys", "the key of "+name+" has changed", ChangedKeyWarning(name))
		}
	}
	d.Pass("keys", "no machine's key had changed at the last cycle")
}
