//go:build unix

package sim

import (
	"context"
	"os"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// reinstalled strikes only where there are only jobs, and no roster: the models of mail and of the roster know one key a machine.
const reinstalled fault = "REINSTALLED"

// reinstall gives a machine an empty disk and a new key, and has the owners grant all that they did before.
func (u *upheaval) reinstall(m *machine) {
	w := u.w
	u.cutPower(m)
	w.finishAll()
	weather := w.weather
	w.weather = nil // The simulation has no faults in `fleet init`.
	defer func() { w.weather = weather }()
	w.now = w.now.Add(longestDelay)
	u.doubtJobsOf(m)
	w.secrecy.forget(m)
	m.forgetKeys()
	m.upheaved, m.mayRefuse, m.forgotItself, m.lostHistory, m.kills = true, true, true, true, m.kills+1
	testkit.Must(w.t, os.RemoveAll(m.path("disk")))
	m.write("disk/self/capabilities.md", "# "+m.name+"\n")
	w.faults[reinstalled]++
	w.log(m.name, "%s", reinstalled)
	w.complete(w.spawn(m, "init --adopt", func(ctx context.Context) error {
		installed, err := fleet.Init(ctx, m.source(), fleet.Setup{Adopt: true})
		m.fingerprint = installed.Fingerprint
		return err
	}))
	for _, other := range w.othersOf(m) {
		u.trust(m, other)
		u.trust(other, m)
	}
}

func (u *upheaval) trust(owner, other *machine) {
	var grants []string
	if granted(other.name) {
		grants = grantsOf(owner.name)
	}
	add := func(ctx context.Context, f *fleet.Machine) error {
		_, err := f.Peers.TrustAdd(ctx, other.name, other.fingerprint, grants)
		return err
	}
	var firstTry error
	u.w.complete(u.w.start(owner, "trust add "+other.name, func(ctx context.Context, f *fleet.Machine) error {
		firstTry = add(ctx, f)
		return nil
	}))
	if firstTry != nil { // The other was killed between its descriptor and its pulse, and must finish publishing.
		u.w.complete(u.w.sync(other, false))
		u.w.complete(u.w.start(owner, "trust add "+other.name, add))
	}
}
