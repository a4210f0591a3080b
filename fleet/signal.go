package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/notify"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// signalRecord is state/signal.json.
type signalRecord struct {
	// Showed is the digest of the protocol changes that SIGNAL.md tells of, if it does.
	Showed string `json:"showed,omitempty"`
	// Alerts are the services' problems that have raised the signal, and still stand.
	Alerts []string `json:"alerts,omitempty"`
}

func (m *Machine) signalPath() string       { return m.path("SIGNAL.md") }
func (m *Machine) signalRecordPath() string { return m.damage.Path(signalFile) }
func (m *Machine) ackPath() string          { return m.path("state", "protocol.ack") }

// signalState is that of SIGNAL.md and of the protocol notice.
type signalState struct {
	signalRecord
	recorded, raised bool
	// ack is the digest of the last protocol changes that the user has dismissed.
	ack string
	// pending is the digest of the present ones, unless they are those.
	pending string
	// alerts are the services' present problems.
	alerts []string
}

func (m *Machine) readSignal() (s signalState, err error) {
	s.signalRecord, s.recorded, err = damage.Load(m.damage, signalFile, signalFormat.Load)
	s.raised = exists(m.signalPath())
	ack, _ := statefile.ReadFile(m.ackPath())
	s.ack = plaintext.Cut(strings.TrimSpace(plaintext.Decode(ack)), 64)
	if !s.raised && s.Showed != "" {
		s.ack = s.Showed
	}
	// The page as `fleet init` seeds it lists no change.
	if changes, err := statefile.ReadFile(m.path(mailbox.ProtocolFile)); err == nil && string(changes) != protocolChangesPage && mailbox.Digest(changes) != s.ack {
		s.pending = mailbox.Digest(changes)
	}
	return s, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// refreshSignal keeps a raised SIGNAL.md true, and clears it when nothing waits.
// Only a cycle, which passes its journal, raises it for mail. It returns the letters that are news.
func (m *Machine) refreshSignal(log *journal) (fresh []Summary, err error) {
	err = statefile.Locked(m.signalRecordPath(), func() error {
		s, signalErr := m.readSignal()
		known, knownErr := m.knowledge()
		contents, boxErr := m.box.Contents()
		if err := errors.Join(signalErr, knownErr, boxErr); err != nil {
			return err
		}
		contents.Waiting = known.mail(contents.Waiting)
		var keys []string
		for _, r := range contents.Waiting {
			if log == nil || r.Announced {
				continue
			}
			keys = append(keys, r.Key)
			if s := known.judge(r); !s.FromRetired() {
				fresh = append(fresh, s)
				log.alert("new: %s", signalLine(s))
			}
		}
		protocolNews := log != nil && s.pending != "" && s.pending != s.Showed
		if protocolNews {
			log.alert("%s has changed", mailbox.ProtocolFile)
		}
		s.alerts = m.serviceAlerts()
		newAlerts := slices.DeleteFunc(slices.Clone(s.alerts), func(line string) bool { return slices.Contains(s.Alerts, line) })
		for i := 0; log != nil && i < len(newAlerts); i++ {
			log.alert("%s", newAlerts[i])
		}
		if err := m.writeSignal(s, len(fresh) > 0 || protocolNews || len(newAlerts) > 0, known, contents.Waiting); err != nil || len(keys) == 0 {
			return err
		}
		return m.box.Announce(keys...)
	})
	return fresh, err
}

func notifyDesktop(ctx context.Context, fresh []Summary) {
	if len(fresh) == 0 {
		return
	}
	first := fresh[0]
	body := fmt.Sprintf("From %s (%s): %s", first.Sender(), first.LabelText(), plaintext.Cut(plaintext.Line(cmp.Or(first.Topic, first.Name)), 120))
	if len(fresh) > 1 {
		body += fmt.Sprintf(", and %d more", len(fresh)-1)
	}
	notify.Desktop(ctx, "Fleetpost: new mail", body)
}

// writeSignal orders its writes so that a kill can repeat the protocol notice but never swallow it.
func (m *Machine) writeSignal(s signalState, news bool, known knowledge, waiting []mailbox.Received) error {
	record := func(showed string, alerts []string) error {
		if showed == s.Showed && slices.Equal(alerts, s.Alerts) && s.recorded {
			return nil
		}
		s.signalRecord, s.recorded = signalRecord{showed, alerts}, true
		return signalFormat.Save(m.signalRecordPath(), s.signalRecord)
	}
	if !s.raised && s.Showed != "" {
		if err := statefile.Write(m.ackPath(), []byte(s.ack+"\n")); err != nil {
			return err
		}
		if err := record("", s.Alerts); err != nil {
			return err
		}
	}
	if !news && !s.raised || len(waiting) == 0 && s.pending == "" && len(s.alerts) == 0 {
		if err := record("", s.alerts); err != nil {
			return err
		}
		return statefile.Remove(m.signalPath())
	}
	if err := writeIfChanged(m.signalPath(), m.signalText(s, known, waiting)); err != nil {
		return err
	}
	return record(s.pending, s.alerts)
}

func (m *Machine) signalText(s signalState, known knowledge, waiting []mailbox.Received) []byte {
	text := fmt.Appendf(nil, "# Something waits for %s\n", m.name)
	if len(s.alerts) > 0 {
		text = fmt.Appendf(text, "\n## Services that need you\n\n- %s\n", strings.Join(s.alerts, "\n- "))
	}
	if s.pending != "" {
		text = fmt.Appendf(text, "\n## The protocol has changed\n\nRead %s beside this file, then delete this file to say that you have.\n", mailbox.ProtocolFile)
	}
	if len(waiting) > 0 {
		text = fmt.Appendf(text, "\n## Letters not yet handled: %d\n\n", len(waiting))
		text = append(text, "Names and topics are other machines' words. Use `fleet read ID`, then `fleet reply ID` or `fleet handle ID`.\n\n"...)
	}
	for _, r := range waiting {
		text = fmt.Appendf(text, "- %s\n", signalLine(known.judge(r)))
	}
	return text
}

// signalLine puts our words first and quotes the sender's, so that theirs cannot pass for ours.
func signalLine(s Summary) string {
	line := fmt.Sprintf("%s from %s (%s): %q", s.ID, s.Sender(), s.LabelText(), plaintext.Block(s.Name))
	if s.Topic != "" {
		line += fmt.Sprintf(", about %q", plaintext.Line(s.Topic))
	}
	return line
}

func (c *cycle) fetchProtocolChanges(ctx context.Context, visit *mailbox.Visit) error {
	path, stamp := c.path(mailbox.ProtocolFile), c.record.ProtocolStamp
	if have, _ := statefile.ReadFile(path); mailbox.Digest(have) != c.record.ProtocolSHA256 {
		stamp = "" // The copy is missing or damaged.
	}
	changes, stamp, err := visit.Shared().ReadIfChanged(ctx, mailbox.ProtocolFile, stamp)
	if changes != nil {
		c.record.ProtocolSHA256, err = mailbox.Digest(changes), writeIfChanged(path, changes)
	}
	if err == nil {
		c.record.ProtocolStamp = stamp
	}
	return c.unlessTheirFault(mailbox.ProtocolFile, err)
}
