package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// cost counts the requests that a new process makes for work, and fails if there are more than limit.
func (m *machine) cost(what string, limit int, work func()) int {
	m.t.Helper()
	m.reopen()
	m.rig.Requests()
	work()
	requests := m.rig.Requests()
	if len(requests) > limit {
		m.t.Fatalf("%s made %d requests, want at most %d:\n%s", what, len(requests), limit, strings.Join(requests, "\n"))
	}
	m.t.Logf("%s: %d requests", what, len(requests))
	return len(requests)
}

// crowd adds machines and desktop's mail straight to the server's disk. Their times are whole
// seconds, so that they look the same through the server and past it.
func (r *rig) crowd(machines, waiting, handled int) {
	r.t.Helper()
	earlier := time.Now().Add(-time.Hour).Truncate(time.Second)
	write := func(name, text string) {
		testkit.WriteFile(r.t, r.onDisk(name), text)
		testkit.Must(r.t, os.Chtimes(r.onDisk(name), earlier, earlier))
	}
	key, err := signing.LoadOrCreate(filepath.Join(r.t.TempDir(), "key"))
	testkit.Must(r.t, err)
	for i := range machines {
		name, digest := fmt.Sprint("machine-", i), mailbox.Digest([]byte("page"))
		descriptor, err := descriptors.Machine{
			Name: name, Key: key.Public(), Published: earlier, CapabilitiesSHA256: digest, InventorySHA256: digest,
		}.Sign(func(message []byte) ([]byte, error) { return key.Sign(signing.Descriptors, message) })
		testkit.Must(r.t, err)
		write(name+"/capabilities.md", "page")
		write(name+"/inventory.md", "page")
		write(name+"/machine.json", string(descriptor))
		write(".pulse/"+name+"."+mailbox.Digest(descriptor), "pulse")
	}
	for i := range waiting {
		write(fmt.Sprintf("desktop/inbox/waiting-%d.md", i), "Text")
	}
	for i := range handled {
		testkit.WriteFile(r.t, r.onDisk(fmt.Sprintf("desktop/inbox/handled/handled-%d.md", i)), "")
	}
}

func TestQuietCycleCostsTheSameInAnyFleet(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		_, desktop := r.pair()
		quiet := func() { equal(t, "log", desktop.sync().Log, "") }
		desktop.sync()
		small := desktop.cost("a quiet cycle of 2 machines", 12, quiet)

		r.crowd(198, 900, 10_000)
		// Catching up past the server spares the test 1,700 paced requests.
		saved := testkit.ReadFile(t, desktop.config)
		desktop.configure("RCLONE_REMOTE='" + r.Dir + "/'")
		desktop.sync()
		testkit.WriteFile(t, desktop.config, saved)
		desktop.reopen()
		status := desktop.sync().Status
		equal(t, "other machines", status.FleetCount, 199)
		equal(t, "waiting", status.PendingCount, 900)

		equal(t, "requests among 200 machines", desktop.cost("a quiet cycle of 200 machines", 12, quiet), small)
		desktop.cost("a send among 200 machines", 6, func() { equal(t, "state", desktop.send("laptop", "Hello").State, mailbox.Pending) })
	})
}

func TestEachLetterCostsOneRequestToReceive(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		const letters = 10
		laptop, desktop := r.pair()
		desktop.sync()
		quiet := desktop.cost("a quiet cycle", 12, func() { desktop.sync() })
		for range letters {
			laptop.cost("a send", 6, func() { laptop.send("desktop", "One of many") })
		}
		desktop.cost("receiving", quiet+letters+2, func() { equal(t, "waiting", desktop.sync().Status.PendingCount, letters) })
		laptop.cost("following up one recipient", quiet+1, func() { laptop.sync() })
	})
}

func TestReadingMakesNoRequest(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		sent := laptop.send("desktop", "Local")
		desktop.sync()
		desktop.cost("reading", 0, func() {
			desktop.status()
			desktop.read(sent.ID)
			_, err := desktop.Capabilities(fleet.CapabilitiesQuery{})
			testkit.Must(t, err)
		})
	})
}

// invitee is a machine with a token from admin. It joins when the function is called.
func (r *rig) invitee(admin *machine, name string, asAdmin bool) (join func() *machine) {
	r.t.Helper()
	invited, err := admin.Roster.Invite(r.t.Context(), fleet.InviteRequest{Machines: []string{name}, Admin: asAdmin})
	testkit.Must(r.t, err)
	return func() *machine {
		r.t.Helper()
		m := r.blank(name)
		testkit.WriteFile(r.t, m.local("self/capabilities.md"), "# "+name+"\n")
		_, err := fleet.Join(r.t.Context(), settings.Source{Config: m.config}, fleet.JoinRequest{Token: invited.Invites[0].Token, Remote: r.Path, LocalRoot: m.root})
		testkit.Must(r.t, err)
		m.reopen()
		return m
	}
}

// quietCost lets one cycle catch up, and counts the requests of the next.
func (m *machine) quietCost() int {
	m.t.Helper()
	m.sync()
	return m.cost("a quiet cycle of "+m.name, 12, func() { equal(m.t, "log", m.sync().Log, "") })
}

func TestARosterAddsNoRequestToAQuietCycle(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop := r.join("laptop")
		without := laptop.quietCost()
		desktop := r.invitee(laptop, "desktop", false)()
		equal(t, "a provisional member's requests", desktop.quietCost(), without)
		_, err := laptop.Roster.Invite(t.Context(), fleet.InviteRequest{Machines: []string{"never-joins"}})
		testkit.Must(t, err)
		equal(t, "an admin's requests", laptop.quietCost(), without)
		equal(t, "a plain member's requests", desktop.quietCost(), without)
		equal(t, "its standing", desktop.status().Standing, "member")
	})
}

func TestOneJoinCostsAnotherMachineAtMostEightRequests(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		if requests := r.costOfAJoin(false); requests > 8 {
			t.Errorf("it cost %d", requests)
		}
	})
}

// A second admin passes on the invite, the join and the close, and its descriptor changes each time.
func TestAJoinWithASecondAdminCostsAtMostEightRequestsOnS3(t *testing.T) {
	t.Parallel()
	if requests := newRig(t, loopback.S3(t)).costOfAJoin(true); requests > 8 {
		t.Errorf("it cost %d", requests)
	}
}

// costOfAJoin counts a plain member's requests beyond those of its quiet cycles. It runs a cycle after each step, which costs the most.
func (r *rig) costOfAJoin(secondAdmin bool) (requests int) {
	t, laptop := r.t, r.join("laptop")
	desktop, server := r.invitee(laptop, "desktop", false)(), r.invitee(laptop, "server", secondAdmin)()
	laptop.sync()
	server.sync()
	quiet, descriptor := desktop.quietCost(), r.get("desktop/machine.json")
	after := func(step string) {
		server.sync()
		requests += desktop.cost("a cycle after "+step, quiet+8, func() { desktop.sync() }) - quiet
	}
	join := r.invitee(laptop, "gpu1", false)
	after("the invite")
	newcomer := join()
	after("the join")
	laptop.sync()
	after("the close")
	newcomer.sync()
	after("the newcomer has learnt of the close")

	seen := desktop.status().Fleet[0]
	if seen.Machine != "gpu1" || seen.Standing != "member" || !seen.CapabilitiesKnown {
		t.Fatalf("the newcomer is seen as %+v", seen)
	}
	equal(t, "a plain member's descriptor", r.get("desktop/machine.json"), descriptor)
	t.Logf("one join: %d requests", requests)
	return requests
}
