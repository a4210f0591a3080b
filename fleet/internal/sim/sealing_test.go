//go:build unix

package sim

import (
	"bytes"
	"os"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/mailbox"
)

// These trouble sealed mail. A seed can have any of them, beside its upheaval.
const (
	sealChanged    fault = "SEAL changed"
	keyLost        fault = "SEALING KEY lost"
	descriptorLost fault = "DESCRIPTOR lost"
	rolledBack     fault = "DESCRIPTOR rolled back"
)

func sealingFaults() []fault { return []fault{sealChanged, keyLost, descriptorLost, rolledBack} }

// sealers are the owners who set SEAL, and the bad luck that their keys have.
type sealers struct {
	w      *world
	faults []fault
	// required is set once any machine has had SEAL=require.
	required bool
	// patient readers leave a letter that is sealed to a lost key alone, so that its sender never finds it missing.
	patient bool
}

// begin chooses a seed's faults, and gives some machines a setting that they have yet to publish.
func (s *sealers) begin() {
	w := s.w
	s.patient = w.chance(0.5)
	for _, f := range sealingFaults() {
		if w.chance(0.3) {
			s.faults = append(s.faults, f)
		}
	}
	for _, m := range w.machines {
		if w.chance(0.2) {
			s.change(m)
		}
	}
}

// act has one of the seed's faults strike a machine, often while mail is on its way there.
func (s *sealers) act(m, other *machine) {
	w := s.w
	s.writeTo(m, other)
	switch f := pick(w, s.faults...); f {
	case sealChanged:
		s.change(m)
	case keyLost:
		s.loseKey(m)
	default:
		s.spoilDescriptor(m, f)
		s.writeTo(m, other)
	}
	if w.chance(0.5) {
		w.sync(m, false)
	}
}

// writeTo often sends a letter, which half the time can only be queued.
func (s *sealers) writeTo(m, from *machine) {
	w := s.w
	if from.leap != 0 || w.chance(0.4) {
		return
	}
	if w.chance(0.5) {
		w.script = func(*request) fault { return errorBefore }
	}
	w.await(w.send(from, m.name, w.chance(0.25)))
	w.script = nil
}

func (s *sealers) change(m *machine) {
	if m.seal == settings.SealOn {
		s.set(m, pick(s.w, settings.SealOff, settings.SealOff, settings.SealRequire))
	} else {
		s.set(m, pick(s.w, settings.SealOn, settings.SealOn, settings.SealOn, settings.SealRequire))
	}
	s.w.faults[sealChanged]++
}

func (s *sealers) set(m *machine, to settings.Seal) {
	s.required = s.required || to == settings.SealRequire
	m.setSeal(to)
	s.w.log(m.name, "%s to %s", sealChanged, to)
}

func (s *sealers) loseKey(m *machine) {
	if _, err := os.Stat(m.path("disk/" + layout.SealingKey)); err != nil {
		return // It has none yet, or none again.
	}
	s.w.upheaval.cutPower(m)
	s.w.faults[keyLost]++
	s.w.upheaval.spoil(m, layout.SealingKey)
}

// spoilDescriptor has the drive lose a machine's descriptor, or put an earlier one back.
func (s *sealers) spoilDescriptor(m *machine, f fault) {
	w := s.w
	current := w.descriptorOf(m)
	if current == nil || m.out { // One that has left runs no cycle to mend it.
		return
	}
	earlier := slices.DeleteFunc(slices.Clone(w.drive.versions), func(v version) bool {
		return v.path != current.path || bytes.Equal(v.data, current.data) || bytes.HasPrefix(current.data, v.data)
	})
	if f == rolledBack && len(earlier) == 0 {
		return
	}
	for _, reader := range w.machines {
		w.roster.missOwnFolder(reader)
	}
	if f == rolledBack {
		s.rollBack(m, pick(w, earlier...), w.chance(0.5))
		m.rolledBack = true
	} else {
		w.drive.remove(access{by: person, now: w.now}, current)
	}
	m.upheaved = true
	w.faults[f]++
	w.log(m.name, "%s", f)
}

// rollBack puts a descriptor back as it was. With its pulse, the others can tell it from the current one only by its date.
func (s *sealers) rollBack(m *machine, old version, withPulse bool) {
	d, a := s.w.drive, access{by: person, now: s.w.now, clock: s.w.now}
	old.id = 0
	d.add(a, old, d.occupant(a, old.path))
	if !withPulse {
		return
	}
	for _, pulse := range d.present(".pulse") {
		if isPulseOf(m.name, pulse) {
			d.remove(a, d.current(pulse))
		}
	}
	d.write(a, ".pulse/"+m.name+"."+mailbox.Digest(old.data), nil, nil)
}

// settleDown turns SEAL on wherever mail may be waiting for that, since a sealed letter never goes plain: where a
// sender has required it, the machine lacks a key that it once published, or a sender may have lost that key's copy.
func (s *sealers) settleDown() {
	w := s.w
	for _, m := range w.machines {
		if !m.hasLeft {
			s.mendRollback(m)
		}
		if m.seal == settings.SealRequire && slices.ContainsFunc(m.outbox(), outboxFile.mayHavePlainParcels) {
			s.set(m, settings.SealOn) // It was queued under that setting.
		}
		if m.seal != settings.SealOff {
			continue
		}
		published, lacked := w.keys.keysOf(m)
		forgotten := published > 0 && slices.ContainsFunc(w.othersOf(m), func(other *machine) bool { return other.forgotKeys })
		if s.required || lacked > 0 || forgotten {
			s.set(m, settings.SealOn)
		} else {
			w.reached[endedPlain]++
		}
	}
}

// awaits reports whether a reader waits for the file of that name to be sealed again.
func (s *sealers) awaits(m *machine, name string) bool {
	id := idOf(name)
	return s.patient && !m.out && !s.w.secrecy.opened[delivery{id, m.name}] && s.w.isInAnOutbox(id)
}

func (w *world) isInAnOutbox(id string) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool {
		return slices.ContainsFunc(m.outbox(), func(l outboxFile) bool { return l.ID == id })
	})
}

// renewDescriptors does as the warning says for a descriptor that the others still ignore as an old one.
// Its machine cannot know of a later one if that is neither on its disk nor on the drive.
func (s *sealers) renewDescriptors(views map[string]view) {
	w := s.w
	for _, m := range w.machines {
		warned := func(other *machine) bool {
			return slices.ContainsFunc(views[other.name].Warnings, func(warning string) bool {
				return strings.Contains(warning, m.name) && strings.Contains(warning, "machine.json is older")
			})
		}
		if !m.forgotItself || !slices.ContainsFunc(w.othersOf(m), warned) {
			continue
		}
		s.deleteDescriptor(m)
		views[m.name] = w.attend(m)
	}
}

// mendRollback is for a descriptor that was rolled back to one of its size. A listing cannot show that to its machine.
func (s *sealers) mendRollback(m *machine) {
	own, _ := os.ReadFile(m.path("disk/" + layout.Published)) // Without it, the next cycle reads the one on the drive.
	if shown := s.w.descriptorOf(m); m.rolledBack && shown != nil && len(shown.data) == len(own) && !bytes.Equal(shown.data, own) {
		s.deleteDescriptor(m)
	}
}

func (s *sealers) deleteDescriptor(m *machine) {
	w := s.w
	w.drive.remove(access{by: person, now: w.now}, w.descriptorOf(m))
	w.log(person, "deletes the descriptor of %s", m.name)
	w.reached[descriptorRenewed]++
}

// descriptorOf gives the one that is on the drive, or nil.
func (w *world) descriptorOf(m *machine) *version {
	return w.drive.occupant(access{by: person, now: w.now}, m.name+"/"+mailbox.DescriptorFile)
}
