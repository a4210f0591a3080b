package fleet

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// cycler runs cycles for an operation that stays a while. Parcels move beside the
// cycles and not within them, so that a large one holds up no letter.
type cycler struct {
	machine *Machine
	// done is told of each cycle, and of each move of parcels that did something.
	// A failure that the cycle before had too is left out.
	done    func(log string, err error)
	failing fault.Code

	moving atomic.Int32
	work   sync.WaitGroup
}

// maxMoves lets the parcels of a later cycle pass those that an earlier one is still moving.
const maxMoves = 3

func (c *cycler) cycle(ctx context.Context) {
	var log local.Journal
	foundFolder, err := c.machine.exchange(ctx, &log)
	var failing fault.Code
	if err != nil {
		failing = fault.From(err).Code
	} else if c.failing != "" {
		log.Say("cycles work again")
	}
	switch text, _ := log.Take(); {
	case ctx.Err() != nil:
	case failing == c.failing:
		c.done(text, nil)
	default:
		c.done(text, err)
	}
	c.failing = failing
	if !foundFolder || c.moving.Load() >= maxMoves {
		return
	}
	c.moving.Add(1)
	c.work.Go(func() {
		defer c.moving.Add(-1)
		err := c.machine.moveParcels(ctx, &log)
		if text, _ := log.Take(); ctx.Err() == nil && (text != "" || err != nil) {
			c.done(text, err)
		}
	})
}

// whileCycling runs cycles further and further apart. See [local.Hooks].
func (m *Machine) whileCycling(ctx context.Context, timeout time.Duration, finished func(cycles int) (bool, error)) (bool, error) {
	const firstPause, maxPause, lastCycleGrace = time.Second, time.Minute, time.Second
	running, stop := context.WithCancel(ctx)
	changes, cycled := m.Changes(running), newTrigger()
	var cycles atomic.Int64
	var busy sync.Mutex
	c := &cycler{machine: m, done: func(log string, err error) {
		if log != "" {
			event.Tell(ctx, "cycle", "%s", log)
		}
		if fault.Is(err, fault.LoginExpired) || fault.Is(err, fault.Throttled) {
			event.Tell(ctx, "retry", "%v. %s", err, fault.From(err).Hint)
		} else if err != nil {
			event.Tell(ctx, "retry", "%v; trying again", err)
		}
	}}
	defer func() {
		// The cycle that brought the news gets a moment to finish cleanly.
		giveUp := time.AfterFunc(lastCycleGrace, stop)
		busy.Lock()
		stop()
		busy.Unlock()
		giveUp.Stop()
		c.work.Wait()
	}()
	if done, err := finished(0); done || err != nil {
		return done, err
	}
	c.work.Go(func() {
		for pause := time.Duration(0); local.Sleep(running, pause, nil); pause = min(max(pause*3/2, firstPause), maxPause) {
			busy.Lock()
			c.cycle(running)
			busy.Unlock()
			cycles.Add(1)
			cycled.send()
		}
	})
	var timeUp <-chan time.Time
	if timeout > 0 {
		timeUp = time.After(timeout)
	}
	for {
		select {
		case <-changes:
		case <-cycled:
		case <-timeUp:
			return finished(int(cycles.Load()))
		case <-ctx.Done():
			return false, ctx.Err()
		}
		if done, err := finished(int(cycles.Load())); done || err != nil {
			return done, err
		}
	}
}
