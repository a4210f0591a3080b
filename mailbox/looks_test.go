package mailbox

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// surveyOf has so many machines, each with a pulse.
func surveyOf(machines int) (v *Visit, names []string) {
	v = &Visit{me: "laptop", pulses: make(map[string][]Pulse)}
	for i := range machines {
		name := fmt.Sprintf("m%03d", i)
		names, v.pulses[name] = append(names, name), []Pulse{{Digest: Digest(nil), At: time.Unix(1.8e9, 0)}}
	}
	v.root.Folders = names
	return v, names
}

func movePulse(v *Visit, machine string) {
	v.pulses[machine][0].At = v.pulses[machine][0].At.Add(-time.Second)
}

func TestMachinesAreDueWhenTheirPulsesMove(t *testing.T) {
	v, names := surveyOf(20)
	testkit.DeepEqual(t, Looks(nil).Due(v, names), names)
	looks := Looks(nil).After(v, names, names)
	testkit.DeepEqual(t, looks.Due(v, names), names[:looksInTurn])
	testkit.DeepEqual(t, looks.After(v, names, names), looks)

	movePulse(v, "m016") // Backwards, as by a clock that was set.
	v.pulses["m017"][0].Digest = Digest([]byte("changed"))
	delete(v.pulses, "m018")
	looks.Retry("m019")
	testkit.DeepEqual(t, looks.Due(v, names), slices.Concat(names[:looksInTurn], names[16:]))

	// A look without a listing of the pulses leaves the move to be seen.
	looks = looks.After(&Visit{}, names, names)
	testkit.DeepEqual(t, looks.Due(v, names), slices.Concat(names[:looksInTurn], names[16:]))
	testkit.Equal(t, len(looks.After(v, names[:3], names)), 3)
}

func TestEachMachineHasOneTurnInARound(t *testing.T) {
	withPulses, names := surveyOf(5 * looksInTurn)
	for name, v := range map[string]*Visit{"asleep": withPulses, "no pulses": {pulses: map[string][]Pulse{}}, "no survey": {}} {
		t.Run(name, func(t *testing.T) {
			var looks Looks
			if v == withPulses {
				looks = looks.After(v, names, names)
			}
			for range 3 {
				var round []string
				for range 5 {
					due := looks.Due(v, names)
					round, looks = append(round, due...), looks.After(v, names, due)
				}
				testkit.DeepEqual(t, round, names)
			}
			testkit.DeepEqual(t, looks.Due(v, names[:looksInTurn]), names[:looksInTurn])
		})
	}
}

func TestANewFileFromAJobsTargetSparesOneLook(t *testing.T) {
	v, names := surveyOf(20)
	box := Open(t.TempDir(), v.me)
	testkit.Must(t, v.NotePulses(box))
	ix, err := box.load()
	testkit.Must(t, err)
	sentTo := func(to string, kind letter.Kind) *transition {
		return &transition{letter: &Sent{Header: letter.Header{Kind: kind}}, before: Delivery{To: to}}
	}
	open := []*transition{sentTo("m019", letter.Request)}
	for _, name := range names {
		open = append(open, sentTo(name, letter.Job))
		movePulse(v, name)
		v.inbox.Files = append(v.inbox.Files, remote.File{Name: "2027-01-02-from-" + name + "-0123456789abcdef.md"})
	}
	cycle := func() []string {
		looks := newFollowUpLooks(v, box.files, open)
		due := looks.choose(ix, func(t *transition) bool { return t.before.To == "m018" }, time.Now())
		looks.save(due, nil)
		return due
	}
	testkit.DeepEqual(t, cycle(), slices.Concat(names[:looksInTurn], names[18:]))

	// The files closed no letter, so the looks are made up.
	for _, file := range v.inbox.Files {
		ix.see(seenFile{Name: file.Name, Stamp: file.Stamp()})
	}
	testkit.DeepEqual(t, cycle(), names[:19])
}

func TestNoNameLeadsOutOfAMachinesFolder(t *testing.T) {
	for _, c := range [][2]string{{"..", "a"}, {"", "a"}, {"desktop", "../server/a"}, {"desktop", `..\a`}, {"desktop", "/a"}, {"desktop", "."}, {"desktop", ""}} {
		if _, err := new(Visit).ReadOf(t.Context(), c[0], c[1], 1); !errors.Is(err, remote.ErrNotFound) {
			t.Errorf("%q gave %v", c, err)
		}
	}
}
