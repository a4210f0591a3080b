package cmd_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// invite gives each machine's token, by its name.
func (m *machine) invite(args ...string) map[string]string {
	m.t.Helper()
	tokens := make(map[string]string)
	for _, invite := range document[fleet.Invited](m.fleet(append([]string{"invite", "--json"}, args...)...).exits(0)).Invites {
		tokens[invite.Machine] = invite.Token
	}
	return tokens
}

// newcomer has a page of capabilities and nothing else: no settings, and no rclone remote.
func newcomer(t *testing.T, name string) *machine {
	t.Helper()
	m := newMachine(t, name)
	testkit.Must(t, seedCapabilities(m.home, name))
	return m
}

// admit gives a machine that has joined with this one's token. Its join is provisional until this one's next cycle.
func (m *machine) admit(name string, inviteFlags ...string) *machine {
	m.t.Helper()
	member := newcomer(m.t, name)
	member.fleet("join", m.invite(append([]string{name}, inviteFlags...)...)[name]).exits(0)
	return member
}

// piped runs `fleet` with text on its stdin.
func (m *machine) piped(text string, args ...string) *run {
	m.t.Helper()
	r := &run{t: m.t, cmd: m.command("fleet", args...)}
	r.cmd.Stdin, r.cmd.Stdout, r.cmd.Stderr = strings.NewReader(text), &r.stdout, &r.stderr
	testkit.Must(m.t, r.cmd.Start())
	return r.wait()
}

func (m *machine) roster() fleet.Roster {
	m.t.Helper()
	return document[fleet.Roster](m.fleet("roster", "--json").exits(0))
}

// founder is a laptop that has the S3 remote in its rclone.conf, as "box".
func founder(t *testing.T, remote *loopback.Remote) *machine {
	t.Helper()
	conf := strings.NewReplacer(":s3", "[box]\ntype=s3", ",", "\n", "'", "", ":bucket/", "\n").Replace(remote.Path)
	laptop := newcomer(t, "laptop")
	testkit.WriteFile(t, filepath.Join(laptop.home, ".config", "rclone", "rclone.conf"), conf)
	laptop.fleet("init", "--remote", "box:bucket/", "--machine", "laptop").exits(0)
	return laptop
}

// mangled is a token as a mail program might hand it over.
func mangled(token string) string {
	text := "  “"
	for line := range slices.Chunk([]byte(token), 60) {
		half := len(line) / 2
		text += fmt.Sprintf("\"%s %s\"\r\n\t", line[:half], line[half:])
	}
	return text + "” \n"
}

func TestSixMachinesJoinAndAStolenOneIsPutOut(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "sh")
	laptop := founder(t, loopback.S3(t))
	tokens := laptop.invite("gpu1", "gpu2", "web1", "web2", "web3", "web4", "--tag", "ops", "--with-remote")
	var six []*machine
	keys := make(map[string]string)
	for _, c := range []struct{ name, grant string }{
		{"gpu2", "laptop=inspect"},
		{"gpu1", "gpu2=action:*"}, {"web1", "gpu2=action:note"},
		{"web2", "tag:ops=action:*"}, {"web3", "tag:ops=action:note"}, {"web4", "tag:ops=action:*"},
	} {
		m := newcomer(t, c.name)
		m.put("actions.yaml", `{version: 1, actions: {note: {command: [sh, -c, 'echo "$FLEET_JOB" >> "$HOME/runs"']}}}`)
		m.put("runs", "")
		m.env = append(m.env, "ACTIONS_FILE="+filepath.Join(m.home, "actions.yaml"))
		token, stdin := tokens[c.name], ""
		if c.name == "web1" {
			token, stdin = "-", mangled(token)
		}
		joined := document[fleet.Joined](m.piped(stdin, "join", token, "--grant", c.grant, "--json").exits(0))
		testkit.Equal(t, joined.Machine, c.name)
		six, keys[c.name] = append(six, m), joined.Fingerprint
	}
	wantEveryPairConfirmed(t, six, keys)

	// Grants by tag begin once the inviter has closed the invites.
	laptop.sync()
	stolen, others := six[0], six[1:]
	ask := func(from, to *machine) string { return from.job(0, "run", "note", "--to", to.name).ID }
	for _, m := range others {
		job := ask(stolen, m)
		m.work()
		testkit.Equal(t, m.get("runs"), job+"\n")
		m.put("runs", "")
	}

	waiting := make(map[*machine]string)
	for _, m := range others {
		waiting[m] = ask(stolen, m)
	}
	laptop.fleet("revoke", stolen.name).exits(0).says("change the storage's credentials")
	refuses := func(m *machine) {
		m.work()
		job := m.job(exitError, "job", waiting[m])
		if job.State != fleet.JobRefused || job.Error.Code != fault.NoGrant || !strings.Contains(job.Error.Message, "revoked") || m.get("runs") != "" {
			t.Fatalf("%s ran %q, and has the job as %+v", m.name, m.get("runs"), job)
		}
	}
	asleep := others[len(others)-1]
	for _, m := range others[:len(others)-1] {
		refuses(m)
	}
	laptop.sync()
	testkit.DeepEqual(t, laptop.roster().Revoked[0].NotYetKnownTo, []string{asleep.name})
	laptop.fleet("roster").exits(0).says("not yet known to " + asleep.name)

	// The tag's other holders keep its grants.
	job := ask(others[0], others[2])
	others[2].work()
	testkit.Equal(t, others[2].get("runs"), job+"\n")

	refuses(asleep)
	laptop.sync()
	testkit.DeepEqual(t, laptop.roster().Revoked[0].NotYetKnownTo, []string{})
}

// wantEveryPairConfirmed has each machine write to all the others, and checks the letters and the keys.
func wantEveryPairConfirmed(t *testing.T, machines []*machine, keys map[string]string) {
	t.Helper()
	var letters []string
	for _, m := range machines {
		m.sync()
		letters = append(letters, m.send("tag:ops", "Hello", "Say hello").ID)
	}
	for i, m := range machines {
		status := m.sync().Status
		wantWaiting(t, status, slices.Delete(slices.Clone(letters), i, i+1)...)
		for _, letter := range status.PendingRequests {
			testkit.Equal(t, letter.LabelText(), "verified")
		}
		trusted := document[fleet.TrustList](m.fleet("trust", "list", "--json").exits(0)).Machines
		testkit.Equal(t, len(trusted), len(machines)) // The admin is among them.
		for _, trust := range trusted {
			if key, joined := keys[trust.Machine]; trust.State != "confirmed" || joined && trust.Fingerprint != key {
				t.Errorf("%s has %+v", m.name, trust)
			}
		}
	}
}

func TestAJoinKilledAtAnyRequestCanBeRunAgain(t *testing.T) {
	t.Parallel()
	remote := loopback.S3(t)
	laptop := founder(t, remote)
	trials := 0
	try := func(n int, tookEffect bool) (method string) {
		trials++
		m := newcomer(t, fmt.Sprint("gpu", trials))
		args := []string{"join", laptop.invite(m.name, "--with-remote")[m.name], "--grant", "laptop=inspect", "--json"}
		method = (&survivors{t: t, remote: remote, laptop: m}).killAtRequest(n, tookEffect, args)
		joined := document[fleet.Joined](m.fleet(args...).exits(0))
		testkit.DeepEqual(t, joined.Granted[0].Grants, []string{"inspect"})
		status := laptop.sync().Status
		isIn := func(seen fleet.Member) bool {
			return seen.Machine == m.name && seen.Standing == "member" && seen.CapabilitiesKnown && !seen.KeyChanged
		}
		if !slices.ContainsFunc(status.Fleet, isIn) || len(status.Warnings) > 0 {
			t.Fatalf("after a kill at request %d the admin has %+v", n, status)
		}
		// A join reads every other machine's folder, so each one left here would add requests.
		pulses, err := filepath.Glob(shared(remote, ".pulse", m.name+".*"))
		testkit.Must(t, err)
		for _, path := range append(pulses, shared(remote, m.name)) {
			testkit.Must(t, os.RemoveAll(path))
		}
		return method
	}
	n := 1
	for method := try(n, false); method != ""; method = try(n, false) {
		if method != http.MethodGet && method != http.MethodHead {
			try(n, true)
		}
		n++
	}
	if n < 10 {
		t.Errorf("a join made only %d requests", n-1)
	}
}

func TestLeavingRemovesTheTimerOnceTheOthersCanKnow(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	laptop := join(t, remote, "laptop")
	desktop := laptop.admit("desktop")
	laptop.send("desktop", "Kept", "Keep this")
	laptop.sync()
	desktop.sync()
	standin := desktop.withSchedulers("")
	desktop.fleet("timer", "install", "--scheduler", "cron").exits(0)
	hasTimer := func() bool {
		crontab, _ := os.ReadFile(filepath.Join(standin, "state", "crontab"))
		return strings.Contains(string(crontab), "fleetpost-desktop")
	}

	offline(remote, func() { desktop.fleet("leave").exits(exitError) })
	testkit.Equal(t, hasTimer(), true)

	left := []string{desktop.local(), shared(remote, "desktop"), filepath.Join(desktop.home, ".fleetpost", "config.env")}
	desktop.fleet("leave").exits(0).says(append(left, "desktop has left. Its timer is removed.")...)
	testkit.Equal(t, hasTimer(), false)
	for _, path := range left {
		_, err := os.Stat(path)
		testkit.Must(t, err)
	}
	testkit.Equal(t, desktop.status().PendingCount, 1)
	laptop.sync()
	if r := laptop.roster(); len(r.Members) != 1 || len(r.Revoked) != 1 || r.Revoked[0].By != "desktop" {
		t.Errorf("the admin has %+v", r)
	}
	desktop.fleet("leave").exits(0).says("It had no timer.")
}
