// Package keeper is the process that belongs to one service. It holds the listen address, runs the
// releases that the service's state asks for, checks them, and is the only writer of that state.
//
// Whatever happens, be it an order, a check, an exit or a timer, changes the state under one lock
// and is followed by reconcile, which brings processes and traffic in line with it.
package keeper

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/servicelog"
)

const (
	// firstOrderTime is how long a keeper with nothing to run waits for its first order.
	firstOrderTime = 30 * time.Second
	// saveInterval is how often time served in probation is saved, a failed save is tried again, and a lost record is rewritten.
	saveInterval = 2 * time.Second
)

type keeper struct {
	root, service string
	control       *net.UnixListener
	log           *servicelog.Log
	ended         chan struct{}
	sweep         sweeper

	mu    sync.Mutex
	state *record.Service
	vault *vault
	// unsaved says that the file is behind state, and noted is the last note that was logged.
	unsaved bool
	noted   record.Note
	// reported is the newest outcome for which the hook was started.
	reported string
	runs     []*run
	retries  map[int]*retry
	attempt  *attempt
	waiting  []*session
	front    front
	serving  *run
	guard    *guard
	// unguarded says that the guard could not be started, and that this was logged.
	unguarded bool
	// pending counts the drains, stops and renames under way, and named closes after the last rename.
	pending int
	named   chan struct{}
	// callers counts open connections. While expecting is set, the first is still to come.
	callers   int
	expecting bool
	closing   bool
}

// Run keeps a service until ctx ends, or there is nothing left to run. It changes the working directory.
func Run(ctx context.Context, root, service string) error {
	dir := record.Dir(root, service)
	// A socket's path must be short, so it is named from here.
	if err := os.Chdir(dir); err != nil {
		return err
	}
	s, err := takeOver(ctx, root, service)
	if s == nil || err != nil {
		return err
	}
	defer s.unlock()
	defer s.control.Close()
	state, err := record.Load(root, service)
	if err != nil {
		return err
	}
	k := &keeper{
		root: root, service: service, control: s.control, log: servicelog.Open(dir), sweep: sweeper{done: make(chan struct{})},
		state: state, vault: openVault(root, service, state), noted: state.Last, reported: newestOutcome(state),
		ended: make(chan struct{}), retries: map[int]*retry{},
	}
	defer k.log.Close()
	k.named = k.sweep.done // What the last keeper left may still have the name.
	k.resume(ctx, s)
	go k.accept()
	k.keep(ctx)
	return nil
}

func (k *keeper) keep(ctx context.Context) {
	ticker, firstOrder, interrupted := time.NewTicker(saveInterval), time.After(firstOrderTime), ctx.Done()
	defer ticker.Stop()
	for {
		select {
		case <-k.ended:
			return
		case <-interrupted:
			interrupted = nil
			k.change(k.shutDown)
		case <-firstOrder:
			k.change(func() { k.expecting = false })
		case <-ticker.C:
			k.change(k.repair)
		}
	}
}

// repair stores what is unsaved, and rewrites a record that was lost.
func (k *keeper) repair() {
	// With its folder deleted, nobody could ever stop the service.
	if _, err := os.Lstat(control.Socket); errors.Is(err, os.ErrNotExist) {
		k.closing, k.unsaved = true, false
	}
	if k.unsaved || !k.closing && !record.Intact(k.root, k.service) {
		k.save()
	}
}

// shutDown ends the processes and keeps the state, so that the next keeper starts them again.
func (k *keeper) shutDown() {
	if k.attempt != nil {
		k.reject(errors.New("its keeper was shut down"))
	}
	k.closing = true
	if k.unsaved {
		k.save()
	}
}

// change runs apply under the lock, and then reconciles. All access to the keeper's fields goes through it.
func (k *keeper) change(apply func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if isClosed(k.ended) {
		return
	}
	apply()
	k.reconcile()
	k.updateGuard()
	k.answer()
	if len(k.runs) == 0 && k.pending == 0 && (k.closing || !k.state.Runs() && k.callers == 0 && !k.expecting) {
		close(k.ended)
	}
}

// inBackground runs slow work outside the lock. Orders are not answered, and the keeper does not exit, until it is done.
func (k *keeper) inBackground(work, then func()) {
	k.pending++
	go func() {
		work()
		k.change(func() {
			k.pending--
			if then != nil {
				then()
			}
		})
	}()
}

// commit changes the state only if the change can be stored.
func (k *keeper) commit(change func(*record.Service)) error {
	next := k.state.Clone()
	change(next)
	if err := next.Save(k.root, k.service); err != nil {
		return fmt.Errorf("saving the state of %s: %w", k.service, err)
	}
	k.state = next
	k.saved()
	return nil
}

// save stores a change that must apply even if the disk is full, such as a rollback from a failed release.
func (k *keeper) save() {
	k.unsaved = true
	if err := k.commit(func(*record.Service) {}); err != nil {
		k.log.Add(0, err.Error())
	}
}

func (k *keeper) saved() {
	k.unsaved = false
	if k.noted != k.state.Last {
		k.noted = k.state.Last
		k.log.Add(0, k.noted.Text)
	}
	k.vault.forget(k.state)
	if newest := newestOutcome(k.state); newest != k.reported {
		k.reported = newest
		go func() {
			if err := RunHook(k.root); err != nil {
				k.log.Add(0, "reporting an outcome: "+err.Error())
			}
		}()
	}
}

func newestOutcome(state *record.Service) string {
	if len(state.Outcomes) == 0 {
		return ""
	}
	return state.Outcomes[len(state.Outcomes)-1].ID
}
