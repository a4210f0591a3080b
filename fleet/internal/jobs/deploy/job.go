package deploy

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// watcherOrder is what differs between the kinds of job that the watcher does.
type watcherOrder interface {
	Profile() jobs.Profile
	// wellFormed is asked at both ends, before any name reaches git or a path.
	wellFormed() error
	do(context.Context, *watcher.Watcher, run) (result any, err error)
}

// watcherJob is what they share.
type watcherJob struct {
	watcherOrder
	deploys *Deploys
}

// run is a run of such a job.
type run struct {
	*jobs.Run
	deploys *Deploys
}

func (j *watcherJob) MarshalJSON() ([]byte, error) { return json.Marshal(j.watcherOrder) }

func (j *watcherJob) UnmarshalJSON(args []byte) error {
	return jobs.DecodeStrictly(args, j.watcherOrder)
}

func watcherProfile(kind, grant string, words ...string) jobs.Profile {
	return jobs.Profile{Kind: kind, Grant: grant, Bare: true, Summary: strings.Join(strings.Fields(kind+" "+strings.Join(words, " ")), " ")}
}

func (j *watcherJob) Check(d descriptors.Machine) error { return checkWatcher(d, j.wellFormed) }

func checkWatcher(d descriptors.Machine, wellFormed func() error) error {
	switch {
	case d.Deployment == nil:
		return noWatcher(d.Name)
	case d.OS == "windows":
		return fault.New(fault.Refused, "the deploy watcher does not run on Windows")
	}
	return wellFormed()
}

func (j *watcherJob) Run(ctx context.Context, job *jobs.Run) (any, error) {
	r := run{job, j.deploys}
	w, err := r.deploys.watcher()
	if err != nil {
		return nil, jobs.Refuse(err)
	}
	result, err := j.do(ctx, w, r)
	if j.Profile().Grant == "deploy" {
		r.deploys.changed(context.WithoutCancel(ctx)) // Whoever learns that the job has ended also sees what it did.
	}
	if err != nil && slices.Contains([]fault.Code{watcher.Stale, fault.Refused, fault.NotFound, fault.Ambiguous, fault.Exists}, fault.From(err).Code) {
		return result, jobs.Refuse(err)
	}
	return result, err
}

// Recover asks the watcher, which records a deploy's commit point, and starts nothing again.
func (j *watcherJob) Recover(ctx context.Context, job *jobs.Run) (any, error) {
	r := run{job, j.deploys}
	w, err := r.deploys.watcher()
	if err != nil || !isSwitch(j.Profile().Kind) {
		return nil, jobs.CutOff()
	}
	result, err := w.Settle(ctx, r.Entry.Key)
	r.deploys.changed(ctx)
	if err == nil && j.Profile().Kind == "rollback" {
		r.announceUndone(ctx, result)
	}
	if fault.Is(err, watcher.Interrupted) {
		err = fault.New(fault.CutOff, "the job was cut off by a crash or a shutdown, and what was live before it is live").Fix("Send it again.")
	}
	return unlessFailed(result, err)
}

func (r run) intent(lastRollback int) watcher.Intent {
	intent := watcher.Intent{ID: r.Entry.Key, Requester: r.Entry.Key}
	if r.Mailed() {
		intent.LastRollback, intent.Written = &lastRollback, r.Entry.Letter.Created
	}
	return intent
}
