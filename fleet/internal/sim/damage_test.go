//go:build unix

package sim

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// damage spoils one file in a power cut, and notes what that file alone held.
func (u *upheaval) damage(m *machine) {
	u.cutPower(m)
	prefix := pick(u.w, "state/", "state/", "outbox/", "inbox/", "jobs/", "")
	if u.w.chance(0.2) {
		prefix = pick(u.w, "state/sealing/", "outbox/sealed/", "outbox/sealed/", layout.SealingKey)
	}
	if len(m.stored) > 0 && u.w.chance(0.4) {
		prefix = pick(u.w, "state/roster.json", "state/members.json")
		u.w.reached[rosterDamaged]++
	}
	u.damageFile(m, pick(u.w, m.filesOf(prefix)...))
}

func (u *upheaval) damageFile(m *machine, name string) {
	u.w.faults[fileDamaged]++
	u.allowLossOf(m, name, u.spoil(m, name))
	u.w.roster.loseEntries(m)
}

// spoil gives what the file held.
func (u *upheaval) spoil(m *machine, name string) []byte {
	w := u.w
	file := m.path("disk/" + name)
	data, err := os.ReadFile(file)
	testkit.Must(w.t, err)
	way := pick(w, "missing", "zeroed", "cut short")
	switch way {
	case "missing":
		testkit.Must(w.t, os.Remove(file))
	case "zeroed":
		testkit.Must(w.t, os.WriteFile(file, make([]byte, len(data)), 0o600))
	default:
		testkit.Must(w.t, os.Truncate(file, int64(len(data)/2)))
	}
	m.upheaved = true
	w.log(m.name, "%s %s: %s", fileDamaged, name, way)
	return data
}

func (u *upheaval) allowLossOf(m *machine, name string, data []byte) {
	l := u.w.letters[letterText.FindString(string(data))]
	m.lostArchive = m.lostArchive || strings.HasPrefix(name, "archive/")
	switch folder, _, _ := strings.Cut(name, "/"); {
	case strings.HasPrefix(name, "state/ledger.json"):
		m.mayRefuse = true
		u.doubtJobsOf(m)
	case name == "state/trust.json" || name == "state/serial.json" || name == "state/roster.json":
		m.mayRefuse = true
	case name == layout.SignalRecord:
		m.mayRepeatSignal = true
	case name == layout.Published:
		m.forgotItself = true
	case strings.HasPrefix(name, "state/sealing/"):
		m.forgetKeys()
		u.w.reached[sealingDamaged]++
	case strings.HasPrefix(name, "outbox/sealed/"):
		u.w.reached[sealingDamaged]++
	case strings.HasPrefix(name, "state/mail.json"):
		u.w.secrecy.forget(m)
		u.w.loseIndex(m)
	case name == "self/capabilities.md":
		m.page = ""
	case folder == "outbox" && l != nil:
		l.mayBeLost = true
	case strings.HasPrefix(name, "outbox/parcels/"):
		u.loseJobFile(m, string(data))
	case folder == "outbox":
		u.w.loseOutgoing(letter.Parse(path.Base(name), data))
	case folder == "jobs":
		m.lostResults = true
	case name == "state/history.v1.log":
		m.lostHistory = true
	case folder == "archive" && l != nil:
		l.loseCopyAt(m)
	}
}

// loseJobFile follows damage to the attachment of a job that may not have left, or of a status.
func (u *upheaval) loseJobFile(m *machine, text string) {
	t := u.w.tasks.named(text)
	if t == nil {
		m.lostResults = true
		return
	}
	for _, l := range m.outbox() {
		u.w.doubtful[l.ID] = u.w.doubtful[l.ID] || l.Kind == letter.Job && u.w.tasks.named(l.Topic) == t
	}
}

// filesOf names the files with that prefix or, if there are none, all. It leaves out the keys that sign, without which nothing works.
func (m *machine) filesOf(prefix string) (names []string) {
	testkit.Must(m.t, fs.WalkDir(os.DirFS(m.path("disk")), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "damaged" || name == "state/sending":
			return fs.SkipDir
		case parent(name) == "keys" && name != layout.SealingKey:
		case !entry.IsDir() && strings.HasPrefix(name, prefix) && !strings.HasSuffix(name, "lock") && !strings.Contains(name, "/."):
			names = append(names, name)
		}
		return nil
	}))
	if len(names) == 0 {
		return m.filesOf("")
	}
	return names
}
