package selfdev

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

// Review is the job document of a request for a change, whose result is a [agent.Result].
type Review struct {
	jobs.Job
	// Fetched is the commit at which the result's branch now stands in the checkout.
	Fetched string `json:"fetched,omitempty"`
}

// Review reads local files only. Given a checkout, it also makes the change's branch there, and checks nothing out.
func (a *Agent) Review(ctx context.Context, ref, checkout string) (review Review, err error) {
	e, _, err := a.findChange(ref)
	if err != nil {
		return review, err
	}
	review.Job, err = a.jobs.Document(e)
	if err != nil || checkout == "" {
		return review, err
	}
	var result agent.Result
	if json.Unmarshal(review.Result, &result) != nil || !slices.Contains(review.Files, changeBundle) {
		return review, fault.New(fault.NotFound, "job %s is %s, and has no bundle to fetch", review.ID, review.State).Fix("`fleet job %s` says more.", review.ID)
	}
	dir, err := os.MkdirTemp("", "fleetpost-review-")
	if err != nil {
		return review, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is in the system's temporary folder.
	if _, err := a.jobs.Save(ctx, e.Key, dir); err != nil {
		return review, err
	}
	review.Fetched, err = selfdev.FetchBundle(ctx, checkout, filepath.Join(dir, changeBundle), result.Task)
	return review, err
}
