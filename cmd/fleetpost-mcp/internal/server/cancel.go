package server

import (
	"context"
	"slices"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
)

func (s *server) cancelDescription() string {
	if s.allowJobs {
		return "Take back an open letter that you sent, or stop a job of yours."
	}
	return "Take back an open letter that you sent."
}

type cancelInput struct {
	ID string `json:"id" jsonschema:"its id"`
}

// cancel has two results: a job, or a letter's withdrawal.
func (s *server) cancel(ctx context.Context, c call, in cancelInput) (any, error) {
	cancelled, err := c.Cancel(ctx, in.ID, func(job fleet.JobSummary) error { return s.mayCancel(c, job) })
	if err != nil || cancelled.Letter != nil {
		return cancelled.Letter, err
	}
	return cancelledJob{showJob(*cancelled.Job, jobEvents)}, nil
}

// cancelledJob is no error result, as another job that ends without success is.
type cancelledJob struct{ fleet.Job }

// mayCancel lets an agent stop only a job that it has asked for, and of a kind that this server lets it ask for.
func (s *server) mayCancel(c call, job fleet.JobSummary) error {
	const fix = "Your user can stop it with `fleet cancel %s`."
	switch {
	case !s.allowJobs:
		return fault.New(fault.Refused, "%s is a job, and this server was started without --allow-jobs", job.ID).Fix(fix, job.ID)
	case job.From != c.Settings().Machine || !c.Agents.Wrote(job.FromAgent):
		return fault.New(fault.Refused, "job %s is not one that you asked for", job.ID).Fix(fix, job.ID)
	case !s.allowApply && slices.Contains([]string{"deploy", "rollback", "service", "exec"}, job.Kind):
		return fault.New(fault.Refused, "job %s changes a service, and this server was started without --allow-apply", job.ID).Fix(fix, job.ID)
	}
	return nil
}
