package fleet_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

const (
	// looksInTurn is how many sleeping machines a cycle looks at.
	looksInTurn = 8
	// maxFollowUpCost is the most that a cycle may cost while its letters' recipients sleep.
	maxFollowUpCost = 24
)

// dormitory is machines that exist only as files on the server's disk. Each of their writes is
// a whole second later than the last, so no test depends on how fast it runs.
type dormitory struct {
	*rig
	names      []string
	key        *signing.Key
	sealingKey string
	now        time.Time
}

func newDormitory(r *rig, machines int) *dormitory {
	r.t.Helper()
	key, err := signing.LoadOrCreate(filepath.Join(r.t.TempDir(), "key"))
	testkit.Must(r.t, err)
	d := &dormitory{rig: r, key: key, now: time.Now().Add(-2 * time.Hour).Truncate(time.Second)}
	d.newSealingKey()
	for i := range machines {
		name := fmt.Sprintf("sleeper-%03d", i)
		d.names = append(d.names, name)
		d.write(name+"/inventory.md", "page")
		d.publish(name, "page")
	}
	return d
}

// newSealingKey makes the key that is published from now on.
func (d *dormitory) newSealingKey() {
	key, err := sealing.NewKey()
	testkit.Must(d.t, err)
	d.sealingKey = key.String()
}

func (d *dormitory) write(name, text string) {
	d.now = d.now.Add(time.Second)
	testkit.WriteFile(d.t, d.onDisk(name), text)
	testkit.Must(d.t, os.Chtimes(d.onDisk(name), d.now, d.now))
}

func (d *dormitory) publish(name, capabilities string) {
	descriptor, err := descriptors.Machine{
		Name: name, Key: d.key.Public(), SealingKey: d.sealingKey, Published: d.now,
		CapabilitiesSHA256: mailbox.Digest([]byte(capabilities)), InventorySHA256: mailbox.Digest([]byte("page")),
	}.Sign(func(message []byte) ([]byte, error) { return d.key.Sign(signing.Descriptors, message) })
	testkit.Must(d.t, err)
	for _, pulse := range d.matching(".pulse/" + name + ".*") {
		testkit.Must(d.t, os.Remove(pulse))
	}
	d.write(name+"/capabilities.md", capabilities)
	d.write(name+"/machine.json", string(descriptor))
	d.pulse(name)
}

func (d *dormitory) pulse(name string) {
	d.write(".pulse/"+name+"."+mailbox.Digest([]byte(testkit.ReadFile(d.t, d.onDisk(name+"/machine.json")))), "pulse")
}

func (d *dormitory) matching(pattern string) []string {
	paths, err := filepath.Glob(d.onDisk(pattern))
	testkit.Must(d.t, err)
	return paths
}

func (d *dormitory) lettersAt(name string) []string { return d.matching(name + "/inbox/*.md") }

// file moves a machine's letters to handled/, and leaves its pulse as it is.
func (d *dormitory) file(name string) {
	handled := d.onDisk(name + "/inbox/handled")
	testkit.Must(d.t, os.MkdirAll(handled, 0o700))
	for _, path := range d.lettersAt(name) {
		testkit.Must(d.t, os.Rename(path, filepath.Join(handled, filepath.Base(path))))
	}
}

// introduce lets a machine learn of them past the server, which spares the test many paced requests.
func (d *dormitory) introduce(m *machine) {
	saved := testkit.ReadFile(d.t, m.config)
	m.configure("RCLONE_REMOTE='" + d.Dir + "/'")
	m.sync()
	testkit.WriteFile(d.t, m.config, saved)
	m.reopen()
	m.sync()
}

func (d *dormitory) sendToAll(m *machine, change ...func(*fleet.Request)) (id string) {
	r := request("", "For everyone")
	r.To = d.names
	for _, change := range change {
		change(&r)
	}
	return wentSealed(d.t, postRequest(m, r)).ID
}

func (d *dormitory) last() string { return d.names[len(d.names)-1] }

// round is the number of cycles in which each of them has had its turn.
func (d *dormitory) round() int { return (len(d.names) + looksInTurn - 1) / looksInTurn }

// smallDormitory has laptop's letter open to machines whose turns take three cycles.
func smallDormitory(t *testing.T) (d *dormitory, laptop *machine, id string) {
	t.Parallel()
	r := s3Rig(t)
	laptop, d = r.join("laptop"), newDormitory(r, 3*looksInTurn)
	d.introduce(laptop)
	return d, laptop, d.sendToAll(laptop)
}

func deliveriesIn(m *machine, state mailbox.State) (n int) {
	for _, send := range m.status().OutstandingSends {
		if send.State == state {
			n++
		}
	}
	return n
}

func inboxesListed(m *machine) int {
	return m.rig.requestsOf(func() { m.sync() }).count("GET", "/inbox/") - 1 // One is its own.
}

func TestALetterOpenTo200SleepersCostsAtMost24Requests(t *testing.T) {
	t.Parallel()
	for name, attach := range map[string]bool{"bare": false, "with an attachment": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := s3Rig(t)
			laptop, d := r.join("laptop"), newDormitory(r, 200)
			d.introduce(laptop)
			id := d.sendToAll(laptop, func(r *fleet.Request) {
				if attach {
					r.Attach = onDesk(t, "notes.txt", "Notes")
				}
			})
			cycle := func() { laptop.cost("a cycle", maxFollowUpCost, func() { laptop.sync() }) }
			cycle()
			equal(t, "pending", deliveriesIn(laptop, mailbox.Pending), 200)

			d.file(d.last())
			d.pulse(d.last())
			cycle()
			equal(t, "state at the one that woke", deliveryOf(laptop, id, d.last()).State, mailbox.Handled)
			cycle()
			equal(t, "pending", deliveriesIn(laptop, mailbox.Pending), 199)
		})
	}
}

func TestALetterHandledBeforeTheSendersNextCycleIsNoticedInIt(t *testing.T) {
	d, laptop, id := smallDormitory(t)
	d.file(d.last())
	d.pulse(d.last())
	equal(t, "inboxes listed", inboxesListed(laptop), looksInTurn+1)
	equal(t, "state", deliveryOf(laptop, id, d.last()).State, mailbox.Handled)
}

func TestAMachinesFirstCycleDoesNotLookAtEverySleeper(t *testing.T) {
	t.Parallel()
	r := s3Rig(t)
	d := newDormitory(r, 3*looksInTurn)
	laptop := r.join("laptop")
	d.sendToAll(laptop)
	equal(t, "inboxes listed", inboxesListed(laptop), looksInTurn)
}

func TestEverySleeperHasItsTurn(t *testing.T) {
	d, laptop, id := smallDormitory(t)
	lost, silent := d.last(), d.names[len(d.names)-2]
	testkit.Must(t, os.Remove(d.lettersAt(lost)[0]))
	d.file(silent)
	for range d.round() {
		equal(t, "pending", deliveriesIn(laptop, mailbox.Pending), len(d.names))
		laptop.sync()
	}
	equal(t, "state where the pulse did not move", deliveryOf(laptop, id, silent).State, mailbox.Handled)
	equal(t, "state where it was deleted", deliveryOf(laptop, id, lost).State, mailbox.Missing)
	laptop.sync() // The second look waits for no turn.
	equal(t, "letters sent again", len(d.lettersAt(lost)), 1)
	equal(t, "inboxes listed", inboxesListed(laptop), looksInTurn)
}

func TestAnOutageCostsNoLookAtSleepers(t *testing.T) {
	d, laptop, _ := smallDormitory(t)
	duringOutage(laptop, func() {
		_, err := laptop.Sync(t.Context())
		refused(t, err, fault.Unreachable)
	})
	equal(t, "unknown", deliveriesIn(laptop, mailbox.Unknown), len(d.names))
	equal(t, "inboxes listed", inboxesListed(laptop), looksInTurn)
	equal(t, "pending", deliveriesIn(laptop, mailbox.Pending), len(d.names))
}

func TestInboxesThatCannotBeListedTakeNobodysTurn(t *testing.T) {
	d, laptop, id := smallDormitory(t)
	d.Intercept(func(req *http.Request, _ func() int) int {
		for _, name := range d.names[:looksInTurn] {
			if strings.Contains(req.URL.Query().Get("prefix"), name) {
				return http.StatusBadRequest
			}
		}
		return 0
	})
	d.file(d.last())
	for range d.round() {
		laptop.sync()
		equal(t, "unknown", deliveriesIn(laptop, mailbox.Unknown), looksInTurn)
	}
	equal(t, "state", deliveryOf(laptop, id, d.last()).State, mailbox.Handled)
	d.Intercept(nil)
	laptop.sync()
	equal(t, "unknown", deliveriesIn(laptop, mailbox.Unknown), 0)
}

func TestSealingAgainWaitsForNoTurn(t *testing.T) {
	d, laptop, _ := smallDormitory(t)
	d.newSealingKey()
	d.publish(d.last(), "page")
	// The look that the pulse calls for comes before the new key is known.
	descriptor := d.onDisk(d.last() + "/machine.json")
	testkit.Must(t, os.Rename(descriptor, descriptor+".late"))
	laptop.sync()
	equal(t, "letters", len(d.lettersAt(d.last())), 1)
	testkit.Must(t, os.Rename(descriptor+".late", descriptor))
	laptop.sync()
	equal(t, "letters", len(d.lettersAt(d.last())), 2)
}

func TestALostRecordOfLooksCostsOneLookAtEachRecipient(t *testing.T) {
	d, laptop, _ := smallDormitory(t)
	testkit.WriteFile(t, laptop.local("state/looks.json"), "{")
	equal(t, "inboxes listed", inboxesListed(laptop), len(d.names))
	equal(t, "inboxes listed", inboxesListed(laptop), looksInTurn)

	const newer = `{"format":99}`
	testkit.WriteFile(t, laptop.local("state/looks.json"), newer)
	mentions(t, strings.Join(laptop.sync().Status.Warnings, "\n"), "format 99")
	equal(t, "the file", testkit.ReadFile(t, laptop.local("state/looks.json")), newer)
}

func TestHeartbeatsAreReadInTurnWherePulsesHaveNoTime(t *testing.T) {
	t.Parallel()
	r := s3Rig(t)
	laptop, d := r.join("laptop"), newDormitory(r, 3*looksInTurn)
	d.now = time.Unix(0, 0)
	for _, name := range d.names {
		d.pulse(name)
	}
	d.introduce(laptop)
	id, awake := d.sendToAll(laptop), time.Now().UTC().Truncate(time.Second)
	for _, name := range d.names {
		d.write(name+"/last-sync.txt", awake.Format(time.RFC3339))
	}
	for range d.round() {
		equal(t, "heartbeats read", r.requestsOf(func() { laptop.sync() }).count("GET", "/last-sync.txt"), looksInTurn)
	}
	for _, name := range d.names {
		if at := deliveryOf(laptop, id, name).RecipientLastCycle; at == nil || !at.Equal(awake) {
			t.Errorf("the last cycle of %s is %v", name, at)
		}
	}
}

func TestAChangedDescriptorCostsOneRequest(t *testing.T) {
	t.Parallel()
	r := s3Rig(t)
	laptop, d := r.join("laptop"), newDormitory(r, 1)
	quiet, sync := laptop.quietCost(), func() { laptop.sync() }
	d.publish(d.last(), "page")
	equal(t, "requests", laptop.cost("a changed descriptor", quiet+1, sync), quiet+1)
	d.publish(d.last(), "another page")
	equal(t, "requests", laptop.cost("a changed descriptor and page", quiet+2, sync), quiet+2)
	equal(t, "the page", testkit.ReadFile(t, laptop.local("fleet/"+d.last()+"/capabilities.md")), "another page")
	equal(t, "requests", laptop.cost("the next cycle", quiet, sync), quiet)
}

func TestBusyFlagsCostTheirReadersNothing(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, _ := r.pair()
		quiet := laptop.quietCost()
		visit, err := mailbox.ListRoot(t.Context(), r.folder(), "desktop")
		testkit.Must(t, err)
		isBusyWith := func(roles ...string) {
			t.Helper()
			laptop.cost("a cycle", quiet, func() { equal(t, "log", laptop.sync().Log, "") })
			known, err := laptop.Peers.View()
			testkit.Must(t, err)
			holds(t, "roles", known.Peers["desktop"].Busy, roles...)
		}
		for _, role := range []string{"deploy", "action", "action"} {
			testkit.Must(t, visit.SetBusy(t.Context(), role, true))
		}
		isBusyWith("action", "deploy")
		for _, role := range []string{"action", "action", "selfdev"} {
			testkit.Must(t, visit.SetBusy(t.Context(), role, false))
		}
		isBusyWith("deploy")
		for _, role := range []string{"", "Action", "../x", "a.busy-b"} {
			if visit.SetBusy(t.Context(), role, true) == nil {
				t.Errorf("the role %q was taken", role)
			}
		}
		homeless, err := mailbox.ListRoot(t.Context(), r.folder(), "server")
		testkit.Must(t, err)
		refused(t, homeless.SetBusy(t.Context(), "action", true), fault.NoFolder)
	})
}

func TestASleepingSendersInboxIsNotListedForItsStatuses(t *testing.T) {
	t.Parallel()
	s := newChainShop(s3Rig(t))
	builder, d := s.hire("builder"), newDormitory(s.rig, looksInTurn)
	job := s.run("builder", "")
	builder.work()
	builder.sync()
	equal(t, "inboxes listed while the sender sleeps", inboxesListed(builder), 0)

	statuses := d.lettersAt("laptop")
	equal(t, "statuses wait", len(statuses) > 0, true)
	for _, status := range statuses {
		testkit.Must(t, os.Remove(status))
	}
	d.pulse("laptop")
	builder.sync()
	equal(t, "the job, once its sender is back", s.outcome(job, builder, builder).State, fleet.JobSucceeded)
}
