package fleet_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// damages are the ways in which a file goes bad, by name.
func damages() map[string]func(t *testing.T, path string) {
	return map[string]func(*testing.T, string){
		"missing": func(t *testing.T, path string) { testkit.Must(t, os.Remove(path)) },
		"zeroed":  zero,
		"cut short": func(t *testing.T, path string) {
			testkit.Must(t, os.Truncate(path, int64(len(testkit.ReadFile(t, path))/2)))
		},
	}
}

func zero(t *testing.T, path string) {
	t.Helper()
	testkit.WriteFile(t, path, strings.Repeat("\x00", len(testkit.ReadFile(t, path))))
}

// livedIn is a workshop whose desktop has a local file of every kind, and mail and a job yet to fetch.
type livedIn struct {
	*workshop
	waiting, handled, queued, queuedFile, fresh, vanished fleet.Receipt
	done, asked                                           fleet.Job
	restore                                               func(only ...string)
}

const ownWords = "# desktop\n\nSigns installers.\n"

func newLivedIn(t *testing.T, withRoster bool) *livedIn {
	h := &livedIn{workshop: newWorkshop(localRig(t), "echo worked")}
	if withRoster {
		foundCrew(h.workshop)
	}
	desktop, laptop := h.desktop, h.laptop
	h.join("old")
	testkit.WriteFile(t, desktop.local("self/capabilities.md"), ownWords)
	h.put(mailbox.ProtocolFile, "An old notice.\n")
	desktop.sync()
	testkit.Must(t, os.Remove(desktop.local("SIGNAL.md")))
	_, err := desktop.Peers.Retire(t.Context(), "old")
	testkit.Must(t, err)
	h.asked, err = desktop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "laptop"}, Action: "none"})
	testkit.Must(t, err)
	h.waiting, h.handled = laptop.attach("desktop", onDesk(t, "plan", "the plan")...), laptop.send("desktop", "Handled")
	desktop.plant("note.md", "A note.\n")
	h.done = succeeded(t, h.outcome(h.ask().ID))
	desktop.sync()
	desktop.handle(h.handled.ID)
	h.vanished = desktop.send("laptop", "Vanished")
	h.remove(laptop.inbox(h.vanished.Filename))
	h.Refuse()
	h.queued, h.queuedFile = desktop.send("laptop", "Queued"), desktop.attach("laptop", onDesk(t, "report", "the report")...)
	h.Restore()
	h.fresh = laptop.send("desktop", "Fresh")
	h.restore = desktop.backUp()
	return h
}

// facts are what must be true of the desktop once its files have been put right, by name.
func (h *livedIn) facts() map[string]func() bool {
	reads := func(m *machine, ref, text string) bool {
		reading, err := m.Mail.Read(ref, fleet.Page{})
		return err == nil && strings.Contains(reading.Body, text)
	}
	saves := func(m *machine, ref, name, text string) bool {
		dir := h.t.TempDir()
		_, err := m.Mail.Save(h.t.Context(), ref, dir)
		return err == nil && testkit.ReadFile(h.t, filepath.Join(dir, name)) == text
	}
	return map[string]func() bool{
		"new mail": func() bool {
			return slices.ContainsFunc(h.desktop.status().PendingRequests, func(s fleet.Summary) bool { return s.ID == h.fresh.ID && s.Verified })
		},
		"waiting mail": func() bool {
			return saves(h.desktop, h.waiting.ID, "plan", "the plan") && reads(h.desktop, "note.md", "A note.")
		},
		"handled mail": func() bool { return reads(h.desktop, h.handled.ID, "Handled") },
		"no repeat":    func() bool { return !slices.Contains(h.desktop.waiting(), h.handled.Filename) },
		"queued mail":  func() bool { return reads(h.laptop, h.queued.ID, "Queued") },
		"resent mail":  func() bool { return reads(h.laptop, h.vanished.ID, "Vanished") },
		"queued file":  func() bool { return saves(h.laptop, h.queuedFile.ID, "report", "the report") },
		"job's result": func() bool {
			job, err := h.desktop.Jobs.Get(h.done.ID)
			return err == nil && strings.Contains(string(job.Result), "worked")
		},
		"sent job": func() bool {
			job, err := h.desktop.Jobs.Get(h.asked.ID)
			return err == nil && job.State == fleet.JobRefused
		},
		"retirement": func() bool { return slices.Contains(h.desktop.status().Retired, "old") },
		"own page": func() bool {
			return strings.HasPrefix(testkit.ReadFile(h.t, h.laptop.local("fleet/desktop/capabilities.md")), ownWords)
		},
		"others' pages": func() bool {
			return testkit.ReadFile(h.t, h.desktop.local("fleet/laptop/capabilities.md")) == h.get("laptop/capabilities.md")
		},
		"notice":      func() bool { return testkit.ReadFile(h.t, h.desktop.local(mailbox.ProtocolFile)) == "An old notice.\n" },
		"notice read": func() bool { return !h.desktop.status().ProtocolChangePending },
	}
}

// fileKind is a kind of local file, and what its loss may cost.
type fileKind struct {
	// pattern matches the files of the kind. Of those, the one that holds marker is damaged.
	pattern, marker string
	// hint is part of what the doctor must say, and follow does that. A cache has neither.
	hint   string
	follow func(*livedIn)
	costs  []string
	// unnoticed are the damages that the file's other copy makes good without a report.
	unnoticed []string
	// ofRoster is set if only a machine with a roster has the file.
	ofRoster bool
	// opensMail is set if no letter in the shared folder can be read without it, until its sender seals it again.
	opensMail bool
}

func fileKinds() map[string]fileKind {
	return map[string]fileKind{
		"key":            {pattern: `keys/id_ed25519`, hint: "from a backup", follow: func(h *livedIn) { h.restore("keys/id_ed25519") }},
		"sealing key":    {pattern: `keys/age\.key`, hint: "send those letters again", follow: func(h *livedIn) { h.laptop.sync() }, opensMail: true},
		"list of mail":   {pattern: `state/mail\.json`, hint: "No letter was lost"},
		"log of mail":    {pattern: `state/mail\.json\.[01]\.log`, hint: "No letter was lost"},
		"history":        {pattern: `state/history\.v1\.log`, hint: "No letter was lost"},
		"ledger":         {pattern: `state/ledger\.json`, hint: "Send again any job", costs: []string{"job's result", "sent job"}},
		"log of jobs":    {pattern: `state/ledger\.json\.[01]\.log`, hint: "Send again any job", costs: []string{"job's result", "sent job"}},
		"grants":         {pattern: `state/trust\.json`, hint: "fleet trust add", follow: func(h *livedIn) { h.desktop.trust(h.laptop, "action:work") }},
		"serial":         {pattern: `state/serial\.json`, hint: "fleet trust confirm", follow: func(h *livedIn) { h.desktop.confirm() }},
		"retired":        {pattern: `state/retired\.json`, hint: "fleet retire", follow: func(h *livedIn) { _, _ = h.desktop.Peers.Retire(h.t.Context(), "old") }},
		"roster":         {pattern: `state/roster\.json`, hint: "fleet roster", ofRoster: true},
		"queued letter":  {pattern: `outbox/[^/]+`, marker: "Queued", hint: "send it again", costs: []string{"queued mail"}},
		"queued file":    {pattern: `outbox/parcels/.+`, marker: "the report", hint: "send it again", costs: []string{"queued file"}},
		"handled letter": {pattern: `archive/.+`, marker: "see to Handled", hint: "inbox/handled/", costs: []string{"handled mail"}},
		"job's report":   {pattern: `jobs/[^/]+/report\.json`, marker: "worked", hint: "other machine", costs: []string{"job's result"}},
		"own page":       {pattern: `self/.+\.md`, marker: "Signs", hint: "Look it over", unnoticed: []string{"missing"}},

		"members":          {pattern: `state/members\.json`, ofRoster: true},
		"last cycle":       {pattern: `state/cycle\.json`},
		"other machines":   {pattern: `state/peers\.json`},
		"another's key":    {pattern: `state/sealing/.+\.json`},
		"sealed copy":      {pattern: `outbox/sealed/.+`},
		"own descriptor":   {pattern: `state/machine\.json`},
		"signal":           {pattern: `SIGNAL\.md`},
		"signal's record":  {pattern: `state/signal\.json`},
		"notice":           {pattern: `PROTOCOL-CHANGES\.md`},
		"notice read":      {pattern: `state/protocol\.ack`, costs: []string{"notice read"}},
		"waiting letter":   {pattern: `inbox/.+-from-.+`, marker: "see to Files"},
		"waiting note":     {pattern: `inbox/note\.md`},
		"fetched file":     {pattern: `parcels/.+`, marker: "the plan"},
		"another's page":   {pattern: `fleet/.+\.md`, marker: "laptop"},
		"another's pulse":  {pattern: `fleet/.+/last-sync\.txt`},
		"progress of jobs": {pattern: `.*events\.v1\.jsonl`},
		"lock":             {pattern: `.*lock|state/sending/.+`},
	}
}

func (k fileKind) matches(name string) bool {
	return regexp.MustCompile("^(" + k.pattern + ")$").MatchString(name)
}

func (m *machine) localFiles() (names []string) {
	testkit.Must(m.t, fs.WalkDir(os.DirFS(m.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func TestEveryLocalFileIsOfAKindThatIsTested(t *testing.T) {
	t.Parallel()
	untested := slices.Concat(newLivedIn(t, false).desktop.localFiles(), newLivedIn(t, true).desktop.localFiles())
	for _, kind := range fileKinds() {
		untested = slices.DeleteFunc(untested, kind.matches)
	}
	// Only a job that outlasts a poll leaves this copy of its output for followers, who pass over a damaged one.
	untested = slices.DeleteFunc(untested, fileKind{pattern: `jobs/[^/]+/output\.json`}.matches)
	holds(t, "files of no kind", untested)
}

func TestADamagedFileCostsOnlyWhatItAloneHeld(t *testing.T) {
	t.Parallel()
	for name, kind := range fileKinds() {
		for way, damage := range damages() {
			t.Run(name+"/"+way, func(t *testing.T) {
				t.Parallel()
				h := newLivedIn(t, kind.ofRoster)
				files := h.desktop.localFiles()
				i := slices.IndexFunc(files, func(file string) bool {
					return kind.matches(file) && strings.Contains(testkit.ReadFile(t, h.desktop.local(file)), kind.marker)
				})
				equal(t, "there is such a file", i >= 0, true)
				damage(t, h.desktop.local(files[i]))
				h.desktop.reopen()
				if _, err := h.desktop.SyncAndWait(t.Context()); name != "key" { // With no key, nothing shows the folder to be ours.
					testkit.Must(t, err)
					equal(t, "new mail came at once", h.facts()["new mail"](), !kind.opensMail)
				}
				h.followDoctor(kind, journalLog.ReplaceAllString(files[i], ""), kind.hint != "" && !slices.Contains(kind.unnoticed, way))
				h.checkAllBut(kind)
			})
		}
	}
}

// The log of a state file is reported under that file's name.
var journalLog = regexp.MustCompile(`\.[01]\.log$`)

var reportFolder = regexp.MustCompile(`delete the folder (.+)$`)

// followDoctor checks that the doctor fails if it is to, and does what it says.
func (h *livedIn) followDoctor(kind fileKind, file string, fails bool) {
	d := h.desktop.doctor().diagnose()
	equal(h.t, fmt.Sprint("ok with ", ailments(d)), d.OK, !fails)
	if !fails {
		return
	}
	mentions(h.t, filepath.ToSlash(fmt.Sprint(ailments(d))), file, kind.hint)
	if kind.follow != nil {
		kind.follow(h)
	}
	for _, f := range ailments(d) {
		if folder := reportFolder.FindStringSubmatch(f.Fix); folder != nil {
			testkit.Must(h.t, os.RemoveAll(folder[1]))
		}
	}
}

func (h *livedIn) checkAllBut(kind fileKind) {
	h.desktop.playBack()
	h.desktop.work()
	if kind.opensMail { // Nothing shows that what was played back is a repeat.
		holds(h.t, "labels", h.desktop.read(h.handled.Filename).Labels, mail.Unopenable, mail.LostKey)
		for _, waiting := range h.desktop.status().PendingRequests {
			if waiting.Has(mail.LostKey) {
				h.desktop.handle(waiting.Name)
			}
		}
	}
	succeeded(h.t, h.outcome(h.ask().ID))
	equal(h.t, "runs of the two jobs", h.runs(), 2)
	for name, holds := range h.facts() {
		if !slices.Contains(kind.costs, name) && !holds() {
			h.t.Errorf("it also cost this: %s", name)
		}
	}
	h.desktop.doctor().isWell()
}

func TestACacheThatIsMadeAnewIsToldOfOnce(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"state/cycle.json", "state/peers.json"} {
		laptop, desktop := localRig(t).pair()
		sent := laptop.send("desktop", "After the power cut")
		zero(t, desktop.local(name))
		equal(t, "status works", desktop.status().Machine, "desktop")
		mentions(t, strings.Join(desktop.sync().Status.Warnings, "\n"), name, "made anew")
		equal(t, "verified", desktop.read(sent.ID).Verified, true)
		holds(t, "the next cycle's warnings", desktop.sync().Status.Warnings)
	}
}

func TestADamagedQueuedLetterIsNotUploadedAndItsSenderIsTold(t *testing.T) {
	t.Parallel()
	for way, damage := range damages() {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(localRig(t), "")
			w.Refuse()
			sent, job := w.laptop.send("desktop", "Doomed"), w.ask()
			w.Restore()
			for _, name := range entriesOf(t, w.laptop.local("outbox")) {
				damage(t, w.laptop.local("outbox/"+name))
			}
			w.laptop.sync()
			holds(t, "uploaded", w.files("desktop/inbox"))
			equal(t, "state", w.laptop.stateOf(sent.ID), mailbox.Lost)
			ended(t, w.laptop.job(job.ID), fleet.JobFailed, fault.Damaged, "lost from the outbox")
			mentions(t, w.laptop.warnings(), sent.ID, "send it again")
			w.laptop.sync()
		})
	}
}

func TestAnOlderListOfMailStrandsNoQueuedLetter(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	restore := laptop.backUp()
	r.Refuse()
	sent := laptop.attach("desktop", onDesk(t, "plan", "the plan")...)
	r.Restore()
	restore("state/mail.json")
	laptop.sync()
	equal(t, "state", laptop.stateOf(sent.ID), mailbox.Pending)
	desktop.sync()
	equal(t, "its file", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "plan")), "the plan")
}

// breakLock puts a link to itself in place of a lock file, and gives its path.
func (m *machine) breakLock(name string) string {
	m.t.Helper()
	path := m.local(name)
	testkit.Must(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Must(m.t, os.RemoveAll(path))
	testkit.Must(m.t, os.Symlink(path, path))
	return path
}

func TestALockThatCannotBeOpenedIsNamed(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job, sent := w.ask(), w.laptop.send("desktop", "Mail all the same")
	lock := w.desktop.breakLock("state/workers/actions.lock")
	_, err := w.desktop.SyncAndWait(t.Context())
	refused(t, err, fault.Failed, lock, "Delete it")
	mentions(t, w.desktop.status().LastFailure.Message, lock)
	w.desktop.doctor().finds(finding.Failed, "local files", lock, "Delete it")
	holds(t, "waiting", w.desktop.waiting(), sent.Filename)

	testkit.Must(t, os.Remove(lock))
	succeeded(t, w.outcome(job.ID))
}

func TestACycleReportsAllOfItsFailures(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	w.ask()
	lock, page := w.desktop.breakLock("state/workers/actions.lock"), w.desktop.breakLock("self/inventory.md")
	signal := w.desktop.breakLock("state/signal.json.lock")
	_, err := w.desktop.SyncAndWait(t.Context())
	refused(t, err, fault.Failed, lock, page, signal)
	mentions(t, w.desktop.status().LastFailure.Message, lock, page, signal)
}
