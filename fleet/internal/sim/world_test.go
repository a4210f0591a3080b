//go:build unix

package sim

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// world is a drive, its machines, and the processes under way on them.
type world struct {
	t        *testing.T
	random   *rand.Rand
	now      time.Time
	drive    *drive
	machines []*machine
	// weather is empty once the faults have stopped.
	weather weather
	// usesRoster is set if its machines have a roster, or set about founding one.
	usesRoster bool
	// onlyJobs is set in the scenario that has no letters.
	onlyJobs bool
	// script, if set, chooses the faults in place of the weather.
	script func(*request) fault
	// behind has the numbers of changes that a stale view may miss.
	behind []int

	processes []*process
	started   int
	record

	roster      *rosterModel
	admins      *admins
	upheaval    *upheaval
	keys        keyring
	sealers     *sealers
	secrecy     *secrecy
	talkers     *talkers
	tasks       *tasks
	dispatchers dispatchers
	forger      *forger
	// rollouts is nil unless the machines have the stand-in watcher.
	rollouts *rollouts

	trace, violations []string
	faults            map[fault]int
	reached           map[milestone]int
}

func emptyWorld(t *testing.T, seed uint64, d *drive, names []string) *world {
	testkit.Need(t, "sh")
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), drive: d, record: newRecord(), keys: newKeyring(),
		faults: make(map[fault]int), reached: make(map[milestone]int),
		// Local files have real times. To a clock in the future, one that is being written would look abandoned.
		now: time.Date(2020, time.March, 1, 9, 0, 0, 0, time.UTC), behind: []int{2, 6, 20, 60},
	}
	w.roster, w.admins, w.upheaval = newRosterModel(w), &admins{w: w}, &upheaval{w: w}
	w.sealers, w.secrecy, w.talkers = &sealers{w: w}, newSecrecy(w), &talkers{w: w}
	w.tasks, w.dispatchers, w.forger = &tasks{w: w}, dispatchers{w: w}, &forger{w: w, blocked: make(map[string]bool)}
	cryptotest.SetGlobalRandom(t, w.random.Uint64()) // Keys and the ids of letters follow from the seed too.
	dir := t.TempDir()
	for _, name := range names {
		w.machines = append(w.machines, newMachine(t, dir, name))
	}
	return w
}

// found sets a fleet up, once, for worlds to be copied from. The machines that are named have SEAL=off, and so no sealing key.
func found(t *testing.T, unsealed ...string) *world {
	return foundOf(t, []string{laptop, desktop, newcomer}, unsealed...)
}

func foundOf(t *testing.T, names []string, unsealed ...string) *world {
	w := emptyWorld(t, 0, &drive{traits: traits{Times: time.Nanosecond}, folders: make(map[string]bool)}, names)
	w.now = w.now.AddDate(0, 0, -1)
	for _, m := range w.machines {
		if slices.Contains(unsealed, m.name) {
			m.setSeal(settings.SealOff)
		}
		m.write("disk/self/capabilities.md", "# "+m.name+"\n")
		w.complete(w.spawn(m, "init", func(ctx context.Context) error {
			installed, err := fleet.Init(ctx, m.source(), fleet.Setup{})
			m.fingerprint = installed.Fingerprint
			return err
		}))
		for _, owner := range w.machines {
			for _, other := range w.machines {
				if owner != other && (m == owner || m == other) && granted(other.name) && owner.fingerprint != "" && other.fingerprint != "" {
					w.complete(w.start(owner, "trust "+other.name, func(ctx context.Context, f *fleet.Machine) error {
						_, err := f.Peers.TrustAdd(ctx, other.name, other.fingerprint, grantsOf(owner.name))
						return err
					}))
				}
			}
		}
	}
	w.report()
	return w
}

// withRoster is a fleet that has moved over: the laptop is its founder and the desktop an admin, and all have the tag and grant to it.
func (w *world) withRoster(t *testing.T) *world {
	w = w.copy(t, 0, w.drive.traits)
	w.now, w.usesRoster = w.now.Add(-12*time.Hour), true
	founder := w.machine(laptop)
	for _, m := range w.machines[1:] {
		w.complete(w.admins.invite(founder, fleet.InviteRequest{Machines: []string{m.name}, Tags: []string{tag}, Admin: m.name == desktop}))
		w.complete(w.admins.join(m, true))
	}
	w.complete(w.admins.retag(founder, founder, true, ""))
	w.complete(w.admins.grantToTag(founder))
	for _, m := range slices.Concat(w.machines, w.machines) {
		w.complete(w.sync(m, false))
	}
	w.report()
	return w
}

// copy is the same fleet a day later, on a drive with those traits.
func (w *world) copy(t *testing.T, seed uint64, kind traits) *world {
	twin := emptyWorld(t, seed+1, w.drive.clone(kind), namesOf(w.machines))
	twin.keys = w.keys.clone()
	for i, m := range twin.machines {
		m.setSeal(w.machines[i].seal)
		copyDisk(t, w.machines[i].path("disk"), m.path("disk"))
		m.keepKey()
		m.fingerprint, m.invitation, m.grantsToTag = w.machines[i].fingerprint, w.machines[i].invitation, w.machines[i].grantsToTag
		if m.invitation.from != nil {
			m.invitation.from = twin.machine(m.invitation.from.name)
		}
	}
	for _, m := range twin.machines {
		twin.roster.read(m)
	}
	if w.admins.founder != nil {
		twin.usesRoster, twin.admins.founder, twin.admins.recoveryKey = true, twin.machine(w.admins.founder.name), w.admins.recoveryKey
	}
	return twin
}

func (w *world) machine(name string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == name })]
}

func namesOf(machines []*machine) (names []string) {
	for _, m := range machines {
		names = append(names, m.name)
	}
	return names
}

func (w *world) othersOf(m *machine) []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(other *machine) bool { return other == m })
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) log(who, format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%s  %-11s %s", w.now.Format("Jan 2 15:04:05"), who, fmt.Sprintf(format, args...)))
}

func (w *world) violated(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
	w.log("VIOLATION", format, args...)
}

// report fails the test, with the trace, if an invariant was violated.
func (w *world) report() {
	w.t.Helper()
	if len(w.violations) > 0 {
		w.t.Fatalf("%s\n\n%s", strings.Join(w.violations, "\n"), strings.Join(w.trace, "\n"))
	}
}

func (w *world) start(m *machine, command string, work func(context.Context, *fleet.Machine) error) *process {
	var p *process
	p = w.spawn(m, command, m.command(func(ctx context.Context, f *fleet.Machine) error {
		if w.rollouts != nil {
			f.Jobs.Kinds = []jobs.Kind{&standIn{p}} // The others would only cost time.
		}
		return work(ctx, f)
	}))
	return p
}

func (w *world) spawn(m *machine, command string, work func(context.Context) error) *process {
	w.started++
	p := &process{world: w, machine: m, name: fmt.Sprintf("%s[%d]", m.name, w.started), fragile: w.chance(w.weather[killedAtCommit]), knows: maps.Clone(m.stored), looks: make(looks)}
	if !slices.Contains(w.machines, m) {
		p.name += "'" // It is a clone's.
	}
	w.log(p.name, "$ fleet %s", command)
	p.launch(w.now.Add(m.skew+m.leap), func(ctx context.Context) error {
		p.outlook = w.secrecy.outlookOf(m)
		return work(ctx)
	})
	w.processes = append(w.processes, p)
	return p
}

// complete runs a process to its end, which must be a success.
func (w *world) complete(p *process) {
	if w.finish(p); p.err != nil && !p.dead {
		w.violated("%s failed with no fault to blame: %v", p.name, p.err)
	}
}

func (w *world) finish(p *process) {
	for !p.ended.Load() {
		w.step(p)
	}
}

// await lets the other processes go on too, since one may hold a lock that p needs.
func (w *world) await(p *process) {
	for !p.ended.Load() {
		w.step(pick(w, w.processes...))
	}
}

func (w *world) finishAll() {
	for len(w.processes) > 0 {
		w.step(pick(w, w.processes...))
	}
}

// step serves one of a process's requests or, if it has none, lets a little of its time pass.
func (w *world) step(p *process) {
	w.now = w.now.Add(10 * time.Millisecond)
	commit, release := w.obstruct(p)
	killed := false
	if requests := p.waiting(); len(requests) > 0 {
		killed = w.serve(p, pick(w, requests...))
	} else {
		p.advance(func() { time.Sleep(25 * time.Millisecond) })
	}
	release()
	starts := p.machine.newStarts()
	for _, s := range starts {
		w.tasks.checkStart(s)
	}
	w.roster.watch(p, starts)
	switch {
	case p.machine.unplugged():
		w.inject(p, killedInJob, "")
		p.kill()
	case killed:
		p.kill()
	case commit != "" && !p.ended.Load() && len(p.waiting()) == 0 && w.chance(0.4):
		w.inject(p, killedAtCommit, commit)
		p.kill()
	case !p.ended.Load():
		return
	case p.err != nil:
		if strings.Contains(p.err.Error(), "SEAL is require") {
			w.reached[refusedPlain]++
		}
		w.log(p.name, "failed: %v", strings.ReplaceAll(p.err.Error(), p.machine.home, ""))
	default:
		if w.log(p.name, "done"); p.accepted != nil {
			p.accepted()
		}
	}
	w.reap(p)
}

func (w *world) reap(p *process) {
	close(p.orders)
	<-p.exited
	w.tasks.checkSignal(p.machine)
	w.processes = slices.DeleteFunc(w.processes, func(other *process) bool { return other == p })
}
