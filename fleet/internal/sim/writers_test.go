//go:build unix

package sim

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// writeRules see every change that a machine makes to the drive, as it is made.
type writeRules struct{ w *world }

func isHandled(name string) bool { return strings.HasSuffix(parent(name), "/inbox/handled") }
func isInInbox(name string) bool { return strings.HasSuffix(parent(name), "/inbox") }

// mayWrite is the rule that every file has one writer.
func mayWrite(machine, name string) bool {
	switch base := path.Base(name); {
	case isInInbox(name):
		return parent(name) != inbox(machine) && (strings.HasPrefix(base, ".keep-") || strings.Contains(base, "-from-"+machine+"-"))
	case parent(name) == ".pulse":
		return strings.HasPrefix(base, machine+".")
	}
	return strings.HasPrefix(name, machine+"/")
}

func isBusyFlag(name string) bool { return strings.Contains(path.Base(name), ".busy-") }

// isPulseOf tells a machine's pulses from the flags that lie among them.
func isPulseOf(machine string, file version) bool {
	return mayWrite(machine, file.path) && !isBusyFlag(file.path)
}

// isAlone reports whether a machine has no clone. Two copies that file one letter at once can spoil it in handled/.
func (r writeRules) isAlone(machine string) bool { return r.w.machine(machine).clone == nil }

func (r writeRules) checkWrite(by, name string, data []byte, old *version) {
	// A join writes the pages for everyone if its listing lacks them, which a stale one can.
	if seedsPage := parent(name) == "" && (old == nil || running.Load().joins); !mayWrite(by, name) && !seedsPage {
		r.w.violated("%s wrote %s, which is not its own", by, name)
	}
	if old != nil && isHandled(name) && r.isAlone(by) && !bytes.HasPrefix(data, old.data) {
		r.w.violated("%s overwrote %s with other bytes", by, old.path)
	}
	switch p := running.Load(); {
	case isHandled(name):
		r.w.secrecy.checkFiling(name)
	case path.Base(name) == mailbox.DescriptorFile:
		r.w.keys.add(p.machine)
	case strings.Contains(name, "/parcels/"):
		r.w.secrecy.checkParcel(p, name, data)
	case isReceipt(name):
		r.w.secrecy.checkSealedReceipt(p, name, data)
		if old != nil {
			r.checkVerdictStays(p, *old, "replaced")
		}
	case isInInbox(name):
		r.w.uploads[name]++
		r.noteLetter(r.w.secrecy.checkUpload(p, name, data))
	}
}

func (r writeRules) noteLetter(l letter.Letter) {
	switch {
	case l.Form != letter.Signed:
	case l.Kind.IsConversation():
		r.w.letters[letterText.FindString(l.Body)].id = l.ID // A command that was killed has told none.
	case l.Kind == letter.Job:
		r.w.mailed[l.ID] = mailedJob{l.From, l.To[0], bytes.Contains(l.Job.Args.RawMessage, []byte("tagged")), r.w.tasks.named(l.Topic)}
	case l.Kind == letter.Status && !strings.HasPrefix(l.Topic, "running") && !slices.Contains(r.w.finals[l.InReplyTo], l.ID):
		r.w.finals[l.InReplyTo] = append(r.w.finals[l.InReplyTo], l.ID)
	}
}

func (r writeRules) checkMove(by string, file version, to string, old *version) {
	if !mayWrite(by, file.path) && parent(file.path) != inbox(by) {
		r.w.violated("%s moved %s, which is not its own", by, file.path)
	}
	r.checkWrite(by, to, file.data, old)
}

func (r writeRules) checkRemove(by string, file version) {
	mine := parent(file.path) == inbox(by)
	if !mine && !mayWrite(by, file.path) {
		r.w.violated("%s removed %s, which is not its own", by, file.path)
	}
	r.checkVerdictStays(running.Load(), file, "removed")
	kept := func(v version) bool { return v.id != file.id && holds(v, file) }
	if mine && r.replacedItsHalf(by, file) {
		return
	}
	if (mine || isHandled(file.path)) && r.isAlone(by) && !slices.ContainsFunc(slices.Concat(r.w.drive.present(inbox(by)), r.w.drive.present(inbox(by)+"/handled")), kept) {
		r.w.violated("%s removed the last copy of %s", by, file.path)
	}
}

// holds reports whether a file has all that part has. Two uploads of a letter differ if it was sealed again.
func holds(file, part version) bool {
	if bytes.HasPrefix(file.data, part.data) {
		return true
	}
	isWhole := letter.Parse(file.name(), file.data).Form != letter.CutShort
	return isWhole && isEnvelope(file.data) && isEnvelope(part.data) && idOf(file.name()) == idOf(part.name())
}

// replacedItsHalf reports whether a letter's sender overwrote a broken-off upload of it while that was
// being filed. No remote can prevent that race, and the letter must then be sent again.
func (r writeRules) replacedItsHalf(machine string, file version) bool {
	return letter.HasOurName(file.name()) && slices.ContainsFunc(r.w.drive.present(inbox(machine)+"/handled"), func(v version) bool {
		return v.name() != file.name() && strings.HasPrefix(v.name(), strings.TrimSuffix(file.name(), ".md")) && holds(file, v)
	})
}
