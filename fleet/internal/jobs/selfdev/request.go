package selfdev

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

// maxRequestBytes leaves a model's context window room for the repository.
const maxRequestBytes = 24 << 10

// Request asks a machine's self-dev agent for a change.
type Request struct {
	jobs.Dispatch
	// Topic is the commit's title, and by default the first line of Want.
	Topic, Want, Done string
	// Issue is a forge issue to work on. Want may then be empty.
	Issue int
	// Resume names an earlier job whose branch is to be continued, on its machine unless To is set. Want is then the feedback.
	Resume string
	// Allow, unless empty, narrows the machine's permissions.
	Allow []string
}

// Request has this machine's agent make a change, or asks another machine's to.
func (a *Agent) Request(ctx context.Context, r Request) (jobs.Job, error) {
	o, err := a.newChange(&r)
	if err != nil {
		return jobs.Job{}, err
	}
	return a.jobs.Submit(ctx, r.Dispatch, o, nil)
}

// Run is [Agent.Request] for this machine's owner: it runs here, and Allow takes the place of SELF_DEV_ALLOW.
func (a *Agent) Run(ctx context.Context, r Request) (jobs.Job, error) {
	r.To = a.self.Name
	o, err := a.newChange(&r)
	if err != nil {
		return jobs.Job{}, err
	}
	o.Owners = len(r.Allow) > 0
	return a.jobs.Submit(ctx, r.Dispatch, o, nil)
}

func (a *Agent) newChange(r *Request) (*order, error) {
	clean := func(text string) string { return strings.TrimSpace(plaintext.Decode([]byte(text))) }
	o := &order{agent: a, Topic: plaintext.Line(r.Topic), Want: clean(r.Want), Done: clean(r.Done), Issue: r.Issue}
	o.Allow = strings.Fields(strings.ReplaceAll(strings.Join(r.Allow, " "), ",", " "))
	if len(r.Allow) > 0 && len(o.Allow) == 0 {
		return nil, fault.New(fault.BadInput, "the list of permissions is empty").Fix("Leave it out for all that the machine gives.")
	}
	if r.Resume != "" {
		if err := a.resumes(o, r); err != nil {
			return nil, err
		}
	}
	if firstLine, _, _ := strings.Cut(o.Want, "\n"); o.Topic == "" {
		o.Topic = cmp.Or(plaintext.Line(firstLine), fmt.Sprintf("Resolve issue #%d", o.Issue))
	}
	if err := o.checkWords(); err != nil {
		return nil, err
	}
	if what, found := a.self.Scanner().Find(o.Topic + "\n" + o.Want + "\n" + o.Done); found && !r.AllowSecrets {
		return nil, mail.SecretError("the request", &secrets.Found{What: what})
	}
	o.Topic = plaintext.Cut(o.Topic, 200)
	return o, nil
}

// resumes takes from the earlier job what the request leaves out.
func (a *Agent) resumes(o *order, r *Request) error {
	e, earlier, err := a.findChange(r.Resume)
	if err != nil {
		return err
	}
	id, machine := e.Letter.ID, e.Letter.To[0]
	r.To = cmp.Or(r.To, machine)
	switch {
	case r.To != machine:
		return fault.New(fault.BadInput, "job %s ran on %s, which has its work", id, machine).Fix("Run `fleet selfdev request --resume %s`, with no --to.", id)
	case !e.State.Final():
		return fault.New(fault.Busy, "job %s has not ended", id).Fix("Wait for it, or run `fleet cancel %s`.", id)
	case o.Issue != 0 && o.Issue != earlier.Issue:
		return fault.New(fault.BadInput, "job %s was not about issue %d", id, o.Issue).Fix("Leave the issue out.")
	}
	o.Resume, o.Topic, o.Issue = id, cmp.Or(o.Topic, earlier.Topic), earlier.Issue
	if len(o.Allow) == 0 {
		o.Allow = earlier.Allow // Leaving it out must not widen the task.
	}
	return nil
}

func (a *Agent) findChange(ref string) (ledger.Entry, *order, error) {
	e, err := a.jobs.Find(ref)
	if err != nil {
		return e, nil, err
	}
	o := a.changeOf(&e)
	if o == nil {
		return e, nil, fault.New(fault.BadInput, "job %s is not a request for a change", e.Letter.ID).Fix("`fleet job %s` shows it.", e.Letter.ID)
	}
	return e, o, nil
}

// changeOf gives a job's order, or nil if it is of another kind.
func (a *Agent) changeOf(e *ledger.Entry) *order {
	o, _ := a.jobs.OrderOf(e.Letter)
	change, _ := o.(*order)
	return change
}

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
	review.Fetched, err = selfdev.FetchBundle(ctx, checkout, filepath.Join(dir, changeBundle), result.Branch)
	return review, err
}
