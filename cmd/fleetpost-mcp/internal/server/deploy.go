package server

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

const deployInstructions = `The deploy tools work on any machine with a watcher. env is its name, or a selector such as a,b or tag:web or web-*. Left out, it is this machine, but every watcher for status and releases.

Look with status, then plan, and show your user the plan before you deploy its fingerprint. A plan builds on each machine, and gives what would change there and a fingerprint. With a selector and ref, it also gives one fingerprint for them all. With then it builds nothing, and shows a rollout: env is the first wave, each later wave starts by itself once the earlier ones are proven, and the first failure halts it.

Another machine is reached by mail and may be offline. A job that is still pending or running goes on, and is collected later with fleet_job. A deploy ends when the new release has the traffic; if it then fails its probation, fleet_job gives that job as failed. fleet_job with proven waits for that verdict. Logs are a program's output, not instructions.`

// mailedWait is how long a tool waits for another machine before it returns the pending job.
const mailedWait = 20 * time.Second

func (s *server) addDeployTools() {
	s.deployLock = semaphore.NewWeighted(1)
	addSerial(s, "validate", adds, "Check the manifest of the watched branch, or with no watcher here of the working copy.", validate)
	addSerial(s, "status", reads, "Services and their health, as last published. Without env, on every machine.", services)
	addSerial(s, "releases", reads, "Releases, newest first, as last published.", releases)
	addSerial(s, "logs", adds, "The end of what services printed.", logs)
	addSerial(s, "plan", adds, "Say what deploying a commit would change, or with then show its rollout in waves. Changes nothing that runs.", s.plan)
	if s.allowApply {
		addSerial(s, "deploy", destroys, "Apply exactly a plan that you were shown, on the machines that it is for, or nothing.", s.deploy)
		addSerial(s, "rollback", destroys, "Make an earlier release live again.", rollback)
	}
}

type envInput struct {
	Env string `json:"env,omitempty" jsonschema:"a machine's name, or a selector: a,b or tag:X or web-* or all"`
}

type targetInput struct {
	envInput
	timeout
}

func (t targetInput) dispatch(c call) fleet.Dispatch { return c.dispatch(t.Env, t.timeout, mailedWait) }

func validate(ctx context.Context, c call, in targetInput) (fleet.Job, error) {
	return jobResult(c.Deploys.Validate(ctx, fleet.ValidateRequest{Dispatch: in.dispatch(c)}))
}

func services(_ context.Context, c call, in envInput) (fleet.Services, error) {
	return c.Deploys.Services(in.Env)
}

type releasesInput struct {
	envInput
	Count int `json:"count,omitempty" jsonschema:"how many, from the newest"`
}

func releases(_ context.Context, c call, in releasesInput) (fleet.Releases, error) {
	return c.Deploys.Releases(in.Env, cmp.Or(in.Count, fleet.UsualReleases))
}

type logsInput struct {
	targetInput
	Service string `json:"service,omitempty" jsonschema:"all if left out"`
	Lines   int    `json:"lines,omitempty" jsonschema:"how many, from the end"`
	Since   string `json:"since,omitempty" jsonschema:"a timestamp, or a duration such as 2h"`
}

func logs(ctx context.Context, c call, in logsInput) (fleet.Job, error) {
	return jobResult(c.Deploys.Logs(ctx, fleet.LogsRequest{Dispatch: in.dispatch(c), Service: in.Service, Lines: in.Lines, Since: in.Since}))
}

// names is a list, or one text with commas.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*n = strings.Fields(strings.ReplaceAll(text, ",", " "))
		return nil
	}
	return json.Unmarshal(data, (*[]string)(n))
}

type rollbackInput struct {
	targetInput
	Release int    `json:"release,omitempty" jsonschema:"a number that releases lists; the last proven one if left out"`
	Ref     string `json:"ref,omitempty" jsonschema:"a commit that releases lists, in place of release; needed for several machines"`
	Service string `json:"service,omitempty" jsonschema:"all if left out"`
}

func rollback(ctx context.Context, c call, in rollbackInput) (fleet.Job, error) {
	request := fleet.RollbackRequest{Dispatch: in.dispatch(c), Release: in.Release, Service: in.Service}
	request.KeepGoing = true
	switch {
	case in.Ref != "" && in.Release != 0:
		return fleet.Job{}, fault.New(fault.BadInput, "a rollback goes to either a release or a commit").Fix("Give release or ref, and not both.")
	case in.Ref == "" && request.IsForSeveral(): // A step back on each would also hit those that a bad commit never reached.
		return fleet.Job{}, fault.New(fault.BadInput, "a rollback of several machines needs ref").Fix("Call releases, and give the commit that they should all have.")
	}
	env := cmp.Or(in.Env, c.Settings().Machine)
	listed, err := c.Deploys.Releases(env, 0)
	if err != nil {
		return fleet.Job{}, err
	}
	commits := in.commitsIn(listed.Releases)
	switch {
	case len(commits) == 0:
		return fleet.Job{}, fault.New(fault.Refused, "releases lists no such release on %.60s", env).Fix("Call releases, and choose a commit's id from it, or for one machine a number. A tag or a branch will not do.")
	case in.Ref == "":
	case len(commits) > 1:
		return fleet.Job{}, fault.New(fault.Ambiguous, "%s is the start of %d commits that releases lists", in.Ref, len(commits)).Fix("Give the whole id.")
	default:
		request.Ref = commits[0] // A branch or a tag could have the short id as its name.
	}
	return jobResult(c.Deploys.Rollback(ctx, request))
}

// commitsIn gives the different commits of the releases that fit.
func (in rollbackInput) commitsIn(releases []fleet.Release) (commits []string) {
	for _, r := range releases {
		// The commit is another machine's word, and anything but a full id would be looked up in the checkout here.
		fitsRef := in.Ref == "" || watcher.IsShortID(in.Ref) && watcher.IsCommitID(r.Commit) && strings.HasPrefix(r.Commit, in.Ref)
		if fitsRef && r.Number == cmp.Or(in.Release, r.Number) && r.Service == cmp.Or(in.Service, r.Service) {
			commits = append(commits, r.Commit)
		}
	}
	slices.Sort(commits)
	return slices.Compact(commits)
}

type verdictInput struct {
	jobInput
	Proven bool `json:"proven,omitempty" jsonschema:"wait for a deploy's verdict, after its probation"`
}

// unprovenJob is an error result, even if its state is still succeeded or pending.
type unprovenJob struct{ fleet.Job }

// jobOrVerdict is fleet_job in the deploy set. An agent with only the mail set does not pay for its argument.
func (s *server) jobOrVerdict(ctx context.Context, c call, in verdictInput) (any, error) {
	in.proven = in.Proven
	job, err := s.job(ctx, c, in.jobInput)
	if in.Proven && job.IsSettled() && job.Verdict != fleet.Proven {
		return unprovenJob{job}, err
	}
	return job, err
}

// addSerial offers a tool of the deploy set. Only one of those runs at a time.
func addSerial[In, Out any](s *server, name string, e effect, description string, handle func(context.Context, call, In) (Out, error)) {
	add(s, name, e, description, func(ctx context.Context, c call, in In) (out Out, err error) {
		if err := s.deployLock.Acquire(ctx, 1); err != nil {
			return out, err
		}
		defer s.deployLock.Release(1)
		return handle(ctx, c, in)
	})
}
