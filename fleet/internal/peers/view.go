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
	// Others leaves out the retired and the revoked.
	Others, Retired []string
	Peers           map[string]Peer
	Serial          serial.Record
	// Now is the clock's time, and Passed the latest that is known to have passed.
	Now, Passed time.Time

	summary
	pins  map[string]pin
	peers *Peers
}

// View reads local files only. With an error it still gives all that could be read.
func (p *Peers) View() (View, error) {
	peers, peersErr := p.load()
	pins, pinsErr := p.storedPins()
	record, serialErr := p.marks.Record()
	retired, retiredErr := p.retired()
	summary, rosterErr := p.summary()
	known := View{
		Self: p.self, Retired: retired, Peers: peers, Serial: record, Now: time.Now(), Passed: p.self.Passed(),
		summary: summary, pins: withhold(pins, record), peers: p,
	}
	known.Others = slices.DeleteFunc(p.others(peers, known.Roster.Members), func(name string) bool {
		return slices.Contains(retired, name) || known.IsRevoked(name)
	})
	return known, errors.Join(peersErr, pinsErr, serialErr, retiredErr, rosterErr)
}

// Trust gives a machine's key and grants. It has no fingerprint if no key is pinned.
func (known View) Trust(name string) Trust {
	pinned := known.pin(name)
	trust := Trust{Machine: name, Fingerprint: pinned.Fingerprint, State: pinned.State, Grants: []string{}, TagGrants: known.tagGrants(name)}
	if strings.HasPrefix(name, tagPrefix) {
		trust.Fingerprint = ""
	}
	switch {
	case pinned.State != Confirmed:
	case known.isSuspended(pinned.Fingerprint):
		trust.TagGrants, trust.UnconfirmedGrants = nil, sortedSet(slices.Concat(pinned.Grants, pinned.unconfirmed, trust.TagGrants))
	default:
		trust.Grants, trust.UnconfirmedGrants = append(trust.Grants, pinned.Grants...), pinned.unconfirmed
	}
	if offered := known.Peers[name].Offered; offered != nil && offered.Fingerprint != pinned.Fingerprint && !known.Roster.IsRevoked(offered.Fingerprint) {
		trust.NewFingerprint = offered.Fingerprint
	}
	if known.differsFromRoster(name) {
		trust.NewFingerprint = known.Roster.Members[name].Key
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
	if known.IsRevoked(name) && known.IsInvited(name) {
		return fault.New(fault.Refused, "the key of %s is revoked", name).Fix("It is invited again. Try again once it has joined and `fleet sync` has run here.")
	}
	if known.IsRevoked(name) {
		return fault.New(fault.Refused, "%s is revoked", name).Fix("`fleet invite %s` on an admin lets it join again, with a new key.", name)
	}
	if slices.Contains(known.Retired, name) {
		return fault.New(fault.Refused, "%s is retired", name).Fix("`fleet retire --undo %s` brings it back.", name)
	}
	unknown := fault.New(fault.UnknownMachine, "no machine is called %q", name)
	if known.IsInvited(name) {
		return unknown.Fix("It is invited, and has not joined yet as far as this machine knows.")
	}
	if nearest := machinename.Nearest(name, known.Others); nearest != "" {
		unknown.Message += `; the nearest name is "` + nearest + `"`
		return unknown.Fix("Did you mean %s? `fleet status` lists the machines.", nearest)
	}
	return unknown.Fix("No other machine is known yet. `fleet sync` finds those that are set up, and `fleet invite NAME` adds one.")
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
	// Standing is absent if this machine has no roster.
	Standing Standing `json:"roster,omitempty"`
	Tags     []string `json:"tags,omitempty"`
}

// Member describes a machine for a list.
func (known View) Member(name string) Member {
	trust := known.Trust(name)
	return Member{
		Machine: name, CapabilitiesKnown: statefile.Exists(known.Self.PagePath(name, mailbox.CapabilitiesFile)),
		LastUpdated: local.Timestamp(known.Peers[name].Updated), LastCycle: known.LastCycle(name),
		Key: trust.State, KeyChanged: trust.NewFingerprint != "", Standing: known.standing(name), Tags: known.member(name).Tags,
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
func (known View) ChangedKeyWarning(machine string) string {
	switch {
	case known.differsFromRoster(machine):
		return fmt.Sprintf("The roster gives %[1]s another key than the one confirmed here, and that key is not used. If it is right, run `fleet id` there and `fleet trust add %[1]s --fingerprint F` here.", machine)
	case known.IsMember(machine):
		return fmt.Sprintf("%[1]s publishes a key that is not in the roster, and is not used. If it was reinstalled, run `fleet invite %[1]s --replace` on an admin.", machine)
	}
	return fmt.Sprintf("%[1]s publishes a new key, which is not used. If it was reinstalled, run `fleet id` there and `fleet trust add %[1]s --fingerprint F` here.", machine)
}

// KeyWarnings names the machines that publish a key other than the pinned one.
func (known View) KeyWarnings() (warnings []string) {
	for _, name := range known.Others {
		if known.Trust(name).NewFingerprint != "" {
			warnings = append(warnings, known.ChangedKeyWarning(name))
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
			d.Warn("keys", "the key of "+name+" has changed", known.ChangedKeyWarning(name))
		}
	}
	d.Pass("keys", "no machine's key had changed at the last cycle")
	for _, warning := range known.RosterWarnings() {
		d.Warn("roster", warning, "`fleet roster` shows more.")
	}
	if known.Roster.Exists() {
		d.Pass("roster", "this machine is one of %d members", len(known.Roster.Members))
	}
}
