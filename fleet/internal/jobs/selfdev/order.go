package selfdev

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

const (
	kind         = "selfdev"
	changeBundle = "change.bundle"
)

type order struct {
	Topic string `json:"topic"`
	Want  string `json:"want,omitempty"`
	Done  string `json:"done,omitempty"`
	Issue int    `json:"issue,omitempty"`
	// Resume is the id of the job that this one continues.
	Resume string   `json:"resume,omitempty"`
	Allow  []string `json:"allow,omitempty"`
	// Owners says that Allow gives permissions. It counts only in a job that this machine asked of itself.
	Owners bool `json:"owners,omitempty"`

	agent *Agent
}

func (o *order) Profile() jobs.Profile {
	return jobs.Profile{Kind: kind, Grant: "selfdev", Summary: o.Topic, Review: true, Bare: true}
}

func (o *order) checkWords() error {
	switch {
	case len(o.Topic)+len(o.Want)+len(o.Done) > maxRequestBytes:
		return fault.New(fault.TooLarge, "the request is over %d KiB", maxRequestBytes>>10).Fix("Name the files that it is about: the agent can read them.")
	case o.Issue < 0 || o.Issue > math.MaxInt32:
		return fault.New(fault.BadInput, "%d is not an issue's number", o.Issue)
	case o.Topic == "" || o.Want == "" && o.Issue == 0 && o.Resume == "":
		return fault.New(fault.BadInput, "the request lacks what is wanted").Fix("Say what is wanted, name an issue, or resume a job.")
	}
	return nil
}

func (o *order) Check(d descriptors.Machine) error {
	ready := d.SelfDev
	if ready == nil {
		return fault.New(fault.Refused, "%s has no self-dev agent", d.Name).Fix("Its owner sets SELF_DEV_PLANNER there.")
	}
	if len(ready.Problems) > 0 {
		var messages, hints []string
		for _, problem := range ready.Problems {
			messages, hints = append(messages, problem.Message), append(hints, problem.Hint)
		}
		return fault.New(fault.Refused, "the agent of %s is not ready: %s", d.Name, strings.Join(messages, "; ")).Fix("%s", strings.TrimSpace(strings.Join(hints, " ")))
	}
	allow := agent.Narrow(ready.Allow, o.Allow)
	if o.Owners {
		allow = o.Allow
	}
	if err := agent.CanDeliver(allow); err != nil && o.Owners {
		return fault.New(fault.Refused, "%w", err).Fix("Add to --allow, which takes the place of SELF_DEV_ALLOW.")
	} else if err != nil {
		return fault.New(fault.Refused, "%w", err).Fix("The owner of %s gives permissions with SELF_DEV_ALLOW, and a request's --allow can only narrow them.", d.Name)
	}
	if o.Want == "" && o.Resume == "" && !slices.Contains(allow, agent.ReadForge) {
		return fault.New(fault.Refused, "without %s, the agent of %s cannot read the issue", agent.ReadForge, d.Name).Fix("Say in the request what is wanted.")
	}
	return o.checkWords()
}

func (o *order) Run(ctx context.Context, r *jobs.Run) (any, error) {
	config, err := o.agent.config()
	if err != nil {
		return nil, err
	}
	if o.Owners && r.Entry.Side == ledger.Local {
		config.Allow = o.Allow
	}
	request := agent.Request{Topic: o.Topic, Want: o.Want, Done: o.Done, Only: o.Allow, Dir: r.Work(), Bundle: filepath.Join(r.Out(), changeBundle)}
	request.Task, request.Earlier, err = o.history(r)
	if err != nil {
		return nil, err
	}
	result, err := agent.Run(ctx, config, request)
	if result.Task == "" {
		return nil, err
	}
	return result, err
}

// Recover resumes the run, which has kept its work and what is left of its budgets.
func (o *order) Recover(ctx context.Context, r *jobs.Run) (any, error) {
	if r.Entry.CancelAsked {
		agent.Abandon(r.Work())
		<-ctx.Done() // The run's poll for a cancel is about to end ctx.
		return nil, context.Cause(ctx)
	}
	if r.Entry.Side == ledger.Received {
		known, err := o.agent.peers.View()
		if err == nil {
			err = known.CheckGrant(r.Entry.Letter.From, r.Entry.Signer, o.Profile().Grant)
		}
		if err != nil {
			agent.Abandon(r.Work())
			return nil, err
		}
	}
	return o.Run(ctx, r)
}

// history names the task, and gives the jobs that this one continues, oldest first.
func (o *order) history(r *jobs.Run) (name string, rounds []agent.Round, err error) {
	book, _, err := o.agent.jobs.Ledger.Read()
	if err != nil {
		return "", nil, err
	}
	for e := &r.Entry; o.Resume != ""; {
		// Only the owner can resume another machine's job. Each must be older than the last, so there is no loop.
		earlier := book.Find(func(c *ledger.Entry) bool {
			return c.Letter.ID == o.Resume && c.Side != ledger.Sent && c.Recorded.Before(e.Recorded) && o.agent.changeOf(c) != nil &&
				(c.Letter.From == e.Letter.From || e.Side == ledger.Local)
		})
		if earlier == nil && name != "" {
			break // The ledger has forgotten the first rounds.
		}
		if earlier == nil {
			return "", nil, jobs.Refuse(fault.New(fault.NotFound, "%s knows no job %q from %s", o.agent.self.Name, plaintext.Cut(o.Resume, 40), e.Letter.From).Fix("Send a new request."))
		}
		e, o = earlier, o.agent.changeOf(earlier)
		round, err := o.round(e)
		if err != nil {
			return "", nil, err
		}
		name, rounds = cmp.Or(name, round.Result.Task), slices.Insert(rounds, 0, round)
		if o.Resume == "" {
			name = cmp.Or(name, o.taskName(e.Letter.ID))
		}
	}
	return cmp.Or(name, o.taskName(r.Entry.Letter.ID)), rounds, nil
}

func (o *order) round(e *ledger.Entry) (agent.Round, error) {
	round := agent.Round{Want: o.Want, Done: o.Done}
	if e.Error != nil {
		round.Failure = e.Error.Message
	}
	result, err := o.agent.jobs.Result(*e)
	if err == nil && result != nil {
		err = json.Unmarshal(result, &round.Result)
	}
	return round, err
}

var notInName = lazyregexp.New(`[^a-z0-9]+`)

// taskName ends in the job's id, so that two requests with one topic get a branch each.
func (o *order) taskName(id string) string {
	if o.Issue > 0 {
		return "issue-" + strconv.Itoa(o.Issue)
	}
	words := strings.Trim(plaintext.Cut(notInName.ReplaceAllString(strings.ToLower(o.Topic), "-"), 40), "-")
	if words == "" || words == "issue" {
		words = "change"
	}
	return words + "-" + plaintext.Cut(id, 8)
}
