package record

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
)

const (
	rememberedReleases = 30
	rememberedOutcomes = 60
	keptReleases       = 5
	keptProven         = 3
)

// Note records what last happened.
func (s *Service) Note(format string, args ...any) {
	s.Last = Note{time.Now().UTC(), fmt.Sprintf(format, args...)}
}

// Propose adds a release that is about to be started.
func (s *Service) Propose(r Release) {
	r.Standing = Standing{State: Candidate}
	s.Releases = append(s.Releases, r)
}

// Reject records that the candidate, if there is one, never got traffic.
func (s *Service) Reject(reason string) {
	for i := range s.Releases {
		if r := &s.Releases[i]; r.State == Candidate {
			r.State, r.Reason = descriptors.ReleaseFailed, reason
			s.Note("release %d failed: %s", r.Number, reason)
		}
	}
	s.trim()
}

// Activate makes a release live: a candidate by a deploy, or an earlier one by a person's rollback.
func (s *Service) Activate(number int, operation, requester string) {
	from, to := s.Current(), s.Release(number)
	s.Switch = Switch{Operation: operation, From: s.Live, To: number, ToWas: to.Standing, WasStopped: s.Stopped, OldSecrets: s.OldSecrets, LastRollback: s.LastRollback}
	rollback := to.State != Candidate
	if from != nil {
		s.Switch.FromWas = from.Standing
		switch inProbation := from.State == descriptors.ReleaseProbation; {
		case from == to: // A failure in probation made the same switch first.
		// A proven release that is left for an unproven one stays proven, as the one to go back to.
		case rollback && (inProbation || to.State == descriptors.ReleaseProven):
			from.State, from.Reason = descriptors.ReleaseRolledBack, fmt.Sprintf("a person rolled back to release %d", number)
		case inProbation:
			from.State = descriptors.ReleaseSuperseded
		}
	}
	if to.State != descriptors.ReleaseProven {
		to.Standing = Standing{State: descriptors.ReleaseProbation}
	}
	to.Requester = requester
	s.makeLive(to)
	if rollback {
		s.Note("rolled back to release %d on request", number)
	} else {
		s.Note("deployed release %d", number)
	}
	s.trim()
}

func (s *Service) makeLive(r *Release) {
	s.Turns++
	s.Live, r.Turn, s.Stopped, s.Degraded = r.Number, s.Turns, false, false
	s.OldSecrets, s.Revived, s.Left, s.Lost = nil, time.Time{}, 0, false
}

// Undo takes back the last switch, whose operation was aborted, and restores what was live before it.
func (s *Service) Undo(reason string) {
	was := s.Switch
	to := s.Release(was.To)
	s.Outcomes = slices.DeleteFunc(s.Outcomes, func(o Outcome) bool { return o.ID == outcomeID(to, o.Kind) })
	to.Standing = was.ToWas
	if to.State == Candidate {
		to.State, to.Reason = descriptors.ReleaseRolledBack, reason
	}
	s.Switch, s.Live, s.Stopped, s.Degraded = Switch{}, was.From, was.WasStopped, false
	s.OldSecrets, s.LastRollback, s.Left = was.OldSecrets, was.LastRollback, 0
	if from := s.Current(); from != nil {
		from.Standing = was.FromWas
	}
	s.Note("release %d was taken back: %s", was.To, reason)
	s.trim()
}

// Pass credits the live release with time observed healthy, and reports whether that proved it.
func (s *Service) Pass(observed time.Duration) (proven bool) {
	live := s.Current()
	if live.State != descriptors.ReleaseProbation {
		return false
	}
	live.Healthy += observed
	if live.Healthy < live.Spec.Settings.Health.Probation {
		return false
	}
	live.State, s.Degraded = descriptors.ReleaseProven, false
	s.Note("release %d is proven", live.Number)
	s.report(live, Proven)
	return true
}

// Recover records that the live release is healthy. One in probation stays degraded until it is proven.
func (s *Service) Recover() {
	s.Health, s.Left = descriptors.Healthy, 0
	if s.Degraded && s.Current().State == descriptors.ReleaseProven {
		s.Degraded = false
		s.Note("release %d is healthy again after: %s", s.Live, s.Current().Reason)
		s.Current().Reason = ""
	}
}

// Fail records a failure of the live release. One in probation gives way to the last proven release, if there is one.
func (s *Service) Fail(reason string) {
	live, fallback := s.Current(), s.Fallback()
	live.Reason = reason
	if live.State != descriptors.ReleaseProbation || fallback == nil {
		live.Healthy = 0
		s.Degrade(reason)
		return
	}
	live.State = descriptors.ReleaseRolledBack
	s.Note("release %d failed in probation, so release %d is live again: %s", live.Number, fallback.Number, reason)
	s.report(live, RolledBack)
	s.makeLive(fallback)
	s.Left = live.Number
}

// Degrade records that the live release does not serve, and stays live.
func (s *Service) Degrade(reason string) {
	s.Degraded, s.Health, s.Current().Reason = true, descriptors.Unhealthy, reason
	if text := fmt.Sprintf("release %d is degraded: %s", s.Live, reason); text != s.Last.Text {
		s.Note("%s", text)
	}
	s.report(s.Current(), Degraded)
}

// UseOldSecrets records that the live release goes back to its own values of those secrets, and why.
func (s *Service) UseOldSecrets(names []string, why string) {
	live := *s.Current()
	s.OldSecrets = names
	s.Note("release %d went back to its old value of %s, because %s", live.Number, strings.Join(names, " and "), why)
	if last := s.Release(s.Switch.To); last != nil {
		live.Requester = last.Requester // It is news for whoever asked for the last switch.
	}
	s.report(&live, OldSecrets)
}

// Remove forgets every release.
func (s *Service) Remove() {
	*s = Service{Turns: s.Turns, Outcomes: s.Outcomes, LastRollback: s.LastRollback}
	s.Note("removed on request")
}

// report makes the last note an outcome. Each kind is reported once in a release's turn, so a crash loop sends one letter.
func (s *Service) report(r *Release, kind string) {
	id := outcomeID(r, kind)
	if slices.ContainsFunc(s.Outcomes, func(o Outcome) bool { return o.ID == id }) {
		return
	}
	s.Outcomes = append(s.Outcomes, Outcome{id, kind, s.Last.Time, r.Number, r.Commit, r.Requester, s.Last.Text})
	s.Outcomes = s.Outcomes[max(len(s.Outcomes)-rememberedOutcomes, 0):]
}

func outcomeID(r *Release, kind string) string {
	id := fmt.Sprintf("release-%d-%d-%s", r.Number, r.Turn, kind)
	if kind != Proven && r.State == descriptors.ReleaseProven {
		id += time.Now().UTC().Format("-20060102") // Its turn may last for years.
	}
	return id
}

// trim prunes all but the newest releases and the newest proven ones, and never one that may be gone back to.
func (s *Service) trim() {
	needed := []int{s.Live, s.Switch.From, s.Switch.To}
	if fallback := s.Fallback(); fallback != nil {
		needed = append(needed, fallback.Number)
	}
	var served, proven, remembered int
	for i := len(s.Releases) - 1; i >= 0; i-- {
		r := &s.Releases[i]
		if r.State != descriptors.ReleaseFailed {
			served++
		}
		if r.State == descriptors.ReleaseProven {
			proven++
		}
		keep := slices.Contains(needed, r.Number) || r.State != descriptors.ReleaseFailed && served <= keptReleases ||
			r.State == descriptors.ReleaseProven && proven <= keptProven
		r.Pruned = r.Pruned || !keep
		remembered++
		if r.Pruned && remembered > rememberedReleases {
			s.Releases = slices.Delete(s.Releases, i, i+1)
		}
	}
}

// Resume records that a new keeper is starting the live release.
func (s *Service) Resume() {
	s.Health = descriptors.HealthStarting
	s.Note("release %d was started again by a new keeper", s.Live)
}

// Revive records that the keeper was killed, and that another has taken its place.
func (s *Service) Revive() {
	live := *s.Current()
	s.Note("its keeper was killed, and a new keeper took over release %d", live.Number)
	s.Revived, live.Requester = s.Last.Time, "" // No deploy is to blame.
	s.report(&live, Revived)
}
