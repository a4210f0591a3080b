package overview

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const (
	minute = time.Minute
	hour   = time.Hour
	day    = duration.Day

	password = "correct-horse-battery"
)

var now = time.Date(2027, time.January, 14, 15, 42, 0, 0, time.UTC)

func before(age time.Duration) *time.Time { return new(now.Add(-age)) }

// example is a made-up fleet, which is the same on every run.
type example struct {
	Facts
	random *rand.Rand
}

func newExample(self string, tags ...string) *example {
	e := &example{Facts{Now: now, Mask: secrets.New([]string{password}).Mask}, rand.New(rand.NewPCG(1, 2))}
	e.Self = e.member(self, "darwin", "arm64", tags)
	e.Self.LastCycle = before(minute)
	return e
}

func (e *example) member(name, os, arch string, tags []string) Member {
	return Member{
		Name: name, Tags: tags, LastCycle: before(time.Duration(1+e.random.IntN(9)) * minute),
		Descriptor: descriptors.Machine{Version: "v1.4.0", OS: os, Arch: arch, CycleSeconds: 600},
	}
}

// add gives a machine that may be changed until the next is added.
func (e *example) add(name string, tags ...string) *Member {
	e.Others = append(e.Others, e.member(name, "linux", "amd64", tags))
	return &e.Others[len(e.Others)-1]
}

func (m *Member) serve(services ...string) *descriptors.Deployment {
	m.Descriptor.Deployment = &descriptors.Deployment{}
	for _, service := range services {
		m.Descriptor.Deployment.Services = append(m.Descriptor.Deployment.Services,
			descriptors.Service{Name: service, State: descriptors.ServiceRunning, Health: descriptors.Healthy, Release: 41})
	}
	return m.Descriptor.Deployment
}

func release(service, commit, subject string, state descriptors.ReleaseState, age time.Duration) descriptors.Release {
	return descriptors.Release{Service: service, Commit: commit, Subject: subject, State: state, Created: *before(age)}
}

func (e *example) id() string { return fmt.Sprintf("%016x", e.random.Uint64()) }

// job gives a job that may be changed until the next is added.
func (e *example) job(topic, machine string, state ledger.State, age, took time.Duration) *jobs.Summary {
	job := jobs.Summary{ID: e.id(), Kind: "action", Topic: topic, To: machine, Machine: machine, State: state, Created: before(age)}
	switch state {
	case ledger.Pending:
		job.WaitingFor = jobs.Asleep
	case ledger.Running:
		job.Started = job.Created
	default:
		job.Started, job.Ended = job.Created, before(max(age-took, 0))
	}
	if state == ledger.Failed {
		job.Error = fault.New(fault.Failed, "the command exited with status 1")
	}
	e.Jobs = append(e.Jobs, job)
	return &e.Jobs[len(e.Jobs)-1]
}

// group sends a job to the machines. Those that states does not name have succeeded.
func (e *example) group(topic, to string, age, took time.Duration, machines []string, states map[string]ledger.State) {
	group := jobs.Summary{ID: e.id(), Kind: "action", Topic: topic, To: to, State: ledger.Succeeded, Created: before(age), Counts: map[ledger.State]int{}}
	for _, machine := range machines {
		state, found := states[machine]
		if !found {
			state = ledger.Succeeded
		}
		delay := time.Duration(e.random.Int64N(int64(took)))
		e.job(topic, machine, state, age-delay/2, took/2+delay/2).Group = group.ID
		group.Counts[state]++
		if !state.Final() {
			group.State = ledger.Running
		} else if state != ledger.Succeeded && group.State.Final() {
			group.State = ledger.Failed
		}
	}
	e.Groups = append(e.Groups, group)
}

func (e *example) letter(from, topic string, age time.Duration) {
	e.Letters = append(e.Letters, mail.Summary{ID: e.id(), From: from, Topic: topic, Verified: true, Modified: before(age)})
}

func (e *example) build() Overview {
	for _, list := range [][]jobs.Summary{e.Jobs, e.Groups} {
		slices.SortStableFunc(list, func(x, y jobs.Summary) int { return y.Created.Compare(*x.Created) })
	}
	return Build(e.Facts)
}

// household is three machines, and nothing is wrong.
func household() *example {
	e := newExample("laptop")
	e.add("desktop", "gpu")
	e.add("nas", "storage").serve("photos").Releases = []descriptors.Release{release("photos", "9c41e07b2d5a", "Sort albums by date", descriptors.ReleaseProven, 5*hour)}
	for age := 13 * hour; age < 7*day; age += day {
		e.job("run backup", "nas", ledger.Succeeded, age, 40*minute)
	}
	e.job("run render", "desktop", ledger.Succeeded, 8*hour, 2*hour)
	e.job("run render", "desktop", ledger.Running, 50*minute, 0)
	return e
}

// studio is twelve machines on an ordinary day.
func studio() *example {
	e := newExample("laptop", "admin")
	builders := []string{"build-arm", "build-linux", "build-mac", "build-win"}
	for i, platform := range [][2]string{{"linux", "arm64"}, {"linux", "amd64"}, {"darwin", "arm64"}, {"windows", "amd64"}} {
		m := e.add(builders[i], "ci")
		m.Descriptor.OS, m.Descriptor.Arch = platform[0], platform[1]
		if m.Name == "build-mac" {
			m.LastCycle, m.Descriptor.Version = before(3*hour), "v1.3.2"
		}
	}
	for i, name := range []string{"edge-ams", "edge-nyc", "edge-sin"} {
		lag := time.Duration(i) * 25 * minute
		d := e.add(name, "edge").serve("api", "web")
		d.Releases = []descriptors.Release{
			release("web", "e3b7a90c51f4", "Cache the price list", descriptors.ReleaseProven, 4*hour-lag),
			release("api", "52d8c1f6ab07", "Retry a failed payment once", descriptors.ReleaseProven, 19*hour-lag),
			release("web", "7f02d4be98a1", "Add the winter catalogue", descriptors.ReleaseProven, 3*day-lag),
		}
		if name == "edge-sin" {
			d.Services[1].State, d.Services[1].Last = descriptors.ServiceDegraded, "GET /healthz answered 503 three times"
			d.Releases[0].State, d.Releases[0].Reason = descriptors.ReleaseRolledBack, "GET /healthz answered 503"
		}
	}
	e.add("gpu-1", "gpu")
	e.add("gpu-2", "gpu")
	e.add("nas", "storage").serve("registry")
	e.add("signer", "release")

	for _, age := range []time.Duration{22 * hour, 20 * hour, 14 * hour, 7 * hour, 5 * hour, 2 * day, 3 * day, 5 * day} {
		var states map[string]ledger.State
		if age == 7*hour {
			states = map[string]ledger.State{"build-win": ledger.Failed}
		}
		e.group("run test", "tag:ci", age, 50*minute, builders, states)
	}
	e.group("run test", "tag:ci", 75*minute, 50*minute, builders, map[string]ledger.State{"build-mac": ledger.Pending, "build-win": ledger.Running})
	e.job("run train", "gpu-1", ledger.Succeeded, 23*hour, 9*hour)
	e.job("run train", "gpu-1", ledger.Running, 6*hour, 0)
	e.job("run train", "gpu-2", ledger.Succeeded, 17*hour, 7*hour)
	e.job("run evaluate", "gpu-2", ledger.Succeeded, 9*hour, 90*minute)
	e.job("run sign", "signer", ledger.Succeeded, 13*hour, minute)
	e.job("run sign", "signer", ledger.Succeeded, 4*hour, minute)
	for age := 100 * minute; age < 7*day; age += 4 * hour {
		e.job("run backup", "nas", ledger.Succeeded, age, 20*minute)
	}
	scheduled := e.job("run prune", "laptop", ledger.Failed, 3*hour, minute)
	scheduled.Scheduled, scheduled.Error = true, fault.New(fault.Failed, "the command exited with status 2")
	e.letter("gpu-2", "Evaluation results are ready", 25*minute)
	return e
}

// estate is a thousand machines and some thousands of jobs.
func estate() *example {
	e := newExample("ops", "admin")
	names := map[string][]string{}
	for i := range 999 {
		role := []string{"web", "web", "web", "web", "kiosk", "kiosk", "kiosk", "ci", "ci", "gpu"}[i%10]
		name := fmt.Sprintf("%s-%03d", role, len(names[role])+1)
		names[role] = append(names[role], name)
		m := e.add(name, role, []string{"eu", "us", "asia"}[i%3])
		if i%17 == 0 {
			m.Descriptor.Version = "v1.3.2"
		}
		switch n := len(names[role]); {
		case role == "kiosk" && n > 120 && n <= 143:
			m.LastCycle = before(5 * hour)
		case role == "web":
			d, lag := m.serve("api", "shop"), time.Duration(n/50)*20*minute
			d.Releases = []descriptors.Release{
				release("shop", "e3b7a90c51f4", "Cache the price list", descriptors.ReleaseProven, 9*hour-lag),
				release("api", "52d8c1f6ab07", "Retry a failed payment once", descriptors.ReleaseProven, 21*hour-lag),
			}
			if n%97 == 0 {
				d.Services[1].State = descriptors.ServiceDown
			}
		}
	}
	states := func(state ledger.State, machines []string) map[string]ledger.State {
		all := map[string]ledger.State{}
		for _, machine := range machines {
			all[machine] = state
		}
		return all
	}
	for age := 5 * hour; age < 3*day; age += 6 * hour {
		e.group("run test", "tag:ci", age, hour, names["ci"], nil)
	}
	e.group("run test", "tag:ci", 40*minute, 30*minute, names["ci"], states(ledger.Running, names["ci"][150:]))
	e.group("run update-menu", "tag:kiosk", 3*hour, hour, names["kiosk"], states(ledger.Pending, names["kiosk"][120:143]))
	e.group("run rotate-logs", "tag:web", 14*hour, 2*hour, names["web"], states(ledger.Failed, names["web"][200:207]))
	for i := range 1500 {
		topic := []string{"run train", "run evaluate", "run export", "run thumbnails"}[i%4]
		age := 2*hour + time.Duration(e.random.Int64N(int64(6*day)))
		e.job(topic, names["gpu"][i%99], ledger.Succeeded, age, time.Duration(1+e.random.IntN(15))*minute)
	}
	e.job("run backup", "ops", ledger.Failed, 2*hour, minute).Scheduled = true
	e.letter("gpu-007", "Evaluation results are ready", 25*minute)
	e.letter("ci-031", "Which compiler should I use?", 10*minute)
	return e
}

// markup would end an attribute, a comment, a title or a script, and then run or load something.
const markup = `"'></title></script>--><img src=x onerror=ran=1>`

// steering would clear a terminal, set its title, start a line and reverse the rest.
const steering = "\x1b[2J\x1b]0;x\a\r\n\u009b\u202e\x00\xff"

// hostile has bad text wherever another machine can choose it.
func hostile() *example {
	bad := markup + steering
	long := bad + password + string(slices.Repeat([]byte("W"), 5000))
	e := newExample("laptop")
	m := e.add(bad, bad)
	m.KeyWarning, m.Descriptor.Version, m.Descriptor.OS = long, long, long
	d := m.serve(long)
	d.Problem = long
	d.Services[0] = descriptors.Service{
		Name: long, State: descriptors.ServiceState(bad), Health: descriptors.Health(bad), Commit: long, Last: long, Problem: long, Fix: "rm -r ~", Alert: true,
	}
	d.Releases = []descriptors.Release{release(long, long, long, descriptors.ReleaseState(bad), hour), release("ahead", "a", "", descriptors.ReleaseProven, -400*day)}
	e.group(long, bad, hour, minute, []string{bad, "laptop"}, map[string]ledger.State{bad: ledger.Pending})
	e.job("<script>ran=1</script>", bad, ledger.Failed, hour, minute).Error = fault.New(fault.Failed, "%s", long)
	e.letter(bad, long, hour)
	e.Warnings, e.OwnerTasks = []string{long}, []string{long}
	return e
}
