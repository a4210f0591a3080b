package gateway

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"sync"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// repeats remembers mutating calls.
type repeats struct {
	mu    sync.Mutex
	calls map[[sha256.Size]byte]mutation
}

type mutation struct {
	running, made bool
	// left is the tool's State after the call.
	left string
}

// admit rejects a mutation that is under way or already made. Otherwise settle must be told how it went.
func (r *repeats) admit(ctx context.Context, tool Tool, arguments json.RawMessage) (settle func(error), err error) {
	if !tool.Mutates || tool.Idempotent {
		return func(error) {}, nil
	}
	state := func() string {
		if tool.State == nil {
			return ""
		}
		ctx, cancel := context.WithTimeout(ctx, tool.Timeout)
		defer cancel()
		return tool.State(ctx, arguments)
	}
	key, now := sha256.Sum256(append([]byte(tool.Name+"\n"), arguments...)), state()

	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.calls[key]
	if earlier.running || earlier.made && earlier.left == now {
		return nil, fault.New(Repeated, "this exact %s call was already made", tool.Name).
			Fix("Look at what it did, and go on from there.")
	}
	if r.calls == nil {
		r.calls = make(map[[sha256.Size]byte]mutation)
	}
	r.calls[key] = mutation{running: true}
	return func(err error) {
		// A call that ran out of time may have had its effect, and without a State nothing can tell.
		if err == nil || tool.State == nil && fault.Is(err, fault.TimedOut) {
			earlier = mutation{made: true, left: state()}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls[key] = earlier
	}, nil
}
