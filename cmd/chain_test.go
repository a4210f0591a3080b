package cmd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// chainWorker is a machine that has granted the laptop one action, a shell script.
func chainWorker(remote *loopback.Remote, laptop *machine, name, action, script string) *machine {
	laptop.t.Helper()
	testkit.Need(laptop.t, "sh")
	m := join(laptop.t, remote, name)
	m.put("actions.yaml", fmt.Sprintf("version: 1\nactions:\n  %s:\n    command: [sh, -c, %q]\n", action, `echo "$FLEET_JOB" >> "$HOME/runs"; `+script))
	m.set("ACTIONS_FILE", "~/actions.yaml")
	m.grant(laptop, "action:"+action)
	m.sync()
	return m
}

func TestAChainRunsOnThreeMachinesWhileItsSenderIsOff(t *testing.T) {
	t.Parallel()
	remote := loopback.S3(t)
	laptop := join(t, remote, "laptop")
	builder := chainWorker(remote, laptop, "builder", "build", `echo "built $(cat "$FLEET_IN/source")" > "$FLEET_OUT/app"`)
	signer := chainWorker(remote, laptop, "signer", "sign", `echo "signed $(cat "$FLEET_IN/app")" > "$FLEET_OUT/app.signed"`)
	server := chainWorker(remote, laptop, "server", "publish", `ls "$FLEET_IN"; cp "$FLEET_IN/app.signed" "$HOME/published"`)
	laptop.sync()
	laptop.put("source", "1.0")
	build := laptop.job(0, "run", "build", "--to", "builder", "--attach", "source")
	sign := laptop.job(0, "run", "sign", "--to", "signer", "--after", build.ID)
	publish := laptop.job(0, "run", "publish", "--to", "server", "--after", sign.ID[:8])

	// Each machine is on alone, and the last of the chain wakes first.
	for _, m := range []*machine{server, builder, signer, server} {
		testkit.Equal(t, server.runsOf(publish), 0)
		m.work()
		testkit.Eventually(t, m.name+" to be off", func() bool { return len(m.children("__worker")) == 0 })
	}
	testkit.Equal(t, server.get("published"), "signed built 1.0\n")
	testkit.DeepEqual(t, []int{builder.runsOf(build), signer.runsOf(sign), server.runsOf(publish)}, []int{1, 1, 1})
	testkit.Equal(t, laptop.jobNow(build).State, fleet.JobPending)

	testkit.Equal(t, laptop.sync().Status.SignalRaised, false)
	testkit.Equal(t, decode[fleet.ActionResult](t, laptop.job(0, "job", publish.ID).Result).Output, "app.signed\n")
	for _, m := range []*machine{laptop, signer} {
		for _, args := range [][]string{{"job", sign.ID}, {"job", sign.ID, "--json"}, {"jobs"}, {"jobs", "--json"}, {"read", sign.ID}} {
			if r := m.fleet(args...).exits(0); strings.Contains(r.stdout.String()+r.stderr.String(), "AGE-SECRET-KEY") {
				t.Errorf("fleet %q shows a secret key on %s", args, m.name)
			}
		}
	}
}

func TestAChainWithTheFirstRelease(t *testing.T) {
	t.Parallel()
	remote, old := loopback.Local(t), newMachine(t, "old")
	laptop := join(t, remote, "laptop")
	old.bin = buildFirstRelease(t)
	old.init(remote)
	old.signFor(laptop)
	signer := chainWorker(remote, laptop, "signer", "sign", "")
	laptop.sync()

	there, first := laptop.askToSign(old), laptop.job(0, "run", "sign", "--to", "signer")
	laptop.fleet("run", "sign", "--to", "old", "--after", first.ID).exits(exitError).says("cannot wait for another job", "Upgrade Fleetpost on old")
	laptop.fleet("run", "sign", "--to", "old", "--any").exits(exitError).says("Upgrade Fleetpost on old")
	laptop.fleet("run", "sign", "--to", "signer", "--after", there.ID).exits(exitError).says("cannot leave a receipt", "Upgrade Fleetpost on old")
	old.work()
	laptop.sync()
	wantJob(t, laptop.jobNow(there), fleet.JobSucceeded, "")
	laptop.fleet("run", "sign", "--to", "signer", "--after", there.ID).exits(exitError).says("cannot leave a receipt")

	// The first release gets such a job only if it was put back after the job was sent, so this one is readdressed by hand.
	next := laptop.job(0, "run", "sign", "--to", signer.name, "--arg", "channel=beta", "--after", first.ID)
	h := chainLetter(laptop, next.ID).Header
	h.To, h.Job.ToKey = []string{"old"}, document[fleet.Identity](old.fleet("id", "--json").exits(0)).Fingerprint
	key, err := signing.LoadOrCreate(laptop.local("keys", "id_ed25519"))
	testkit.Must(t, err)
	signed, err := letter.Sign(h, "A job.", key)
	testkit.Must(t, err)
	testkit.WriteFile(t, filepath.Join(inbox(remote, "old"), letter.FileName(h)), string(signed))
	old.work()
	wantJob(t, old.jobNow(next), fleet.JobRefused, fault.Refused, `"after"`, "Upgrade")
	testkit.Equal(t, old.runsOf(next), 0)
}

// chainLetter reads a letter in a machine's outbox.
func chainLetter(m *machine, id string) letter.Letter {
	m.t.Helper()
	entries, err := os.ReadDir(m.local("outbox"))
	testkit.Must(m.t, err)
	for _, entry := range entries {
		data, _ := os.ReadFile(m.local("outbox", entry.Name())) // A folder is no letter.
		if parsed := letter.Parse(entry.Name(), data); parsed.ID == id && parsed.Form == letter.Signed {
			return parsed
		}
	}
	m.t.Fatalf("%s has no letter %s in its outbox", m.name, id)
	return letter.Letter{}
}
