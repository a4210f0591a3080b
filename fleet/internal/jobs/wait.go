package jobs

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Wait runs cycles until a job has ended or the time is up, and tells of its progress.
// A job that is still under way then is no error. A timeout of zero is none.
func (j *Jobs) Wait(ctx context.Context, ref string, timeout time.Duration) (job Job, err error) {
	e, err := j.Find(ref)
	if err != nil {
		return Job{}, err
	}
	var told Job
	ended, err := j.self.WhileCycling(ctx, timeout, func(int) (bool, error) {
		job, err = j.Get(e.Key)
		if err != nil {
			return false, err
		}
		if !job.State.Final() && (job.State != told.State || !local.TimeOf(job.NextCycle).Equal(local.TimeOf(told.NextCycle))) {
			event.Tell(ctx, "job", "%s", strings.TrimSpace(fmt.Sprintf("Job %s is %s. %s", job.ID, job.State, job.Note)))
		}
		tellEvents(ctx, told, job)
		told = job
		return job.State.Final(), nil
	})
	if ended {
		j.dismissStatus(e.Key)
	}
	return job, err
}

// tellEvents passes on the events that a job has gained since it was last told of.
func tellEvents(ctx context.Context, told, job Job) {
	fresh := min(max(job.EventCount-told.EventCount, 0), len(job.Events))
	for _, e := range job.Events[len(job.Events)-fresh:] {
		event.Emit(ctx, e)
	}
}

// dismissStatus handles a final status that someone has just been shown. If that fails, it merely stays waiting.
func (j *Jobs) dismissStatus(key string) {
	e, _ := j.Ledger.Get(key)
	contents, _ := j.self.Box.Contents()
	for _, r := range ofKind(contents.Waiting, letter.Status) {
		if r.ID == e.StatusID && r.Counted && len(r.Attachments) == 0 && j.self.Box.Handle(r.Key) == nil {
			_ = j.mail.Changed()
		}
	}
}
