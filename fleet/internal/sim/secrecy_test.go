//go:build unix

package sim

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// delivery is one letter to one machine.
type delivery struct{ id, to string }

// secrecy compares what senders were told of their letters with what the drive got to see.
type secrecy struct {
	w *world
	// letters has each one that was written to an inbox, or reported as sealed.
	letters map[string]signedLetter
	// promised were reported as sealed. The other two are how they went, and may both be set.
	promised, wentSealed, wentPlain map[delivery]bool
	// opened were read by their recipient while it had their key, and shut while it had not.
	opened, shut map[delivery]bool
	// forgotten has the letters of which only the sender's index said how they go, when an upheaval struck it.
	forgotten map[string]bool
	// forgetful names the machines that may since have written a second status under one id.
	forgetful map[string]bool
	// plainFiles has the tasks whose attachment went plain.
	plainFiles map[*task]bool
}

type signedLetter struct {
	letter.Letter
	signed []byte
}

func newSecrecy(w *world) *secrecy {
	return &secrecy{
		w: w, letters: make(map[string]signedLetter), forgotten: make(map[string]bool), forgetful: make(map[string]bool),
		promised: make(map[delivery]bool), wentSealed: make(map[delivery]bool), wentPlain: make(map[delivery]bool),
		opened: make(map[delivery]bool), shut: make(map[delivery]bool), plainFiles: make(map[*task]bool),
	}
}

// outlook is what allows a process to write plain mail.
type outlook struct {
	seal settings.Seal
	// takesPlain names the machines whose descriptor it has read and found without a sealing key.
	// strangers are those of which it knew no key at all: one that shows no pulse may be shell Fleetpost.
	takesPlain, strangers map[string]bool
	// newest is the date of the last descriptor that its machine had believed of each.
	newest map[string]time.Time
}

// outlookOf is for a process that is about to read its settings.
func (s *secrecy) outlookOf(m *machine) outlook {
	o := outlook{seal: m.seal, takesPlain: make(map[string]bool), strangers: make(map[string]bool)}
	pins, _ := os.ReadFile(m.path("disk/state/trust.json")) // Files that are missing or damaged hold nothing.
	for _, other := range s.w.machines {
		var record struct{ State struct{ Published time.Time } }
		file, _ := os.ReadFile(m.path("disk/" + layout.PeerSealing(other.name)))
		if json.Unmarshal(file, &record) == nil && record.State.Published.After(m.newest[other.name]) {
			m.newest[other.name] = record.State.Published
		}
		o.strangers[other.name] = m.newest[other.name].IsZero() && !bytes.Contains(pins, []byte(other.fingerprint))
	}
	o.newest = maps.Clone(m.newest)
	return o
}

func (o outlook) notePulses(pulses []version) {
	for name, isStranger := range o.strangers {
		if isStranger && !slices.ContainsFunc(pulses, func(pulse version) bool { return isPulseOf(name, pulse) }) {
			o.takesPlain[name] = true
		}
	}
}

func ownerOf(name string) string {
	owner, _, _ := strings.Cut(name, "/")
	return owner
}

// noteRead follows each download.
func (s *secrecy) noteRead(p *process, file version) {
	owner := ownerOf(file.path)
	if file.name() == mailbox.DescriptorFile && !bytes.Contains(file.data, []byte(`"age1`)) {
		d, err := peers.OpenDescriptor(file.data)
		switch {
		case err != nil || d.SealingKey != "":
		case d.Published.Before(p.outlook.newest[owner]):
			s.w.reached[readOlderKeyless]++
		default:
			p.outlook.takesPlain[owner] = true
		}
	}
	d := delivery{idOf(file.name()), owner}
	if d.id == "" || parent(file.path) != inbox(p.machine.name) || s.opened[d] {
		return
	}
	l := letter.Parse(file.name(), file.data)
	switch key := s.w.keys.onDisk(p.machine); {
	case l.Form == letter.Signed:
		s.opened[d] = true
	case !l.NeedsKey():
	case key == nil || key.ID() != l.Envelope.Key:
		s.shut[d] = true
	default:
		s.opened[d] = true
		if s.shut[d] {
			s.w.reached[openedAfterAll]++
		}
	}
}

// checkUpload is for a letter on its way to an inbox, or half of one. It gives the letter, if it is whole.
func (s *secrecy) checkUpload(p *process, name string, data []byte) letter.Letter {
	w, d := s.w, delivery{idIn(name, data), ownerOf(name)}
	l, signed := w.keys.open(data)
	if l.Form == letter.Signed {
		s.letters[l.ID] = signedLetter{l, signed}
	}
	switch {
	case d.id == "":
		return l // It is a placeholder, or an envelope under a temporary name.
	case l.Form != letter.CutShort && (l.Form != letter.Signed || l.ID != d.id || isEnvelope(data) && l.Envelope.To != d.to):
		w.violated("%s wrote %s, which no key of %s opens to that letter", p.name, name, d.to)
	case isEnvelope(data):
		s.wentSealed[d] = true
		if l.Form == letter.Signed && !strings.Contains(name, letter.SealedName(l.Header)) {
			w.reached[sealedAgain]++
		}
		return l
	case p.outlook.seal == settings.SealRequire:
		w.violated("%s wrote %s plain, though its SEAL is require", p.name, name)
	case p.outlook.takesPlain[d.to]:
	case w.machine(d.to).out && bytes.Contains(data, []byte("\nkind: status\n")) && !privateWords.Match(data):
		w.reached[bareStatus]++
	default:
		w.violated("%s wrote %s plain, and has read no current descriptor that allows it", p.name, name)
	}
	s.wentPlain[d] = true
	if l.Form == letter.CutShort {
		s.remember(p.machine, d.id)
	}
	switch asker := s.letters[l.InReplyTo].FromAgent; {
	case l.Kind == letter.Withdrawal && s.promised[delivery{l.InReplyTo, d.to}]:
		w.reached[withdrawnPlain]++
	case !s.promised[delivery{l.InReplyTo, l.From}]:
	case privateWords.MatchString(asker):
		w.reached[privateAgentAnsweredPlain]++
	default:
		w.reached[answeredPlain]++
	}
	return l
}

// checkParcel is for a file of a parcel folder, or half of one.
func (s *secrecy) checkParcel(p *process, name string, data []byte) {
	switch {
	case bytes.HasPrefix(data, []byte("age-encryption.org/")):
		s.w.reached[sealedParcel]++
	case p.outlook.seal == settings.SealRequire:
		s.w.violated("%s wrote %s plain, though its SEAL is require", p.name, name)
	default:
		s.w.reached[plainParcel]++
		s.notePlainParcel(p.machine, name)
	}
}

// checkFiling is for a file that enters handled/. Its sender takes it for handled unless its name has a mark.
func (s *secrecy) checkFiling(name string) {
	d := delivery{idOf(name), ownerOf(name)}
	switch {
	case d.id == "" || s.opened[d]:
	case letter.HasOurName(path.Base(name)):
		s.w.violated("%s filed %s without a mark, and has never opened it", d.to, name)
	case s.shut[d]:
		s.w.reached[filedUnopened]++
	}
}

// promise notes that a machine has reported a letter as sealed.
func (s *secrecy) promise(m *machine, d delivery) {
	s.promised[d] = true
	s.remember(m, d.id)
}

// remember takes a letter that the drive has not seen whole from its sender's outbox.
func (s *secrecy) remember(m *machine, id string) {
	if _, known := s.letters[id]; known {
		return
	}
	for _, l := range m.outbox() {
		if l.ID == id {
			s.letters[id] = l.signedLetter
		}
	}
}

func (s *secrecy) noteSends(m *machine, sends []fleet.OutstandingSend) {
	for _, send := range sends {
		if send.Sealed {
			s.promise(m, delivery{send.ID, send.To})
		}
	}
}

// checkReport is for the result of a command that sent a letter.
func (s *secrecy) checkReport(m *machine, d delivery, sealed bool, warning string) {
	if sealed {
		s.promise(m, d)
	}
	if !s.wentPlain[d] {
		return
	}
	s.w.reached[warnedOfPlain]++
	if !regexp.MustCompile(`not sealed for [^.]*\b` + d.to + `\b`).MatchString(warning) {
		s.w.violated("letter %s went plain to %s, and %s was told %q", d.id, d.to, m.name, warning)
	}
}

func (s *secrecy) checkReceipt(m *machine, r fleet.Receipt) {
	s.noteSends(m, r.Recipients)
	for _, send := range r.Recipients {
		s.checkReport(m, delivery{r.ID, send.To}, r.Sealed, r.Warning)
	}
}

// checkWithdrawal is for the result of a cancel, which does not give the id of the withdrawal that it sent.
func (s *secrecy) checkWithdrawal(m *machine, result fleet.Withdrawal) {
	for _, id := range slices.Sorted(maps.Keys(s.letters)) {
		if l := s.letters[id]; l.Kind == letter.Withdrawal && l.InReplyTo == result.ID {
			for _, to := range l.To {
				s.checkReport(m, delivery{id, to}, false, result.Warning)
			}
		}
	}
}

// forget follows the loss, or the copying, of a machine's index.
func (s *secrecy) forget(m *machine) {
	s.forgetful[m.name] = true
	for _, l := range m.outbox() {
		if !l.isPromised() {
			s.forgotten[l.ID] = true
		}
	}
}

// privateWords are in every request's topic, every body that a user wrote, every attachment, every job's arguments and every name of an agent that is not published.
var privateWords = regexp.MustCompile(`(topic|text|arg|agent)-\d+-`)

// secrets gives what only this letter may tell. A reply may quote the topic and the agent of a letter that went plain.
func (l signedLetter) secrets() (secrets []string) {
	for _, word := range slices.Compact(slices.Sorted(slices.Values(privateWords.FindAllString(string(l.signed), -1)))) {
		if l.InReplyTo == "" || strings.HasPrefix(word, "text") {
			secrets = append(secrets, word)
		}
	}
	hashes := []string{mailbox.Digest([]byte(l.Body))}
	// A job's digest names its receipt. It tests no guess, since the letter holds a random key.
	if l.Job == nil || l.Job.ReceiptKey == "" {
		hashes = append(hashes, mailbox.Digest(l.signed))
	}
	for _, a := range l.Attachments {
		hashes = append(hashes, a.SHA256)
	}
	for _, hash := range hashes {
		secrets = append(secrets, hash[:16])
	}
	if l.ParcelKey != "" {
		secrets = append(secrets, l.ParcelKey)
	}
	return secrets
}

// checkPromises searches every name and byte that the drive ever held.
func (s *secrecy) checkPromises() {
	w := s.w
	for _, id := range slices.Sorted(maps.Keys(s.letters)) {
		l, toAll := s.letters[id], true
		waived := s.forgotten[id] || l.Kind == letter.Status && s.forgetful[l.From]
		var plain, sealed bool
		for _, to := range l.To {
			d := delivery{id, to}
			toAll, plain, sealed = toAll && s.promised[d], plain || s.wentPlain[d], sealed || s.wentSealed[d]
			if s.promised[d] && s.wentPlain[d] && !waived {
				w.violated("%s reported letter %s as sealed for %s, and it went plain", l.From, id, to)
			}
		}
		switch {
		case toAll && !waived && !s.sharesWithPlain(l):
			s.search(l)
		case plain && sealed:
			w.reached[sealedAndPlain]++
		}
	}
}

func (s *secrecy) search(l signedLetter) {
	w := s.w
	w.reached[searchedFor]++
	w.reached[searchedKind(l.Kind)]++
	for _, secret := range slices.Concat(l.secrets(), s.receiptSecrets(l)) {
		for _, v := range w.drive.versions {
			if strings.Contains(v.path, secret) || bytes.Contains(v.data, []byte(secret)) {
				w.violated("%s reported letter %s as sealed, and %s shows %q", l.From, l.ID, v.path, secret)
				return
			}
		}
	}
}
