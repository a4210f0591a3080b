package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// findTargets decides which machines get the job.
func (s *submission) findTargets(ctx context.Context) (err error) {
	s.known, err = s.jobs.peers.View()
	switch {
	case s.isLocal():
		s.machines = []string{s.jobs.self.Name}
		if s.DryRun {
			return s.order.Check(s.jobs.abilitiesOf(s.order.Profile().Kind))
		}
		return nil
	case err != nil:
		return err
	case s.isAsked():
		err = s.findWaves(ctx)
	case s.IsForSeveral():
		err = s.findSeveral(ctx)
	default:
		err = s.findOne(ctx)
	}
	if err != nil {
		return err
	}
	s.warnOfKeys()
	return nil
}

// refresh fetches the descriptors that have changed since the last cycle.
func (s *submission) refresh(ctx context.Context) (lookErr error) {
	lookErr = s.jobs.peers.Discover(ctx, local.BriefTimeout)
	known, err := s.jobs.peers.View()
	s.known = known
	return fault.Join(lookErr, err)
}

// findOne only warns of a job that its target seems unable to do, since the descriptor may be out of date by the time the job arrives.
func (s *submission) findOne(ctx context.Context) error {
	err := s.known.CheckOther(s.To)
	if err != nil && !fault.Is(err, fault.UnknownMachine) {
		return err
	}
	if s.checkAbleToTake(s.To) != nil {
		lookErr := s.refresh(ctx)
		if lookErr != nil && s.known.Trust(s.To).Fingerprint == "" {
			return s.jobs.self.Describe(lookErr).Fix("No key of %s is known here, and a job is addressed to one. Try again once `fleet sync` works.", s.To)
		}
		if err := s.known.CheckOther(s.To); err != nil {
			return err
		}
		if err := s.checkAbleToTake(s.To); err != nil {
			return err
		}
	}
	if err := s.checkAbleToDo(s.To); err != nil {
		s.warnings = append(s.warnings, plaintext.Line(fmt.Sprintf("According to what %s last published, it cannot do this job: %v. %s", s.To, err, fault.From(err).Hint)))
	}
	s.machines = []string{s.To}
	if s.DryRun { // A real send finds that out from the newest descriptor.
		return s.checkSealable(s.To)
	}
	return nil
}

func (s *submission) refreshUnlessCycling(ctx context.Context) {
	// A cycle that is running fetches them anyway, and a send must not wait for it.
	if cycling, _ := statefile.IsLocked(s.jobs.self.Path(layout.MailLock)); !cycling {
		_ = s.refresh(ctx) // Sending works offline, to the machines that are known.
	}
}

// findSeveral leaves out the machines that cannot do the job, by the newest descriptors that can be had.
func (s *submission) findSeveral(ctx context.Context) error {
	s.To = cmp.Or(s.To, machinename.All)
	s.refreshUnlessCycling(ctx)
	selector, matches, err := s.match(s.To)
	if err != nil {
		return err
	}
	s.machines, s.leftOut = s.sortOut(selector, matches)
	if len(s.machines) == 0 {
		return fault.New(fault.Refused, "no machine of %.60q can do this job, and nothing was sent", strings.Join(selector, ",")).Fix("%s", strings.Join(leftOutWarning(s.leftOut), "\n"))
	}
	if s.Any {
		s.rank()
	}
	return nil
}

// match resolves a selector as it was typed.
func (s *submission) match(typed string) (selector peers.Selector, matches []string, err error) {
	// A script's unset variable must not drop a machine from a group that then succeeds.
	if slices.ContainsFunc(strings.Split(typed, ","), func(term string) bool { return strings.TrimSpace(term) == "" }) {
		return nil, nil, fault.New(fault.BadInput, "%.60q has an empty name", typed).Fix("Give each a value, or leave it out.")
	}
	selector, me := peers.ParseSelector(typed), s.jobs.self.Name
	matches, err = s.known.Select(selector)
	switch {
	case err != nil:
	case slices.Equal(matches, []string{me}):
		err = fault.New(fault.UnknownMachine, "%.60q matches only this machine", strings.Join(selector, ",")).Fix("Leave --to out to run it here. `fleet status` lists the others, with their tags.")
	case slices.Contains(selector, me):
		err = fault.New(fault.BadInput, "%s is this machine, and a job for several goes only to others", me).Fix("Leave it out of --to, and run the job here with no --to.")
	}
	return selector, matches, err
}

// sortOut separates the machines that get the job from those that cannot.
func (s *submission) sortOut(selector peers.Selector, matches []string) (able []string, leftOut []ledger.LeftOut) {
	for _, machine := range matches {
		if reason := s.reasonAgainst(machine); reason != "" {
			leftOut = append(leftOut, ledger.LeftOut{Machine: machine, Reason: reason, Named: !s.Any && slices.Contains(selector, machine)})
		} else {
			able = append(able, machine)
		}
	}
	return able, leftOut
}

func isNamed(l ledger.LeftOut) bool { return l.Named }

// reasonAgainst is empty for a machine that gets the job.
func (s *submission) reasonAgainst(machine string) string {
	if s.jobs.self.Is(machine) {
		return "It is this machine. Run the job here with no --to."
	}
	err := s.checkAbleToTake(machine)
	if err == nil {
		err = s.checkAbleToDo(machine)
	}
	if err == nil {
		err = s.checkSealable(machine)
	}
	if err == nil {
		return ""
	}
	return plaintext.Cut(plaintext.Line(s.jobs.self.Explain(err)), 400)
}

// checkSealable keeps one machine that takes only plain mail from stopping the job for all the others.
func (s *submission) checkSealable(machine string) error {
	if s.jobs.self.Settings.Seal != settings.SealRequire || s.known.Sealing(machine).Takes != mailbox.PlainMail {
		return nil
	}
	return fault.New(fault.Refused, "%s publishes no sealing key, and SEAL is require here", machine).Fix("Upgrade Fleetpost there, or remove its SEAL=off, and run `fleet sync` there.")
}

// checkAbleToTake fails for a machine that has no key, or whose release would not understand the job.
func (s *submission) checkAbleToTake(machine string) error {
	if s.known.Trust(machine).Fingerprint == "" {
		return fault.New(fault.Refused, "%s publishes no key, so it cannot take jobs", machine).Fix("Shell Fleetpost runs no jobs. Install `fleet` there and run `fleet sync`.")
	}
	profile := s.order.Profile()
	for _, need := range []struct {
		needed  bool
		feature descriptors.Feature
		what    string
	}{
		{len(s.conditions) > 0, descriptors.Receipts, "wait for another job"},
		{s.Proven, descriptors.Rollouts, "say whether a deploy was proven"},
		{profile.Needs != "", profile.Needs, fmt.Sprintf("take the job %.60q", profile.Summary)},
		{s.Any, descriptors.Any, "take a job for any machine"},
		{s.Follow != nil && !s.IsForSeveral(), descriptors.Follow, "show output as it comes"},
	} {
		if need.needed && !s.known.Peers[machine].Descriptor.Has(need.feature) {
			return TooOld(machine, need.what)
		}
	}
	return nil
}

// TooOld refuses what a machine's release cannot do, and names the upgrade.
func TooOld(machine, what string) *fault.Error {
	return fault.New(fault.Refused, "%s runs an older release, which cannot %s", machine, what).Fix("Upgrade Fleetpost on %s, and run `fleet sync` there.", machine)
}

func (s *submission) checkAbleToDo(machine string) error {
	if d := s.known.Peers[machine].Descriptor; d != nil {
		return s.order.Check(*d)
	}
	return nil
}

// warnOfKeys tells of targets that have another key by now, and of what goes plain that the send itself would not mention.
func (s *submission) warnOfKeys() {
	var plain []string
	anySealed := false
	for _, machine := range s.machines {
		if s.known.Trust(machine).NewFingerprint != "" {
			s.warnings = append(s.warnings, "This job will probably be refused: "+s.known.ChangedKeyWarning(machine))
		}
		if s.known.Sealing(machine).Takes == mailbox.SealedMail {
			anySealed = true
		} else {
			plain = append(plain, machine)
		}
	}
	s.warnings = local.FirstWarnings(s.warnings)
	if s.jobs.self.Settings.Seal == settings.SealOff && anySealed {
		s.warnings = append(s.warnings, "SEAL is off here, so the job's status comes back plain, with its output and files.")
	}
	if len(plain) > 0 && s.DryRun && !s.Any {
		s.warnings = append(s.warnings, fmt.Sprintf("The job would not be sealed for %s, so whoever reads the storage could read it and its attachments.", someOf(plain)))
	}
	if len(plain) > 0 && (len(s.conditions) > 0 || s.isAsked()) {
		s.warnings = append(s.warnings, fmt.Sprintf("The job for %s is not sealed, so whoever reads the storage can also read the output and files of the jobs that it waits for.", someOf(plain)))
	}
	if len(plain) > 0 && s.Any && !slices.Contains(plain, s.machines[0]) {
		s.warnings = append(s.warnings, fmt.Sprintf("If the job moves on to %s, it goes there without being sealed.", someOf(plain)))
	}
}

// leftOutWarning gives the first few reasons.
func leftOutWarning(leftOut []ledger.LeftOut) []string {
	return local.FirstWarnings(wordLeftOut(leftOut))
}

// LeftOutLines gives each reason once, with the machines that it holds for.
func (j Job) LeftOutLines() []string { return wordLeftOut(j.LeftOut) }

// LeftOutLines is as for a [Job].
func (p Preview) LeftOutLines() []string { return wordLeftOut(p.LeftOut) }

func wordLeftOut(leftOut []ledger.LeftOut) (lines []string) {
	// A machine may be called like any word of its reason, so only the places of its name are dropped.
	unnamed := func(l ledger.LeftOut) string {
		return strings.ReplaceAll(strings.TrimPrefix(l.Reason, l.Machine+" "), " on "+l.Machine+",", "")
	}
	for _, same := range lists.GroupBy(leftOut, unnamed) {
		var machines []string
		for _, l := range same {
			machines = append(machines, l.Machine)
		}
		line := fmt.Sprintf("Left out %s: %s", someOf(machines), plaintext.Line(same[0].Reason))
		if len(same) > 1 {
			line += " The same goes for the others."
		}
		lines = append(lines, line)
	}
	return lines
}
