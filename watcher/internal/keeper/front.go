package keeper

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/fleetpost/fleetpost/watcher/internal/proxy"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

const (
	drainTime = 30 * time.Second
	// shortDrainTime is for a release whose successor cannot start before it has ended.
	shortDrainTime = 3 * time.Second
	// holdTime is how long a request waits for a release that has failed. One that is starting is waited for to the end.
	holdTime = 30 * time.Second
)

// front is the listen address, and the proxy on it. A worker has neither.
type front struct {
	listen string
	tcp    bool
	proxy  *proxy.Proxy
}

func frontFor(settings runtimes.Settings) front {
	return front{listen: settings.Listen, tcp: settings.Listen != "" && settings.Health.Path == ""}
}

func (f front) fits(settings runtimes.Settings) bool {
	wanted := frontFor(settings)
	return f.listen == wanted.listen && f.tcp == wanted.tcp
}

func (f front) sharesPort(address string) bool {
	_, ours, _ := net.SplitHostPort(f.listen)
	_, theirs, _ := net.SplitHostPort(address)
	return ours == theirs
}

func (f front) options() proxy.Options { return proxy.Options{TCP: f.tcp, Hold: holdTime} }

func (f *front) open() (err error) {
	if f.listen != "" {
		f.proxy, err = proxy.Listen(f.listen, f.options())
	}
	return err
}

// canListen finds a taken port before anything is started or stopped for it.
func (k *keeper) canListen(settings runtimes.Settings) error {
	if settings.Listen == "" || k.front.sharesPort(settings.Listen) {
		return nil
	}
	return proxy.CheckFree(settings.Listen)
}

// openFront moves to the address of those settings. The old one is kept until the new one is had, unless it is in the way.
func (k *keeper) openFront(settings runtimes.Settings) error {
	if k.front.fits(settings) {
		return nil
	}
	next := frontFor(settings)
	err := next.open()
	if err != nil && k.front.sharesPort(next.listen) {
		k.closeFront()
		for try := 0; err != nil && try < 100; try++ {
			time.Sleep(10 * time.Millisecond) // It is being closed in the background.
			err = next.open()
		}
	}
	if err != nil {
		return err
	}
	k.closeFront()
	k.front = next
	return nil
}

func (k *keeper) closeFront() {
	k.switchTo(nil)
	if old := k.front.proxy; old != nil {
		k.stopGuard() // It holds the address too.
		k.inBackground(func() { within(drainTime, old.Shutdown) }, nil)
	}
	k.front = front{}
}

func within(limit time.Duration, work func(context.Context)) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	work(ctx)
}

// switchTo sends new traffic to next, or holds it for nil, and drains the run that had it.
func (k *keeper) switchTo(next *run) {
	old, address := k.serving, ""
	if old == next {
		return
	}
	k.serving = next
	if next != nil {
		address = next.instance.Address
	}
	var target *proxy.Target
	if k.front.proxy != nil {
		target = k.front.proxy.Switch(address)
	}
	k.rename(old, next)
	if old == nil {
		return
	}
	limit := drainTime
	if old.dead || next == nil && (!old.sick || record.Exclusive(&old.release, k.state.Current())) {
		limit = shortDrainTime
	}
	earlier, drained := old.drained, make(chan struct{})
	old.drained = drained
	k.tell("drain", "draining release %d", old.release.Number)
	k.inBackground(func() {
		defer close(drained)
		within(limit, func(ctx context.Context) { target.Drain(ctx) })
		if earlier != nil {
			<-earlier
		}
	}, nil)
}

// rename passes on the service's name among containers, in the order of the switches.
func (k *keeper) rename(old, next *run) {
	earlier, named := k.named, make(chan struct{})
	k.named = named
	k.inBackground(func() {
		defer close(named)
		<-earlier
		for _, r := range []*run{old, next} {
			if r == nil {
				continue
			}
			if err := r.instance.TakeName(context.Background(), r == next); err != nil {
				k.log.Add(0, fmt.Sprintf("renaming release %d: %v", r.release.Number, err))
			}
		}
	}, nil)
}
