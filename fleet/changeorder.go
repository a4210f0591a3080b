package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/agent"
	"github.com/fleetpost/fleetpost/selfdev/gateway"
)

const (
	changeKind   = "selfdev"
	changeBundle = "change.bundle"
)

type changeOrder struct {
	Topic string `json:"topic"`
	Want  string `json:"want,omitempty"`
	Done  string `json:"done,omitempty"`
	Issue int    `json:"issue,omitempty"`
	// Resume is the id of the job that this one continues.
	Resume string   `json:"resume,omitempty"`
	Allow  []string `json:"allow,omitempty"`
	// Owners says that Allow gives permissions. It counts only in a job that never was a letter.
	Owners bool `json:"owners,omitempty"`
}

func (o *changeOrder) profile() profile {
	return profile{kind: changeKind, role: selfDevRole, grant: "selfdev", summary: o.Topic, review: true, bare: true}
}

func (o *changeOrder) checkWords() error {
	switch {
	case len(o.Topic)+len(o.Want)+len(o.Done) > mostChangeBytes:
		return fault.New(fault.TooLarge, "the request is over %d KiB", mostChangeBytes>>10).Fix("Name the files that it is about: the agent can read them.")
	case o.Issue < 0 || o.Issue > math.MaxInt32:
		return fault.New(fault.BadInput, "%d is not an issue's number", o.Issue)
	case o.Topic == "" || o.Want == "" && o.Issue == 0 && o.Resume == "":
		return fault.New(fault.BadInput, "the request lacks what is wanted").Fix("Say what is wanted, name an issue, or resume a job.")
	}
	return nil
}

func (o *changeOrder) check(d descriptors.Machine) error {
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
	if o.Want == "" && o.Resume == "" && !slices.Contains(allow, string(gateway.ReadForge)) {
		return fault.New(fault.Refused, "without %s, the agent of %s cannot read the issue", gateway.ReadForge, d.Name).Fix("Say in the request what is wanted.")
	}
	return o.checkWords()
}

func (o *changeOrder) run(ctx context.Context, r *jobRun) (any, error) {
	config, err := r.agentConfig()
	if err != nil {
		return nil, err
	}
	if o.Owners && r.entry.Side == ledger.Local {
		config.Allow = o.Allow
	}
	request := agent.Request{Topic: o.Topic, Want: o.Want, Done: o.Done, Only: o.Allow, Dir: r.work(), Bundle: filepath.Join(r.out(), changeBundle)}
	if request.Task, request.Earlier, err = o.history(r); err != nil {
		return nil, err
	}
	result, err := agent.Run(ctx, config, request)
	if result.Task == "" {
		return nil, err
	}
	return result, err
}

// recover goes on: the run has kept its work and what is left of its budgets.
func (o *changeOrder) recover(ctx context.Context, r *jobRun) (any, error) {
	if r.entry.CancelAsked {
		agent.Abandon(r.work())
		<-ctx.Done() // Whoever watches for the cancel is about to see it.
		return nil, context.Cause(ctx)
	}
	if r.entry.Side == ledger.Received {
		known, err := r.knowledge()
		if err == nil {
			err = known.checkGrant(r.entry.Letter.From, r.entry.Signer, o.profile().grant)
		}
		if err != nil {
			agent.Abandon(r.work())
			return nil, err
		}
	}
	return o.run(ctx, r)
}

// history names the task, and gives the jobs that this one continues, oldest first.
func (o *changeOrder) history(r *jobRun) (name string, rounds []agent.Round, err error) {
	book, _, err := r.ledger.Read()
	if err != nil {
		return "", nil, err
	}
	for e := &r.entry; o.Resume != ""; {
		// Only the owner can go on with another machine's job. Going back in time rules out a circle.
		earlier := book.Find(func(c *ledger.Entry) bool {
			return c.Letter.ID == o.Resume && c.Side != ledger.Sent && c.Recorded.Before(e.Recorded) && changeOf(c) != nil &&
				(c.Letter.From == e.Letter.From || e.Side == ledger.Local)
		})
		if earlier == nil && name != "" {
			break // The ledger has forgotten the first rounds.
		}
		if earlier == nil {
			return "", nil, refusal{fault.New(fault.NotFound, "%s knows no job %q from %s", r.name, plaintext.Cut(o.Resume, 40), e.Letter.From).Fix("Send a new request.")}
		}
		e, o = earlier, changeOf(earlier)
		round, err := o.round(r.Machine, e)
		if err != nil {
			return "", nil, err
		}
		name, rounds = cmp.Or(name, round.Result.Task), slices.Insert(rounds, 0, round)
		if o.Resume == "" {
			name = cmp.Or(name, o.taskName(e.Letter.ID))
		}
	}
	return cmp.Or(name, o.taskName(r.entry.Letter.ID)), rounds, nil
}

func (o *changeOrder) round(m *Machine, e *ledger.Entry) (agent.Round, error) {
	round := agent.Round{Want: o.Want, Done: o.Done}
	if e.Error != nil {
		round.Failure = e.Error.Message
	}
	report, err := m.reportOf(*e)
	if err == nil && report.Result != nil {
		err = json.Unmarshal(report.Result, &round.Result)
	}
	return round, err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// taskName ends in the job's id, so that two requests with one topic get a branch each.
func (o *changeOrder) taskName(id string) string {
	if o.Issue > 0 {
		return "issue-" + strconv.Itoa(o.Issue)
	}
	words := strings.Trim(plaintext.Cut(notInName.ReplaceAllString(strings.ToLower(o.Topic), "-"), 40), "-")
	if words == "" || words == "issue" {
		words = "change"
	}
	return words + "-" + plaintext.Cut(id, 8)
}
