package benchmarks_test

import (
	"encoding/base32"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

const members = 1000

// BenchmarkRoster times a quiet cycle among 1,000 members, in turns with the same machines and no roster.
// Those run the program that BASELINE_FLEET names, or else this one. It then counts what one more join costs.
func BenchmarkRoster(b *testing.B) {
	program, baseline := build(b, "fleet"), os.Getenv("BASELINE_FLEET")
	if baseline == "" {
		baseline = program
	}
	with, without := newCrowd(b, program), newCrowd(b, baseline)
	with.enrol(without)
	forgetWith, forgetWithout := with.settle(), without.settle()
	with.wantMembers(members)

	eachLink(b, func(b *testing.B, l link) {
		serverWith, serverWithout := l.serve(b, with.dir), l.serve(b, without.dir)
		plain := &subject{name: "no roster", machine: without.laptop, server: serverWithout, forget: forgetWithout}
		member := &subject{name: "member", machine: with.laptop, server: serverWith, forget: forgetWith}
		admin := &subject{name: "admin", machine: with.desktop, server: serverWith, forget: forgetWith}
		takeTurns(b, plain, member, admin)
		for _, s := range []*subject{member, admin} {
			target(b, float64(s.requests), float64(plain.requests), s.name+"-requests")
			target(b, median(s.times).Seconds()/median(plain.times).Seconds(), 1.2, s.name+"-times")
		}
	})
	b.Run("join", with.costOfAJoin)
}

// subject is a machine whose quiet cycles are timed.
type subject struct {
	name    string
	machine machine
	server  *server
	forget  func(machine)

	times, processorTimes []time.Duration
	requests              int64
	peakMiB               float64
}

// takeTurns rotates the order, so that other load on this computer hits all alike.
func takeTurns(b *testing.B, subjects ...*subject) {
	const rounds = 15
	for _, s := range subjects {
		s.server.sync(b, s.machine) // The server reads its folders.
	}
	for round := range rounds {
		for i := range subjects {
			s := subjects[(round+i)%len(subjects)]
			s.forget(s.machine)
			cycle := s.server.sync(b, s.machine)
			if !strings.HasPrefix(string(cycle.stdout), "Nothing new.") {
				b.Fatalf("%s: the cycle was not quiet:\n%s", s.name, cycle.stdout)
			}
			s.times, s.processorTimes = append(s.times, cycle.took), append(s.processorTimes, cycle.UserTime()+cycle.SystemTime())
			s.requests, s.peakMiB = max(s.requests, s.server.requests.Load()), max(s.peakMiB, cycle.peakMiB())
		}
	}
	for _, s := range subjects {
		b.Logf("%s: %.0f ms, %.0f on the processor, %.0f MiB, %d requests",
			s.name, milliseconds(median(s.times)), milliseconds(median(s.processorTimes)), s.peakMiB, s.requests)
	}
}

type invite struct{ Machine, Token string }

func invitesOf(b *testing.B, invited run) []invite {
	var result struct{ Invites []invite }
	testkit.Must(b, json.Unmarshal(invited.stdout, &result))
	return result.Invites
}

// enrol makes the desktop the admin of a roster, and adds the same machines to a crowd that has none.
// The invites and the closes are the program's. Only the laptop runs `fleet join`, which reads every other machine's folder.
func (c *crowd) enrol(plain *crowd) {
	args := []string{"invite", "--json", "--tag", "build", "laptop"}
	for n := 1; n <= members-2; n++ {
		args = append(args, fmt.Sprint("machine-", n))
	}
	invites := invitesOf(c.b, c.desktop.fleet(args...))
	c.laptop.fleet("join", invites[0].Token)
	for _, i := range invites[1:] {
		key := signing.NewSeed().Key()
		c.add(i.Machine, key, joinOf(c.b, i, key))
		plain.add(i.Machine, key, nil)
	}
}

// joinOf signs a join as docs/protocol.md gives it, and returns that part of the newcomer's descriptor.
func joinOf(b *testing.B, i invite, key *signing.Key) *descriptors.Roster {
	token, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(strings.ToUpper(strings.TrimPrefix(i.Token, "fleetpost-invite-")))
	testkit.Must(b, err)
	inviteKey, fleet, id := signing.Seed(token).Key(), hex.EncodeToString(token[32:64]), hex.EncodeToString(token[64:96])
	now := time.Now().UTC().Truncate(time.Second)
	entry, err := json.Marshal(map[string]any{
		"act": "join", "fleet": fleet, "by": key.Fingerprint(), "created": now, "after": []string{id},
		"machine": i.Machine, "key": inviteKey.Fingerprint(), "invite": id, "published": now,
	})
	testkit.Must(b, err)
	signedBy := func(key *signing.Key) string {
		signature, err := key.Sign(signing.Roster, entry)
		testkit.Must(b, err)
		return string(signature)
	}
	line, err := json.Marshal(map[string]any{"entry": json.RawMessage(entry), "signature": signedBy(key), "invite_signature": signedBy(inviteKey)})
	testkit.Must(b, err)
	return &descriptors.Roster{Fleet: fleet, Entries: []string{string(line)}}
}

// settle lets the desktop and the laptop learn of everything. The function that it returns makes the others' pulses new to one of them again.
func (c *crowd) settle() (forget func(machine)) {
	pulses, err := filepath.Glob(c.shared(".pulse/machine-*"))
	testkit.Must(c.b, err)
	pulseAt := func(at time.Time) {
		for _, pulse := range pulses {
			testkit.Must(c.b, os.Chtimes(pulse, at, at))
		}
	}
	pulseAt(time.Now().Add(-time.Hour))
	before := make(map[machine][]byte)
	for _, m := range []machine{c.desktop, c.laptop, c.desktop} {
		m.fleet("sync")
		before[m] = []byte(testkit.ReadFile(c.b, m.local("state/peers.json")))
	}
	pulseAt(time.Now().Add(-time.Minute))
	return func(m machine) { write(c.b, m.local("state/peers.json"), before[m]) }
}

// wantMembers checks that the laptop knows that many, and that every invite is closed.
func (c *crowd) wantMembers(count int) {
	var roster struct{ Members, Invites []json.RawMessage }
	testkit.Must(c.b, json.Unmarshal(c.laptop.fleet("roster", "--json").stdout, &roster))
	if len(roster.Members) != count || len(roster.Invites) > 0 {
		c.b.Fatalf("the laptop knows %d members of %d, and %d open invites", len(roster.Members), count, len(roster.Invites))
	}
}

// costOfAJoin counts the laptop's requests beyond those of its quiet cycles. It runs a cycle after each step, which costs the most.
func (c *crowd) costOfAJoin(b *testing.B) {
	s := link{"s3", 0}.serve(b, c.dir)
	s.sync(b, c.laptop)
	var requests int64
	after := func(step string, done run) {
		b.Logf("%s: %s, %d requests", step, done.cost(), s.requests.Load())
		cycle := s.sync(b, c.laptop)
		b.Logf("a member's next cycle: %s, %d requests", cycle.cost(), s.requests.Load())
		requests += s.requests.Load()
		s.sync(b, c.laptop) // The newcomer's pulse adds a page to a listing, so each step has its own quiet cycle.
		requests -= s.requests.Load()
	}
	invited := s.fleet(b, c.desktop, "invite", "--json", "newcomer")
	after("the invite", invited)
	after("the join", s.fleet(b, machine{b, c.laptop.program, b.TempDir()}, "join", invitesOf(b, invited)[0].Token, "--remote", s.remote))
	after("the close", s.sync(b, c.desktop))
	c.wantMembers(members + 1)
	target(b, float64(requests), 8, "requests")
}
