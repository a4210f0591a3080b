package fleet_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// chainListing is a script that prints each file in $FLEET_IN, as "./path=text".
const chainListing = `cd "$FLEET_IN"; for f in $(find . -type f | sort); do echo "$f=$(cat $f)"; done`

// chainShop is a laptop, and machines that have granted it two actions. Both run the script that they are given,
// with the machine's name in $ME. "step" is an ordinary one, and "again" is idempotent.
type chainShop struct {
	*rig
	laptop *machine
	dir    string
}

func newChainShop(r *rig) *chainShop {
	r.t.Helper()
	testkit.Need(r.t, "sh")
	s := &chainShop{rig: r, dir: r.t.TempDir()}
	s.laptop = r.join("laptop", s.actionsOf("laptop", true))
	return s
}

// chainOfTwo has machines that the laptop knows.
func chainOfTwo(t *testing.T) (s *chainShop, builder, signer *machine) {
	t.Helper()
	s = newChainShop(localRig(t))
	return s, s.hire("builder"), s.hire("signer")
}

// actionsOf writes a machine's actions file, and gives the setting that names it.
func (s *chainShop) actionsOf(name string, idempotent bool) string {
	path := filepath.Join(s.dir, name+".yaml")
	action := fmt.Sprintf(`command: [sh, -c, 'echo "$ME" >> "$DIR/runs"; eval "$FLEET_ARG_DO"'], args: {do: {pattern: ".*"}}, env: {DIR: %q, ME: %s}`, s.dir, name)
	testkit.WriteFile(s.t, path, fmt.Sprintf("version: 1\nactions:\n  step: {%s}\n  again: {%s, idempotent: %t}\n", action, action, idempotent))
	return "ACTIONS_FILE='" + path + "'"
}

func (s *chainShop) hire(name string) *machine {
	s.t.Helper()
	m := s.join(name, s.actionsOf(name, true))
	m.sync()
	m.trust(s.laptop, "action:*")
	s.laptop.sync()
	return m
}

// enrol makes the laptop the admin of a roster with these machines.
func (s *chainShop) enrol(machines ...*machine) {
	s.t.Helper()
	for _, m := range machines {
		m.enter(s.laptop.admin().invite(m.name))
	}
	s.laptop.sync()
	syncEach(machines...)
}

func (s *chainShop) ungrant(m *machine) {
	s.t.Helper()
	_, err := m.Peers.TrustRemove(s.t.Context(), "laptop", []string{"action:*"})
	testkit.Must(s.t, err)
}

func chainRequest(to, script string, after ...fleet.Job) fleet.ActionRequest {
	request := fleet.ActionRequest{Dispatch: fleet.Dispatch{To: to}, Action: "step", Args: map[string]string{"do": script}}
	for _, job := range after {
		request.After = append(request.After, job.ID)
	}
	return request
}

func (s *chainShop) try(request fleet.ActionRequest) (fleet.Job, error) {
	return s.laptop.Actions.Run(s.t.Context(), request)
}

func (s *chainShop) submit(request fleet.ActionRequest) fleet.Job {
	s.t.Helper()
	job, err := s.try(request)
	testkit.Must(s.t, err)
	return job
}

func (s *chainShop) run(to, script string, after ...fleet.Job) fleet.Job {
	s.t.Helper()
	return s.submit(chainRequest(to, script, after...))
}

// outcome lets machines work in that order, and gives the job as the laptop then knows it.
func (s *chainShop) outcome(job fleet.Job, machines ...*machine) fleet.Job {
	s.t.Helper()
	for _, m := range machines {
		m.work()
	}
	s.laptop.sync()
	return s.laptop.job(job.ID)
}

// ranOn checks where the scripts have started so far, in order.
func (s *chainShop) ranOn(machines ...string) {
	s.t.Helper()
	runs, _ := os.ReadFile(filepath.Join(s.dir, "runs"))
	equal(s.t, "the runs", strings.Join(strings.Fields(string(runs)), " "), strings.Join(machines, " "))
}

// printed checks that a job has succeeded with exactly these lines.
func (s *chainShop) printed(job fleet.Job, lines ...string) {
	s.t.Helper()
	output := resultOf[fleet.ActionResult](s.t, succeeded(s.t, job)).Output
	equal(s.t, "its output", strings.TrimSpace(output), strings.Join(lines, "\n"))
}

// holdsBack lets a machine work, and checks that the job still waits there, for that reason.
func (s *chainShop) holdsBack(m *machine, job fleet.Job, parts ...string) {
	s.t.Helper()
	m.work()
	now := m.job(job.ID)
	equal(s.t, "its state", now.State, fleet.JobPending)
	mentions(s.t, now.Note, append(parts, "waits for earlier jobs")...)
}

func (s *chainShop) signals(want int) {
	s.t.Helper()
	status := s.laptop.status()
	equal(s.t, fmt.Sprintf("letters for a person (%+v)", status.PendingRequests), status.PendingCount, want)
	equal(s.t, "the signal", status.SignalRaised, want > 0)
}

func chainEntry(m *machine, id string) ledger.Entry {
	m.t.Helper()
	book, _, err := m.Jobs.Ledger.Read()
	testkit.Must(m.t, err)
	e := book.Find(func(e *ledger.Entry) bool { return e.Letter.ID == id })
	if e == nil {
		m.t.Fatalf("%s has no job %s", m.name, id)
	}
	return *e
}

// chainEdit changes a machine's record of a job, mostly in place of waiting for a date.
func chainEdit(m *machine, id string, change func(*ledger.Entry)) {
	m.t.Helper()
	_, err := m.Jobs.Ledger.Change(chainEntry(m, id).Key, change)
	testkit.Must(m.t, err)
}

// receiptOf is where in the shared folder a job's receipt belongs.
func (s *chainShop) receiptOf(job fleet.Job) string {
	e := chainEntry(s.laptop, job.ID)
	return e.Letter.To[0] + "/receipts/" + mailbox.ReceiptName(e.Letter.LastDayKept(), e.Digest)
}

func (s *chainShop) receiptKey(job fleet.Job) *sealing.Key {
	key, err := sealing.ParseKey(chainEntry(s.laptop, job.ID).ReceiptSecret)
	testkit.Must(s.t, err)
	return key
}

func (s *chainShop) openReceipt(job fleet.Job) string {
	s.t.Helper()
	var signed bytes.Buffer
	testkit.Must(s.t, s.receiptKey(job).Open(&signed, strings.NewReader(s.get(s.receiptOf(job)))))
	return signed.String()
}

// plantReceipt seals a text to a job's receipt key, and puts it in the place of its receipt.
func (s *chainShop) plantReceipt(job fleet.Job, text string) {
	s.t.Helper()
	sealer, err := s.receiptKey(job).Seal(strings.NewReader(text))
	testkit.Must(s.t, err)
	sealed, err := io.ReadAll(sealer)
	testkit.Must(s.t, err)
	s.put(s.receiptOf(job), string(sealed))
}

// takeIn runs a cycle that records the machine's jobs, and starts none.
func (s *chainShop) takeIn(m *machine) {
	s.t.Helper()
	lock := m.breakLock("state/workers/actions.lock")
	if _, err := m.SyncAndWait(s.t.Context()); err == nil {
		s.t.Fatal("no worker was kept from starting")
	}
	testkit.Must(s.t, os.Remove(lock))
}
