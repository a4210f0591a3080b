package server

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/watcher"
)

// maxNamed is how many machines a message names before it counts the rest.
const maxNamed = 5

// selectors is a list, or one text. Unlike in [terms], commas stay within a selector.
type selectors []string

func (s *selectors) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*s = selectors{text}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(s))
}

// amount is a number, or a text such as "25%".
type amount string

func (a *amount) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*string)(a)) != nil {
		*a = amount(data) // The schema has let only a number through.
	}
	return nil
}

type planInput struct {
	targetInput
	Only  names     `json:"only,omitempty" jsonschema:"services; all if left out"`
	Ref   string    `json:"ref,omitempty" jsonschema:"a commit, tag or branch; the head of the watched branch if left out"`
	Then  selectors `json:"then,omitempty" jsonschema:"a selector for each wave after env"`
	Batch amount    `json:"batch,omitempty" jsonschema:"cuts each of then into waves, as 10 or 25%"`
	Need  string    `json:"need,omitempty" jsonschema:"share of a wave that must be proven; 100% if left out"`
	Until string    `json:"until,omitempty" jsonschema:"latest start, as 24h; in a rollout, for each wave"`
}

// plan gives a job, or for a rollout a [groupPlan].
func (s *server) plan(ctx context.Context, c call, in planInput) (any, error) {
	request := fleet.PlanRequest{Dispatch: in.dispatch(c), Source: fleet.Source{Ref: in.Ref}, Only: in.Only}
	request.Rollout, request.Until = fleet.Rollout{Then: in.Then, Batch: string(in.Batch), Need: in.Need}, in.Until
	switch {
	case len(in.Then) > 0 && in.Env == "":
		return nil, fault.New(fault.BadInput, "a rollout has no first wave").Fix("Give its machines as env.")
	case len(in.Then) == 0 && (in.Batch != "" || in.Need != ""):
		return nil, fault.New(fault.BadInput, "batch and need are about the waves of then, which is missing").Fix("Give the first wave as env, and the other machines as then.")
	case len(in.Then) > 0:
		return s.planGroup(ctx, c, fleet.DeployRequest{PlanRequest: request})
	case request.IsForSeveral() && in.Ref != "":
		return s.planEachAndAll(ctx, c, request)
	}
	job, err := c.Deploys.Plan(ctx, request)
	s.noteShown(ctx, c, job)
	return jobResult(job, err)
}

// planEachAndAll gives a group of plans, with one more fingerprint that sends their commit to all those machines.
func (s *server) planEachAndAll(ctx context.Context, c call, request fleet.PlanRequest) (fleet.Job, error) {
	all, err := s.planGroup(ctx, c, fleet.DeployRequest{PlanRequest: request})
	if err != nil {
		return fleet.Job{}, err
	}
	request.Ref = all.Result.Commit
	job, err := c.Deploys.Plan(ctx, request)
	if err != nil {
		return fleet.Job{}, err
	}
	s.noteShown(ctx, c, job)
	job.Result, err = json.Marshal(all.Result)
	return jobResult(job, err)
}

// groupPlan is a dry run of a deploy to several machines. It is no job, but has its keys where a plan's job has them.
type groupPlan struct {
	State  fleet.JobState `json:"state"`
	Kind   string         `json:"kind"`
	Result groupPreview   `json:"result"`
}

type groupPreview struct {
	Fingerprint string   `json:"fingerprint"`
	Only        []string `json:"only,omitempty"`
	fleet.Preview
}

func (s *server) planGroup(ctx context.Context, c call, request fleet.DeployRequest) (_ groupPlan, err error) {
	var warnings []string
	if request.Ref == "" {
		request.Ref, warnings, err = publishedHead(ctx, c, request)
		if err != nil {
			return groupPlan{}, err
		}
	}
	preview, err := dryRun(ctx, c, request)
	if err != nil {
		return groupPlan{}, err
	}
	earlier, _ := s.shown.get(c, preview.Fingerprint)
	preview.Warnings = slices.Concat(earlier.stillUnderWay(c), warnings, preview.Warnings)
	request.Ref, request.Previewed = preview.Commit, preview.Fingerprint
	s.remember(ctx, c, preview.Fingerprint, shownPlan{request: request, job: earlier.job})
	return groupPlan{fleet.JobSucceeded, "plan", groupPreview{preview.Fingerprint, request.Only, preview}}, nil
}

// stillUnderWay warns an agent that plans again what it has just sent.
func (p shownPlan) stillUnderWay(c call) []string {
	if p.job == "" {
		return nil
	}
	job, err := c.Jobs.Get(p.job)
	if err != nil || job.IsSettled() {
		return nil
	}
	return []string{fmt.Sprintf("You have already sent this plan, as job %s, which is still under way. Deploying it again would supersede that.", p.job)}
}

// dryRun sends nothing. It fetches the descriptors that have changed.
func dryRun(ctx context.Context, c call, request fleet.DeployRequest) (fleet.Preview, error) {
	request.DryRun = true
	job, err := c.Deploys.Deploy(ctx, request)
	if err != nil {
		return fleet.Preview{}, err
	}
	return *job.Preview, nil
}

// publishedHead gives the commit that all watchers of the first wave have as their branch's head.
func publishedHead(ctx context.Context, c call, request fleet.DeployRequest) (commit string, warnings []string, err error) {
	request.Ref = strings.Repeat("0", 40) // Who is in the first wave does not depend on the commit.
	preview, err := dryRun(ctx, c, request)
	if err != nil {
		return "", nil, err
	}
	first := preview.Waves[0].Machines
	published, err := c.Deploys.Services("")
	if err != nil {
		return "", nil, err
	}
	heads := make(map[string]string)
	var behind []string
	for _, w := range published.Watchers {
		if w.Branch != "" && watcher.IsCommitID(w.Head) { // With no branch, its head is only what it last deployed.
			heads[w.Machine] = w.Head
		}
		if w.FetchError != "" && slices.Contains(first, w.Machine) {
			behind = append(behind, w.Machine)
		}
	}
	if len(behind) > 0 {
		warnings = append(warnings, "This head may be out of date, since the last fetch failed on "+lists.Some(behind, maxNamed)+".")
	}
	commit, err = sharedHead(first, heads)
	return commit, warnings, err
}

func sharedHead(machines []string, heads map[string]string) (string, error) {
	const fix = "Give ref, or plan again once each has fetched its branch in a cycle. status shows their heads."
	var said []string
	for _, same := range lists.GroupBy(machines, func(machine string) string { return heads[machine] }) {
		if heads[same[0]] == "" {
			return "", fault.New(fault.Refused, "no head of a branch has been published by %s", lists.Some(same, maxNamed)).Fix(fix)
		}
		said = append(said, fmt.Sprintf("%.12s (%s)", heads[same[0]], lists.Some(same, maxNamed)))
	}
	if len(said) > 1 {
		return "", fault.New(fault.Refused, "the watchers have published different heads: %s", lists.Some(said, maxNamed)).Fix(fix)
	}
	return heads[machines[0]], nil
}

type deployInput struct {
	Fingerprint string `json:"fingerprint" jsonschema:"the one that plan gave"`
	timeout
}

func (s *server) deploy(ctx context.Context, c call, in deployInput) (fleet.Job, error) {
	plan, shown := s.shown.get(c, in.Fingerprint)
	if !shown {
		return fleet.Job{}, fault.New(fault.Refused, "you have not been shown a plan with the fingerprint %.40q", in.Fingerprint).
			Fix("Call plan, or fleet_job for a plan that was pending, and read it first.")
	}
	request := plan.request
	request.Watch, request.Detach = c.dispatch(request.To, in.timeout, mailedWait).Watch, true
	request.KeepGoing = true // A client that gives up on the call has not asked for the old release back.
	if !request.IsForSeveral() {
		return jobResult(c.Deploys.Deploy(ctx, request))
	}
	if err := plan.checkFresh(ctx, c); err != nil {
		return fleet.Job{}, err
	}
	job, err := c.Deploys.Deploy(ctx, request)
	// Even after a failure, since its letters may be queued. No other plan or deploy has run meanwhile.
	plan.used, plan.job = true, job.ID
	s.shown.put(c, in.Fingerprint, plan)
	return jobResult(job, err)
}

// checkFresh refuses a plan for several machines that was used, or that could not be made today.
// Sent twice, a rollout would supersede itself, or bring back a commit that has since been taken back.
func (p shownPlan) checkFresh(ctx context.Context, c call) error {
	switch {
	case p.used && p.job != "":
		return fault.New(fault.Stale, "this plan has already been sent, as job %s", p.job).Fix("Nothing was sent again. fleet_job shows how it stands. To send it anew, plan again.")
	case p.used:
		return fault.New(fault.Stale, "this plan was used by a call that failed").Fix("Ask your user whether `fleet jobs` lists its deploy. If not, plan again.")
	}
	_, err := dryRun(ctx, c, p.request)
	if fault.Is(err, fault.Refused) || fault.Is(err, fault.BadInput) || fault.Is(err, fault.UnknownMachine) || fault.Is(err, fault.TooLarge) {
		return fault.New(fault.Stale, "the plan is stale: %v", err).Fix("Nothing was sent. Plan again.")
	}
	return err
}
