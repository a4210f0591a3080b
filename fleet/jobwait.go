package fleet

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// WaitForJob runs cycles until a job has ended or the time is up, and tells of its progress.
// A job that is still under way then is no error. A timeout of zero is none.
func (m *Machine) WaitForJob(ctx context.Context, ref string, timeout time.Duration) (job Job, err error) {
	e, err := m.findJob(ref)
	if err != nil {
		return Job{}, err
	}
	var told Job
	ended, err := m.whileCycling(ctx, timeout, func(int) (bool, error) {
		if job, err = m.Job(e.Key); err != nil {
			return false, err
		}
		if !job.State.Final() && (job.State != told.State || !orZero(job.NextCycle).Equal(orZero(told.NextCycle))) {
			event.Tell(ctx, "job", "%s", strings.TrimSpace(fmt.Sprintf("Job %s is %s. %s", job.ID, job.State, job.Note)))
		}
		tellEvents(ctx, told, job)
		told = job
		return job.State.Final(), nil
	})
	if ended {
		m.dismissStatus(e.Key)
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
func (m *Machine) dismissStatus(key string) {
	e, _ := m.ledger.Get(key)
	contents, _ := m.box.Contents()
	for _, r := range ofKind(contents.Waiting, letter.Status) {
		if r.ID == e.StatusID && r.Counted && len(r.Attachments) == 0 && m.box.Handle(r.Key) == nil {
			_, _ = m.refreshSignal(nil)
		}
	}
}

func orZero(t *time.Time) time.Time { return *cmp.Or(t, new(time.Time)) }
