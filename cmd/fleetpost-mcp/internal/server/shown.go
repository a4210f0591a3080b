package server

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/watcher"
)

// shownPlan is what deploy sends for a fingerprint.
type shownPlan struct {
	request fleet.DeployRequest
	// used and job are only for a plan for several machines, since a watcher itself knows when its own is spent.
	// The job is empty if the call failed before it had one.
	used bool
	job  string
}

// shownPlans has the plans that each client has seen, until its session ends.
type shownPlans struct {
	lock  sync.Mutex
	plans map[*mcp.ServerSession]map[string]shownPlan
}

func (s *shownPlans) get(c call, fingerprint string) (plan shownPlan, found bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	plan, found = s.plans[c.request.Session][fingerprint]
	return plan, found
}

func (s *shownPlans) put(c call, fingerprint string, plan shownPlan) {
	s.lock.Lock()
	defer s.lock.Unlock()
	client := c.request.Session
	if s.plans == nil {
		s.plans = make(map[*mcp.ServerSession]map[string]shownPlan)
	}
	if s.plans[client] == nil {
		s.plans[client] = make(map[string]shownPlan)
		go s.forgetAtEnd(client)
	}
	s.plans[client][fingerprint] = plan
}

func (s *shownPlans) forgetAtEnd(client *mcp.ServerSession) {
	_ = client.Wait() // The session is over, whatever the error.
	s.lock.Lock()
	defer s.lock.Unlock()
	delete(s.plans, client)
}

// remember keeps a plan that is about to be returned. The result of a cancelled call reaches nobody.
func (s *server) remember(ctx context.Context, c call, fingerprint string, plan shownPlan) {
	if s.allowApply && ctx.Err() == nil {
		s.shown.put(c, fingerprint, plan)
	}
}

// noteShown remembers the plans that a job or a group has made.
func (s *server) noteShown(ctx context.Context, c call, job fleet.Job) {
	for _, member := range job.Jobs {
		s.noteShown(ctx, c, member)
	}
	var plan watcher.Plan
	if job.Kind != "plan" || job.State != fleet.JobSucceeded || json.Unmarshal(job.Result, &plan) != nil {
		return
	}
	request := fleet.DeployRequest{Fingerprint: plan.Fingerprint}
	request.To = job.To
	s.remember(ctx, c, plan.Fingerprint, shownPlan{request: request})
}
