package server

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/watcher"
)

// deploying is what the deploy tools share.
type deploying struct {
	// lock is a channel, so that a cancelled call can stop waiting for it.
	lock chan struct{}
	// shown has a machine's name for each [shownPlan].
	shown sync.Map
}

type shownPlan struct {
	client      *mcp.ServerSession
	fingerprint string
}

func newDeploying() *deploying { return &deploying{lock: make(chan struct{}, 1)} }

// noteShown remembers a plan that is about to be returned. The result of a cancelled call reaches nobody.
func (d *deploying) noteShown(ctx context.Context, c call, job fleet.Job) {
	var plan watcher.Plan
	if d == nil || ctx.Err() != nil || job.Kind != "plan" || job.State != fleet.JobSucceeded || json.Unmarshal(job.Result, &plan) != nil {
		return
	}
	key := shownPlan{c.request.Session, plan.Fingerprint}
	if _, known := d.shown.Swap(key, job.To); !known {
		go func() {
			_ = key.client.Wait() // The session is over, whatever the error.
			d.shown.Delete(key)
		}()
	}
}

func (d *deploying) planned(c call, fingerprint string) (machine string, shown bool) {
	value, _ := d.shown.Load(shownPlan{c.request.Session, fingerprint})
	machine, shown = value.(string)
	return machine, shown
}

// addSerial offers a tool of the deploy set. Only one of those runs at a time.
func addSerial[In, Out any](s *server, name string, e effect, description string, handle func(context.Context, call, In) (Out, error)) {
	add(s, name, e, description, func(ctx context.Context, c call, in In) (out Out, err error) {
		select {
		case s.deploying.lock <- struct{}{}:
			defer func() { <-s.deploying.lock }()
		case <-ctx.Done():
			return out, ctx.Err()
		}
		return handle(ctx, c, in)
	})
}
