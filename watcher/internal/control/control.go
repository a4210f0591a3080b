// Package control is how a watcher talks to a keeper: lines of JSON over a socket in the service's folder.
// The keeper greets, the watcher sends one order, and the keeper replies until it is done.
// Hanging up gives up a release that has not been switched to.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

const (
	// Version changes when a keeper that is already running would misread an order, or drop a release's settings. A newer keeper replaces it.
	Version = 3
	// Socket is there while a keeper runs, and after it was killed.
	Socket = "keeper.sock"

	greetTimeout = 5 * time.Second
)

// Greeting is a keeper's first line, in every version.
type Greeting struct {
	Version int `json:"version"`
	Pid     int `json:"pid"`
}

// Verb is what an order asks for.
type Verb string

// The orders. Each is done when the service is as it should be, and what it left has ended.
const (
	Deploy   Verb = "deploy"
	Rollback Verb = "rollback"
	Undo     Verb = "undo"
	Await    Verb = "await"
	Stop     Verb = "stop"
	Restart  Verb = "restart"
	Remove   Verb = "remove"
)

// The orders that only record something. They are done at once.
const (
	// Log adds Text to the service's log, as output of Release.
	Log Verb = "log"
	// Reject lists Release as one that failed, for Reason, before it could be started.
	Reject Verb = "reject"
)

// Order is a request to a keeper.
type Order struct {
	Verb Verb `json:"verb"`
	// Operation names the deploy or rollback, so that Undo can take back exactly its switch.
	Operation string `json:"operation,omitempty"`
	Requester string `json:"requester,omitempty"`
	// Release is the one to deploy, or to go back to.
	Release record.Release `json:"release,omitzero"`
	// Secrets are the present values of those that this release, or any kept one, needs.
	Secrets record.Values `json:"secrets,omitempty"`
	// LastRollback is the watcher's count of rollbacks, this one included.
	LastRollback int `json:"last_rollback,omitempty"`
	// Replaces is the release that must be live for a deploy or rollback to begin.
	Replaces int    `json:"replaces,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Text     string `json:"text,omitempty"`
}

// Reply is a step of progress, or the end of an order.
type Reply struct {
	Step    string       `json:"step,omitempty"`
	Message string       `json:"message,omitempty"`
	Done    bool         `json:"done,omitempty"`
	Error   *fault.Error `json:"error,omitempty"`
}

// ErrNoKeeper means that none took the order: there is none, or only one of an earlier version.
var ErrNoKeeper = errors.New("no keeper answers")

// dial connects to the keeper of the service whose folder is dir.
func dial(dir string) (net.Conn, error) {
	const maxSocketPath = 103 // on macOS; Linux allows 107
	if len(filepath.Join(dir, Socket)) > maxSocketPath {
		short, err := os.MkdirTemp("/tmp", "fleetpost-")
		if err != nil {
			return nil, err
		}
		defer func() { _ = os.RemoveAll(short) }()
		if err := os.Symlink(dir, filepath.Join(short, "s")); err != nil {
			return nil, err
		}
		dir = filepath.Join(short, "s")
	}
	return net.Dial("unix", filepath.Join(dir, Socket))
}

// Alive reports whether a keeper runs. Unlike a recorded pid, a socket cannot pass to another program.
func Alive(dir string) bool {
	conn, err := dial(dir)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// Greet gives the greeting of the keeper that runs. It is zero if there is none, or it is ending or stuck.
func Greet(dir string) (greeting Greeting) {
	conn, err := dial(dir)
	if err != nil {
		return Greeting{}
	}
	defer conn.Close()
	if conn.SetDeadline(time.Now().Add(greetTimeout)) != nil || json.NewDecoder(conn).Decode(&greeting) != nil {
		return Greeting{}
	}
	return greeting
}

// Outdated reports whether it comes from a keeper of an earlier version.
func (g Greeting) Outdated() bool { return 0 < g.Version && g.Version < Version }

// Killed reports whether a keeper ended without clearing up.
func Killed(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, Socket))
	return err == nil && !Alive(dir)
}

// Send has an order carried out, and passes on each step.
func Send(ctx context.Context, dir string, order Order, step func(step, message string)) error {
	conn, err := dial(dir)
	if err != nil {
		return ErrNoKeeper
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	lines := json.NewDecoder(conn)
	var greeting Greeting
	if lines.Decode(&greeting) != nil || greeting.Outdated() {
		return ErrNoKeeper
	}
	if greeting.Version != Version {
		return fault.New(fault.NewerFormat, "the keeper of %s speaks version %d, and this Fleetpost version %d", filepath.Base(dir), greeting.Version, Version).
			Fix("End it with `kill %d`. The next `fleet sync` starts the service under a new keeper.", greeting.Pid)
	}
	for err = json.NewEncoder(conn).Encode(order); err == nil && ctx.Err() == nil; {
		var reply Reply
		err = lines.Decode(&reply)
		switch {
		case err != nil:
		case reply.Error != nil:
			return reply.Error
		case reply.Done:
			return nil
		default:
			step(reply.Step, reply.Message)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("the keeper of %s %w", filepath.Base(dir), ErrLost)
}

// ErrLost means that the keeper ended while it had the order.
var ErrLost = errors.New("ended before it was done")
