package jobs

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// maxWaves bounds a job's arguments, which name every earlier wave.
const maxWaves = 100

// Rollout makes a group go in waves, of which [Dispatch.To] is the first. Each starts once enough of every earlier one are proven.
type Rollout struct {
	// Then has a selector for each further wave.
	Then []string
	// Batch cuts each of those into waves of so many machines, as "10", or of a share of them, as "25%".
	Batch string
	// Need is the share of a wave that is enough, as "80%". The default is all of it.
	Need string
}

func (r Rollout) isAsked() bool { return len(r.Then) > 0 }

// Wave is machines that may start together.
type Wave struct {
	Number   int      `json:"wave"`
	Machines []string `json:"machines"`
	// Need is how many of them must be proven.
	Need    int       `json:"need"`
	Expires time.Time `json:"expires"`
}

// amount is a number of machines, or a percentage of them.
type amount struct {
	number    int
	isPercent bool
}

func parseAmount(text string) (a amount, ok bool) {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := strconv.Atoi(strings.TrimSpace(digits))
	return amount{number, isPercent}, err == nil && number > 0 && (!isPercent || number <= 100)
}

func (a amount) of(total int) int {
	if a.isPercent {
		return ledger.Share(a.number, total)
	}
	return a.number
}

func (d Dispatch) amounts() (batch, need amount, err error) {
	batch, need = amount{100, true}, amount{100, true}
	batchOK, needOK := true, true
	if d.Batch != "" {
		batch, batchOK = parseAmount(d.Batch)
	}
	if d.Need != "" {
		need, needOK = parseAmount(d.Need)
	}
	switch {
	case !d.isAsked() && d.Batch+d.Need != "":
		err = fault.New(fault.BadInput, "--batch and --need are about the waves of --then, which is missing").Fix("Give the first wave to --to, and the other machines to --then.")
	case d.isAsked() && (d.To == "" || d.Any):
		err = fault.New(fault.BadInput, "a rollout has no first wave").Fix("Give its machines to --to.")
	case !batchOK:
		err = fault.New(fault.BadInput, "--batch %.40q is neither a number of machines nor a share of them", d.Batch).Fix("Give a whole number such as 10, or 1%% to 100%%.")
	case !needOK || !need.isPercent:
		err = fault.New(fault.BadInput, "--need %.40q is not a share of a wave", d.Need).Fix("Give 1%% to 100%%, with the sign.")
	}
	return batch, need, err
}

// findWaves puts each machine into the earliest wave that matches it.
func (s *submission) findWaves(ctx context.Context) error {
	staged, ok := s.order.(Staged)
	if !ok || !s.order.Profile().Provable {
		return fault.New(fault.BadInput, "only a deploy goes in waves").Fix("Leave --then out.")
	}
	batch, need, _ := s.amounts() // Submit has checked them.
	s.need = need.number
	s.refreshUnlessCycling(ctx)
	placed := make(map[string]bool)
	for i, selector := range slices.Concat([]string{s.To}, s.Then) {
		machines, err := s.findWave(selector, placed)
		if err != nil {
			return err
		}
		size := batch.of(len(machines))
		if i == 0 {
			size = len(machines)
		}
		for some := range slices.Chunk(machines, size) {
			s.waves = append(s.waves, Wave{Number: len(s.waves) + 1, Machines: some, Need: need.of(len(some))})
		}
		s.machines = append(s.machines, machines...)
	}
	if len(s.waves) > maxWaves {
		return fault.New(fault.TooLarge, "a rollout has at most %d waves, and this one would have %d", maxWaves, len(s.waves)).Fix("Give a larger --batch.")
	}
	var later []descriptors.Machine
	for _, machine := range s.machines[len(s.waves[0].Machines):] {
		later = append(later, *s.known.Peers[machine].Descriptor) // It has published a feature.
	}
	if err := staged.CheckWaiting(later); err != nil {
		return err
	}
	return s.dateWaves(staged.Probation(ctx))
}

// findWave refuses where a group would leave a machine out in a way that matters: a rollout that
// went on without its canary, or past a watcher that it cannot reach, would pass for whole.
func (s *submission) findWave(selector string, placed map[string]bool) (machines []string, err error) {
	terms, matches, err := s.match(selector)
	if err != nil {
		return nil, err
	}
	matches = slices.DeleteFunc(matches, func(machine string) bool { return placed[machine] })
	if len(matches) == 0 {
		return nil, fault.New(fault.BadInput, "the wave %.60q has no machines, since all that it matches are in earlier ones", selector).Fix("Leave it out, or name others. Nothing was sent.")
	}
	var older []string
	for _, machine := range matches {
		placed[machine] = true
		if d := s.known.Peers[machine].Descriptor; !s.jobs.self.Is(machine) && s.known.Trust(machine).Fingerprint != "" && s.checkAbleToDo(machine) == nil && !d.Has(descriptors.Rollouts) {
			older = append(older, machine)
		}
	}
	if len(older) > 0 {
		return nil, TooOld(someOf(older), "take part in a rollout")
	}
	machines, leftOut := s.sortOut(terms, matches)
	if len(machines) == 0 || slices.ContainsFunc(leftOut, isNamed) {
		what := "has no machine that can do this job"
		if len(machines) > 0 {
			what = "names a machine that cannot do this job"
		}
		return nil, fault.New(fault.Refused, "the wave %.60q %s, and nothing was sent", selector, what).Fix("%s", strings.Join(leftOutWarning(leftOut), "\n"))
	}
	s.leftOut = append(s.leftOut, leftOut...)
	return machines, nil
}

// dateWaves gives each wave as long to start as the first has, after the one before. A date in --until holds for them all.
func (s *submission) dateWaves(probation time.Duration) error {
	now := time.Now()
	first, err := s.expiry()
	if err != nil {
		return err
	}
	step := until.LengthOf(s.Until)
	if s.Until == "" {
		step = max(usualLife, 2*probation)
		first = first.Add(step - usualLife)
	}
	for i := range s.waves {
		s.waves[i].Expires = until.RoundUp(first.Add(time.Duration(i) * step))
	}
	count := time.Duration(len(s.waves))
	life := first.Sub(now) + (count-1)*step
	probations := (count - 1) * probation
	switch {
	case probations >= ledger.LongestLife:
		return fault.New(fault.BadInput, "%d waves with a probation of %s do not fit into a job's 30 days", count, duration.Roughly(probation)).
			Fix("Make fewer waves, with a larger --batch, or shorten the probation.")
	case life > ledger.LongestLife+time.Second:
		return fault.New(fault.BadInput, "%d waves of %s each do not fit into a job's 30 days", count, duration.Roughly(step)).
			Fix("Give each less time, with --until %dh, or make fewer waves with a larger --batch.", int((ledger.LongestLife / count).Hours()))
	case life <= probations:
		s.warnings = append(s.warnings, fmt.Sprintf("Each wave's probation takes %s, so later waves will probably expire first. Give a later --until.", duration.Roughly(probation)))
	}
	return nil
}
