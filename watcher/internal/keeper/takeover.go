package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/proxy"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

const (
	lockFile = "keeper.lock"
	// predecessorTime is how long a keeper may take to drain and stop its service.
	predecessorTime = time.Minute
	// handoverVariable is set for a keeper that a guard has started.
	handoverVariable = "FLEETPOST_HANDOVER"
)

// The files that a guard holds, in the order in which it passes them on.
const (
	controlFile = iota
	listenFile
	outputFile
	heldFiles
)

// handover says what those files are. The program may be upgraded while a guard waits, so later versions must read it too.
type handover struct {
	Listen string `json:"listen,omitempty"`
	// Release is 0 if no instance was serving.
	Release  int             `json:"release,omitempty"`
	Instance runtimes.Handle `json:"instance,omitzero"`
}

// takeover is the service's lock, with whatever the last keeper left open.
type takeover struct {
	handover
	unlock   func()
	control  *net.UnixListener
	listener *net.TCPListener
	output   *os.File
	// killed says that the last keeper died, and was not asked to end.
	killed bool
}

// takeOver gives nil if the service has a keeper already. It works in the service's folder.
func takeOver(ctx context.Context, root, service string) (*takeover, error) {
	if passed := os.Getenv(handoverVariable); passed != "" {
		return fromGuard(ctx, passed)
	}
	s := &takeover{}
	asked := false
	for deadline := time.Now().Add(predecessorTime); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		// While a guard holds the socket, a keeper is on its way and greets in a moment.
		greeting := control.Greet(".")
		if greeting.Version >= control.Version {
			return nil, nil
		}
		if greeting.Outdated() && !asked {
			asked = true
			if err := s.displace(root, service, greeting.Pid); err != nil {
				return nil, err
			}
		}
		var err error
		s.unlock, err = statefile.TryLock(lockFile)
		if err != nil {
			return nil, err
		}
		if s.unlock != nil {
			return s, s.openControl()
		}
	}
	return nil, errors.New("another keeper holds the service, and does not answer")
}

func (s *takeover) openControl() (err error) {
	if err := statefile.Remove(control.Socket); err != nil {
		return err
	}
	s.control, err = net.ListenUnix("unix", &net.UnixAddr{Name: control.Socket, Net: "unix"})
	return err
}

// displace ends a keeper of an earlier version, which can pass nothing on. It takes the address the moment
// that is free, so that new connections wait while the service is started again.
func (s *takeover) displace(root, service string, pid int) error {
	state, err := record.Load(root, service)
	if err != nil {
		return err
	}
	old, err := os.FindProcess(pid)
	if err == nil {
		err = old.Signal(syscall.SIGTERM)
	}
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("ending the keeper of an earlier version: %w", err)
	}
	if state.Runs() {
		s.Listen = state.Current().Spec.Settings.Listen
	}
	for deadline := time.Now().Add(5 * time.Second); s.Listen != "" && s.listener == nil && time.Now().Before(deadline); {
		s.listener, _ = proxy.Bind(s.Listen) // If it stays taken, the keeper reports that.
	}
	return nil
}

func fromGuard(ctx context.Context, passed string) (*takeover, error) {
	s := &takeover{killed: true}
	err := json.Unmarshal([]byte(passed), &s.handover)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", handoverVariable, err)
	}
	// A keeper that is killed as it replaces its guard leaves two.
	waiting, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	s.unlock, err = statefile.Lock(waiting, lockFile)
	if err != nil {
		return nil, fmt.Errorf("another keeper holds the service: %w", err)
	}
	s.control, err = inheritedListener[*net.UnixListener](controlFile)
	if err != nil {
		return nil, err
	}
	s.control.SetUnlinkOnClose(true)
	if s.Release != 0 {
		s.output = inherited(outputFile)
	}
	if s.Listen != "" {
		s.listener, err = inheritedListener[*net.TCPListener](listenFile)
	}
	return s, err
}

func inheritedListener[L net.Listener](index int) (none L, _ error) {
	file := inherited(index)
	defer file.Close()
	listener, err := net.FileListener(file)
	if err != nil {
		return none, err
	}
	return listener.(L), nil
}

// resume goes on with what the last keeper left, clears away the rest, and starts what should be running.
func (k *keeper) resume(ctx context.Context, s *takeover) {
	k.change(func() {
		k.resumeFront(s)
		spared, before := k.adopt(s), k.state.Clone()
		k.updateGuard() // Before the save, which may be slow.
		k.inBackground(func() { k.sweep.leftovers(ctx, k.root, k.service, before, spared) }, nil)
		k.state.Reject("its keeper ended while it was starting")
		if k.state.Runs() && len(k.runs) == 0 {
			k.state.Resume()
		}
		if k.state.Runs() && s.killed {
			k.state.Revive()
		}
		k.expecting = !s.killed
		k.save()
	})
}

func (k *keeper) resumeFront(s *takeover) {
	if s.listener == nil {
		return
	}
	if !k.state.Runs() || k.state.Current().Spec.Settings.Listen != s.Listen {
		_ = s.listener.Close()
		return
	}
	k.front = frontFor(k.state.Current().Spec.Settings)
	k.front.proxy = proxy.Serve(s.listener, k.front.options())
}

// sweeper ends what earlier keepers left. Nothing starts before it has.
type sweeper struct {
	done chan struct{}
	// spared is the instance that this keeper adopted, if any.
	spared []runtimes.Handle

	mu          sync.Mutex
	sweptEngine bool
}

func (s *sweeper) leftovers(ctx context.Context, root, service string, state *record.Service, spared []runtimes.Handle) {
	defer close(s.done)
	s.spared = spared
	var engine runtimes.Runtime
	for _, release := range state.Releases {
		if release.Spec.Settings.Container != nil {
			engine = runtimes.For(root, release.Spec)
		}
	}
	if engine != nil {
		_ = s.containers(ctx, engine) // One that is not up yet is asked again before a container starts.
	}
	_ = runtimes.For(root, runtimes.Spec{Service: service}).Sweep(ctx, spared...) // It fails only to remove its records.
}

func (s *sweeper) containers(ctx context.Context, engine runtimes.Runtime) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sweptEngine {
		return nil
	}
	err := engine.Sweep(ctx, s.spared...)
	s.sweptEngine = err == nil
	return err
}
