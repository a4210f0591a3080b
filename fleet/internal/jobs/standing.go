package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
)

// maxWaitsFor bounds the names in each job's document.
const maxWaitsFor = 20

// standing is how far a rollout has come, as its sender knows.
type standing struct {
	halt *ledger.Halt
	// wave is the first of which too few are proven, or zero. It lacks so many of its unproven machines.
	wave, lacks int
	unproven    []string
	lastVerdict time.Time
	// unsigned is the first job that was cancelled from here and has left no verdict to say so, as one that never left.
	unsigned *ledger.Entry
}

func (v view) standingOf(id string) standing {
	if p, known := v.standings[id]; known {
		return p
	}
	g := cmp.Or(v.book.Group(id), &ledger.Group{Need: 100})
	p := standing{halt: g.Halt}
	waves := byWave(v.members[id])
	for _, e := range slices.Concat(waves...) {
		if p.unsigned == nil && isCalledOff(e) && !e.HasReceipt {
			p.unsigned = e
		}
	}
	for _, wave := range waves {
		var unproven []string
		for _, e := range wave {
			if !e.IsProven() {
				unproven = append(unproven, e.Letter.To[0])
			} else if e.Verdict.At.After(p.lastVerdict) {
				p.lastVerdict = e.Verdict.At
			}
		}
		if lacks := g.Needed(len(wave)) - (len(wave) - len(unproven)); lacks > 0 {
			p.wave, p.lacks, p.unproven = wave[0].Order().Wave, lacks, unproven
			break
		}
	}
	v.standings[id] = p
	return p
}

// holds reports whether a wave must still wait.
func (p standing) holds(wave int) bool { return p.wave != 0 && p.wave < wave }

func (p standing) words() string {
	if p.lacks < len(p.unproven) {
		return fmt.Sprintf("It waits for %d more of %s, in wave %d, to be proven.", p.lacks, someOf(p.unproven), p.wave)
	}
	return fmt.Sprintf("It waits for %s, in wave %d, to be proven.", someOf(p.unproven), p.wave)
}
