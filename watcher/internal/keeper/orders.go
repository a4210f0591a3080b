package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// session is an order whose sender waits for its end.
type session struct {
	// steps drops what a sender does not read, since a keeper must never wait for one.
	steps chan control.Reply
	done  chan error
	// rejected is why its candidate, culprit, got no traffic. liveFailed is a failure of the live release meanwhile.
	rejected, liveFailed error
	culprit              *run
	switched             bool
}

// attempt is a deploy or rollback up to its switch.
type attempt struct {
	order          control.Order
	session        *session
	release, needs int
	run            *run
	// oldSecrets is set for a release that is started with its kept values.
	oldSecrets *oldSecrets
}

func (k *keeper) accept() {
	for {
		conn, err := k.control.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // Out of descriptors, perhaps.
			continue
		}
		go k.serve(conn)
	}
}

func (k *keeper) serve(conn net.Conn) {
	defer conn.Close()
	var open bool
	k.change(func() {
		if !record.Intact(k.root, k.service) {
			k.repair() // The caller may be about to read it.
		}
		k.callers, open = k.callers+1, !k.closing
	})
	defer k.change(func() { k.callers-- })
	replies := json.NewEncoder(conn)
	var order control.Order
	if !open || replies.Encode(control.Greeting{Version: control.Version, Pid: os.Getpid()}) != nil || json.NewDecoder(conn).Decode(&order) != nil {
		return
	}
	s := &session{steps: make(chan control.Reply, 256), done: make(chan error, 1)}
	k.change(func() {
		k.expecting, k.waiting = false, append(k.waiting, s)
		if err := k.execute(order, s); err != nil {
			k.finish(s, err)
		}
	})
	go func() {
		_, _ = io.Copy(io.Discard, conn) // It returns when the sender hangs up.
		k.change(func() {
			if k.attempt != nil && k.attempt.session == s {
				k.reject(errors.New("its deploy was interrupted"))
			}
			k.finish(s, nil)
		})
	}()
	for step := range s.steps {
		_ = replies.Encode(step) // A hang-up is seen above.
	}
	last := control.Reply{Done: true}
	if err := <-s.done; err != nil {
		last.Error = fault.From(err)
	}
	_ = replies.Encode(last)
}

func (k *keeper) execute(order control.Order, s *session) error {
	switch order.Verb {
	case control.Await:
		return k.vault.supply(order.Secrets)
	case control.Log:
		k.log.Add(order.Release.Number, order.Text)
		k.finish(s, nil)
		return nil
	}
	// Orders come one at a time, so the sender of an earlier one is gone.
	if k.attempt != nil {
		k.reject(errors.New("its deploy was interrupted"))
	}
	switch order.Verb {
	case control.Deploy, control.Rollback:
		return k.begin(order, s)
	case control.Undo:
		if k.state.Switch.Operation != order.Operation {
			return nil
		}
		clear(k.retries)
		undone := k.state.Switch.To
		k.state.Undo(order.Reason)
		k.wentBack(undone)
		k.state.Health = descriptors.HealthStarting
		k.save()
		return nil
	case control.Reject:
		if k.state.Release(order.Release.Number) == nil {
			k.state.Propose(order.Release)
			k.state.Reject(order.Reason)
			k.save()
		}
		k.finish(s, nil)
		return nil
	case control.Stop:
		return k.commit(func(s *record.Service) { s.Stopped = true; s.Note("stopped on request") })
	case control.Remove:
		return k.commit((*record.Service).Remove)
	case control.Restart:
		return k.restart(order.Secrets)
	}
	return fault.New(fault.NewerFormat, "this keeper does not know the order %q", order.Verb)
}

func (k *keeper) restart(values record.Values) error {
	if err := k.vault.supply(values); err != nil {
		return err
	}
	clear(k.retries)
	if r := k.runOf(k.state.Live); r != nil {
		r.spent = true
	}
	return k.commit(func(s *record.Service) {
		s.Stopped, s.Health, s.OldSecrets, s.Revived = false, descriptors.HealthStarting, nil, time.Time{}
		s.Note("restarted on request")
	})
}

// begin starts a candidate: a new release, or an earlier one that a person wants back.
func (k *keeper) begin(order control.Order, s *session) error {
	number := order.Release.Number
	if k.state.Live != order.Replaces {
		return fault.New(fault.Stale, "the live release of %s is now %d, and was %d", k.service, k.state.Live, order.Replaces).
			Fix("See `fleet releases`, and ask again.")
	}
	if err := k.canListen(order.Release.Spec.Settings); err != nil {
		return err
	}
	if order.Verb == control.Deploy {
		if err := k.vault.keep(number, only(order.Release.Spec.Settings.Secrets, order.Secrets)); err != nil {
			return err
		}
		if err := k.commit(func(s *record.Service) { s.Propose(order.Release) }); err != nil {
			return err
		}
	}
	release := k.state.Release(number)
	if release == nil || release.Pruned {
		return fault.New(fault.NotFound, "release %d is no longer kept", number)
	}
	delete(k.retries, number)
	k.attempt = &attempt{order: order, session: s, release: number, needs: release.Spec.Settings.Health.Passes, run: k.runOf(number)}
	if release.State == descriptors.ReleaseProven {
		k.attempt.needs = 1
	}
	if order.Verb == control.Rollback {
		k.attempt.oldSecrets = k.onlyValuesChanged(k.state.Current(), release, order.Secrets)
	}
	return nil
}

// reject gives up the candidate. Its sender hears of it when what was live serves again.
func (k *keeper) reject(why error) {
	a := k.attempt
	k.attempt, a.session.culprit = nil, a.run
	failure := fault.From(fmt.Errorf("release %d of %s did not come up: %w", a.release, k.service, why))
	a.session.rejected = failure
	if failure.Hint == "" {
		failure.Hint = fmt.Sprintf("See `fleet logs --service %s`.", k.service)
	}
	k.state.Reject(brief(why))
	k.save()
}

// answer ends the orders that are done.
func (k *keeper) answer() {
	if k.attempt != nil || k.pending > 0 {
		return
	}
	settled := !k.state.Runs() || k.serving != nil && k.serving == k.runOf(k.state.Live)
	for _, s := range slices.Clone(k.waiting) {
		switch {
		case !settled && s.liveFailed == nil:
		case s.rejected != nil:
			k.finish(s, withOutput(s.rejected, s.culprit))
		case s.switched: // A failure after the switch is reported as an outcome.
			k.finish(s, nil)
		default:
			k.finish(s, s.liveFailed)
		}
	}
}

// withOutput adds what a failed candidate printed, which usually says why.
func withOutput(err error, r *run) error {
	if r == nil || !r.retiring {
		return err
	}
	if printed := strings.TrimSpace(r.output.excerpt.String()); printed != "" {
		return fmt.Errorf("%w\n%s\n%s", err, descriptors.Printed, plaintext.Block(printed))
	}
	return err
}

func (k *keeper) finish(s *session, err error) {
	if i := slices.Index(k.waiting, s); i >= 0 {
		k.waiting = slices.Delete(k.waiting, i, i+1)
		s.done <- err
		close(s.steps)
	}
}

func (k *keeper) tell(step, format string, args ...any) {
	for _, s := range k.waiting {
		select {
		case s.steps <- control.Reply{Step: step, Message: fmt.Sprintf(format, args...)}:
		default:
		}
	}
}
