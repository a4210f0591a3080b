//go:build unix

package rolloutbench

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
)

const (
	standInName = "stand-in"
	grant       = "deploy"
	commit      = "0123456789abcdef0123456789abcdef01234567"
	timerPeriod = 5 * time.Minute
)

// standIn is a watcher that deploys at once, and whose probation is counted in rounds.
// Like the real one, it changes its machine's descriptor when it has deployed, and again when that is proven.
type standIn struct {
	rollout *rollout
	// mu is for a worker, which runs beside the end of its cycle.
	mu sync.Mutex
	// deploys counts its runs. The rounds are zero until then.
	deploys, deployedIn, provenIn int
}

var _ jobs.Judge = (*standIn)(nil)

func (*standIn) Role() string                                      { return standInName }
func (*standIn) Grants() []string                                  { return []string{grant} }
func (*standIn) Secrets() []string                                 { return nil }
func (*standIn) Check(context.Context, *doctor.Diagnosis)          {}
func (*standIn) Undone(ledger.Entry, descriptors.Machine) bool     { return false }
func (*standIn) Undo(*ledger.Book, []*ledger.Entry) (string, bool) { return "", false }

func (s *standIn) NewOrder(name string) jobs.Order {
	if name != standInName {
		return nil
	}
	return &order{watcher: s}
}

func (s *standIn) Describe(self *descriptors.Machine) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	self.Deployment = &descriptors.Deployment{Branch: "main", Head: commit}
	if s.deploys == 0 {
		return ""
	}
	release := descriptors.Release{Commit: commit, State: descriptors.ReleaseProbation}
	if s.isPastProbation() {
		release.State = descriptors.ReleaseProven
	}
	self.Deployment.Releases = []descriptors.Release{release}
	return ""
}

func (s *standIn) isPastProbation() bool {
	return s.deploys > 0 && s.rollout.round >= s.deployedIn+s.rollout.probation
}

func (s *standIn) Verdict(ledger.Entry) *ledger.Verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isPastProbation() {
		return nil
	}
	s.provenIn = s.rollout.round
	return &ledger.Verdict{State: ledger.Proven, Commit: commit}
}

type order struct {
	Ref     string `json:"ref"`
	watcher *standIn
}

var _ jobs.Staged = (*order)(nil)

func (*order) Profile() jobs.Profile {
	return jobs.Profile{Kind: standInName, Grant: grant, Summary: "deploy " + commit[:7], Provable: true}
}

func (*order) Check(d descriptors.Machine) error {
	if d.Deployment == nil {
		return errors.New("it has no watcher")
	}
	return nil
}

func (*order) CheckWaiting([]descriptors.Machine) error { return nil }

func (o *order) Probation(context.Context) time.Duration {
	return time.Duration(o.watcher.rollout.probation) * timerPeriod
}

func (o *order) Run(context.Context, *jobs.Run) (any, error) {
	o.watcher.mu.Lock()
	defer o.watcher.mu.Unlock()
	o.watcher.deploys++
	o.watcher.deployedIn = o.watcher.rollout.round
	return o, nil
}

func (*order) Recover(context.Context, *jobs.Run) (any, error) { return nil, jobs.CutOff() }
